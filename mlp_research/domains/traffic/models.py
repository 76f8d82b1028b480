"""The core's models, starting from settings that suit flows.

Flow features are heavy-tailed and classes sit in narrow bands of them, so ranks, many waves and
deep trees do better than the general defaults. All were chosen on ISCX's A1-15s.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from mlp_research import models
from mlp_research.models import baselines
from mlp_research.models.base import Kind
from mlp_research.models.mlp import Mlp
from mlp_research.models.mlp_settings import MlpSettings

_FEW_FLOWS = 4000


class _ForFlows(Kind):
    start: ClassVar[dict[str, Any]]

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A setting that the core searches keeps its range, and only starts elsewhere."""
        table = dict(super().defaults(given))
        for key, value in self.start.items():
            is_searched = isinstance(table.get(key), dict)
            table[key] = table[key] | {"default": value} if is_searched else value
        return table


class FlowMlpSettings(MlpSettings):
    early_stopping: bool | Literal["auto"] = False  # type: ignore[assignment]

    def _sizes(self, n_rows: int, n_numbers: int) -> dict[str, int]:
        # The full schedule is the more accurate, but on few flows it is far too sure of itself.
        return super()._sizes(n_rows, n_numbers) | {"early_stopping": n_rows < _FEW_FLOWS}


class FlowMlp(Mlp):
    settings = FlowMlpSettings

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        general = super().defaults(given)
        return general if given.get("recipe") == "plain" else general | _MLP


_MLP: dict[str, Any] = {
    "scaling": "quantile",
    "waves": 8,
    "width": 64,
    "depth": 3,
    "activation": "relu",
    "zero_output": True,
    "members": 4,
    "scale_rate": 1.0,
    "schedule": "cosine",
    "early_stopping": "auto",
    "learning_rate": {"low": 3e-3, "high": 5e-2, "log": True, "default": 2e-2},
    "weight_decay": {"low": 1e-3, "high": 0.5, "log": True, "default": 0.05},
    "dropout": {"low": 0.02, "high": 0.4, "default": 0.1},
    "frequency": {"low": 0.5, "high": 15.0, "log": True, "default": 3.0},
}


class FlowKnn(_ForFlows, baselines.Knn):
    start: ClassVar = {"neighbours": 5, "distance": "manhattan", "scaling": "quantile"}


class FlowTree(_ForFlows, baselines.Tree):
    start: ClassVar = {"depth": 32, "leaf_rows": 2}


class FlowForest(_ForFlows, baselines.Forest):
    start: ClassVar = {"trees": 100, "feature_share": 0.2}


class FlowBoosting(_ForFlows, baselines.Boosting):
    start: ClassVar = {"trees": 150, "learning_rate": 0.12, "leaves": 31}


KINDS: dict[str, Kind] = models.KINDS | {
    "mlp": FlowMlp(),
    "knn": FlowKnn(),
    "tree": FlowTree(),
    "forest": FlowForest(),
    "boosting": FlowBoosting(),
}
STANDARD: dict[str, dict[str, Any]] = {
    "mlp": {"kind": "mlp"},
    "plain": {"kind": "mlp", "recipe": "plain", "epochs": 30},
    **{name: {"kind": name} for name in ("constant", "tree", "knn", "forest", "boosting")},
}
