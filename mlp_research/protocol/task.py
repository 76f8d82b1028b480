"""A task: a problem under one way of splitting it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mlp_research.analysis.metrics import Metric
from mlp_research.analysis.significance import Test
from mlp_research.data.dataset import Dataset, Given, Sample
from mlp_research.data.splits import Fold, Pair, Rows, Splitter
from mlp_research.protocol.problem import Problem

# That training scores are taken on. A blend has fewer, since each of its trials must predict them.
MAX_TRAINING_ROWS, MAX_BLENDED_ROWS = 5000, 500


@dataclass(frozen=True)
class TaskKey:
    """What a task is. Its name is only a label, and is never taken apart."""

    data: str  # The name of its `[data]` table; empty for a plain one.
    problem: dict[str, str | int]  # The `target`, and whatever else `ProblemInfo.key` has.
    split: str  # The name of its `[split]` table; empty for a plain one.


@dataclass(frozen=True)
class Task:
    key: TaskKey
    name: str
    problem: Problem
    splitter: Splitter
    metrics: Sequence[Metric]  # All that are reported.
    metric: Metric  # The tuned one.
    n_folds: int
    test: Test | None  # The paired test that suits its split and its headline metric.
    # By the path of each imported file, its predictions for each outer fold.
    imported: Mapping[str, Sequence[Given]] = field(default_factory=dict)
    # For each of its problem's parts, the name and key of the task under which that is reported.
    parts: Mapping[str, TaskKey] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """Its own and its parts', by any of which a study can refer to it."""
        return [self.name, *self.parts]

    @property
    def headline(self) -> Metric:
        return self.problem.info.headline or self.metric

    def folds(self, seed: int) -> list[Fold]:
        return self.problem.evaluator.folds(self.splitter, seed)

    @property
    def whole_sample(self) -> Sample:
        """Of all the rows, for checks before training. No model is fitted on it."""
        rows = np.arange(len(self.splitter.units))
        return Sample(self.problem.dataset(rows), rows, self.splitter, 0)

    @functools.cached_property
    def for_final(self) -> "Task | None":
        """The task of `Problem.for_final`."""
        problem = self.problem.for_final()
        if problem is self.problem:
            return self
        if problem is None:
            return None
        return replace(self, problem=problem, splitter=problem.splitter(self.splitter.spec))


@dataclass(frozen=True)
class FoldData:
    """All that a job needs of one outer fold."""

    task: Task
    fold: Fold
    data: Dataset
    inner: list[Pair]
    max_training_rows: int = MAX_TRAINING_ROWS

    @property
    def scored_training_rows(self) -> Rows:
        """Those that training scores are taken on: all, or a random sample of many."""
        rng = np.random.default_rng([self.fold.repeat, self.fold.fold])
        return np.sort(rng.permutation(self.fold.train)[: self.max_training_rows])
