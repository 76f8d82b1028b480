"""Forecasts never look ahead, baselines are what they claim, and skill is real."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.statespace.sarimax import SARIMAX

from mlp_research import UserError, spei
from mlp_research.analysis.metrics import rmse
from mlp_research.analysis.regression import coverage
from mlp_research.data.dataset import Sample
from mlp_research.domains.drought.domain import DOMAIN
from mlp_research.domains.drought.metrics import skill
from mlp_research.domains.drought.report.events import detections, drought_events
from mlp_research.domains.drought.uncertainty import WindowIntervals
from mlp_research.forecasting.intervals import HeldOutErrors
from mlp_research.study.schema import SplitSpec


@pytest.mark.parametrize("name", DOMAIN.defaults.models)
@pytest.mark.parametrize(("lead", "last_kept"), [(1, "1990-12"), (4, "1990-09"), (4, "2003-05")])
def test_later_data_change_no_earlier_forecast(name, lead, last_kept, weather, problems, forecast):
    """The first two dates are those on which the first test forecast is issued."""
    frame = weather().drop(index=[130, 520]).assign(nao=lambda f: np.sin(f.index))
    is_later = pd.to_datetime(frame[["year", "month"]].assign(day=1)) > last_kept
    changed = frame.copy()
    changed.loc[is_later, ["rain", "tmean", "nao"]] *= [0.4, 1.5, -2]
    runs = []
    for data in (frame, changed):
        [problem] = problems(data, scales=6, leads=lead, predictors="nao")
        folds = forecast(problem, name, {"folds": 2})
        runs.append(pd.concat(pd.DataFrame({"predicted": p.predicted, **p.extra}) for p in folds))
    was_issued = (runs[0]["date"] - pd.DateOffset(months=lead) <= last_kept).to_numpy()
    assert was_issued.any()
    pd.testing.assert_frame_equal(runs[0][was_issued], runs[1][was_issued], rtol=0, atol=1e-12)
    assert not np.allclose(runs[0]["high"][~was_issued], runs[1]["high"][~was_issued])


def test_the_target_is_the_index_calibrated_on_the_training_years(weather, problems, forecast):
    [problem] = problems(weather(), scales=3)
    [p] = forecast(problem, "persistence")
    index = spei(weather(), latitude=50, calibrate_until=1990).set_index("date")["spei_3"]
    np.testing.assert_array_equal(p.observed, index["1991":])
    np.testing.assert_array_equal(p.predicted, index.shift()["1991":])


@pytest.mark.parametrize(("scale", "lead"), [(6, 2), (2, 3)])
def test_the_known_window_tries_each_calibration_year(scale, lead, weather, problems, forecast):
    """By brute force, through the index alone: splice each year's months into the record."""
    frame = weather().drop(columns="tmean").assign(pet=30.0)
    [problem] = problems(frame, scales=scale, leads=lead, pet="pet")
    [p] = forecast(problem, "known_window", {"test_from": f"1966-0{lead}"})
    target, unseen = len(frame) - 1, np.arange(min(scale, lead))
    outcomes = []
    for row in frame.index[(frame["month"] == 8) & (frame["year"] <= 1965)]:
        spliced = frame.copy()
        spliced.loc[target - unseen, "rain"] = frame["rain"][row - unseen].to_numpy()
        outcomes.append(spei(spliced, pet="pet", scales=scale, calibrate_until=1965).iloc[-1, 1])
    assert p.predicted[-1] == pytest.approx(np.mean(outcomes))


def test_ar_matches_statsmodels(weather, problems, forecast):
    [problem] = problems(weather(), scales=3)
    index = spei(weather(), latitude=50, calibrate_until=1990)["spei_3"].dropna().to_numpy()
    [p] = forecast(problem, "ar", order=7)
    n_train = len(index) - len(p.observed)
    theirs = AutoReg(index[:n_train], 7).fit().apply(index).predict(n_train, len(index) - 1)
    np.testing.assert_allclose(p.predicted, theirs, atol=1e-7)


def test_sarima_s_forecast_is_that_of_statsmodels_from_the_month_of_issue(weather, problems):
    frame = weather().drop(index=600)
    [problem] = problems(frame, scales=3, leads=2)
    splitter = problem.splitter(SplitSpec.parse({"method": "time", "test_from": "1991-02"}))
    [fold], kind = splitter.outer(0), DOMAIN.kinds.by_name["sarima"]
    data = problem.dataset(fold.train)
    [fitted] = kind.fit([Sample(data, fold.train, splitter, 0)], kind.settings())
    index = spei(frame, latitude=50, calibrate_until=1990)["spei_3"].to_numpy()[2:-2]
    model = SARIMAX(index - fitted.mean, seasonal_order=(0, 0, 1, 3), concentrate_scale=True)
    theirs = model.filter(fitted.parameters).forecast(2)[-1] + fitted.mean
    assert fitted.predict(data.features, fold.test)[-1] == pytest.approx(theirs)


def test_the_mlp_uses_an_outside_predictor(weather, problems, forecast, tmp_path):
    frame = weather()
    omen = frame[["year", "month"]].assign(omen=np.log(frame["rain"]).shift(-1))
    omen.to_csv(tmp_path / "omen.csv", index=False)
    [told] = problems(frame, scales=3, predictors="omen", predictor_source="omen.csv")
    [untold] = problems(frame, scales=3)
    assert skill(forecast(told, "mlp", learning_rate=0.01)[0]) > 0.4
    assert abs(skill(forecast(untold, "mlp")[0])) < 0.015


def test_baselines_reach_the_reference_figures(real_data, problems, forecast):
    expected = {
        "climatology": [1.057, 1.100, 1.145, 1.152],
        "persistence": [1.419, 0.784, 0.548, 0.355],
        "known_window": [1.058, 0.586, 0.392, 0.259],
        "ar": [1.054, 0.640, 0.449, 0.296],
    }
    record = pd.read_csv(real_data("spei-reference/r_spei_oxford.csv"))
    oxford = problems(record, latitude=51.761)
    for name, figures in expected.items():
        given = {"order": 30} if name == "ar" else {}
        scores = [rmse(forecast(problem, name, **given)[0]) for problem in oxford]
        assert scores == pytest.approx(figures, rel=0.015)


def test_skill_and_coverage_at_real_stations(real_data, problems, forecast):
    names = [f"metoffice/{n}data.txt" for n in ("oxford", "armagh", "heathrow", "sheffield")]
    names += ["stations/nclimdiv_0205.csv", "stations/nclimdiv_1401.csv"]
    files = [str(real_data(name)) for name in names]
    for scale in (3, 12):
        stations = problems(
            files, scales=scale, latitude={"nclimdiv_0205": 33, "nclimdiv_1401": 39.5}
        )
        mlp, ar = ([forecast(s, name)[0] for s in stations] for name in ("mlp", "ar"))
        assert np.mean([rmse(a) / rmse(b) for a, b in zip(mlp, ar, strict=True)]) < 0.92
        assert np.mean([skill(p) for p in mlp]) > 0
        assert 0.85 < np.mean([coverage(p) for p in mlp]) < 0.95


@pytest.mark.parametrize(
    ("station", "latitude", "whole"), [("oxford", 51.761, True), ("nclimdiv_0205", 33, False)]
)
def test_shuffled_years_correlate_well_and_show_no_skill(
    station, latitude, whole, real_data, problems, forecast
):
    """In the desert, heat lasts within a year, so there each month's years move on their own."""
    record, rng = pd.read_csv(real_data(f"spei-reference/r_spei_{station}.csv")), default_rng(0)
    years = record["year"].to_numpy().reshape(-1, 12)
    record["year"] = (rng.permutation(years) if whole else rng.permuted(years, axis=0)).ravel()
    [problem] = problems(record, latitude=latitude, scales=12)
    [p] = forecast(problem, "mlp")
    assert skill(p) < 0.015
    assert np.corrcoef(p.observed, p.predicted)[0, 1] > 0.93


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"method": "kfold"}, 'must be "time"'),
        ({"method": "time", "test_from": "2030-01"}, "outside the months"),
        ({"method": "time", "test_from": "1957"}, "too short.*split.test_from"),
        ({"method": "time", "test_from": "spring"}, "must be a month"),
    ],
)
def test_a_split_that_cannot_be_honest_is_refused(split, message, weather, problems):
    with pytest.raises(UserError, match=message):
        problems(weather(), scales=3)[0].splitter(SplitSpec.parse(split))


def test_a_holdout_is_the_end_of_the_record(weather, problems):
    split = SplitSpec.parse({"method": "holdout", "test_size": 0.1})
    [fold] = problems(weather(), scales=1)[0].splitter(split).outer(0)
    assert list(fold.test) == list(range(712 - 72, 712))


@given(st.floats(-3.09, 3.09), st.floats(0.05, 2))
def test_normal_errors_give_the_normal_interval_and_chances(predicted, scale):
    from scipy.stats import norm

    errors = norm.ppf(np.arange(1, 2000) / 2000)
    got = WindowIntervals(0.9).columns(
        HeldOutErrors(errors), np.array([predicted]), np.array([scale])
    )
    ends = np.clip(norm.interval(0.9, predicted, scale), -3.09, 3.09)
    chances = -np.diff(norm.cdf([np.inf, -1, -1.5, -2, -np.inf], predicted, scale))
    np.testing.assert_allclose(np.concatenate(list(got.values())), [*ends, *chances], atol=2e-3)


def test_intervals_hold_after_a_short_calibration(weather, problems, forecast):
    """Errors within twelve years of calibration are too small to be taken as they are."""
    covered = [
        coverage(forecast(problem, "known_window", {"test_from": "1963-06"})[0])
        for seed in range(8)
        for problem in problems(weather(seed), scales=3)
    ]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


def test_events_and_detections():
    values = [0.2, -0.5, -1.6, -0.1, 0.0, -0.9, 0.3, -1.0, np.nan, -2.0, -0.5]
    events = drought_events(pd.Series(values, pd.date_range("2000-01", periods=11, freq="MS")))
    assert list(events["start"].dt.month) == [2, 8, 10]
    assert list(events["months"]) == [3, 1, 2]
    assert list(events["class"]) == ["severe", "moderate", "extreme"]
    assert list(events["severity"]) == pytest.approx([2.2, 1, 2.5])
    pairs = pd.DataFrame({"observed": [-1.2, -2, 0, -1], "predicted": [-1.6, -1, -1, 0], "m": 1})
    counts = detections(pairs, ["m"])[["hits", "misses", "false_alarms"]]
    assert counts.to_numpy().tolist() == [[2, 1, 1], [0, 1, 1], [0, 1, 0]]
