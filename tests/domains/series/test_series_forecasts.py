"""No forecast sees its future, and each model and score is what it is called."""

import hydroeval
import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from mlp_research.domains.series.smoothing import Smoother

FROM = {"test_from": "2015-07-01"}
QUICK = ["persistence", "seasonal", "climatology", "ar", "ets", "linear"]


def gauges(river):
    """Three of other sizes, with gaps. The last is opened in the test period."""
    rng = np.random.default_rng(1)
    frame = pd.concat(
        [
            river.assign(gauge="a"),
            river.assign(gauge="b", flow=50 * river["flow"] + rng.normal(0, 20, len(river))),
            river[560:].assign(gauge="c", flow=river["flow"] / 10),
        ],
        ignore_index=True,
    )
    return frame.assign(flow=frame["flow"].mask(rng.random(len(frame)) < 0.03))


@pytest.mark.parametrize(
    ("models", "cut"),
    [
        (QUICK, "2015-06-28"),  # The first origin.
        pytest.param([*QUICK, "mlp", "boosting"], "2015-09-10", marks=pytest.mark.slow),
    ],
)
def test_later_data_change_no_earlier_forecast(scores, river, models, cut):
    frame, keys = gauges(river), {"group": "gauge", "known": "closed", "horizons": 3}
    changed, cut = frame.copy(), pd.Timestamp(cut)
    is_later, is_beyond = frame["date"] > cut, frame["date"] > cut + pd.Timedelta(days=3)
    noise = np.random.default_rng(2).normal(0, 300, (is_later.sum(), 2))
    changed.loc[is_later, ["flow", "rain"]] += noise
    changed.loc[is_beyond, "closed"] = "partly"
    before, after = (scores(data, FROM, models, **keys) for data in (frame, changed))
    for model in models:
        old, new = (found[model].predictions.drop(columns="observed") for found in (before, after))
        is_early = old["time"] <= cut + pd.Timedelta(days=3)
        assert is_early.any()
        pd.testing.assert_frame_equal(old[is_early], new[is_early], check_exact=True)
        assert not old["predicted"].equals(new["predicted"])


def test_naive_forecasts_and_scores_have_their_definitions(scores, river):
    flow = river["flow"].mask(river.index == 600)
    found = scores(river.assign(flow=flow), FROM, QUICK, horizons=2, season=7)
    rows = found["linear"].predictions
    assert set(rows["row"]) == set(range(546, 700)) - {600, 602}
    np.testing.assert_array_equal(rows["observed"], flow[rows["row"]])
    assert (rows["time"] == river["date"][rows["row"]].to_numpy()).all()
    by_weekday = flow.groupby(flow.index % 7)
    naive = {"persistence": flow.shift(2), "seasonal": by_weekday.ffill().shift(7)}
    for name, expected in naive.items():
        np.testing.assert_array_equal(found[name].predictions["predicted"], expected[rows["row"]])

    def mae(predicted):
        return np.abs(predicted - rows["observed"]).mean()

    got = {name: values[0] for name, values in found["linear"].by_metric.items()}
    assert got["mase"] == pytest.approx(mae(rows["predicted"]) / flow[:545].diff().abs().mean())
    best = min(mae(rows[name]) for name in ["persistence", "seasonal", "past_mean", "past_median"])
    assert got["skill"] == pytest.approx(1 - mae(rows["predicted"]) / best)
    sides = rows["predicted"].to_numpy(), rows["observed"].to_numpy()
    assert got["nse"] == pytest.approx(hydroeval.evaluator(hydroeval.nse, *sides)[0])
    assert got["kge"] == pytest.approx(hydroeval.evaluator(hydroeval.kge, *sides)[0, 0])


def test_series_of_different_sizes_do_not_flatter_the_efficiency(scores, river):
    found = scores(gauges(river), FROM, ["climatology"], group="gauge")["climatology"]
    rows = found.predictions
    assert np.corrcoef(rows["observed"], rows["predicted"])[0, 1] > 0.9
    assert found.by_metric["nse"][0] < 0.2


@pytest.mark.parametrize("seasonal", ["none", "add", "mul"])
@pytest.mark.parametrize("horizon", [1, 5, 9])
def test_smoothing_from_any_origin_is_statsmodels_own_forecast(river, seasonal, horizon):
    values = river["flow"].to_numpy()[:200]
    _, smoother = Smoother(True, seasonal, 1 if seasonal == "none" else 7).fitted(
        values, 0, horizon
    )
    form = {} if seasonal == "none" else {"seasonal": seasonal, "seasonal_periods": 7}
    model = ExponentialSmoothing(
        values[:150], "add", damped_trend=True, initialization_method="heuristic", **form
    )
    expected = model.fit(**smoother.parameters, optimized=False).forecast(horizon)[-1]
    assert smoother.forecasts(values, horizon)[149] == pytest.approx(expected, 1e-4)


def test_an_autoregression_is_forecast_nearly_as_well_as_theory_allows(scores):
    noise, values = np.random.default_rng(0).normal(size=4000), np.zeros(4000)
    for t in range(1, 4000):
        values[t] = 0.8 * values[t - 1] + noise[t]
    frame = pd.DataFrame({"time": np.arange(4000), "flow": 1e6 + values})
    best = np.sqrt(np.mean(np.square(noise[3200:] + 0.8 * noise[3199:-1])))
    for found in scores(frame, None, ["ar", "linear"], horizons=2).values():
        assert best * 0.99 < found.by_metric["rmse"][0] < best * 1.03
        assert found.by_metric["coverage"][0] == pytest.approx(0.9, abs=0.03)


def test_skewed_noise_gives_no_skill(scores):
    rain = np.random.default_rng(0).gamma(0.4, 8, 2000).round(1)
    frame = pd.DataFrame({"date": pd.date_range("2000", periods=2000), "flow": rain})
    for found in scores(frame, None, ["ar", "linear"]).values():
        assert max(found.by_metric["skill"][0], found.by_metric["rmse_skill"][0]) < 0.01
        assert found.predictions["low"].min() >= 0


def test_a_column_helps_only_as_far_as_it_is_known(scores, river):
    def error(**keys):
        return scores(river, FROM, ["linear"], **keys)["linear"].by_metric["mae"][0]

    assert error(known="closed") < 0.6 * error() < 0.6 * 0.6 * error(drop="rain")


@pytest.mark.parametrize(("period", "step"), [(24, "h"), (168, "h"), (12, "MS"), (11, None)])
def test_the_season_is_found(plan, period, step):
    rng, n = np.random.default_rng(0), 12 * max(period, 30)
    values = np.resize(rng.normal(0, 3, period), n) + rng.normal(0, 0.5, n)
    times = pd.date_range("1950", periods=n, freq=step) if step else np.arange(n)
    task = plan(pd.DataFrame({"time": times, "flow": values})).tasks[0]
    assert task.problem.dataset(task.folds(0)[0].train).design.seasons.naive == period


def test_rolling_origins_train_on_nothing_after_their_first_origin(plan, river):
    for task in plan(river, {"folds": 4}, horizons=[1, 7]).tasks:
        rows, folds = task.problem.info.source_rows, task.folds(0)
        assert [rows[fold.test].min() for fold in folds] == [560, 595, 630, 665]
        horizon = task.key.problem["horizon"]
        assert all(rows[f.train].max() == rows[f.test].min() - horizon for f in folds)


def test_the_audit_finds_what_gives_the_future_away(plan, river):
    def findings(frame, **keys):
        task = plan(frame, **keys).tasks[0]
        return " ".join(task.problem.audit(task.splitter, task.folds(0)))

    flow = river["flow"]
    assert findings(river, known=["rain", "closed"]) == ""
    assert findings(river.assign(flow=(flow / 4).round())) == ""
    assert "'next' holds later values" in findings(river.assign(next=flow.shift(-1)))
    assert "'litres' is listed as known" in findings(
        river.assign(litres=1e3 * flow), known="litres"
    )
    filled = flow.mask(river.index % 40 > 33).interpolate()
    assert "interpolated" in findings(river.assign(flow=filled))
