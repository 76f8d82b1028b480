"""Mann and Kendall's test for a trend and Sen's slope, allowing for serial correlation."""

import numpy as np
import pandas as pd
import scipy  # Its modules are imported on first use.

from mlp_research.analysis.metrics import Array

MIN_STEPS = 10
_PAIRS_AT_ONCE = 2**20
_MOST_CORRELATION = 0.95


def mann_kendall(values: Array) -> pd.DataFrame:
    """A row for each column of `values`, which is (n_steps, n_series) with NaN for gaps.

    Gives the number of values `n`, Sen's `slope` a step with its 95% interval from `low` to `high`,
    Kendall's `tau`, the lag-1 `autocorrelation` about the trend, and the two-sided `p`. All but `n`
    are NaN for a series of under ten values. Time grows with the square of `n_steps`.
    """
    n_at_once = max(1, _PAIRS_AT_ONCE // max(1, len(values)) ** 2)
    is_long = np.count_nonzero(~np.isnan(values), axis=0) >= MIN_STEPS
    columns = np.flatnonzero(is_long)
    parts = [
        _tested(values.T[columns[start : start + n_at_once]])
        for start in range(0, len(columns), n_at_once)
    ]
    names = ["slope", "low", "high", "tau", "autocorrelation", "p"]
    tests = pd.DataFrame(np.nan, range(values.shape[1]), names)
    if parts:
        tests[is_long] = np.concatenate(parts)
    tests.insert(0, "n", np.count_nonzero(~np.isnan(values), axis=0))
    return tests


def benjamini_hochberg(p: Array) -> Array:
    """Adjusted p-values that bound the share of false discoveries. NaN stays."""
    adjusted = np.array(p, float)
    is_tested = ~np.isnan(adjusted)
    adjusted[is_tested] = scipy.stats.false_discovery_control(adjusted[is_tested])
    return adjusted


def score_variance(series: Array) -> Array:
    """The variance of Kendall's S for independent steps, with ties. `series` is (n_series, n)."""
    frame = pd.DataFrame(series)
    n_tied = (frame.rank(axis=1, method="max") - frame.rank(axis=1, method="min") + 1).to_numpy()
    n = frame.count(axis=1).to_numpy()
    return (n * (n - 1) * (2 * n + 5) - np.nansum((n_tied - 1) * (2 * n_tied + 5), axis=1)) / 18


def variance_inflation(correlation: Array, n: Array) -> Array:
    """Hamed and Rao's n / n*, for ranks whose autocorrelation at lag i is `correlation` ** i."""
    lags = np.arange(1, n.max())
    left = n[:, None] - lags
    weights = np.where(left > 2, left * (left - 1) * (left - 2), 0)
    return 1 + 2 * (weights * correlation[:, None] ** lags).sum(axis=1) / (n * (n - 1) * (n - 2))


def _tested(series: Array) -> Array:
    """The columns of `mann_kendall` from `slope` on, for `series` of shape (n_series, n_steps)."""
    steps = np.arange(series.shape[1])
    earlier, later = np.triu_indices(len(steps), 1)
    slopes = np.sort((series.take(later, 1) - series.take(earlier, 1)) / (later - earlier))
    n = np.count_nonzero(~np.isnan(series), axis=1)
    n_pairs = n * (n - 1) // 2

    def ranked(position: Array) -> Array:
        return slopes[np.arange(len(slopes)), np.clip(position, 0, n_pairs - 1).astype(int)]

    score = np.count_nonzero(slopes > 0, axis=1) - np.count_nonzero(slopes < 0, axis=1)
    slope = (ranked((n_pairs - 1) // 2) + ranked(n_pairs // 2)) / 2
    correlation = _rank_autocorrelation(series - slope[:, None] * steps, n)
    error = np.sqrt(score_variance(series) * variance_inflation(correlation, n))
    # The variance is itself estimated. These degrees of freedom match its relative error.
    freedom = np.maximum(n * (1 - correlation**2) / 2, 1)
    statistic = np.maximum(np.abs(score) - 1, 0) / np.maximum(error, 1e-12)
    half = scipy.special.stdtrit(freedom, 0.975) * error / 2
    low, high = ranked(np.round(n_pairs / 2 - half) - 1), ranked(np.round(n_pairs / 2 + half))
    p = 2 * scipy.special.stdtr(freedom, -statistic)
    return np.column_stack([slope, low, high, score / n_pairs, correlation, p])


def _rank_autocorrelation(residuals: Array, n: Array) -> Array:
    """At lag 1. Taking out a trend lowers it by about (2 + 4r) / n, which is put back."""
    # The two values that give Sen's slope tie, and rounding errors must not order them.
    size = np.nanmax(np.abs(residuals), axis=1, keepdims=True)
    residuals = np.round(residuals / np.where(size > 0, size, 1), 10)
    ranks = pd.DataFrame(residuals).rank(axis=1).to_numpy() - (n[:, None] + 1) / 2
    products = ranks[:, 1:] * ranks[:, :-1]
    n_neighbours = np.maximum(np.count_nonzero(~np.isnan(products), axis=1), 1)
    covariance = np.nansum(products, axis=1) * (n - 1) / n_neighbours
    biased = covariance / np.maximum(np.nansum(ranks**2, axis=1), 1e-12)
    return np.clip((n * biased + 2) / (n - 4), -_MOST_CORRELATION, _MOST_CORRELATION)
