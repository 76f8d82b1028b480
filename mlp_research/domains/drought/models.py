"""The models that a drought study has beside the general ones."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field

from mlp_research.data.dataset import Sample
from mlp_research.forecasting.formulas import FeatureKind
from mlp_research.models.mlp import Mlp
from mlp_research.models.mlp_settings import MlpSettings
from mlp_research.models.model import Form, Kinds
from mlp_research.study.space import Params

from .arima import Sarima
from .baselines import Ar
from .features import N_LAGS
from .forms import Lags, WindowCorrection

if TYPE_CHECKING:
    from mlp_research.models.training import Training

TRIAL_MEMBERS = 2


class CappedSettings(MlpSettings):
    # Fewer epochs, but at least one, where the rows are so many that they would take more batches.
    max_steps: int | None = Field(None, ge=1)

    def for_trial(self) -> Self:
        """Where the steps are capped, the rows are so many that two members rank the settings."""
        if self.max_steps is None or self.is_bagged or self.members == "auto":
            return self
        return self.model_copy(update={"members": min(self.n_members, TRIAL_MEMBERS)})

    def sized_for(self, n_rows: int, n_numbers: int, n_levels: int = 0) -> Self:
        sized = super().sized_for(n_rows, n_numbers, n_levels)
        if self.max_steps is None or self.is_second_order:
            return sized
        most = max(1, round(self.max_steps * int(sized.batch_size) / n_rows))
        return sized.model_copy(update={"epochs": min(int(sized.epochs), most)})


class CappedMlp(Mlp):
    """The general MLP. More stations add rows but no months, so they need no longer training."""

    settings: type[CappedSettings] = CappedSettings

    def trainings(self, samples: Sequence[Sample], settings: MlpSettings) -> Iterator["Training"]:
        if getattr(settings, "max_steps", None) is None:
            yield from super().trainings(samples, settings)
            return
        for sample in samples:  # Each is sized for its own rows.
            yield from super().trainings([sample], settings)


class LaggedSettings(CappedSettings):
    recipe: Literal["tuned", "plain"] = "plain"
    lags: int = Field(30, ge=1, le=N_LAGS)


class LaggedMlp(CappedMlp):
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


KINDS = Kinds({**_FORECASTERS, "mlp": CappedMlp(), "lagged_mlp": LaggedMlp()}, _form)
