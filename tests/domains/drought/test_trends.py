"""Trends against SciPy, closed forms and the rate of false alarms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mlp_research import spei
from mlp_research.analysis.trends import mann_kendall, score_variance, variance_inflation
from mlp_research.domains.drought.index import running_sum
from mlp_research.domains.drought.report.trends import trends_table
from mlp_research.domains.drought.trends import trends


def test_slope_tau_and_variance_match_scipy_s_despite_ties_and_gaps():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(60, 4)) + np.arange(60)[:, None] * [0, 0.01, -0.03, 0.02]).round(1)
    values[rng.uniform(size=values.shape) < 0.1] = np.nan
    tests, variances = mann_kendall(values), score_variance(values.T)
    for own, test, variance in zip(values.T, tests.itertuples(), variances, strict=True):
        steps = np.flatnonzero(~np.isnan(own))
        assert test.slope == pytest.approx(stats.theilslopes(own[steps], steps).slope)
        score = test.tau * test.n * (test.n - 1) / 2
        p = stats.kendalltau(steps, own[steps], method="asymptotic").pvalue
        assert 2 * stats.norm.sf(abs(score) / variance**0.5) == pytest.approx(p)
        assert (test.low > 0 or test.high < 0) == (test.p < 0.05)


def test_a_long_series_inflation_is_that_of_a_mean():
    found = variance_inflation(np.array([0, 0.5, -0.2]), np.full(3, 10_000))
    np.testing.assert_allclose(found, [1, 1.5 / 0.5, 0.8 / 1.2], rtol=1e-3)


def test_short_and_constant_series():
    values = np.column_stack([np.ones(12), [*range(9), *[np.nan] * 3], np.arange(12)])
    tests = mann_kendall(values)
    np.testing.assert_array_equal(tests["slope"], [0, np.nan, 1])
    assert (tests["p"][0], np.isnan(tests["p"][1]), tests["p"][2] < 0.05) == (1, True, True)


@pytest.mark.parametrize("scale", [1, 3, 12])
def test_false_alarms_are_near_one_in_twenty(scale):
    months = np.arange(12 * 40)
    index = running_sum(np.random.default_rng(scale).normal(size=(len(months), 1500)), scale)
    assert 0.025 < (trends(index, months)["p"] < 0.05).mean() < 0.06


def test_a_drying_station_is_found_among_others(weather):
    frames = [weather(seed).assign(site=f"s{seed}") for seed in range(3)]
    frames[0]["rain"] *= np.linspace(1.3, 0.7, len(frames[0]))
    tests = spei(pd.concat(frames), latitude=50, scales=12, trends=True)
    assert list(tests["p_adjusted"] < 0.05) == [True, False, False]
    np.testing.assert_allclose(tests["p_adjusted"], stats.false_discovery_control(tests["p"]))
    assert tests["high"][0] < 0


def test_the_table_gives_slopes_for_a_decade_and_counts_many_stations():
    dates = pd.date_range("1961", periods=480, freq="MS")
    noise = np.random.default_rng(0).normal(0, 0.1, (30, 480))
    series = {(f"s{i}", "SPEI-3"): pd.Series(own, dates)[i:] for i, own in enumerate(noise)}
    series["s0", "SPEI-3"] -= np.arange(480) / 120
    table = trends_table(series)
    assert table.data["slope"][0] == pytest.approx(-1, abs=0.02)
    assert table.shown.loc[0, ["Stations", "Drying", "Wetting"]].tolist() == ["30", "1", "0"]
