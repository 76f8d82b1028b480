"""Whole studies: from a folder of captures to labelled flows."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score

import mlp_research
from mlp_research import UserError
from mlp_research.domains.traffic.captures import flows
from mlp_research.domains.traffic.predicting import label_flows
from mlp_research.plan import make_plan
from mlp_research.store.final import FinalModel
from mlp_research.store.folder import open_results


@pytest.fixture(scope="module")
def own(sessions, runs):
    study = {
        "data": {"kind": "traffic", "source": str(sessions), "timeout": 5},
        "models": {"mlp": {"members": 1}, "tree": {}},
        "final": ["mlp", "tree"],
        "saliency": {"runs": 5, "methods": "ruck", "tasks": "*/grouped"},
    }
    return mlp_research.run(study, out=runs / "traffic-own", workers=1, quick=True, quiet=True)


@pytest.fixture(scope="module")
def foreign(real_data, runs):
    real_data("iscx-vpn/A1/TimeBasedFeatures-Dataset-15s-VPN.arff")
    study = {
        "data": {"kind": "traffic", "source": "iscx-vpn"},
        "split": {"method": "holdout"},
        "models": {"tree": {"depth": 4}},
    }
    return mlp_research.run(study, out=runs / "traffic-iscx", workers=1, quiet=True)


@pytest.fixture
def capture(tmp_path, build):
    (tmp_path / "new.bin").write_bytes(build.session(True, 99))
    return tmp_path / "new.bin"


def test_each_flow_of_a_new_capture_is_labelled(own, capture):
    labelled = own.predict(capture)
    assert labelled["packets"].tolist() == flows(capture, timeout=5)["packets"].tolist()
    assert (labelled["p_vpn"] + labelled["p_web"]).tolist() == pytest.approx([1] * 31)
    tunnelled = labelled[labelled["packets"] > 1]
    assert set(tunnelled["predicted"]) == {"vpn"}
    assert tunnelled["alarm_1pct"].all()
    assert "alarm_0.1pct" not in labelled


def test_a_table_of_flows_must_have_the_models_timeouts(own, capture):
    from_table = own.predict(flows(capture, timeout=5), "tree")
    assert from_table["p_vpn"].tolist() == own.predict(capture, "tree")["p_vpn"].tolist()
    with pytest.raises(UserError, match=r"timeout=15.*trained on.*timeout=5"):
        own.predict(flows(capture), "tree")


def test_the_report_sets_the_splits_side_by_side(own):
    sides = pd.read_csv(own.folder / "tables/protocols.csv", index_col="model")
    board = own.leaderboard.set_index(["task", "model"])["mean"]
    for split in ("grouped", "random"):
        assert sides[split].to_dict() == pytest.approx(board[f"study/{split}"].to_dict())
    for name in ("roc", "precision_recall", "calibration"):
        assert (own.folder / f"figures/{name}.png").exists()
    assert "quoted" not in pd.read_csv(own.folder / "tables/leaderboard.csv")


def test_random_folds_are_warned_of_only_when_they_are_the_headline(sessions, tmp_path):
    def findings(**keys):
        data = {"kind": "traffic", "source": str(sessions), "timeout": 5}
        task = make_plan({"name": "flows", "data": data} | keys, tmp_path).tasks[-1]
        assert task.splitter.spec.method == "kfold"
        return " ".join(task.problem.audit(task.splitter, task.folds(0)))

    assert "split was run" not in findings()
    assert "split was run" in findings(split={"method": "kfold"})


@pytest.fixture
def long_connections(tmp_path, build):
    """Five connections of three flows, of which the second begins with an answer."""
    ends, records = ["10.0.0.1", "10.1.0.7"], []
    for port, flow, packet in itertools.product(range(5), range(3), range(4)):
        way, size = (-1) ** (flow + packet), 200 + 500 * ((port + flow) % 3 > 0) + 9 * packet
        time = flow * 20 * 10**9 + (port * 9 + packet) * 10**7
        records.append((time, build.ip(*ends[::way], (port + 1, 443)[::way], size)))
    (tmp_path / "long.pcap").write_bytes(build.pcap(records))
    return tmp_path / "long.pcap"


def test_a_verdict_is_the_mean_over_a_connection_or_a_capture(own, long_connections):
    labelled = own.predict(long_connections)
    assert labelled["source_port"].value_counts().tolist() == [3] * 5
    for level, column in [("connection", "source_port"), ("capture", "capture")]:
        mean = labelled.groupby(column)["p_vpn"].transform("mean")
        assert ((labelled[f"{level}_predicted"] == "vpn") == (mean > 0.5)).all()
        assert labelled[f"{level}_probability"].tolist() == pytest.approx(
            np.maximum(mean, 1 - mean).tolist(), abs=1e-6
        )


def test_a_released_model_gets_the_flows_that_it_was_trained_on(long_connections):
    run = mlp_research.load(Path(__file__).parents[2] / "stored/format-1-traffic")
    assert open_results(run.folder).manifest.study.data["meter_version"] == 1
    labelled, table = run.predict(long_connections), flows(long_connections, meter_version=1)
    assert (labelled["source_port"] == 443).sum() == 5
    assert labelled["p_vpn"].tolist() == run.predict(table)["p_vpn"].tolist()
    with pytest.raises(UserError, match=r"mlp-research/2.*trained on flows of mlp-research/1"):
        run.predict(flows(long_connections))


def test_saliency_covers_the_features_and_nothing_that_names_a_flow(own):
    features = set(pd.read_csv(own.folder / "tables/saliency.csv")["feature"])
    assert {"mean_size", "std_fiat/mean_fiat"} <= features
    assert not {"capture", "source_port", "start"} & features


def test_another_meters_model_refuses_captures_and_our_flows(foreign, capture):
    for source in (capture, flows(capture)):
        with pytest.raises(UserError, match="trained on another flow meter's features"):
            foreign.predict(source)


def test_a_run_of_several_tasks_refuses_captures_before_asking_for_a_task(capture):
    models = [
        FinalModel(capture, task, SimpleNamespace(meter=None, source=task), None) for task in "AB"
    ]
    with pytest.raises(UserError, match="trained on another flow meter's features"):
        label_flows(models, capture)


def test_a_capture_in_name_only_is_not_read_as_a_table(own, tmp_path):
    (tmp_path / "failed.pcap").write_bytes(b"\xff\xfe<html>")
    with pytest.raises(UserError, match="neither pcap nor pcapng"):
        own.predict(tmp_path / "failed.pcap")


def test_a_published_file_is_corrected_for_prediction_too(foreign, real_data):
    path = real_data("iscx-vpn/A1/TimeBasedFeatures-Dataset-15s-VPN.arff")
    scored = foreign.predictions.set_index("row")["predicted"]
    assert (foreign.predict(path)["predicted"][scored.index] == scored).mean() > 0.85


def test_published_figures_are_quoted_apart_from_ours(foreign):
    tables, predictions = foreign.folder / "tables", foreign.predictions
    quoted = pd.read_csv(tables / "leaderboard.csv").query("quoted").set_index("model")
    assert quoted["precision"][["C4.5, VPN", "C4.5, Non-VPN"]].tolist() == [0.890, 0.906]
    pair = (predictions["observed"], predictions["predicted"])
    expected = precision_score(*pair, labels=["VPN", "Non-VPN"], average=None)
    ours = pd.read_csv(tables / "classes.csv").set_index("class")["precision"]
    assert ours[["VPN", "Non-VPN"]].tolist() == pytest.approx(expected)
    assert "Development data" in (tables / "classes.md").read_text(encoding="utf-8")
