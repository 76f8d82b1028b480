"""The models that a study of series has beside the general ones, and the form of those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.forecasting.corrections import Correction
from mlp_research.forecasting.formulas import FeatureForecast, FeatureKind, Formula, FormulaKind
from mlp_research.models.baselines import Boosting, Linear
from mlp_research.models.mlp import Mlp
from mlp_research.models.model import Form, Kinds
from mlp_research.study.section import Section
from mlp_research.study.space import Params

from .design import OWN_LAGS
from .smoothing import Smoothing

NAIVE_KINDS = ("persistence", "seasonal", "climatology")


class SeriesMlp(Mlp):
    """Its first trial minimises nearly the absolute error, and its second nearly the squared."""

    def portfolio(self) -> list[Params]:
        return [
            {},
            {"huber_delta": 3.0, "dropout": 0.1, "learning_rate": 3e-3, "weight_decay": 0.3},
        ]

    def describe(self, table: Mapping[str, Any]) -> str:
        is_bagged = table["recipe"] == "portfolio"
        return "an ensemble of multilayer perceptrons" if is_bagged else super().describe(table)


class SeriesBoosting(Boosting):
    """As the MLP, it tries the absolute error and then the squared."""

    def portfolio(self) -> Sequence[Params]:
        return [{}, {"loss": "squared", "learning_rate": 0.07, "leaves": 12, "leaf_rows": 20}]


class Autoregression(Linear):
    words = "an autoregression with a ridge penalty, fitted directly for its horizon"


class ClimatologySettings(Section):
    statistic: Literal["median", "mean"] = "median"


class Climatology(FormulaKind):
    words = "the mean or the median of all earlier values at the same time of season"
    settings = ClimatologySettings
    formula = FeatureForecast

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"statistic": {"choices": ["median", "mean"]}}

    def fit_one(self, sample: Sample, settings: ClimatologySettings) -> Formula:
        return FeatureForecast(f"past_{settings.statistic}")


@dataclass(frozen=True)
class RuleCorrection(Correction):
    """A correction to the design's rule, in units of that rule's recent errors."""

    words = ", as a correction to a forecast by rule"

    def inputs(self, features: pd.DataFrame) -> pd.DataFrame:
        return features[[name for name in features if name.endswith("]")]]

    def offset_and_unit(self, features: pd.DataFrame) -> tuple[Array, Array]:
        return features["offset"].to_numpy(), features["unit"].to_numpy()


@dataclass(frozen=True)
class OwnLags(Correction):
    """The change from the last value, from the target's own lags alone."""

    def inputs(self, features: pd.DataFrame) -> pd.DataFrame:
        return features[
            [name for name in features if name.startswith(OWN_LAGS) and name[-1] != "]"]
        ]

    def offset_and_unit(self, features: pd.DataFrame) -> tuple[Array, Array]:
        return features["persistence"].to_numpy(), features["usual_unit"].to_numpy()


_FORECASTERS = {
    "persistence": FeatureKind("persistence", "the last observed value"),
    "seasonal": FeatureKind("seasonal", "the last value at the same time of season"),
    "climatology": Climatology(),
    "ets": Smoothing(),
}


def _form(kind_name: str, params: Params) -> Form:
    if kind_name == "ar":
        return OwnLags()
    return Form() if kind_name in _FORECASTERS else RuleCorrection()


KINDS = Kinds(
    {**_FORECASTERS, "mlp": SeriesMlp(), "boosting": SeriesBoosting(), "ar": Autoregression()},
    _form,
)
