"""A whole study, its report and its forecasts."""

import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import diebold_mariano_test

import mlp_research
from mlp_research import UserError
from mlp_research.analysis.noise import NOISE
from mlp_research.domains.drought.domain import DOMAIN
from mlp_research.store.folder import open_results

pytestmark = [pytest.mark.renders, pytest.mark.slow]

CLASSES = ["p_none", "p_moderate", "p_severe", "p_extreme"]


@pytest.fixture(scope="module")
def both(weather):
    return pd.concat([weather().assign(station="Chitral"), weather(1).assign(station="Dir $1$")])


@pytest.fixture(scope="module")
def study(both, runs):
    both[both["year"] < 2008].to_csv(runs / "valleys.csv", index=False)
    data = {"kind": "drought", "source": str(runs / "valleys.csv"), "latitude": 35.8}
    table = {
        "data": data | {"scales": [6], "leads": [1, 2]},
        "split": {"method": "time", "test_from": "1991-01"},
        "tuning": {"trials": 1},
        "saliency": {"runs": 5, "methods": ["ruck"], "tasks": ["Chitral/*/lead_1"]},
        "final": ["mlp", "known_window", "ar", "sarima"],
    }
    return mlp_research.run(table, out=runs / "valleys", workers=1, quiet=True)


def test_tasks_models_and_rows(study, both):
    board = study.leaderboard
    assert set(board["task"]) == {
        f"{station}/spei_6/lead_{lead}" for station in ("Chitral", "Dir $1$") for lead in (1, 2)
    }
    assert set(board["model"]) == set(DOMAIN.defaults.models)
    assert board[["rmse", "mae", "nse", "skill", "coverage"]].notna().all(axis=None)
    assert (board.query("model == 'known_window'")["skill"] == 0).all()
    forecasts = study.predictions
    in_file = both[both["year"] < 2008].iloc[forecasts["row"]]
    assert list(in_file["year"] * 100 + in_file["month"]) == list(
        forecasts["date"].dt.strftime("%Y%m").astype(int)
    )
    tasks = pd.read_csv(study.folder / "tasks.csv")
    assert list(in_file["station"]) == list(forecasts.merge(tasks)["station"])
    assert tasks[["scale", "lead"]].to_numpy().tolist() == [[6, 1], [6, 2]] * 2


def test_the_report_leads_with_skill_and_admits_there_is_none(study):
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert page.index("So no skill is shown") < page.index("<h2")
    assert '<h2 id="part-1">Skill against the known window' in page
    for name in ("skill", "forecast_observed", "index", "reliability"):
        assert (study.folder / "figures" / f"{name}.png").stat().st_size > 10_000
    events = pd.read_csv(study.folder / "tables" / "drought_events.csv")
    assert events["start"].min() < "1956"
    tests = pd.read_csv(study.folder / "tables" / "comparisons.csv")
    [row] = tests.query("task == 'Chitral/spei_6/lead_2' and against == 'ar'").itertuples()
    own = study.predictions.query("task == @row.task").groupby("model")
    mlp, ar = own.get_group("mlp"), own.get_group("ar")
    lags = int(np.ceil(len(mlp) ** (1 / 3))) + 2
    forecasts = mlp["observed"], mlp["predicted"], ar["predicted"]
    _, p = diebold_mariano_test(*forecasts, harvey_adj=True, lags=lags, horizon=lags + 1)
    assert row.p == pytest.approx(p)
    family = tests.query("against == 'sarima'")
    np.testing.assert_allclose(family["p_holm"], multipletests(family["p"], method="holm")[1])
    skill = pd.read_csv(study.folder / "tables" / "skill.csv")
    window = study.leaderboard.query("model == 'known_window' and task.str.endswith('lead_2')")
    assert skill["known_window_rmse"][1] == pytest.approx(window["rmse"].mean())


def test_the_methods_name_the_index_its_pet_and_our_own_test(study):
    methods = (study.folder / "methods.md").read_text(encoding="utf-8")
    for fact in ["[@vicente2010]", "log-logistic", "[@thornthwaite1948]", "a modified Diebold"]:
        assert fact in methods
    assert "adaptation of Ruck's saliency [@ruck1990]" in methods
    assert not re.search("Parzen|belue", methods)


@pytest.mark.parametrize(
    ("model", "against", "verdict", "said", "unsaid"),
    [
        ("mlp", "known_window", "better", "(2 at lead 2)", "no skill"),
        ("ar", "known_window", "better", "do show some for ar", "A baseline wins"),
        ("mlp", "ar", "worse", "A baseline wins: ar", "at lead"),
        ("mlp", "ar", "unclear", "So no skill is shown", "A baseline wins"),
    ],
)
def test_the_conclusion_follows_the_tests_at_every_lead(
    study, model, against, verdict, said, unsaid
):
    tests = study.comparisons.assign(verdict="unclear")
    chosen = tests.query("model == @model and against == @against and task.str.endswith('2')")
    tests.loc[chosen.index, "verdict"] = verdict
    report = DOMAIN.layout.report(open_results(study.folder))
    report.tests = tests
    text = " ".join(DOMAIN.layout.conclusion(report))
    assert said in text
    assert unsaid not in text


def test_rain_in_other_units_is_marked(study, weather):
    assert set(study.predict(weather(), "ar")["warning"]) == {""}
    doubled = study.predict(weather().assign(rain=lambda frame: 2.54 * frame["rain"]), "ar")
    assert doubled["warning"].str.contains("precipitation may be in other units").all()


def test_saliency_names_what_the_correction_is_learnt_from(study):
    features = set(pd.read_csv(study.folder / "tables" / "saliency.csv")["feature"])
    assert features - {NOISE} == {"trend_window", "season", "pet_anomaly", "rain_anomaly"}


@pytest.mark.parametrize("model", ["mlp", "ar", "sarima"])
def test_predict_forecasts_the_months_after_an_updated_file(study, both, model):
    outlook = study.predict(both, model)
    assert list(outlook["date"].astype(str)) == ["2010-09-01", "2010-10-01"] * 2
    assert (outlook["low"] < outlook["predicted"]).all()
    assert (outlook["predicted"] < outlook["high"]).all()
    np.testing.assert_allclose(outlook[CLASSES].sum(axis=1), 1)
    window = study.predict(both, "known_window")["predicted"]
    assert np.abs(outlook["predicted"] - window).max() < (0.15 if model == "mlp" else 0.8)


def test_a_dry_spell_is_forecast_from_the_late_months_alone(study, weather):
    frame = weather(1)
    frame.loc[frame.index[-5:], "rain"] = 2.0
    whole, late = study.predict(frame), study.predict(frame[-60:])
    pd.testing.assert_frame_equal(whole, late)
    assert set(whole["station"]) == {"Dir $1$"}  # Known by its rainfall.
    assert whole["p_none"][0] < 0.1


def test_predict_takes_a_folder_of_rain_and_temperature(study, weather, tmp_path):
    weather().drop(columns="tmean").to_csv(tmp_path / "rain.csv", index=False)
    weather().drop(columns="rain").to_csv(tmp_path / "temp.csv", index=False)
    pd.testing.assert_frame_equal(study.predict(tmp_path, "ar"), study.predict(weather(), "ar"))


def test_predict_refuses_another_station_and_a_gap(study, weather):
    with pytest.raises(UserError, match="none of the stations"):
        study.predict(weather(2), "ar")
    with pytest.raises(UserError, match="gap in the 6 months to 2010-08"):
        study.predict(weather().drop(index=710), "ar")


def test_a_tuned_spi_study_by_rolling_origin_sees_no_later_data(weather, runs):
    gauge = weather().drop(columns="tmean")
    gauge.to_csv(runs / "gauge.csv", index=False)
    table = {
        "data": {"kind": "drought", "source": str(runs / "gauge.csv"), "index": "spi", "scales": 3},
        "split": {"rolling": {"method": "time", "folds": 3}, "once": {"method": "holdout"}},
        "models": {"ar": {}, "linear": {"trials": 3}},
        "final": [],
        "seeds": 2,
    }
    run = mlp_research.run(table, out=runs / "gauge", workers=1, quiet=True)
    assert run.results.groupby("task")["fold"].nunique().to_dict() == {
        "gauge/spi_3/lead_1/once": 1,
        "gauge/spi_3/lead_1/rolling": 3,
    }
    assert (run.leaderboard.query("model == 'ar'")["skill"] < 0).all()

    gauge.loc[gauge["year"] > 2000, "rain"] /= 2
    gauge.to_csv(runs / "gauge.csv", index=False)
    drier = mlp_research.run(run.folder / "study.toml", out=runs / "drier", workers=1, quiet=True)
    before, after = (r.predictions.drop(columns="observed") for r in (run, drier))
    was_issued = before["date"] <= "2001-01"
    assert was_issued.any()
    pd.testing.assert_frame_equal(before[was_issued], after[was_issued], check_exact=True)
    assert after["predicted"][~was_issued].mean() < before["predicted"][~was_issued].mean()
