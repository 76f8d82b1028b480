"""Prediction intervals and drought-class probabilities, from a model's held-out errors."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mlp_research.analysis.conformal import error_positions
from mlp_research.analysis.metrics import Array, Predictions
from mlp_research.data.splits import Rows
from mlp_research.forecasting.intervals import ERROR_SCALE, ForecastIntervals, HeldOutErrors
from mlp_research.protocol.evaluation import HeldOut
from mlp_research.protocol.task import FoldData

from .features import CALIBRATION_YEARS
from .index import CLIP, MIN_YEARS
from .spec import DroughtSpec

# McKee, Doesken and Kleist (1993). A class holds its limit and all below, down to the next.
CLASSES = {"moderate": -1.0, "severe": -1.5, "extreme": -2.0}
_MAX_ERRORS = 2000  # Of more, evenly spaced quantiles are kept.


@dataclass(frozen=True)
class Distributions(Predictions):
    """Forecasts whose outcome is `predicted` plus `scale` times any one of `errors`."""

    errors: Array = field(default_factory=lambda: np.empty(0))  # Sorted.
    scale: Array = field(default_factory=lambda: np.empty(0))  # (n,)

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), errors=self.errors, scale=self.scale[rows])


@dataclass(frozen=True)
class WindowIntervals(ForecastIntervals):
    """Intervals within the index's bounds, and the probability of each class.

    With `mixes_climatology`, the classes' normal shares count as one more held-out error. So an
    outcome that no past error reaches is improbable, but not impossible.
    """

    mixes_climatology: bool = True

    def inflation(self, fold: FoldData) -> float:
        n_months = len(np.unique(fold.task.splitter.units[fold.fold.train]))
        return float(new_year_inflation(n_months / 12))

    def apply(
        self, calibration: HeldOutErrors, p: Predictions, features: pd.DataFrame, rows: Rows
    ) -> Predictions:
        extra = super().apply(calibration, p, features, rows).extra
        errors, scale = np.array(calibration.errors), p.extra[ERROR_SCALE]
        return Distributions(p.observed, p.predicted, extra, errors=errors, scale=scale)

    def columns(
        self, calibration: HeldOutErrors, predicted: Array, scale: Array
    ) -> dict[str, Array]:
        ends = super().columns(calibration, predicted, scale)
        bounded = {name: np.clip(end, -CLIP, CLIP) for name, end in ends.items()}
        errors = np.array(calibration.errors)
        share = 1 / (len(errors) + 1) if self.mixes_climatology else 0.0
        return bounded | class_probabilities(predicted, scale, errors, share)


@dataclass(frozen=True)
class PoolIntervals(WindowIntervals):
    """From all stations' errors, widened for each station by its own years of calibration."""

    def fit(self, held_out: HeldOut, fold: FoldData) -> HeldOutErrors:
        errors = super().fit(held_out, fold).errors
        kept = error_positions(min(len(errors), _MAX_ERRORS))
        return HeldOutErrors(np.interp(kept, error_positions(len(errors)), errors).tolist())

    def inflation(self, fold: FoldData) -> float:
        return 1.0

    def apply(
        self, calibration: HeldOutErrors, p: Predictions, features: pd.DataFrame, rows: Rows
    ) -> Predictions:
        n_years = features[CALIBRATION_YEARS].to_numpy()[rows]
        widened = {ERROR_SCALE: p.extra[ERROR_SCALE] * new_year_inflation(n_years)}
        return super().apply(calibration, replace(p, extra={**p.extra, **widened}), features, rows)


def window_intervals(spec: DroughtSpec, n_stations: int = 1) -> WindowIntervals:
    if not spec.pool:
        return WindowIntervals(spec.interval)
    # Stations err together, so a pool needs the errors of as many months as one station does.
    return PoolIntervals(spec.interval, n_stations * ForecastIntervals.n_errors)


def error_scale(predicted: Array, features: pd.DataFrame, rows: Rows) -> Array:
    """The RMSE that the forecasts for `rows` would have over the window's outcomes.

    It varies with the season and the water so far, so errors divided by it can be pooled.
    """
    spread, window = (features[name].to_numpy()[rows] for name in ("spread", "trend_window"))
    return np.hypot(spread, predicted - window)


def new_year_inflation(n_years: Array | float) -> Array:
    """How much larger errors are in a new year than in the years of the calibration.

    Inner folds are held out from the model, but the index and the window have seen them. This
    is the standard deviation of a new normal value, standardised by a sample of `n_years`.
    """
    n_years = np.maximum(n_years, MIN_YEARS)
    return np.sqrt((n_years + 1) / (n_years - 3))


def class_probabilities(
    predicted: Array, scale: Array, errors: Array, climatology_share: float
) -> dict[str, Array]:
    """`p_<class>`. `errors` are held out, divided by their scale and sorted."""
    positions = error_positions(len(errors))
    below = [
        (1 - climatology_share) * np.interp((limit - predicted) / scale, errors, positions, 0, 1)
        + climatology_share * ndtr(limit)
        for limit in CLASSES.values()
    ]
    chances = -np.diff(below, axis=0, prepend=1, append=0) + 0.0  # Adding 0 turns -0 into 0.
    names = [f"p_{name}" for name in ["none", *CLASSES]]
    return dict(zip(names, chances, strict=True))
