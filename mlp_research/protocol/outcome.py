"""The results of jobs, and the form in which they travel and are cached."""

import functools
import io
import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import InstanceOf

from mlp_research.analysis.intervals import Resampled
from mlp_research.models.facts import NetworkFacts
from mlp_research.typed_json import as_plain, from_plain

R = TypeVar("R")
Frame = InstanceOf[pd.DataFrame]
Details = dict[str, Frame]  # Tables for the run's `details` folder, by name.
Files = dict[str, bytes]  # By path. For the run folder, "{model}" stands for the model's name.
_BLOB = "\0"  # The key of a JSON object that stands for a file, an array or a table.
_READERS: dict[str, Any] = {
    "bytes": io.BytesIO.getvalue,
    "ndarray": np.load,
    "DataFrame": pd.read_parquet,
}


@dataclass(frozen=True)
class TrialScores:
    """One setting's tuned metric on each of some inner folds."""

    validation: list[float]
    training: list[float] = field(default_factory=list)  # On the rows trained on, for a sweep.


@dataclass(frozen=True, kw_only=True, eq=False)
class Bagged(TrialScores):
    """A trial that was fitted on each bag of a training part. Its scores are on those bags."""

    held_out: InstanceOf[np.ndarray]  # The training rows' predictions out of fold.
    test: InstanceOf[np.ndarray]  # The test rows' predictions.
    fitted: InstanceOf[np.ndarray]  # The whole bag's, for `FoldData.scored_training_rows`.
    files: Files  # The model, if it may be needed as more than its predictions.
    networks: list[NetworkFacts] = field(default_factory=list)


@dataclass(frozen=True)
class FinalFit:
    """A model that is kept for `predict`."""

    model_files: Files
    run_files: Files  # Such as a projected map.
    outputs: list[float]  # A few of them, by which `reproduce` knows the model again.
    networks: list[NetworkFacts] = field(default_factory=list)


@dataclass(frozen=True)
class Scores:
    """How a model did on one outer fold."""

    by_metric: dict[str, list[float]]  # A value for each seed.
    predictions: Frame | None = None
    # What the paired test needs: each unit's loss or placement, or the score on each resample.
    evidence: Frame | None = None
    interval: tuple[float, float] = (math.nan, math.nan)  # Of the headline, by a bootstrap
    n_units: int = 0  # of this many units.
    is_calibrated: bool = False  # Whether its probabilities come from margins.
    training: dict[str, float] = field(default_factory=dict)  # By metric, on the rows trained on.
    run_files: Files = field(default_factory=dict)
    final: FinalFit | None = None  # If the scored model is the final one.
    networks: list[NetworkFacts] = field(default_factory=list)  # Of the first seed's model.
    # Of each of the problem's parts, or None if it has no test row. The tables above hold theirs.
    parts: list["Scores | None"] = field(default_factory=list)

    def means(self) -> pd.DataFrame:
        """Each `metric` and its mean `value` over the seeds."""
        rows = [(name, np.mean(values)) for name, values in self.by_metric.items()]
        return pd.DataFrame(rows, columns=["metric", "value"])

    def with_bootstrap(self, resampled: Resampled) -> Self:
        evidence = pd.DataFrame({"value": resampled.scores})
        facts: dict[str, Any] = {"interval": resampled.interval, "n_units": resampled.n_units}
        return replace(self, evidence=evidence, **facts)


@dataclass(frozen=True)
class Outcome(Generic[R]):
    """A job's result as JSON, with its files, arrays and tables beside it. Nothing is pickled."""

    result_type: Any
    text: str
    blobs: list[bytes]
    seconds: float = 0.0  # Of processor time.

    @classmethod
    def of(cls, result_type: Any, result: R | None) -> Self:
        blobs = []

        def plain(value: Any) -> Any:
            if not isinstance(value, bytes | np.ndarray | pd.DataFrame):
                return as_plain(value)
            blobs.append(_as_bytes(value))
            return {_BLOB: len(blobs) - 1, "type": type(value).__name__}

        return cls(result_type, json.dumps(result, default=plain), blobs)

    @functools.cached_property
    def result(self) -> R | None:
        """None if the fit diverged."""

        def restored(stored: dict[str, Any]) -> Any:
            if _BLOB not in stored:
                return stored
            return _READERS[stored["type"]](io.BytesIO(self.blobs[stored[_BLOB]]))

        value = json.loads(self.text, object_hook=restored)
        return None if value is None else from_plain(self.result_type, value)


def _as_bytes(value: bytes | np.ndarray | pd.DataFrame) -> bytes:
    if isinstance(value, np.ndarray):
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return file.getvalue()
    return value if isinstance(value, bytes) else value.to_parquet(index=False)
