"""Prediction intervals from a model's latest held-out errors, each divided by its usual size."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlp_research.analysis.conformal import error_positions
from mlp_research.analysis.metrics import Array, Predictions
from mlp_research.data.splits import Rows
from mlp_research.protocol.evaluation import Calibrator, HeldOut
from mlp_research.protocol.task import FoldData

ERROR_SCALE = "error_scale"  # The `extra` column in which a problem gives each error's usual size.
LOWEST = "lowest"  # And the one in which it may give the least that a value can be.


@dataclass(frozen=True)
class HeldOutErrors:
    errors: list[float]  # Divided by their scale, and sorted.


@dataclass(frozen=True)
class ForecastIntervals(Calibrator[HeldOutErrors]):
    """Takes the errors of the latest held-out periods, whose models are most like the last."""

    level: float
    n_errors: int = 600  # To place a 90% interval's coverage within about a point.

    def fit(self, held_out: HeldOut, fold: FoldData) -> HeldOutErrors:
        errors = np.empty(0)
        for _, p in held_out:
            errors = np.append(errors, (p.observed - p.predicted) / p.extra[ERROR_SCALE])
            if len(errors) >= self.n_errors:
                break
        return HeldOutErrors((np.sort(errors) * self.inflation(fold)).tolist())

    def apply(
        self, calibration: HeldOutErrors, p: Predictions, features: pd.DataFrame, rows: Rows
    ) -> Predictions:
        extra = dict(p.extra)
        columns = self.columns(calibration, p.predicted, extra.pop(ERROR_SCALE))
        if LOWEST in extra:
            columns["low"] = np.maximum(columns["low"], extra.pop(LOWEST))
        return replace(p, extra=extra | columns)

    def inflation(self, fold: FoldData) -> float:
        """How much larger new errors are than the held-out ones."""
        return 1.0

    def columns(
        self, calibration: HeldOutErrors, predicted: Array, scale: Array
    ) -> dict[str, Array]:
        """`low` and `high`, and whatever else a domain makes of the errors."""
        errors, tail = calibration.errors, (1 - self.level) / 2
        ends = np.interp([tail, 1 - tail], error_positions(len(errors)), errors)
        ends = np.clip(ends, [-np.inf, 0], [0, np.inf])  # An interval holds its own forecast.
        low, high = predicted + scale * ends[:, None]
        return {"low": low, "high": high}
