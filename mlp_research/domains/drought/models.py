"""The models that a drought study has beside the general ones."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from mlp_research.forecasting.formulas import FeatureKind
from mlp_research.models.mlp import Mlp
from mlp_research.models.mlp_settings import MlpSettings
from mlp_research.models.model import Form, Kinds
from mlp_research.study.space import Params

from .arima import Sarima
from .baselines import Ar
from .features import N_LAGS
from .forms import Lags, WindowCorrection


class LaggedSettings(MlpSettings):
    recipe: Literal["tuned", "plain"] = "plain"
    lags: int = Field(30, ge=1, le=N_LAGS)


class LaggedMlp(Mlp):
    """One plain network on the index's own lags."""

    settings = LaggedSettings

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}


_FORECASTERS = {
    "climatology": FeatureKind(None, "the index's normal of zero"),
    "persistence": FeatureKind("lag_0", "the last observed value"),
    "ar": Ar(),
    "sarima": Sarima(),
    "known_window": FeatureKind(
        "known_window", "the observed months completed with each past year's"
    ),
    "trend_window": FeatureKind("trend_window", "the known window adjusted for trend"),
}


def _form(kind_name: str, params: Params) -> Form:
    if kind_name == "lagged_mlp":
        return Lags(LaggedSettings.parse(params).lags)
    return Form() if kind_name in _FORECASTERS else WindowCorrection()


KINDS = Kinds({**_FORECASTERS, "lagged_mlp": LaggedMlp()}, _form)
