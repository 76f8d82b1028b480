"""A run's stored results, by station, scale and lead."""

import functools
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.forecasting.comparing import forecast_sides
from mlp_research.reporting.comparisons import Sides, subject
from mlp_research.reporting.report import Report
from mlp_research.store.final import MODELS, final_models
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import PLACE, Results

from ..features import calibrated_index
from ..models import KINDS
from ..reading.months import as_dates
from ..spec import DroughtSpec
from ..training_record import TrainingRecord, station_models

REFERENCE = "known_window"
CASE = ["index", "lead"]  # What stations are averaged within.
Losses = dict[str, tuple[Array, Array]]  # By model, its forecasts' dates and squared errors.


def contenders(manifest: Manifest) -> list[str]:
    """The models but the known window, with the subject of the conclusion first."""
    names = [name for name in manifest.models if manifest.study.kind_of(name) != REFERENCE]
    return sorted(names, key=lambda name: name != subject(manifest))


def pairs(manifest: Manifest) -> list[tuple[str, str]]:
    """Each model against the known window, and the first against each other one."""
    names = contenders(manifest)
    return [*product(names, [REFERENCE]), *product(names[:1], names[1:])]


def losses_by(forecasts: pd.DataFrame, key: str) -> dict[object, Losses]:
    """For each value of the column `key`. Every forecast carries the known window's with it."""
    dates, observed = forecasts["date"].to_numpy(), forecasts["observed"].to_numpy()
    errors, reference = (
        np.square(forecasts[c].to_numpy() - observed) for c in ("predicted", REFERENCE)
    )
    found: dict[object, Losses] = {}
    for (group, model), rows in forecasts.groupby([key, "model"]).indices.items():
        of_group = found.setdefault(group, {})
        of_group[model] = dates[rows], errors[rows]
        of_group[REFERENCE] = dates[rows], reference[rows]
    return found


def squared_errors(results: Results) -> Sides:
    """What is tested, whatever the metric."""
    losses = losses_by(results.predictions, "task")
    return {
        task.name: forecast_sides(task, "rmse", int(task.key.problem["lead"]), losses[task.name])
        for task in results.manifest.tasks
        if task.name in losses
    }


def mean_skill(forecasts: pd.DataFrame, by: list[str]) -> pd.Series:
    """For each case and each value of `by`, the mean over stations of their skill."""
    errors = forecasts[["predicted", REFERENCE]].sub(forecasts["observed"], axis=0) ** 2
    keys = [*CASE, *by]
    sums = errors.groupby([forecasts[name] for name in [*keys, "task"]]).sum()
    skill = 1 - np.sqrt(sums["predicted"] / sums[REFERENCE].where(sums[REFERENCE] > 0))
    return skill.groupby(keys).mean().rename("skill")


@dataclass(frozen=True)
class DroughtResults:
    results: Results

    @property
    def models(self) -> list[str]:
        return list(self.results.manifest.models)

    @property
    def contenders(self) -> list[str]:
        return contenders(self.results.manifest)

    @property
    def subject(self) -> str:
        """The model that the tables and figures of a single one show."""
        return next(iter(self.contenders or self.models))

    @property
    def specs(self) -> list[DroughtSpec]:
        return list(self.results.manifest.study.data_specs(DroughtSpec).values())

    @functools.cached_property
    def tasks(self) -> pd.DataFrame:
        """Those that were scored, each with the number of its `case`.

        `index` is a name such as SPEI-3, with those of its data and split if there are several.
        """
        tasks = self.results.tasks
        names = tasks[["target", "data", "split"]].to_numpy()
        tasks["index"] = [", ".join(filter(None, parts)) for parts in names]
        tasks = tasks[tasks["task"].isin(self.results.scores["task"])].reset_index(drop=True)
        tasks["case"] = tasks.groupby(CASE, sort=False).ngroup()
        return tasks[["task", "station", "index", "target", "lead", "case"]]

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
    def every_forecast(self) -> pd.DataFrame:
        """Of all seeds, with the columns of `tasks`."""
        return self.labelled(self.results.predictions)

    @functools.cached_property
    def forecasts(self) -> pd.DataFrame:
        """In time order, from the first training where there are several."""
        rows = self.every_forecast
        return rows[rows["seed"] == 0] if "seed" in rows else rows

    def labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Predictions with the columns of `tasks`. Names are categories, in the study's order."""
        tasks = self.tasks.astype(
            {
                name: pd.CategoricalDtype(self.tasks[name].unique())
                for name in ("task", "station", "index", "target")
            }
        )
        codes, names = pd.factorize(rows["task"])
        positions = pd.Index(self.tasks["task"]).get_indexer(names)[codes]
        labels = {name: column.array.take(positions) for name, column in tasks.items()}
        return rows.assign(**labels, model=rows["model"].astype(pd.CategoricalDtype(self.models)))

    @functools.cached_property
    def sites(self) -> pd.DataFrame:
        """`latitude` and `longitude` by station, for those that have both."""
        if (known := self.results.details("sites")).empty:
            return known
        sites = self.results.tasks[["task", "station"]].merge(known).drop_duplicates("station")
        return sites.set_index("station")[["latitude", "longitude"]]

    @functools.cached_property
    def series(self) -> dict[tuple[str, str], pd.Series]:
        """Each station's indices by date: as a final model has them, or else as tested."""
        folder, final = self.results.folder / MODELS, self.results.manifest.study.final_models
        models = final_models(folder, final[0], KINDS, TrainingRecord) if final else []
        kept = {one.task: one for one in station_models(models)}
        tested = {} if final else self.forecasts.groupby("task").indices
        found = {}
        for task in self.results.tasks.drop_duplicates(["station", "target"]).itertuples():
            if task.task in kept:
                record, of = kept[task.task].record, kept[task.task].model.problem
                index = calibrated_index(record, of.spec, of.scale, of.last_month)
                series = pd.Series(index.series(record), as_dates(record.months))
            elif task.task in tested:
                rows = self.forecasts.take(tested[task.task]).drop_duplicates("date")
                series = rows.set_index("date")["observed"].asfreq("MS")
            else:
                continue
            found[task.station, task.target] = series
        return found


def stored_results(report: Report) -> DroughtResults:
    """For `Report.once`."""
    return DroughtResults(report.results)
