"""A run's stored forecasts, beside the naive ones that every forecast carries with it."""

import functools
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from mlp_research.forecasting.comparing import forecast_sides
from mlp_research.reporting.comparisons import Sides, subject
from mlp_research.store.manifest import Manifest, MetricInfo, TaskInfo
from mlp_research.store.results import Results

from ..design import NAIVE
from ..models import NAIVE_KINDS
from ..spec import SeriesSpec

BEST_NAIVE = "best naive"


def contenders(manifest: Manifest) -> list[str]:
    """The models that are not naive, with the subject of the conclusion first."""
    names = [name for name in manifest.models if manifest.study.kind_of(name) not in NAIVE_KINDS]
    return sorted(names, key=lambda name: name != subject(manifest))


def pairs(manifest: Manifest) -> list[tuple[str, str]]:
    """Each contender against the best naive forecast, and the first against every other model."""
    names = contenders(manifest)
    others = [name for name in manifest.models if name not in names[:1]]
    return [*product(names, [BEST_NAIVE]), *product(names[:1], others)]


def error_metric(task: TaskInfo) -> MetricInfo:
    """The error by which skill is measured and tested: the one that the tuned metric rests on."""
    leading = task.metrics[0]
    name = "rmse" if not leading.is_absolute else "mae" if leading.name == "mae" else "mase"
    return next(metric for metric in task.metrics if metric.name == name)


def losses(task: TaskInfo, rows: pd.DataFrame, column: str = "predicted") -> pd.Series:
    errors, name = rows[column] - rows["observed"], error_metric(task).name
    return errors**2 if name == "rmse" else errors.abs() / (rows["scale"] if name == "mase" else 1)


def error(task: TaskInfo, rows: pd.DataFrame, column: str = "predicted") -> float:
    return float(losses(task, rows, column).mean() ** (0.5 if error_metric(task).is_root else 1))


def best_naive(task: TaskInfo, rows: pd.DataFrame) -> str:
    """On the test rows themselves, which makes it the harder to beat."""
    return min(NAIVE, key=lambda name: error(task, rows, name))


def skill(task: TaskInfo, rows: pd.DataFrame, naive: str) -> float:
    reference = error(task, rows, naive)
    return 1 - error(task, rows) / reference if reference else np.nan


def sides(results: Results) -> Sides:
    stored, found = SeriesResults(results), {}
    for task in results.manifest.tasks:
        cases = {name: (stored.rows(task, name), "predicted") for name in results.manifest.models}
        cases[BEST_NAIVE] = stored.rows(task), stored.best_naive(task)
        by_model = {
            name: (rows["step"].to_numpy(), losses(task, rows, column).to_numpy())
            for name, (rows, column) in cases.items()
        }
        found[task.name] = forecast_sides(task, error_metric(task).name, task.horizon, by_model)
    return found


@dataclass(frozen=True)
class SeriesResults:
    results: Results

    @property
    def manifest(self) -> Manifest:
        return self.results.manifest

    @property
    def contenders(self) -> list[str]:
        return contenders(self.manifest)

    @property
    def subject(self) -> str:
        return next(iter(self.contenders or self.manifest.models))

    @property
    def has_groups(self) -> bool:
        return "series" in self.results.predictions

    @property
    def levels(self) -> list[float]:
        """Of the intervals."""
        return sorted({s.interval for s in self.manifest.study.data_specs(SeriesSpec).values()})

    @property
    def level(self) -> str:
        return " or ".join(f"{100 * level:g}%" for level in self.levels)

    @functools.cached_property
    def targets(self) -> dict[str, list[TaskInfo]]:
        """The tasks that differ only in their horizon, under a name for them all."""
        found: dict[str, list[TaskInfo]] = {}
        for task in self.manifest.tasks:
            name = ", ".join(filter(None, [task.key.data, task.label(task.target), task.key.split]))
            found.setdefault(name, []).append(task)
        return found

    def rows(self, task: TaskInfo, model: str | None = None) -> pd.DataFrame:
        """A model's forecasts, by default the subject's, over all periods and seeds."""
        return self._by_model.get_group((task.name, model or self.subject))

    def best_naive(self, task: TaskInfo) -> str:
        return best_naive(task, self.rows(task))

    def skill(self, task: TaskInfo, model: str | None = None) -> float:
        return skill(task, self.rows(task, model), self.best_naive(task))

    def ahead(self, task: TaskInfo) -> str:
        """Its horizon as a length of time."""
        return str(self.inputs.loc[self.inputs["task"] == task.name, "ahead"].iloc[0])

    def place(self, task: TaskInfo) -> dict[str, object]:
        """The columns that say which task a table's row is of."""
        [target] = [name for name, tasks in self.targets.items() if task in tasks]
        return {"task": task.name, "target": target, "horizon": task.key.problem["horizon"]}

    @functools.cached_property
    def inputs(self) -> pd.DataFrame:
        return self.results.details("inputs")

    @functools.cached_property
    def _by_model(self) -> "pd.api.typing.DataFrameGroupBy":
        return self.results.predictions.groupby(["task", "model"])
