"""Scores on connections and captures, against scikit-learn's on means taken here."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

import mlp_research
from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.domains.traffic.levels import membership

ENDS = ["src_ip", "src_port", "dst_ip", "dst_port"]


@pytest.fixture(scope="module")
def table():
    """16 captures of 10 connections of 4 flows, of which every other goes the other way."""
    rng, row = np.random.default_rng(0), np.arange(640)
    capture, port, is_back = row // 40, 5000 + row // 4 % 10, row % 2 == 1
    is_vpn, is_disguised = capture % 2 == 1, capture == 5
    return pd.DataFrame(
        {
            "capture": [f"=day {number}" for number in capture],
            "src_ip": np.where(is_back, "10.0.0.2", "10.0.0.1"),
            "src_port": np.where(is_back, 443, port),
            "dst_ip": np.where(is_back, "10.0.0.1", "10.0.0.2"),
            "dst_port": np.where(is_back, port, 443),
            "mean_size": rng.normal(1.0 * is_vpn - 2 * is_disguised),
            "label": np.where(is_vpn, "vpn", "web"),
        }
    )


def run(table, folder, **keys):
    table.to_csv(source := folder.with_suffix(".csv"), index=False)
    data = {"kind": "traffic", "source": str(source)} | keys
    study = {"data": data, "models": {"linear": {}}}
    return mlp_research.run(study, out=folder, workers=1, quiet=True)


@pytest.mark.parametrize(
    "names",
    [
        ENDS,
        ["source", "source_port", "destination", "destination_port"],
        ["Source IP", "Source Port", "Destination IP", "Destination Port"],
        ["id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p"],
        ["IPV4_SRC_ADDR", "L4_SRC_PORT", "IPV4_DST_ADDR", "L4_DST_PORT"],
    ],
)
def test_a_connection_has_both_directions_and_one_capture(table, names):
    cells = Cells(Table(table.rename(columns=dict(zip(ENDS, names, strict=True))), "flows"))
    assert membership(cells, "capture")["connection"].tolist() == list(np.arange(640) // 4)


def test_each_level_is_scored_and_the_missed_capture_comes_first(table, runs):
    result = run(table, runs / "traffic-levels")
    flows = result.predictions.query("task == 'study/grouped'").sort_values("row")
    levels = pd.read_csv(result.folder / "tables/levels.csv", index_col="level")
    for level, size in [("flow", 1), ("connection", 4), ("capture", 40)]:
        means = flows["p_vpn"].to_numpy().reshape(-1, size).mean(axis=1)
        is_vpn = table["label"][::size] == "vpn"
        expected = [len(means), accuracy_score(is_vpn, means > 0.5), roc_auc_score(is_vpn, means)]
        assert levels.loc[level, ["count", "accuracy", "roc_auc"]].tolist() == pytest.approx(
            expected
        )
    row = result.leaderboard.set_index("task").loc["study/grouped"]
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert f"linear detects {row['detection_rate_1pct']:.1%} of the positive flows" in page
    assert f"an alarm for {row['false_alarm_rate_1pct']:.1%} of the others" in page
    worst = pd.read_csv(result.folder / "tables/captures.csv").iloc[0]
    assert worst["capture"].endswith("day 5") and not worst["capture"].startswith("=")
    assert worst["accuracy"] == pytest.approx((flows["predicted"][200:240] == "vpn").mean())


@pytest.mark.slow
def test_mixed_captures_of_a_test_set_are_listed_by_class_and_get_no_verdict(table, runs):
    mixed = table[:80].assign(capture="all day", src_ip="10.0.0.9")
    mixed["src_port"] = np.arange(80)
    mixed.to_csv(runs / "mixed.csv", index=False)
    result = run(table[80:], runs / "traffic-mixed", test_source=str(runs / "mixed.csv"))
    assert set(pd.read_csv(result.folder / "tables/levels.csv")["level"]) == {"flow", "connection"}
    listed = pd.read_csv(result.folder / "tables/captures.csv", index_col="class")
    assert listed["flows"].to_dict() == {"vpn": 40, "web": 40}
