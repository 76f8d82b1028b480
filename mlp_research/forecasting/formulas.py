"""Forecasts by a rule or a formula, which are stored as a few numbers."""

import dataclasses
import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.splits import Rows
from mlp_research.models.base import Fitted, Kind

_FILE = "parameters.json"


@dataclass(frozen=True)
class Formula(Fitted):
    """A fitted model whose fields are all that JSON can hold."""

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(dataclasses.asdict(self)))


class FormulaKind(Kind):
    formula: ClassVar[type[Formula]]

    @abstractmethod
    def fit_one(self, sample: Sample, settings: Any) -> Formula: ...

    def fit(self, samples: Sequence[Sample], settings: Any) -> list[Fitted]:
        return [self.fit_one(sample, settings) for sample in samples]

    def load(self, folder: Path) -> Fitted:
        return self.formula(**json.loads((folder / _FILE).read_bytes()))


@dataclass(frozen=True)
class FeatureForecast(Formula):
    column: str | None

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        return features[self.column].to_numpy()[rows] if self.column else np.zeros(len(rows))


@dataclass(frozen=True)
class FeatureKind(FormulaKind):
    """A feature as the forecast. With none it is 0, as a standardised index's normal is."""

    column: str | None
    words: str
    formula = FeatureForecast

    def fit_one(self, sample: Sample, settings: Any) -> Formula:
        return FeatureForecast(self.column)
