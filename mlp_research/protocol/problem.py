"""What a domain hands to the core: one thing to predict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array, Metric, Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.sources import Source
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.models.base import Fitted
from mlp_research.models.model import Configuration
from mlp_research.protocol.evaluation import Evaluator, Label, RowEvaluator
from mlp_research.protocol.outcome import Details
from mlp_research.study.schema import Published, SplitSpec


@dataclass(frozen=True, kw_only=True)
class ProblemInfo:
    """The facts about a problem that the manifest and the report need."""

    target: str  # What is predicted.
    metrics: Sequence[Metric]  # The first is the default.
    sources: Sequence[Source]
    source_rows: Rows  # (n_rows,): where each row stands among the data rows of the user's file.
    ids: pd.Series | None = None  # (n_rows,): the user's id of each, under its name.
    classes: Sequence[Label] = ()  # Empty for regression.
    positive: Sequence[int] = ()  # The codes of the classes that count as the event.
    labels: Mapping[str, str] = field(default_factory=dict)  # Display names, by column.
    interval: float | None = None  # The level of its `Conformal` intervals.
    threshold: str | None = None  # How its threshold is set, as `Presentation` words it.
    has_final: bool = True  # False if it only validates what another problem's final model does.
    weight: str | None = None  # The column by which rows are weighted.
    joint: Sequence[str] = ()  # The targets that a network learns together, this one among them.
    # What else tells it from the other problems of its `[data]` table, such as a station.
    key: Mapping[str, str | int] = field(default_factory=dict)
    name: str = ""  # Its part of a task's name.
    is_name_complete: bool = False  # If so, a task's name does not begin with the study's.
    headline: Metric | None = None  # The metric that is shown first, if not the tuned one.
    notes: Sequence[str] = ()  # What was inferred or left out.
    remarks: Sequence[str] = ()  # On its data, which other problems may share.
    published: Sequence[Published] = ()  # Figures that are known for these very data.
    # The problems that it pools, whose rows stand end to end in its own. One model is fitted to
    # them all, but scores and predictions are reported under their names.
    parts: Sequence["ProblemInfo"] = ()

    @property
    def part_of_row(self) -> Rows:
        """The position in `parts` of each row's own."""
        sizes = [len(part.source_rows) for part in self.parts]
        return np.repeat(np.arange(len(sizes)), sizes)


class Problem(ABC):
    """One thing to predict. It is pickled once and sent to every worker."""

    info: ProblemInfo
    evaluator: Evaluator = RowEvaluator()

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
        """The model's output on `rows` beside the truth, in the user's units."""

    @abstractmethod
    def describe(self) -> object:
        """The `Domain.description` that is stored with a final model, for use on new data."""

    def check(self, model: Configuration) -> None:
        """Raise `UserError` if the model cannot be fitted to this problem."""
        return

    def ablated(self, model: Configuration) -> Sequence[str]:
        """The user's columns without which `model` is fitted once more, to show their worth.

        Its predictions then go to the details `ablated`.
        """
        return ()

    def outputs(self, fitted: Fitted, features: pd.DataFrame) -> Array:
        """The model's output for any rows, which is what SHAP explains."""
        return fitted.predict(features, np.arange(len(features)))

    def tables(self) -> Details:
        """For the report: any `descriptives`, and the `subgroups` of the rows that are scored."""
        return {}

    def from_user_units(self, values: Array) -> Array:
        """What a model would have to give for `predict` to give these numbers; NaN if nothing."""
        return values

    def for_final(self) -> "Problem | None":
        """The problem on all of whose rows the final model is fitted.

        None keeps the model that a single test set scored.
        """
        return self

    def audit(self, splitter: Splitter, folds: list[Fold]) -> list[str] | None:
        """What could make the scores on `folds` wrong. None if nothing is looked for."""
        return None
