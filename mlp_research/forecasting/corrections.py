"""The form in which a general kind of model forecasts: as a correction to a forecast by rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Rows
from mlp_research.models.base import Fitted, prepared
from mlp_research.models.facts import NetworkFacts
from mlp_research.models.model import Form


@dataclass(frozen=True)
class Correction(Form, ABC):
    """The model learns (target - offset) / unit, so that all its rows err on one scale."""

    @abstractmethod
    def inputs(self, features: pd.DataFrame) -> pd.DataFrame:
        """What the model learns from, for every row of `features`."""

    @abstractmethod
    def offset_and_unit(self, features: pd.DataFrame) -> tuple[Array, Array]: ...

    def recast(self, sample: Sample) -> Sample:
        def make() -> tuple[Dataset, int]:
            features = sample.data.features
            inputs, (offset, unit) = self.inputs(features), self.offset_and_unit(features)
            target = (sample.data.target - offset) / unit
            data = Dataset(inputs, target, trains_singly=True)
            return data, 8 * inputs.size

        return replace(sample, data=prepared([], (self, sample.data), make))

    def restore(self, fitted: Fitted) -> Fitted:
        return FittedCorrection(self, fitted)


@dataclass(frozen=True)
class FittedCorrection(Fitted):
    form: Correction
    learner: Fitted

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        offset, unit = self.form.offset_and_unit(features)
        return offset[rows] + unit[rows] * self.learner.predict(self.form.inputs(features), rows)

    def networks(self) -> list[NetworkFacts]:
        return self.learner.networks()

    def save(self, folder: Path) -> None:
        self.learner.save(folder)
