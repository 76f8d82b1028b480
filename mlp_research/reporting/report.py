"""A run's results with their leaderboard and paired tests, from which every exhibit is made."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mlp_research.reporting.comparisons import Testing, comparisons
from mlp_research.reporting.leaderboard import leaderboard
from mlp_research.reporting.pooled import Pooled, pool
from mlp_research.store.manifest import Manifest, TaskInfo
from mlp_research.store.results import Results

T = TypeVar("T")


@dataclass
class Report:
    results: Results
    testing: Testing

    @property
    def manifest(self) -> Manifest:
        return self.results.manifest

    @functools.cached_property
    def board(self) -> pd.DataFrame:
        return leaderboard(self.results)

    @functools.cached_property
    def tests(self) -> pd.DataFrame:
        return comparisons(self.results, self.testing)

    def pooled(self, task: TaskInfo) -> list[Pooled]:
        if task.name not in self._pooled:
            self._pooled[task.name] = pool(self.results, task)
        return self._pooled[task.name]

    def score(self, of: Pooled, metric: str) -> float:
        """The leaderboard's mean over the folds, or NaN if the task has no such metric."""
        return float(self._by_model.loc[(of.task.name, of.model)].get(metric, np.nan))

    def once(self, make: Callable[["Report"], T]) -> T:
        """What `make` gives for this report, kept for the other exhibits that need it."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    @functools.cached_property
    def _made(self) -> dict[object, Any]:
        return {}

    @functools.cached_property
    def _by_model(self) -> pd.DataFrame:
        return self.board.set_index(["task", "model"])

    @functools.cached_property
    def _pooled(self) -> dict[str, list[Pooled]]:
        return {}

    @property
    def untested(self) -> list[str]:
        return self.testing.untested(self.manifest)
