"""The scores of a forecast. Over several series, each counts by its own scale."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import (
    MAE,
    RMSE,
    Array,
    Metric,
    Predictions,
    absolute_errors,
    rmse,
)
from mlp_research.analysis.regression import (
    CORRELATION,
    COVERAGE,
    INTERVAL_WIDTH,
    KGE,
    MAPE,
    NSE,
    PERCENT_BIAS,
)

from .design import NAIVE


def scaled_errors(p: Predictions) -> Array:
    return absolute_errors(p) / p.extra["scale"]


def mase(p: Predictions) -> float:
    """Hyndman and Koehler's: the error over the training part's mean change in one step."""
    return p.mean(scaled_errors(p))


def skill(error: Callable[[Predictions], float], p: Predictions) -> float:
    """The share by which `error` is below that of the naive forecast that does best on the rows."""
    least = min(error(replace(p, predicted=p.extra[name])) for name in NAIVE)
    return 1 - error(p) / least if least else np.nan


def mean_over_series(compute: Callable[[Predictions], float], p: Predictions) -> float:
    """Over all rows at once, telling a large river from a small one would pass for skill."""
    if "series" not in p.extra:
        return compute(p)
    by_series = pd.DataFrame(index=range(len(p.observed))).groupby(p.extra["series"], observed=True)
    each = (Predictions(p.observed[rows], p.predicted[rows]) for rows in by_series.indices.values())
    return float(pd.Series(map(compute, each), dtype=float).mean())


def _by_series(metric: Metric, is_further: bool) -> Metric:
    compute = functools.partial(mean_over_series, metric.compute)
    return replace(metric, compute=compute, is_further=is_further)


_SKILL = (-np.inf, 1.0)
MASE = Metric("mase", "MASE", mase, loss=scaled_errors, is_absolute=True)
METRICS = (
    MASE,
    Metric("skill", "Skill", functools.partial(skill, mase), True, _SKILL, is_absolute=True),
    MAE,
    RMSE,
    *(_by_series(metric, False) for metric in (NSE, KGE)),
    replace(COVERAGE, is_further=False),
    Metric(
        "rmse_skill", "RMSE skill", functools.partial(skill, rmse), True, _SKILL, is_further=True
    ),
    *(_by_series(metric, True) for metric in (CORRELATION, PERCENT_BIAS)),
    MAPE,
    INTERVAL_WIDTH,
)
