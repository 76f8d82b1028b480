"""A run's results as tables, read back from its folder."""

import copy
import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mlp_research.files import inside
from mlp_research.store.integrity import damaged, reading, verified
from mlp_research.store.manifest import Manifest, TaskInfo

PLACE = ["task", "model", "repeat", "fold"]
PLACE_TYPES = {"task": "str", "model": "str", "repeat": "Int64", "fold": "Int64"}
POOL_SCORES = "pool_scores"  # The details that hold each pool's scores over all its rows.


@dataclass
class Results:
    """The result files of a finished run, each read when it is first asked for."""

    folder: Path
    manifest: Manifest

    @property
    def tasks(self) -> pd.DataFrame:
        """`tasks.csv`: each task's name and the parts of its key."""
        return pd.DataFrame(
            {"task": task.name, "data": task.key.data, **task.key.problem, "split": task.key.split}
            for task in self.manifest.tasks
        )

    def of_tasks(self, tasks: Iterable[TaskInfo]) -> "Results":
        """The same results, under a manifest that lists only `tasks`."""
        fewer = copy.copy(self)
        fewer.manifest = self.manifest.model_copy(update={"tasks": list(tasks)})
        return fewer

    def as_fitted(self) -> "Results":
        """With each pool in place of its tasks, for what is told of models and not of scores."""
        if not self.manifest.pools:
            return self
        tasks = self.manifest.fitted_tasks
        scores = pd.concat([self.details(POOL_SCORES), self.scores])
        fitted = self.of_tasks(tasks)
        fitted.manifest.pools = []
        fitted.scores = scores[scores["task"].isin([task.name for task in tasks])].astype(
            {"repeat": int, "fold": int}
        )
        return fitted

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        scores = self._read("results.csv").astype({"repeat": int, "fold": int})
        n_fits, n_rows = (
            self.fits.dropna(subset="fold")["task"].value_counts(),
            scores["task"].value_counts(),
        )
        for task in self.manifest.tasks:
            n_expected = n_fits.get(task.name, 0) * len(task.metrics)
            self._check_count("results.csv", n_rows.get(task.name, 0), n_expected)
        return scores

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        trials = self._read("trials.csv")
        self._check_count("trials.csv", len(trials), self.fits["trials"].sum())
        return trials

    @functools.cached_property
    def fits(self) -> pd.DataFrame:
        return self._read("fits.csv")

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        return self._read("curves.csv")

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        with reading(path := self._verified(self.folder / "predictions.parquet")):
            return pd.read_parquet(path)

    def details(self, name: str) -> pd.DataFrame:
        """One of the tables of saliency, diagnostics or tests; empty if the study has none."""
        with reading(path := self._verified(self.folder / "details" / f"{name}.parquet")):
            return pd.read_parquet(path) if path.exists() else pd.DataFrame()

    def file(self, task: str, name: str) -> Path:
        """Where one of the `Files` of a task lies."""
        return self._verified(task_file(self.folder, self.manifest, task, name))

    def _verified(self, path: Path) -> Path:
        return verified(self.folder, path, self.manifest.checksums)

    def _read(self, name: str) -> pd.DataFrame:
        with reading(path := self._verified(self.folder / name)):
            # Only an empty cell is a gap: a model may be called "NA".
            table = pd.read_csv(path, dtype=PLACE_TYPES, keep_default_na=False, na_values=[""])
            if not path.read_bytes().endswith(b"\n") or not set(PLACE) <= set(table):
                raise ValueError("it is cut short")
        return table

    def _check_count(self, name: str, n_rows: int, n_expected: int) -> None:
        """Finds a file that was cut at the end of a line, in a folder without checksums."""
        if n_rows != n_expected:
            culprit = name if n_rows < n_expected else "fits.csv"
            raise damaged(self.folder / culprit, "it lacks some of its rows")


def task_folder(task: str, tasks: Sequence[str]) -> str:
    """The subfolder for one task's files, which a study with a single task does without."""
    # The number keeps apart tasks whose names differ only in what a path cannot hold.
    plain = re.sub(r"[^\w-]+", "-", task)[:80].strip("-")
    return f"{tasks.index(task) + 1}-{plain}" if len(tasks) > 1 else ""


def task_file(folder: Path, manifest: Manifest, task: str, name: str) -> Path:
    """A task's file goes in its subfolder, or at the top under the name of its `[data]` table."""
    top, is_nested, rest = name.partition("/")
    tasks = {info.name: info for info in manifest.fitted_tasks}
    if is_nested:
        return inside(folder, top, task_folder(task, list(tasks)), rest)
    return inside(folder, "-".join(filter(None, [tasks[task].key.data, name])))
