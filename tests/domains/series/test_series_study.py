"""Whole studies of series: the report, and forecasts past the end of a file."""

import numpy as np
import pandas as pd
import pytest

import mlp_research
from mlp_research import UserError

MODELS = {name: {} for name in ("linear", "ets", "persistence", "seasonal")}


def study(source, models=MODELS, **data):
    return {
        "name": "series",
        "data": {"kind": "series", "source": str(source), "target": "flow"} | data,
        "tuning": {"trials": 0},
        "models": models,
    }


@pytest.fixture(scope="module")
def two(river):
    """Two gauges, whose last week has only what is known ahead."""
    both = pd.concat([river.assign(gauge="<b>a"), river.assign(gauge="b", flow=9 * river["flow"])])
    is_future = both["date"] > "2015-11-24"
    return both.assign(flow=both["flow"].mask(is_future), rain=both["rain"].mask(is_future))


@pytest.fixture(scope="module")
def run(two, runs, tmp_path_factory):
    two.to_csv(source := tmp_path_factory.mktemp("series") / "two.csv", index=False)
    table = study(source, horizons=[1, 7], group="gauge", known="closed")
    return mlp_research.run(table | {"final": ["linear", "ets"]}, out=runs / "series", quiet=True)


def test_the_report_leads_with_skill_by_horizon(run):
    assert run.leaderboard["task"].unique().tolist() == ["flow/horizon_1", "flow/horizon_7"]
    skill = pd.read_csv(run.folder / "tables/skill.csv").set_index("task")["skill_linear"]
    board = run.leaderboard.query("model == 'linear'").set_index("task")
    np.testing.assert_allclose(skill, board["skill"])
    tests = pd.read_csv(run.folder / "tables/comparisons.csv")
    against = tests.query("model == 'linear' and against == 'best naive'")
    np.testing.assert_allclose(against["relative_gain"], skill)
    assert against["verdict"].iloc[0] == "better"
    page = (run.folder / "report.html").read_text()
    assert f"is {skill.iloc[0]:.1%} at 1 day" in page
    assert "<b>a" not in page and "&lt;b&gt;a" in page


def test_forecasts_run_on_past_each_series_end(run, two, river):
    is_late = (two["gauge"] == "b") & (two["date"] == "2015-11-24")
    found = run.predict(two.assign(flow=two["flow"].mask(is_late)))
    assert found[["horizon", "gauge"]].to_numpy().tolist() == [
        [1, "<b>a"],
        [1, "b"],
        [7, "<b>a"],
        [7, "b"],
    ]
    assert found["issued"].dt.day.tolist() == [24, 23, 24, 23]
    assert (found["date"] - found["issued"]).dt.days.equals(found["horizon"])
    assert (found["low"] < found["predicted"]).all() and (found["predicted"] < found["high"]).all()
    assert found["predicted"][0] == pytest.approx(river["flow"][693], abs=2)
    assert (found["warning"] == "").all()
    assert run.predict(two, model="ets")["predicted"].between(10, 400).all()


def test_a_forecast_needs_its_history_and_what_is_known_ahead(run, two):
    with pytest.raises(UserError, match="closed is known ahead, so add rows up to 2015-11-25"):
        run.predict(two.dropna())
    with pytest.raises(UserError, match="give the earlier rows too"):
        run.predict(two[two["date"] > "2015-11-20"])
    partly = run.predict(two[two["date"] < "2015-11-28"])
    assert partly["predicted"].isna().tolist() == [False, False, True, True]
    assert "other units" in run.predict(two.assign(rain=25.4 * two["rain"]))["warning"][0]
    assert "never saw" in run.predict(two.replace({"gauge": {"b": "new"}}))["warning"][1]


@pytest.mark.slow
def test_it_reproduces(run):
    assert mlp_research.reproduce(run.folder, quiet=True)


@pytest.mark.slow
def test_on_a_random_walk_the_mlp_is_said_to_repeat_the_last_value(runs, tmp_path):
    walk = pd.DataFrame({"year": np.arange(1200, 2000)})
    walk["flow"] = np.random.default_rng(0).normal(size=800).cumsum()
    walk.to_csv(tmp_path / "walk.csv", index=False)
    table = study(tmp_path / "walk.csv", {"mlp": {}, "persistence": {}})
    table |= {
        "tuning": {"trials": 2},
        "saliency": {"runs": 5, "methods": ["permutation", "shap"], "shap_rows": 10},
    }
    run = mlp_research.run(table, out=runs / "walk", quiet=True)
    page = (run.folder / "report.html").read_text()
    assert run.leaderboard["nse"].min() > 0.8
    assert "mlp only repeats the last value" in page and "no significant skill" in page
    [forecast] = run.predict(walk).itertuples()
    assert forecast.year == 2000
    assert forecast.predicted == pytest.approx(walk["flow"].iloc[-1], abs=0.3)
