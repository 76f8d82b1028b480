"""One model over many stations: it sees no station's future, and reports as each station would."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.stattools import diebold_mariano_test

import mlp_research
from mlp_research import UserError
from mlp_research.analysis.regression import coverage
from mlp_research.domains.drought.domain import DOMAIN
from mlp_research.domains.drought.metrics import skill
from mlp_research.plan import make_plan, set_keys
from mlp_research.provenance import make_manifest
from mlp_research.store.folder import open_results
from mlp_research.store.mlflow_store import open_experiment
from mlp_research.study.schema import SplitSpec

SCORED = ["Chitral", "Dir <b>", "Drosh"]
POOLED = DOMAIN.defaults.for_data({"pool": True})


@pytest.fixture(scope="module")
def valleys(weather):
    """Of unlike spans: Dir has gaps, Drosh opens late and Kalam closes before the test years."""
    omen = pd.Series(np.random.default_rng(9).normal(size=len(weather())))
    frames = [
        weather(i).assign(station=name, omen=omen, lat=35.8 + 0.3 * i, lon=71.8 + 0.1 * i**2)
        for i, name in enumerate([*SCORED, "Kalam"])
    ]
    for frame in frames:
        frame["rain"] = (frame["rain"] * np.exp(0.4 * omen.shift(fill_value=0))).round(1)
    chitral, dir_, drosh, kalam = frames
    spans = [chitral, dir_.drop(index=[130, 520]), drosh[200:], kalam[:400]]
    return pd.concat(spans, ignore_index=True)


@pytest.fixture(scope="module")
def table(valleys, runs):
    valleys[valleys["year"] < 2008].to_csv(runs / "pool.csv", index=False)
    data = {"kind": "drought", "source": str(runs / "pool.csv"), "predictors": "omen"}
    return {
        "name": "pool",
        "data": data | {"scales": [3], "leads": [1, 2], "pool": True},
        "split": {"method": "time", "test_from": "1991-01"},
        "tuning": {"trials": 1},
        "models": {"mlp": {"learning_rate": 0.01}, "linear": {}, "known_window": {}},
        "final": ["linear"],
    }


@pytest.fixture(scope="module")
def study(table, runs):
    return mlp_research.run(table, out=runs / "pool", workers=1, quiet=True)


def read(study, name):
    return pd.read_csv(study.folder / "tables" / f"{name}.csv")


@pytest.mark.parametrize("name", ["mlp", "linear", "ar"])
def test_no_station_s_later_data_change_an_earlier_forecast(name, valleys, problems, forecast):
    """Until the month in which the first test forecast is issued, and until a later one."""
    dates, runs = pd.to_datetime(valleys[["year", "month"]].assign(day=1)), {}
    for last_kept in ["2020-01", "1990-11", "2003-05"]:
        changed = valleys.copy()
        changed.loc[dates > last_kept, ["rain", "tmean", "omen"]] *= [0.4, 1.5, -2]
        [problem] = problems(
            changed, scales=6, leads=2, predictors="omen", pool=True, latitude=None
        )
        folds = forecast(problem, name, {"folds": 2})
        runs[last_kept] = pd.concat(pd.DataFrame({"value": p.predicted, **p.extra}) for p in folds)
    whole = runs.pop("2020-01")
    assert {"low", "high", "p_none", "p_extreme"} < set(whole)
    for last_kept, other in runs.items():
        was_issued = (whole["date"] - pd.DateOffset(months=2) <= last_kept).to_numpy()
        assert was_issued.sum() >= len(SCORED)
        pd.testing.assert_frame_equal(whole[was_issued], other[was_issued], check_exact=True)
        assert not np.allclose(whole["high"][~was_issued], other["high"][~was_issued])


def test_the_network_tells_stations_apart_by_their_climate(weather, problems, forecast):
    """The omen brings rain to the wet stations and drought to the dry ones."""
    omen, frames = pd.Series(np.random.default_rng(9).normal(size=len(weather()))), []
    for i, (size, sign) in enumerate([(2, 1), (0.5, -1)] * 2):
        frame = weather(i).assign(station=f"s{i}", omen=omen)
        frame["rain"] *= size * np.exp(0.6 * sign * omen.shift(fill_value=0))
        frames.append(frame)
    [problem] = problems(pd.concat(frames), scales=1, predictors="omen", pool=True)
    [network], [ridge] = forecast(problem, "mlp", learning_rate=0.02), forecast(problem, "linear")
    assert skill(network) > 0.15 > 0.02 > skill(ridge)


def test_a_short_record_gets_wider_intervals_than_its_long_neighbours(weather, problems, forecast):
    frames = [weather(i)[330 * (i > 1) :].assign(station=f"s{i}") for i in range(10)]
    [problem] = problems(pd.concat(frames), scales=1, pool=True)
    [p] = forecast(problem, "known_window")
    is_short = np.arange(len(p.observed)) >= len(p.observed) * 2 // 10
    for side in (is_short, ~is_short):
        assert coverage(p.take(side)) == pytest.approx(0.9, abs=0.025)


def test_by_default_a_pool_is_tested_when_its_youngest_station_would_be(valleys, problems):
    split = SplitSpec.parse({"method": "time", "folds": 1})
    [pool] = problems(valleys, scales=3, pool=True, latitude=None)
    drosh = problems(valleys, scales=3, latitude=None)[2]
    assert pool.splitter(split).first_test_unit == drosh.splitter(split).first_test_unit


def test_what_cannot_be_pooled_is_refused(table, valleys, problems, runs):
    with pytest.raises(UserError, match=r"models\.sarima.*cannot be pooled"):
        make_plan(table | {"models": {"sarima": {}}, "final": []}, runs)
    with pytest.raises(UserError, match=r"Drosh.* is too short.*split\.test_from"):
        make_plan(table | {"split": {"method": "time", "test_from": "1970"}}, runs)
    with pytest.raises(UserError, match="names the pool"):
        problems(valleys.replace("Kalam", "pooled"), pool=True, latitude=None)
    usual = {"data": {"kind": "drought"}}
    set_keys(usual, {"data.pool": True, "models.mlp.trials": 2})
    assert set(usual["models"]) == set(POOLED.models) == set(DOMAIN.defaults.models) - {"sarima"}


def test_tasks_are_those_of_a_study_without_a_pool(study, table, valleys, runs):
    valleys.query("year < 2008 and station != 'Kalam'").to_csv(runs / "open.csv", index=False)
    apart = table | {"data": table["data"] | {"pool": False, "source": "open.csv"}}
    theirs = make_manifest(make_plan(apart, runs)).tasks
    manifest = open_results(study.folder).manifest
    assert [(t.name, t.key, t.folds, t.n_rows) for t in manifest.tasks[:6]] == [
        (t.name, t.key, t.folds, t.n_rows) for t in theirs
    ]
    for frame in (study.results, study.leaderboard, study.predictions):
        assert set(frame["task"]) == {task.name for task in theirs}
    assert list(study.tasks["station"][6:]) == ["Kalam"] * 2
    assert (
        "Only trained on, as their records end before that: Kalam." in manifest.tasks[0].notes[-1]
    )
    pools = {"pooled/spei_3/lead_1", "pooled/spei_3/lead_2"}
    assert {pool.name for pool in manifest.pools} == set(study.trials["task"]) == pools
    assert set(read(study, "architecture")["task"]) == set(read(study, "training")["task"]) == pools
    assert set(study.leaderboard.query("model == 'linear'")["trials"]) == {1}


def test_each_station_is_scored_on_its_own_rows(study, valleys):
    forecasts = study.predictions.merge(study.tasks)
    in_file = valleys[valleys["year"] < 2008].iloc[forecasts["row"]]
    assert list(in_file["station"]) == list(forecasts["station"])
    assert list(in_file["month"]) == list(forecasts["date"].dt.month)
    for row in study.leaderboard.itertuples():
        rows = forecasts[(forecasts["task"] == row.task) & (forecasts["model"] == row.model)]
        assert row.rmse == pytest.approx(np.sqrt(np.mean((rows.predicted - rows.observed) ** 2)))
        assert row.low < row.rmse < row.high
        assert 0.5 * row.mae < row.crps < row.mae
    assert (forecasts.filter(like="p_") > 0).all(axis=None)


def test_the_test_over_the_region_counts_each_month_once(study):
    rows = study.predictions.query("model == 'mlp' and task.str.endswith('lead_2')")
    losses = (rows[["predicted", "known_window"]].sub(rows["observed"], axis=0)) ** 2
    ours, window = losses.groupby(rows["date"]).sum().to_numpy().T
    lags = int(np.ceil(len(ours) ** (1 / 3))) + 2
    forecasts = np.zeros(len(ours)), np.sqrt(ours), np.sqrt(window)
    _, p = diebold_mariano_test(*forecasts, harvey_adj=True, lags=lags, horizon=lags + 1)
    query = "model == 'mlp' and against == 'known_window' and lead == 2"
    [test] = read(study, "region").query(query).itertuples()
    assert (test.p, test.stations) == (pytest.approx(p), 3)
    assert test.relative_gain == pytest.approx(1 - np.sqrt(ours.sum() / window.sum()))


def test_the_report_says_what_the_predictor_is_worth_at_every_lead(study):
    worth = read(study, "predictors").set_index(["lead", "model"])
    assert worth.index.tolist() == [(1, "mlp"), (1, "linear"), (2, "mlp"), (2, "linear")]
    assert worth["skill_with"][1, "mlp"] > 0.1 > 0.02 > worth["skill_without"].max()
    assert worth["verdict"][1, "mlp"] == "better"
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    for words in ["With omen, the mean skill of mlp", "its 3 stations moving", "Lead 2: the mean"]:
        assert page.index(words) < page.index("<h2")
    assert "Dir <b>" not in page
    for name in ["scores", "stations", "comparisons", "region", "seasons", "drought_classes"]:
        shown = (study.folder / "tables" / f"{name}.md").read_text(encoding="utf-8")
        assert "| SPEI-3 | 1 |" in shown
        assert "| SPEI-3 | 2 |" in shown
    assert {"skill_map.png", "index_map.png"} < {p.name for p in study.folder.glob("figures/*")}
    assert list(read(study, "trends")["station"]) == [*SCORED, "Kalam"]


def test_seasons_and_reliability_follow_from_the_predictions(study):
    rows = study.predictions.query("model == 'mlp' and task.str.endswith('lead_1')")
    winter = rows[rows["date"].dt.month.isin([12, 1, 2])]
    errors = winter[["predicted", "known_window"]].sub(winter["observed"], axis=0) ** 2
    ours, window = np.sqrt(errors.groupby(winter["task"]).mean()).to_numpy().T
    [found] = read(study, "seasons").query("model == 'mlp' & lead == 1 & season == 'DJF'")["skill"]
    assert found == pytest.approx(np.mean(1 - ours / window))

    chance = rows["p_severe"] + rows["p_extreme"]
    in_bin = rows[(chance >= 0.1) & (chance < 0.2)]
    query = "model == 'mlp' & lead == 1 & `class` == 'severe' & bin_from == 0.1"
    [point] = read(study, "reliability").query(query).itertuples()
    assert point.forecasts == len(in_bin)
    assert point.frequency == pytest.approx((in_bin["observed"] <= -1.5).mean())


def test_predict_gives_a_row_for_each_station_s_task(study, valleys):
    outlook = study.predict(valleys)
    assert list(outlook["task"]) == list(study.tasks["task"])
    assert list(outlook["issued"].dt.year) == [2010] * 6 + [1984] * 2
    assert (outlook["low"] < outlook["predicted"]).all()
    one = study.predict(valleys, task="Drosh/spei_3/lead_2")
    pd.testing.assert_frame_equal(one, outlook[5:6].reset_index(drop=True))
    late = study.predict(valleys.query("station == 'Drosh' and year > 2007"))
    pd.testing.assert_frame_equal(late, outlook[4:6].reset_index(drop=True))
    with pytest.raises(UserError, match="no task 'Drosh/spei_3/lead_3'"):
        study.predict(valleys, task="Drosh/spei_3/lead_3")


def test_the_stored_model_forecasts_as_the_fitted_one_did(study, valleys):
    """The last row that the final model was fitted on is Kalam's, for July 1984."""
    outputs = open_results(study.folder).details("final_outputs")
    fitted = outputs.loc[outputs["task"] == "pooled/spei_3/lead_1", "value"].iloc[-1]
    outlook = study.predict(valleys.query("station == 'Kalam'")[:-1], task="Kalam/spei_3/lead_1")
    assert outlook["predicted"].item() == pytest.approx(fitted)


def test_mlflow_has_a_run_for_each_pool_and_model(study, runs):
    client, experiment = open_experiment(runs, "pool")
    parent = json.loads((study.folder / "mlflow.json").read_bytes())["run_id"]
    found = client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{parent}'")
    children = {run.info.run_name: run.data.metrics for run in found}
    assert len(children) == 6
    rows = study.predictions.query("model == 'mlp' and task.str.endswith('lead_1')")
    expected = np.sqrt(np.mean((rows["predicted"] - rows["observed"]) ** 2))
    assert children["pooled/spei_3/lead_1: mlp"]["rmse"] == pytest.approx(expected)


@pytest.mark.slow
def test_a_pool_reproduces_resumes_and_pairs_with_single_stations(study, table, valleys, runs):
    assert mlp_research.reproduce(study.folder, workers=1, quiet=True).is_identical
    before = study.predictions
    more = table | {"models": table["models"] | {"ar": {}}}
    resumed = mlp_research.run(more, out=study.folder, workers=1, quiet=True).predictions
    kept = resumed[resumed["model"] != "ar"].reset_index(drop=True)
    pd.testing.assert_frame_equal(kept, before, check_exact=True)

    valleys.query("year < 2008 and station != 'Kalam'").to_csv(runs / "open.csv", index=False)
    data = table["data"] | {"source": str(runs / "open.csv"), "leads": [1]}
    for name, pool in [("together", True), ("apart", False)]:
        keys = {"data": data | {"pool": pool}, "models": {"linear": {}}, "final": []}
        mlp_research.run(table | keys, out=runs / name, workers=1, quiet=True)
    tests = mlp_research.compare(runs / "together", runs / "apart", out=runs / "both").tests
    assert list(tests["task"]) == [f"{station}/spei_3/lead_1" for station in SCORED]
    assert tests["p"].notna().all()


@pytest.mark.slow
def test_a_tuned_pool_sees_no_later_data(table, valleys, runs):
    drier, found = valleys.copy(), []
    drier.loc[drier["year"] > 2000, ["rain", "omen"]] /= 2
    keys = {"models": {"mlp": {}, "linear": {}}, "tuning": {"trials": 2}, "final": []}
    for name, frame in [("as-it-was", valleys), ("later-drier", drier)]:
        frame.to_csv(runs / f"{name}.csv", index=False)
        data = table["data"] | {"source": str(runs / f"{name}.csv"), "leads": [1]}
        run = mlp_research.run(
            table | keys | {"data": data}, out=runs / name, workers=1, quiet=True
        )
        found.append(run.predictions.drop(columns="observed"))
    before, after = found
    was_issued = before["date"] <= "2001-01"
    assert 0 < was_issued.mean() < 1
    pd.testing.assert_frame_equal(before[was_issued], after[was_issued], check_exact=True)
    assert after["predicted"][~was_issued].mean() < before["predicted"][~was_issued].mean()


@pytest.mark.slow
def test_a_pooled_grid_by_rolling_origin_has_maps_and_saliency(weather, runs):
    import xarray as xr

    cells = [weather(seed) for seed in range(6)]
    dates = pd.to_datetime(cells[0][["year", "month"]].assign(day=1)).to_numpy()
    variables = {}
    for name, column, unit in [("pr", "rain", "mm"), ("tas", "tmean", "degC")]:
        values = np.stack([cell[column] for cell in cells], axis=1).reshape(-1, 2, 3)
        values[:, 0, 0] = np.nan  # The sea.
        variables[name] = ("time", "lat", "lon"), values, {"units": unit}
    axes = {"time": dates, "lat": [50.25, 50.75], "lon": [7.25, 7.75, 8.25]}
    xr.Dataset(variables, axes).to_netcdf(runs / "grid.nc", engine="h5netcdf")
    data = {"kind": "drought", "source": str(runs / "grid.nc"), "scales": 3, "pool": True}
    table = {
        "data": data | {"calibrate_from": 1956, "calibrate_until": 1985},
        "split": {"method": "time", "folds": 2},
        "models": {"mlp": {"trials": 0}, "known_window": {}},
        "saliency": {"runs": 5, "methods": ["ruck", "shap"], "tasks": ["50.75N 7.25E/*"]}
        | {"shap_rows": 5, "shap_background": 5},
        "seeds": 2,
    }
    run = mlp_research.run(table, out=runs / "grid", workers=1, quiet=True)
    assert run.results.groupby("task")["fold"].nunique().tolist() == [2] * 5
    assert set(run.saliency["task"]) == {"pooled/spei_3/lead_1"}
    assert {"climate", "season", "trend_window"} < set(run.saliency["feature"])
    mapped = run.figure("skill_map").axes[0].collections[0].get_array()
    skills = run.leaderboard.query("model == 'mlp'").set_index("task")["skill"]
    assert mapped.mask.tolist() == [[True, False, False], [False] * 3]
    assert mapped[1, 2] == pytest.approx(100 * skills["50.75N 8.25E/spei_3/lead_1"])
    assert len(run.predict(runs / "grid.nc")) == 5
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "calibrated on 1956 to 1985" in page
    assert "whole record" not in page


@pytest.mark.slow
def test_a_pool_beats_a_ridge_at_each_division_of_two_states(real_data, problems, forecast):
    """Development data, at the default settings."""
    divisions = pd.read_csv(real_data("us-divisions/divisions.csv.gz"))
    divisions = divisions[divisions["station"].str.match("d02|d41")]
    keys = {"pet": "pet_in", "scales": 3, "leads": 3, "predictors": "nino34", "latitude": None}
    keys["predictor_source"] = str(real_data("us-divisions/nino.csv"))
    split = {"test_from": "1995-01"}
    ridges = [skill(forecast(one, "linear", split)[0]) for one in problems(divisions, **keys)]
    [p] = forecast(problems(divisions, pool=True, **keys)[0], "mlp", split)
    by_station = np.split(np.arange(len(p.observed)), len(ridges))
    assert np.mean([skill(p.take(rows)) for rows in by_station]) > np.mean(ridges) + 0.01
