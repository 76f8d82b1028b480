"""The models that learn nothing: two that see only a cell's class, and one its neighbours."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.splits import Rows
from mlp_research.models.base import Fitted, Kind
from mlp_research.study.section import Section

from .landscape import CLASS

NEIGHBOURHOOD = 7  # The side, in cells, of the window of `neighbours`.


@dataclass(frozen=True)
class Rates(Fitted):
    """The same potentials for all cells of a class, which leaves allocation to draw lots."""

    table: Array  # (n_classes, n_outcomes)

    @property
    def is_still(self) -> bool:
        return not self.table[:, 1:].any()

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        return self.table[features[CLASS].array.codes[rows]]

    def save(self, folder: Path) -> None:
        (folder / "rates.json").write_text(json.dumps(self.table.tolist()))


class NeighbourShares(Rates):
    """On a map, a cell's potential to become a class is that class's share of its window."""


class RandomAllocation(Kind):
    """The Markov demand, placed at random among the cells of each class."""

    words = "the Markov demand placed at random"
    fitted: ClassVar[type[Rates]] = Rates

    def fit(self, samples: Sequence[Sample], settings: Section) -> list[Fitted]:
        counts = map(self._counts, samples)
        return [self.fitted(table / table.sum(axis=1, keepdims=True)) for table in counts]

    def load(self, folder: Path) -> Fitted:
        return self.fitted(np.array(json.loads((folder / "rates.json").read_bytes())))

    def _counts(self, sample: Sample) -> Array:
        classes = sample.data.features[CLASS].array
        counts = np.full((len(classes.categories), sample.data.n_classes), 1e-3)
        counts[:, 0] = 1
        np.add.at(counts, (classes.codes[sample.rows], sample.target.astype(np.intp)), 1)
        return counts


class Neighbours(RandomAllocation):
    words = (
        f"the Markov demand placed where the gaining class has the largest share of a window of "
        f"{NEIGHBOURHOOD} by {NEIGHBOURHOOD} cells"
    )
    fitted = NeighbourShares


class NoChange(RandomAllocation):
    """The last map, whatever the demand."""

    words = "the last map unchanged"

    def _counts(self, sample: Sample) -> Array:
        return super()._counts(sample) * (np.arange(sample.data.n_classes) == 0)
