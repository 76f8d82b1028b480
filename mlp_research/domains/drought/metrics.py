"""The scores of a forecast of the index."""

from dataclasses import replace

import numpy as np

from mlp_research.analysis.metrics import MAE, RMSE, Array, Metric, Predictions, rmse
from mlp_research.analysis.regression import CORRELATION, NSE, OF_INTERVALS

from .index import CLIP
from .uncertainty import CLASSES, Distributions


def skill(p: Predictions) -> float:
    """The share by which the RMSE is below the known window's."""
    reference = rmse(Predictions(p.observed, p.extra["known_window"]))
    return 1 - rmse(p) / reference if reference else np.nan


def brier(p: Predictions) -> float:
    """Of the probability of any drought, moderate or worse."""
    return float(np.mean(np.square(p.extra["p_none"] - (p.observed > CLASSES["moderate"]))))


def crps(p: Predictions) -> float:
    """The continuous ranked probability score: the integral of (F(x) - [x >= observed])².

    F is the forecast's distribution. Its outcomes are clipped as the index is, so the integral
    runs between the index's bounds.
    """
    assert isinstance(p, Distributions)
    errors = p.errors
    chances = np.arange(1, len(errors)) / len(errors)  # F between each two errors.

    def integral(heights: Array, before: float, after: float, until: Array | float) -> Array:
        """Of a step function, from the smallest error, in the errors' units."""
        z = (until - p.predicted) / p.scale
        within = np.interp(z, errors, np.append(0, np.cumsum(heights * np.diff(errors))))
        return (
            within + before * np.minimum(z - errors[0], 0) + after * np.maximum(z - errors[-1], 0)
        )

    below, above = (chances**2, 0, 1), ((1 - chances) ** 2, 1, 0)
    total = integral(*below, p.observed) - integral(*below, -CLIP)
    total += integral(*above, CLIP) - integral(*above, p.observed)
    return float(np.mean(p.scale * total))


METRICS = (
    RMSE,
    Metric("skill", "Skill", skill, True, (-np.inf, 1.0)),
    MAE,
    *(replace(metric, is_further=False) for metric in (CORRELATION, NSE, *OF_INTERVALS)),
    Metric("brier", "Brier", brier, bounds=(0.0, 1.0), needs_calibrator=True),
    Metric("crps", "CRPS", crps, needs_calibrator=True),
)
