"""What a domain hands to the protocol."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.intervals import Resampled
from mlp_research.analysis.metrics import Metric, Predictions
from mlp_research.analysis.significance import Test
from mlp_research.data.dataset import Dataset
from mlp_research.data.sources import Source
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.models.base import Fitted
from mlp_research.study.schema import Published, SplitSpec

Label = bool | int | float | str
# The chosen setting's predictions on each inner fold, last fold first, with that fold's rows.
# Each costs a fit, which is made only when it is asked for.
HeldOut = Iterator[tuple[Rows, Predictions]]
# Files for the run folder, by paths such as "maps/{model}.tif". Each lies in a subfolder.
Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Assessment:
    """How a model did on something that is scored as a whole, such as a map."""

    scores: Mapping[str, float]  # One for each of the problem's metrics.
    resampled: Resampled  # Of the headline metric.
    files: Files


class Problem(ABC):
    """One thing to predict. It is pickled once and sent to every worker."""

    name: str  # Tells it from the other problems of its `[data]` table; may be empty.
    name_stands_alone = False  # If so, a task's name does not begin with the study's.
    target: str  # What is predicted, for the report.
    classes: Sequence[Label]  # Empty for regression.
    metrics: Sequence[Metric]  # The first is the default.
    headline: Metric | None = None  # The metric that is shown first, if not the tuned one.
    split_in_words = ""  # For a problem whose split is not the one that its method names.
    sources: Sequence[Source]
    notes: Sequence[str]  # What was inferred or left out, for the terminal and the report.
    remarks: Sequence[str] = ()  # On its data. The terminal gives each once, whatever the task.
    published: Sequence[Published] = ()  # Figures that are known for these very data.
    keeps_validated = False  # If so, the final model is the one that its single test set scored.
    needs_constant = False  # If so, the constant is scored even where the study does not list it.

    @abstractmethod
    def splitter(self, spec: SplitSpec) -> Splitter:
        """How `spec` splits this problem's rows."""

    @abstractmethod
    def dataset(self, train: Rows) -> Dataset:
        """All rows, with anything that must be fitted to make them fitted on `train` alone.

        Return the same object for the same `train`: workers key their caches by it.
        """

    @abstractmethod
    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        """The model's output on `rows` beside the truth, as the metrics want them."""

    def assess(self, fitted: Fitted, data: Dataset, rows: Rows, held_out: HeldOut) -> Predictions:
        """`predict` for the scored rows, where intervals or thresholds may be added as extras."""
        return self.predict(fitted, data, rows)

    def calibrate(self, held_out: HeldOut) -> dict[str, Any]:
        """As JSON, the intervals or thresholds to keep with a final model."""
        return {}

    def assess_whole(self, fitted: Fitted, seed: int) -> Assessment | None:
        """Takes the place of `assess` where a model is not scored row by row."""
        return None

    def for_final(self) -> "Problem":
        """The problem on all of whose rows the final model is tuned and fitted."""
        return self

    def outputs(self, fitted: Fitted, seed: int) -> Files:
        """What a final model makes for the run folder, such as a projection."""
        return {}

    def audit(self, splitter: Splitter, folds: list[Fold]) -> list[str] | None:
        """What could make the scores on `folds` wrong. None if the domain leaves no room for it."""
        return None

    def findings(self) -> Files:
        """What the report needs to know of the data, whatever the models."""
        return {}

    def origin(self, column: str) -> str:
        """The user's column from which one of the dataset's was made."""
        return column

    def output_names(self) -> list[str]:
        """What each of a model's outputs means, before `predict` has worked on it."""
        return [f"P({label})" for label in self.classes] or [self.target]

    @abstractmethod
    def source_rows(self, rows: Rows) -> Rows:
        """Where `rows` stand among the data rows of the user's file."""

    @abstractmethod
    def describe(self, train: Rows) -> dict[str, Any]:
        """As JSON, what the domain needs to apply a model fitted on `train` to a new file."""


@dataclass(frozen=True)
class Task:
    """A problem under one way of splitting it."""

    name: str
    problem: Problem
    splitter: Splitter
    metric: Metric  # The tuned one.

    @property
    def headline(self) -> Metric:
        return self.problem.headline or self.metric

    def test(self, folds: Sequence[Fold], n_seeds: int) -> Test | None:
        """The paired test that suits the split and the headline metric."""
        if self.splitter.is_truth_table or not folds:
            return None
        if self.headline.by_class and not self.splitter.class_counts(folds).all():
            return None  # A class that is pooled over the folds has no spread between them.
        if self.splitter.spec.method == "time" and self.headline.loss:
            return "diebold_mariano"
        if len(folds) > 1:
            return "corrected_t"
        are_independent = len(np.unique(self.splitter.units[folds[0].test])) == len(folds[0].test)
        is_a_count = self.headline.name == "accuracy" and n_seeds == 1
        return "mcnemar" if is_a_count and are_independent else "bootstrap"

    @functools.cached_property
    def for_final(self) -> "Task":
        problem = self.problem.for_final()
        if problem is self.problem:
            return self
        return replace(self, problem=problem, splitter=problem.splitter(self.splitter.spec))


def prediction_columns(p: Predictions, classes: Sequence[Label]) -> pd.DataFrame:
    """`predicted` in the user's labels, then a probability column for each class."""
    if not classes:
        return pd.DataFrame({"predicted": p.predicted})
    frame = pd.DataFrame(p.predicted, columns=[f"p_{label}" for label in classes])
    frame.insert(0, "predicted", pd.Index(classes).take(p.classes))
    return frame
