"""The package's general models, each given a forecasting problem in a form that suits it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Rows
from mlp_research.domains.drought.features import INPUTS, LAGS, N_LAGS
from mlp_research.domains.drought.records import PREDICTOR
from mlp_research.models.base import Fitted, Kind, prepared
from mlp_research.models.mlp import Mlp
from mlp_research.models.mlp_settings import MlpSettings

_FILE = "form.json"


@dataclass(frozen=True)
class Form:
    """With `n_lags`, the index from its own lags. Without, a correction to the window.

    The correction is in units of the window's spread, in which all seasons err alike.
    """

    n_lags: int | None = None

    def inputs(self, features: pd.DataFrame) -> pd.DataFrame:
        if self.n_lags:
            # Across a gap, the nearest later month is the best guess for a summed index.
            lags = features[LAGS[: self.n_lags]].to_numpy(copy=True)
            for i in range(1, self.n_lags):
                lags[:, i] = np.where(np.isnan(lags[:, i]), lags[:, i - 1], lags[:, i])
            return pd.DataFrame(lags, columns=LAGS[: self.n_lags])
        return features[[*INPUTS, *(name for name in features if name.startswith(PREDICTOR))]]

    def offset_and_unit(self, features: pd.DataFrame) -> tuple[Array, Array]:
        if self.n_lags:
            return np.zeros(len(features)), np.ones(len(features))
        return features["trend_window"].to_numpy(), features["spread"].to_numpy()

    def recast(self, sample: Sample) -> Sample:
        def make() -> tuple[Dataset, int]:
            inputs = self.inputs(sample.data.features)
            offset, unit = self.offset_and_unit(sample.data.features)
            return Dataset(inputs, (sample.data.target - offset) / unit), 8 * inputs.size

        return replace(sample, data=prepared([], (self, sample.data), make))


@dataclass(frozen=True)
class FittedLearner(Fitted):
    form: Form
    inner: Fitted

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        offset, unit = self.form.offset_and_unit(features)
        return offset[rows] + unit[rows] * self.inner.predict(self.form.inputs(features), rows)

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        (folder / _FILE).write_text(json.dumps(vars(self.form)))


class Learner(Kind):
    """Any general kind, learning the correction. `tuned` replaces that kind's own defaults."""

    def __init__(self, inner: Kind, tuned: Mapping[str, Any] | None = None) -> None:
        self._inner, self._tuned = inner, tuned or {}
        self.settings, self.is_network = inner.settings, inner.is_network

    def bind(self, given: Mapping[str, Any], base: Path) -> tuple[Kind, dict[str, Any]]:
        inner, table = self._inner.bind(given, base)
        return self if inner is self._inner else Learner(inner), table

    def unwrapped(self, sample: Sample, settings: Any) -> tuple[Kind, Sample]:
        return self._inner, self.form(settings).recast(sample)

    def in_words(self, table: Mapping[str, Any]) -> str:
        words = self._inner.in_words(table)
        if "lags" in table:
            return f"{words} on the index's own lags"
        return f"{words} that corrects the known window adjusted for trend"

    def packages(self) -> list[str]:
        return self._inner.packages()

    def bytes_to_fit(self, data: Dataset, settings: Any) -> int:
        return self._inner.bytes_to_fit(data, settings)

    def fit_trials(
        self, samples: Sequence[Sample], trials: Sequence[Any]
    ) -> list[list[Fitted] | None]:
        form = self.form(trials[0])
        if len(trials) == 1 or any(self.form(settings) != form for settings in trials):
            return super().fit_trials(samples, trials)
        fits = self._inner.fit_trials([form.recast(sample) for sample in samples], trials)
        return [own and [FittedLearner(form, fitted) for fitted in own] for own in fits]

    def form(self, settings: Any) -> Form:
        return Form()

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        is_own = self._tuned and given.get("recipe") != "plain"
        return dict(self._tuned) if is_own else self._inner.defaults(given)

    def fit(self, samples: Sequence[Sample], settings: Any) -> list[Fitted]:
        form = self.form(settings)
        # One at a time: stacking folds would save milliseconds and compile a second shape.
        fits = (self._inner.fit([form.recast(sample)], settings) for sample in samples)
        return [FittedLearner(form, fitted) for [fitted] in fits]

    def learning_curve(self, sample: Sample, validation: Rows, settings: Any) -> pd.DataFrame:
        return self._inner.learning_curve(self.form(settings).recast(sample), validation, settings)

    def load(self, folder: Path) -> Fitted:
        form = Form(**json.loads((folder / _FILE).read_bytes()))
        return FittedLearner(form, self._inner.load(folder))


class LaggedSettings(MlpSettings):
    lags: int = Field(30, ge=1, le=N_LAGS)


class LaggedMlp(Learner):
    """The form of Ali et al. (2017): one plain network on the index's own lags."""

    def __init__(self, defaults: Mapping[str, Any]) -> None:
        super().__init__(Mlp(), defaults)
        self.settings = LaggedSettings

    def form(self, settings: LaggedSettings) -> Form:
        return Form(settings.lags)

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self._tuned)
