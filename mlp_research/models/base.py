"""The interface behind which stands everything that a study compares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cachetools
import loky
import pandas as pd
import psutil

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Rows
from mlp_research.errors import DivergedError
from mlp_research.models.probing import Network
from mlp_research.study.section import Section
from mlp_research.study.space import Space

# Every trial of a search meets the same folds, so a worker keeps what it prepared for them.
# All workers together may fill a quarter of the memory.
_PREPARED: cachetools.LRUCache[object, tuple[Any, int]] = cachetools.LRUCache(
    psutil.virtual_memory().total // (4 * loky.cpu_count()), getsizeof=lambda entry: entry[1]
)


def prepared(samples: Sequence[Sample], how: object, make: Callable[[], tuple[Any, int]]) -> Any:
    """The value from `make`, which also gives its size in bytes, kept for the same arguments."""
    if any(sample.data.is_passing for sample in samples):
        return make()[0]
    key = (how, *((sample.data, sample.rows.tobytes(), sample.ignored) for sample in samples))
    entry = _PREPARED.get(key)
    if entry is None:
        entry = make()
        if entry[1] <= _PREPARED.maxsize:
            _PREPARED[key] = entry
    return entry[0]


class Fitted(ABC):
    """A trained model with its preprocessing."""

    @property
    def is_calibrated(self) -> bool:
        """Whether its probabilities come from margins, which the methods then say."""
        return False

    @abstractmethod
    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        """Numbers with shape (n,), or class probabilities with shape (n, n_classes)."""

    def decide(self, features: pd.DataFrame, rows: Rows) -> Rows | None:
        """Class codes, from a classifier whose choice need not be its most probable class."""
        return None

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write files from which the kind's `load` rebuilds this without pickle."""

    def layers(self) -> list[Array]:
        """Each layer's (n_inputs + 1, n_units) weights, bias last, if the model is just that."""
        return []

    def network(self) -> Network:
        """A network's first member, for saliency."""
        raise NotImplementedError


class Kind(ABC):
    """A kind of model, as `kind = "..."` names it. It holds no state."""

    settings: type[Section]
    words: str  # A phrase, in which [@key] cites an entry of `reporting/references.toml`.
    is_network = False
    classes = range(2**31)  # The numbers of classes that it can learn; 0 is regression.

    def bind(self, given: Mapping[str, Any], base: Path) -> tuple["Kind", dict[str, Any]]:
        """The kind and its table, with whatever the table refers to looked up under `base`."""
        return self, dict(given)

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Values and search ranges, as a study file has them, for the keys not `given`."""
        return {}

    @abstractmethod
    def fit(self, samples: Sequence[Sample], settings: Any) -> list[Fitted]:
        """One model for each sample. Raises `DivergedError` if a fit is not finite."""

    def fit_trials(
        self, samples: Sequence[Sample], trials: Sequence[Any]
    ) -> list[list[Fitted] | None]:
        """What `fit` gives for each trial's settings, or None where it diverges."""
        fits: list[list[Fitted] | None] = []
        for settings in trials:
            try:
                fits.append(self.fit(samples, settings))
            except DivergedError:
                fits.append(None)
        return fits

    def bytes_to_fit(self, data: Dataset, settings: Any) -> int:
        """The device memory that one model takes in a stack of trials; 0 if it is never in one."""
        return 0

    def in_words(self, table: Mapping[str, Any]) -> str:
        """What the model of this `[models.*]` table is, for a methods paragraph."""
        return self.words

    def packages(self) -> list[str]:
        """The installed packages that its results depend on, beyond those that we require."""
        return []

    @abstractmethod
    def load(self, folder: Path) -> Fitted:
        """The model that `Fitted.save` wrote."""

    def learning_curve(self, sample: Sample, validation: Rows, settings: Any) -> pd.DataFrame:
        """A network's `epoch`, `training` loss and `validation` loss as it is fitted."""
        raise NotImplementedError

    def unwrapped(self, sample: Sample, settings: Any) -> tuple["Kind", Sample]:
        """For a kind that recasts its problem for another, that kind and what it is given."""
        return self, sample

    def updates_to_converge(self, samples: Sequence[Sample], settings: Any) -> list[float]:
        """For each sample, the updates until all its rows are rightly classified, or NaN."""
        return []

    def gradient_sizes(self, sample: Sample, settings: Any) -> list[float]:
        """For each layer, the size of the loss's gradient before training."""
        return []


def _clipping_words(table: Mapping[str, Any]) -> str:
    clip = table.get("clip")
    if not clip or table.get("scaling") in ("none", "quantile"):
        return ""
    if isinstance(clip, dict):
        return ", with soft clipping of its scaled inputs as a searched option"
    return f", on scaled inputs softly clipped at {clip:g}"


@dataclass(frozen=True)
class Model:
    """One `[models.<name>]` table."""

    name: str
    kind_name: str
    kind: Kind
    space: Space
    trials: int

    @property
    def words(self) -> str:
        """What it is, for a methods paragraph. Without trials, nothing is searched."""
        space = self.space
        table = space.to_table() if self.trials else space.fixed | space.defaults
        return self.kind.in_words(table) + _clipping_words(table)

    def to_table(self, usual_trials: int) -> dict[str, Any]:
        """`trials` is written only where it differs, so that `tuning.trials` stays in charge."""
        budget = {} if self.trials == usual_trials else {"trials": self.trials}
        return {"kind": self.kind_name} | budget | self.space.to_table()
