"""Each fault is planted in a clean table, and the audit must name it and nothing else."""

import numpy as np
import pandas as pd
import pytest

from mlp_research.plan import make_plan
from mlp_research.provenance import make_manifest

N = 400


def clean(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(N, 3)).round(4), columns=["a", "b", "c"])
    table["soil"] = rng.choice(["clay", "loam", "sand"], N)
    table["site"] = rng.integers(25, size=N)
    table["sown"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(N), "D")
    return table.assign(y=(table["a"] + (table["soil"] == "loam") + rng.normal(size=N)).round(3))


def as_classes(table):
    return table.assign(y=np.where(table["y"] > 0.3, "high", "low"))


@pytest.fixture
def audit(tmp_path):
    def findings(table, data=None, **study):
        table.to_csv(tmp_path / "t.csv", index=False)
        keys = {"source": "t.csv", "target": "y"} | (data or {})
        findings.plan = make_plan({"name": "t", "data": keys, **study}, tmp_path)
        return make_manifest(findings.plan).findings

    return findings


@pytest.mark.parametrize("seed", range(5))
def test_a_clean_table_has_no_findings(audit, seed):
    assert audit(clean(seed)) == audit(as_classes(clean(seed))) == []
    assert (
        audit(clean(seed).sort_values("y")) == audit(as_classes(clean(seed)).sort_values("y")) == []
    )


def test_the_default_split_keeps_duplicates_together_and_a_users_is_only_reported(audit):
    table = pd.concat([clean(), clean()[:100]]).sample(frac=1, random_state=0)
    assert audit(table) == []
    finding = audit(table, split={"method": "kfold"})[0]
    assert "identical features" in finding
    [task] = audit.plan.tasks
    assert not task.splitter.spec.group_duplicates
    keys = pd.factorize(pd.MultiIndex.from_frame(table[["a", "b"]]))[0]
    n_seen = sum(
        key in keys[fold.train] for fold in task.splitter.outer(0) for key in keys[fold.test]
    )
    assert f"{n_seen} of 500" in finding


def test_an_exact_copy_of_the_target_is_left_out_unless_it_is_asked_for(audit):
    table = as_classes(clean())
    table["outcome"] = table["y"].str.upper()
    [finding] = audit(table)
    assert "'outcome' is a copy of the target" in finding
    assert "outcome" not in audit.plan.study.data["types"]
    assert audit(table, audit.plan.study.data) == [finding]
    [kept] = audit(table, {"types": {"outcome": "category"}})
    assert "'outcome' may be a copy" in kept


@pytest.mark.parametrize(
    ("prepare", "leak"),
    [
        (lambda t: t, lambda t: np.exp(t["y"] / 2) * 1000),
        (lambda t: t, lambda t: -t["y"] + np.random.default_rng(0).normal(0, 0.01, N)),
        (as_classes, lambda t: t["y"].map({"high": "sold", "low": "kept"})),
        (as_classes, lambda t: (t["y"] == "high") + np.random.default_rng(0).random(N) / 2),
    ],
)
def test_a_disguised_copy_is_reported(audit, prepare, leak):
    table = prepare(clean())
    [finding] = audit(table.assign(later=leak(table)))
    assert "'later' may be a copy of the target" in finding


def test_ids(audit):
    table = clean().assign(row_id=np.arange(N) + 1)
    assert audit(table) == ["The id column 'row_id' was left out of the features."]
    [finding] = audit(table, {"types": {"row_id": "number"}})
    assert "'row_id' looks like an id" in finding


@pytest.mark.parametrize("data", [{}, {"drop": ["sown"]}])
def test_time_that_the_split_ignores(audit, data):
    table = clean()
    table["y"] += table["sown"].rank() / 200
    [finding] = audit(table, data)
    assert 'split.column = "sown"' in finding
    assert 'data.kind = "series" and data.time = "sown"' in finding
    assert audit(table, data, split={"method": "time", "column": "sown"}) == []


def test_a_series_without_dates(audit):
    table = clean().drop(columns="sown").assign(y=lambda t: t["y"].cumsum() - t.index / 3)
    [finding] = audit(table)
    assert "order of the rows" in finding
    assert audit(table, split={"method": "blocks", "size": 20}) == []


@pytest.mark.parametrize("data", [{}, {"drop": ["site"]}])
def test_groups_that_the_split_ignores(audit, data):
    table = clean()
    table["y"] += np.random.default_rng(1).normal(size=25)[table["site"]]
    [finding] = audit(table, data)
    assert "25 values of 'site'" in finding
    assert audit(table, data, split={"method": "group", "column": "site"}) == []
