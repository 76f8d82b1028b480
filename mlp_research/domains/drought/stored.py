"""A run's stored results, by station, scale and lead."""

import functools
import re
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from mlp_research.analysis.significance import holm
from mlp_research.domains.drought.kinds import KINDS
from mlp_research.domains.drought.months import as_dates
from mlp_research.domains.drought.outlook import trained_on
from mlp_research.reporting.comparisons import COLUMNS, forecast_difference, judged, subject
from mlp_research.store.final import MODELS, final_models
from mlp_research.store.results import PLACE, Results

REFERENCE = "known_window"
CASE = ["index", "lead"]  # What stations are averaged within.
_TASK = re.compile(r"(?P<station>.+)/spe?i_(?P<scale>\d+)/lead_(?P<lead>\d+)(/(?P<split>.+))?")


@dataclass(frozen=True)
class Stored:
    results: Results

    @property
    def models(self) -> list[str]:
        return list(self.results.manifest.study["models"])

    @property
    def contenders(self) -> list[str]:
        """The models but the known window, which every forecast carries with it.

        The subject of the conclusion comes first.
        """
        manifest = self.results.manifest
        names = [n for n, table in manifest.study["models"].items() if table["kind"] != REFERENCE]
        return sorted(names, key=lambda name: name != subject(manifest))

    @functools.cached_property
    def tasks(self) -> pd.DataFrame:
        """`index` is a name such as SPEI-3, with its split's if there are several."""
        rows = []
        for task in self.results.manifest.tasks:
            parts = _TASK.fullmatch(task.name)
            assert parts
            label = task.target + (f", {parts['split']}" if parts["split"] else "")
            rows.append((task.name, parts["station"], label, task.target, int(parts["lead"])))
        return pd.DataFrame(rows, columns=["task", "station", "index", "target", "lead"])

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

    def comparisons(self) -> pd.DataFrame:
        """Each model against the known window, and the first against each other one.

        Holm's correction is over all the tasks of a pair, since the conclusion counts those.
        """
        first, others = self.contenders[:1], self.contenders[1:]
        pairs = [(name, REFERENCE) for name in self.contenders] + list(product(first, others))
        rows = []
        for task, own in self.tasks.merge(self.results.predictions).groupby("task", sort=False):
            errors = own[["predicted", REFERENCE]].sub(own["observed"], axis=0) ** 2
            # As the scores are, over all the seeds.
            by_month = errors.groupby([own["model"], own["date"]]).mean()
            losses = {name: by_month.loc[name, "predicted"].to_numpy() for name in self.contenders}
            losses[REFERENCE] = by_month.loc[self.models[0], REFERENCE].to_numpy()
            lead = int(own["lead"].iloc[0])
            for model, rival in pairs:
                found = forecast_difference(losses[model], losses[rival], lead, is_root=True)
                relative = found.gain / (np.sqrt(losses[rival].mean()) or np.nan)
                place = {"task": task, "model": model, "against": rival, "metric": "rmse"}
                rows.append(
                    place | {"test": "diebold_mariano", "relative_gain": relative} | vars(found)
                )
        table = pd.DataFrame(rows, columns=COLUMNS)
        table["p_holm"] = table.groupby(["model", "against"])["p"].transform(holm)
        return judged(table)

    @functools.cached_property
    def series(self) -> dict[tuple[str, str], pd.Series]:
        """Each station's indices by date: as a final model has them, or else as tested."""
        final = self.results.manifest.study["final"]
        models = final_models(self.results.folder / MODELS, KINDS, final[0]) if final else []
        kept = {model.task: model for model in models}
        found = {}
        for task in self.tasks.drop_duplicates(["station", "target"]).itertuples():
            if task.task in kept:
                record, calibration = trained_on(kept[task.task])
                series = pd.Series(calibration.index.series(record), as_dates(record.months))
            else:
                own = self.forecasts[self.forecasts["task"] == task.task].drop_duplicates("date")
                series = own.set_index("date")["observed"].asfreq("MS")
            found[task.station, task.target] = series
        return found
