"""The models that a land-use study has beside the general ones."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.splits import Rows
from mlp_research.models.base import Fitted
from mlp_research.models.baselines import Linear
from mlp_research.models.model import Kinds

from .baselines import Neighbours, NoChange, RandomAllocation
from .landscape import CLASS

_ARCHIVE = "by_class"
_ANY_OTHER = -1


@dataclass(frozen=True)
class ByClass(Fitted):
    """A model for the cells of each class. Those of any other class get the commonest's."""

    models: Mapping[int, Fitted]

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        classes = features[CLASS].array.codes[rows]
        order = np.argsort(classes, kind="stable")
        parts = [
            self.models.get(source, self.models[_ANY_OTHER]).predict(
                features, rows[classes == source]
            )
            for source in np.unique(classes)
        ]
        return np.concatenate(parts)[np.argsort(order)]

    def save(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as root:
            for source, model in self.models.items():
                Path(root, str(source)).mkdir()
                model.save(Path(root, str(source)))
            shutil.make_archive(str(folder / _ARCHIVE), "zip", root)


class LinearByClass(Linear):
    """A multinomial logistic regression for each class that loses land.

    One for all cells could not let a driver act on forest otherwise than on cropland.
    """

    words = words_for_classes = "a multinomial logistic regression for each class that loses land"

    def fit(self, samples: Sequence[Sample], settings: Any) -> list[Fitted]:
        fits: list[Fitted] = []
        for sample in samples:
            classes = sample.data.features[CLASS].array.codes[sample.rows]
            present = np.unique(classes).tolist()
            parts = [replace(sample, rows=sample.rows[classes == source]) for source in present]
            models = dict(zip(present, super().fit(parts, settings), strict=True))
            fits.append(ByClass(models | {_ANY_OTHER: models[np.bincount(classes).argmax()]}))
        return fits

    def load(self, folder: Path) -> Fitted:
        with tempfile.TemporaryDirectory() as root:
            shutil.unpack_archive(folder / f"{_ARCHIVE}.zip", root)
            return ByClass({int(path.name): Linear().load(path) for path in Path(root).iterdir()})


KINDS = Kinds(
    {
        "linear": LinearByClass(),
        "neighbours": Neighbours(),
        "random": RandomAllocation(),
        "no_change": NoChange(),
    }
)
