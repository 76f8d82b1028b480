"""The models that a drought study can compare, and their default settings."""

from typing import Any

from mlp_research import models
from mlp_research.domains.drought.arima import Sarima
from mlp_research.domains.drought.baselines import Ar, Column
from mlp_research.domains.drought.learners import LaggedMlp, Learner
from mlp_research.models.base import Kind

# The correction is a faint signal in noise, so this is a small ensemble that starts from no
# correction and is trained briefly. A held-out eighth of the rows is too noisy to stop by.
_MLP: dict[str, Any] = {
    "recipe": "tuned",
    "clip": 3.0,
    "width": 32,
    "depth": 2,
    "activation": "silu",
    "initialiser": "lecun_normal",
    "zero_output": True,
    "dropout": 0.1,
    "members": 8,
    "beta_2": 0.95,
    "batch_size": 64,
    "epochs": 10,
    "schedule": "cosine",
    "learning_rate": {"low": 2e-4, "high": 1e-2, "log": True, "default": 1e-3},
    "weight_decay": {"low": 0.1, "high": 10.0, "log": True, "default": 1.0},
}
_LAGGED_MLP: dict[str, Any] = {
    "width": 16,
    "depth": 1,
    "activation": "tanh",
    "batch_size": 64,
    "epochs": 100,
    "schedule": "cosine",
    "learning_rate": 1e-2,
    "weight_decay": {"low": 0.2, "high": 4.0, "log": True, "default": 0.7},
    "lags": {"choices": [14, 30], "default": 30},
}
_RIDGE = {
    "penalty": {"low": 10.0, "high": 1e4, "log": True, "default": 1e3},
    "clip": {"choices": [0.0, 3.0], "default": 0.0},
}
_TUNED = {"mlp": _MLP, "linear": _RIDGE}

KINDS: dict[str, Kind] = {
    **{n: Learner(kind, _TUNED.get(n)) for n, kind in models.KINDS.items() if 0 in kind.classes},
    "lagged_mlp": LaggedMlp(_LAGGED_MLP),
    "climatology": Column(None, "the index's normal of zero"),
    "persistence": Column("lag_0", "the last observed value"),
    "ar": Ar(),
    "sarima": Sarima(),
    "known_window": Column("known_window", "the observed months completed with each past year's"),
    "trend_window": Column("trend_window", "the known window adjusted for trend"),
}
