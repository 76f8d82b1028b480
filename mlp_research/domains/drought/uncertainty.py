"""Prediction intervals and drought-class probabilities, from a model's held-out errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.analysis.conformal import error_positions
from mlp_research.analysis.metrics import Array
from mlp_research.forecasting.intervals import ForecastIntervals, HeldOutErrors
from mlp_research.protocol.task import FoldData

from .index import CLIP, MIN_YEARS

# McKee, Doesken and Kleist (1993). A class holds its limit and all below, down to the next.
CLASSES = {"moderate": -1.0, "severe": -1.5, "extreme": -2.0}


@dataclass(frozen=True)
class WindowIntervals(ForecastIntervals):
    """Intervals within the index's bounds, and the probability of each class."""

    def inflation(self, fold: FoldData) -> float:
        n_months = len(np.unique(fold.task.splitter.units[fold.fold.train]))
        return new_year_inflation(max(MIN_YEARS, n_months / 12))

    def columns(
        self, calibration: HeldOutErrors, predicted: Array, scale: Array
    ) -> dict[str, Array]:
        ends = super().columns(calibration, predicted, scale)
        bounded = {name: np.clip(end, -CLIP, CLIP) for name, end in ends.items()}
        return bounded | class_probabilities(predicted, scale, np.array(calibration.errors))


def error_scale(predicted: Array, features: pd.DataFrame) -> Array:
    """The RMSE that a forecast would have over the window's outcomes.

    It varies with the season and the water so far, so errors divided by it can be pooled.
    """
    return np.hypot(features["spread"], predicted - features["trend_window"]).to_numpy()


def new_year_inflation(n_years: float) -> float:
    """How much larger errors are in a new year than in the years of the calibration.

    Inner folds are held out from the model, but the index and the window have seen them. This
    is the standard deviation of a new normal value, standardised by a sample of `n_years`.
    """
    return float(np.sqrt((n_years + 1) / (n_years - 3)))


def class_probabilities(predicted: Array, scale: Array, errors: Array) -> dict[str, Array]:
    """`p_<class>`. `errors` are held out, divided by their scale and sorted."""
    positions = error_positions(len(errors))
    below = [
        np.interp((limit - predicted) / scale, errors, positions, left=0, right=1)
        for limit in CLASSES.values()
    ]
    chances = -np.diff(below, axis=0, prepend=1, append=0) + 0.0  # Adding 0 turns -0 into 0.
    names = [f"p_{name}" for name in ["none", *CLASSES]]
    return dict(zip(names, chances, strict=True))
