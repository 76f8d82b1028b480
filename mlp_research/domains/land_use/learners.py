"""The package's general models, as they suit maps.

A map has millions of cells to predict, so these are smaller than a table's.
`benchmarks/land_use.py defaults` compares them on blocks of the calibration interval.
"""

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
from mlp_research.domains.land_use.landscape import CLASS
from mlp_research.models.base import Fitted
from mlp_research.models.baselines import Boosting, Linear
from mlp_research.models.mlp import Mlp

_ARCHIVE = "by_class"
_ANY_OTHER = -1


class MapMlp(Mlp):
    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if given.get("recipe") == "plain":
            return {}
        return super().defaults(given) | {
            "waves": 0,
            "frequency": 1.0,
            "width": 64,
            "members": 8,
            "zero_output": True,
            "batch_size": 512,
            "dropout": {"low": 0.05, "high": 0.4, "default": 0.25},
        }


class MapBoosting(Boosting):
    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().defaults(given) | {
            "trees": 100,
            "learning_rate": {"low": 0.03, "high": 0.3, "log": True, "default": 0.08},
            "leaf_rows": {"low": 10, "high": 300, "log": True, "default": 100},
        }


@dataclass(frozen=True)
class ByClass(Fitted):
    """A model for the cells of each class. Those of any other class get the commonest's."""

    models: Mapping[int, Fitted]

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        classes = features[CLASS].array.codes[rows]
        order = np.argsort(classes, kind="stable")
        parts = [
            self.models.get(own, self.models[_ANY_OTHER]).predict(features, rows[classes == own])
            for own in np.unique(classes)
        ]
        return np.concatenate(parts)[np.argsort(order)]

    def save(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as root:
            for own, model in self.models.items():
                Path(root, str(own)).mkdir()
                model.save(Path(root, str(own)))
            shutil.make_archive(str(folder / _ARCHIVE), "zip", root)


class LinearByClass(Linear):
    """A multinomial logistic regression for each class that loses land.

    One for all cells could not let a driver act on forest otherwise than on cropland.
    """

    words = "a multinomial logistic regression for each class that loses land"

    def fit(self, samples: Sequence[Sample], settings: Any) -> list[Fitted]:
        fits: list[Fitted] = []
        for sample in samples:
            classes = sample.data.features[CLASS].array.codes[sample.rows]
            present = np.unique(classes).tolist()
            parts = [replace(sample, rows=sample.rows[classes == own]) for own in present]
            models = dict(zip(present, super().fit(parts, settings), strict=True))
            fits.append(ByClass(models | {_ANY_OTHER: models[np.bincount(classes).argmax()]}))
        return fits

    def load(self, folder: Path) -> Fitted:
        with tempfile.TemporaryDirectory() as root:
            shutil.unpack_archive(folder / f"{_ARCHIVE}.zip", root)
            return ByClass({int(own.name): Linear().load(own) for own in Path(root).iterdir()})
