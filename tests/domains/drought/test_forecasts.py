"""Forecasts never look ahead, baselines are what they claim, and skill is real."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from scipy.stats import energy_distance, norm
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.statespace.sarimax import SARIMAX

from mlp_research import UserError, spei
from mlp_research.analysis.metrics import rmse
from mlp_research.analysis.regression import coverage
from mlp_research.data.dataset import Sample
from mlp_research.domains.drought.domain import DOMAIN
from mlp_research.domains.drought.metrics import crps, skill
from mlp_research.domains.drought.report.events import detections, drought_events
from mlp_research.domains.drought.uncertainty import Distributions, WindowIntervals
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


@pytest.mark.slow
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
    errors = norm.ppf(np.arange(1, 2000) / 2000)
    got = WindowIntervals(0.9).columns(
        HeldOutErrors(errors), np.array([predicted]), np.array([scale])
    )
    ends = np.clip(norm.interval(0.9, predicted, scale), -3.09, 3.09)
    chances = -np.diff(norm.cdf([np.inf, -1, -1.5, -2, -np.inf], predicted, scale))
    np.testing.assert_allclose(np.concatenate(list(got.values())), [*ends, *chances], atol=2e-3)


@given(st.floats(-3.09, 3.09), st.floats(0.05, 2))
def test_no_class_is_impossible_or_certain(predicted, scale):
    errors = HeldOutErrors([-1.0, 0.0, 0.0, 0.0, 1.0] + [1.5] * 1995)
    got = WindowIntervals(0.9).columns(errors, np.array([predicted]), np.array([scale]))
    chances = np.concatenate([values for name, values in got.items() if name.startswith("p_")])
    assert ((chances > 1e-6) & (chances < 1 - 1e-6)).all()
    assert chances.sum() == pytest.approx(1)


def distribution(observed, predicted, scale, errors):
    sides = np.array([observed]), np.array([predicted])
    return Distributions(*sides, errors=np.sort(errors), scale=np.array([scale]))


@given(st.floats(-3, 3), st.floats(-0.5, 0.5), st.floats(0.05, 0.6))
def test_crps_has_the_closed_form_of_a_normal_distribution(observed, predicted, scale):
    """As Gneiting et al. (2005) give it."""
    errors, z = norm.ppf((np.arange(2000) + 0.5) / 2000), (observed - predicted) / scale
    expected = scale * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert crps(distribution(observed, predicted, scale, errors)) == pytest.approx(expected, 1e-3)


@given(st.floats(-3.09, 3.09), st.floats(-3.09, 3.09), st.floats(0.05, 3), st.integers(1, 30))
def test_crps_is_the_energy_distance_to_the_clipped_outcomes(observed, predicted, scale, n):
    errors = default_rng(n).standard_t(3, n).round(1)  # With ties.
    outcomes = np.clip(predicted + scale * errors, -3.09, 3.09)
    expected = energy_distance(outcomes, [observed]) ** 2 / 2
    found = crps(distribution(observed, predicted, scale, errors))
    assert found == pytest.approx(expected, abs=1e-9)


def test_ridge_learns_a_predictor_that_acts_by_season(weather, problems, forecast):
    """It foretells rain in winter and drought in summer, and so nothing over the year."""
    frame = weather()
    omen = default_rng(1).normal(size=len(frame))
    effect = np.roll(omen, 1) * np.cos(np.pi / 6 * frame["month"])
    frame = frame.assign(omen=omen, rain=frame["rain"] * np.exp(0.6 * effect))
    [problem] = problems(frame, scales=1, predictors="omen")
    assert skill(forecast(problem, "linear", penalty=10.0)[0]) > 0.1


def test_a_reference_period_must_end_by_the_first_origin(weather, problems, forecast):
    [problem] = problems(weather(), scales=3, leads=2, calibrate_from=1961, calibrate_until=1990)
    with pytest.raises(UserError, match=r'1990 ends after 1990-11.*in 1989.*= "1991-02"'):
        forecast(problem, "persistence")
    [p] = forecast(problem, "persistence", {"test_from": "1991-02"})
    index = spei(weather(), latitude=50, calibrate_from=1961, calibrate_until=1990)
    np.testing.assert_allclose(p.observed, index.set_index("date")["spei_3"]["1991-02":])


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
