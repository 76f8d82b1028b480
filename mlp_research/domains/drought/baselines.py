"""Autoregression on the index's own lags."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.splits import Rows
from mlp_research.forecasting.formulas import Formula, FormulaKind
from mlp_research.study.section import Section

from .features import LAGS, N_LAGS


@dataclass(frozen=True)
class Regression(Formula):
    """Least squares on the lags, refitted for each pattern of gaps on those that are there."""

    moments: list[list[float]]  # The mean products of 1, the lags and the target.

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        moments = np.array(self.moments)
        x = _design(features, rows, len(moments) - 2)
        patterns, which = np.unique(~np.isnan(x), axis=0, return_inverse=True)
        predicted = np.empty(len(rows))
        for i, is_known in enumerate(patterns):
            known = np.flatnonzero(is_known)
            predicted[which == i] = x[which == i][:, known] @ _solve(moments, known)
        return predicted


class ArSettings(Section):
    order: Annotated[int, Field(ge=1, le=N_LAGS)] | Literal["aic"] = "aic"


class Ar(FormulaKind):
    """Autoregression, fitted directly for its lead. A summed index needs a high order."""

    words = "an autoregression fitted directly for its lead"
    settings = ArSettings
    formula = Regression

    def fit_one(self, sample: Sample, settings: ArSettings) -> Formula:
        order = _best_order(sample) if settings.order == "aic" else settings.order
        return Regression(_moments(sample, order)[0].tolist())


def _best_order(sample: Sample) -> int:
    """By the corrected AIC, with every order judged on the same rows."""
    lags = sample.data.features[LAGS].to_numpy()[sample.rows]
    n_complete = np.cumprod(~np.isnan(lags), axis=1).sum(axis=0)
    highest = max(1, int(np.sum(n_complete >= 4 * np.arange(1, N_LAGS + 1))))
    moments, n = _moments(sample, highest)

    def aic(order: int) -> float:
        used = np.arange(order + 1)
        variance = max(moments[-1, -1] - moments[used, -1] @ _solve(moments, used), 1e-12)
        return n * np.log(variance) + 2 * (order + 2) * n / max(1, n - order - 3)

    return min(range(1, highest + 1), key=aic)


def _design(features: pd.DataFrame, rows: Rows, order: int) -> Array:
    return np.column_stack([np.ones(len(rows)), features[LAGS[:order]].to_numpy()[rows]])


def _moments(sample: Sample, order: int) -> tuple[Array, int]:
    z = np.column_stack([_design(sample.data.features, sample.rows, order), sample.target])
    z = z[~np.isnan(z).any(axis=1)]
    return z.T @ z / max(1, len(z)), len(z)


def _solve(moments: Array, used: Rows) -> Array:
    steadied = moments[np.ix_(used, used)] + 1e-10 * np.eye(len(used))
    return np.linalg.solve(steadied, moments[used, -1])
