"""Seasonal ARIMA by statsmodels, whose Kalman filter passes over gaps."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.splits import Rows
from mlp_research.errors import DivergedError, UserError
from mlp_research.forecasting.formulas import Formula, FormulaKind
from mlp_research.study.section import Section

from .features import LAGS, N_LAGS, Forecasts

Order = Annotated[int, Field(ge=0, le=12)]


class SarimaSettings(Section):
    """A sum of k months gains one and loses the one k before: an AR term and an MA term at k."""

    p: Order = 1
    d: int = Field(0, ge=0, le=1)
    q: Order = 0
    seasonal_p: int = Field(0, ge=0, le=3)
    seasonal_d: int = Field(0, ge=0, le=1)
    seasonal_q: int = Field(1, ge=0, le=3)
    period: Annotated[int, Field(ge=2, le=120)] | Literal["scale"] = "scale"  # 12 at scale 1.


@dataclass(frozen=True)
class FittedSarima(Formula):
    order: list[int]
    seasonal_order: list[int]
    lead: int
    mean: float
    parameters: list[float]

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        first, series = _series(features)
        model = _model(series - self.mean, self.order, self.seasonal_order)
        model.update(np.array(self.parameters))
        # Column t + 1 is the state for the month after t, given the months up to t alone.
        states = model.ssm.filter(conserve_memory=0).predicted_state
        issues = features["issued"].to_numpy()[rows].astype(int) - first
        onward = model["design"] @ np.linalg.matrix_power(model["transition"], self.lead - 1)
        return self.mean + (onward @ states[:, issues + 1])[0]


class Sarima(FormulaKind):
    words = "a seasonal ARIMA model"
    settings = SarimaSettings
    formula = FittedSarima

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"p": {"choices": [1, 2]}, "q": {"choices": [0, 1], "default": 1}}

    def fit_one(self, sample: Sample, settings: SarimaSettings) -> Formula:
        data, s = sample.data, settings
        assert isinstance(data, Forecasts)
        period = s.period if s.period != "scale" else data.scale if data.scale > 1 else 12
        order, seasonal = [s.p, s.d, s.q], [s.seasonal_p, s.seasonal_d, s.seasonal_q, period]
        _, series = _series(data.features.iloc[sample.rows])
        mean = float(np.nanmean(series))
        model = _model(series - mean, order, seasonal)
        try:
            # A fit that converges badly scores badly, which is how a search learns of it.
            with warnings.catch_warnings(action="ignore"):
                parameters = model.fit(disp=False, return_params=True)
        except np.linalg.LinAlgError:
            raise DivergedError from None
        return FittedSarima(order, seasonal, data.lead, mean, parameters.tolist())


def _model(series: Array, order: list[int], seasonal: list[int]) -> Any:
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    try:
        return SARIMAX(series, order=order, seasonal_order=seasonal, concentrate_scale=True)
    except ValueError as error:
        raise UserError(f"SARIMA{tuple(order)}{tuple(seasonal)}: {error} Change it.") from None


def _series(features: pd.DataFrame) -> tuple[int, Array]:
    """The first month and the index from then on, as far as the rows' lags hold it."""
    months = features["issued"].to_numpy().astype(int)[:, None] - np.arange(N_LAGS)
    lags = features[LAGS].to_numpy()
    first = months[~np.isnan(lags)].min()
    series = np.full(months.max() - first + 1, np.nan)
    series[months[months >= first] - first] = lags[months >= first]
    return int(first), series
