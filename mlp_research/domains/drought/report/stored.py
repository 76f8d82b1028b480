"""A run's stored results, by station, scale and lead."""

import functools
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from mlp_research.forecasting.comparing import forecast_sides
from mlp_research.reporting.comparisons import Sides, subject
from mlp_research.store.final import MODELS, final_models
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import PLACE, Results

from ..models import KINDS
from ..reading.months import as_dates
from ..training_record import TrainingRecord

REFERENCE = "known_window"
CASE = ["index", "lead"]  # What stations are averaged within.


def contenders(manifest: Manifest) -> list[str]:
    """The models but the known window, with the subject of the conclusion first."""
    names = [name for name in manifest.models if manifest.study.kind_of(name) != REFERENCE]
    return sorted(names, key=lambda name: name != subject(manifest))


def pairs(manifest: Manifest) -> list[tuple[str, str]]:
    """Each model against the known window, and the first against each other one."""
    names = contenders(manifest)
    return [*product(names, [REFERENCE]), *product(names[:1], names[1:])]


def squared_errors(results: Results) -> Sides:
    """What is tested, whatever the metric. Every forecast carries the known window's with it."""
    by_task, found = results.predictions.groupby("task"), {}
    for task in results.manifest.tasks:
        losses = {}
        for name, rows in by_task.get_group(task.name).groupby("model"):
            for side, column in [(name, "predicted"), (REFERENCE, REFERENCE)]:
                errors = (rows[column] - rows["observed"]).to_numpy()
                losses[side] = rows["date"].to_numpy(), np.square(errors)
        found[task.name] = forecast_sides(task, "rmse", int(task.key.problem["lead"]), losses)
    return found


@dataclass(frozen=True)
class DroughtResults:
    results: Results

    @property
    def models(self) -> list[str]:
        return list(self.results.manifest.models)

    @property
    def contenders(self) -> list[str]:
        return contenders(self.results.manifest)

    @functools.cached_property
    def tasks(self) -> pd.DataFrame:
        """`index` is a name such as SPEI-3, with its split's if there are several."""
        tasks = self.results.tasks
        tasks["index"] = (tasks["target"] + ", " + tasks["split"]).str.removesuffix(", ")
        return tasks[["task", "station", "index", "target", "lead"]]

    @property
    def first_tasks(self) -> pd.DataFrame:
        """Every scale of the first station at its first lead."""
        keys = self.tasks[["station", "lead"]]
        return self.tasks[(keys == keys.iloc[0]).all(axis=1)]

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each task and model, and a column for each metric: its mean over folds."""
        values = self.results.scores.groupby([*PLACE, "metric"], sort=False)["value"].mean()
        folds = values.unstack().rename_axis(columns=None)
        folds["known_window_rmse"] = folds["rmse"] / (1 - folds["skill"])
        means = folds.groupby(["task", "model"]).mean().reset_index()
        order = pd.DataFrame({"model": self.models})
        return self.tasks.merge(order, how="cross").merge(means)

    @functools.cached_property
    def forecasts(self) -> pd.DataFrame:
        """In time order, from the first training where there are several."""
        rows = self.results.predictions
        return self.tasks.merge(rows[rows["seed"] == 0] if "seed" in rows else rows)

    @functools.cached_property
    def series(self) -> dict[tuple[str, str], pd.Series]:
        """Each station's indices by date: as a final model has them, or else as tested."""
        folder, final = self.results.folder / MODELS, self.results.manifest.study.final_models
        models = final_models(folder, final[0], KINDS, TrainingRecord) if final else []
        kept = {model.task: model.problem for model in models}
        found = {}
        for task in self.tasks.drop_duplicates(["station", "target"]).itertuples():
            if task.task in kept:
                maker = kept[task.task].feature_maker(record := kept[task.task].records[0])
                series = pd.Series(maker.index.series(record), as_dates(record.months))
            else:
                rows = self.forecasts[self.forecasts["task"] == task.task].drop_duplicates("date")
                series = rows.set_index("date")["observed"].asfreq("MS")
            found[task.station, task.target] = series
        return found
