"""A run's results as tables, read back from its folder."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mlp_research.store.manifest import Manifest

PLACE = ["task", "model", "repeat", "fold"]
PLACE_TYPES = {"task": "str", "model": "str", "repeat": "Int64", "fold": "Int64"}


@dataclass(frozen=True)
class Results:
    """The result files of a finished run, each read when it is first asked for."""

    folder: Path
    manifest: Manifest

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        return self._read("results.csv").astype({"repeat": int, "fold": int})

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        return self._read("trials.csv")

    @functools.cached_property
    def fits(self) -> pd.DataFrame:
        return self._read("fits.csv")

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        return self._read("curves.csv")

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "predictions.parquet")

    def details(self, name: str) -> pd.DataFrame:
        """One of the tables that follow-up jobs made; empty if the study asked for none."""
        path = self.folder / "details" / f"{name}.parquet"
        return pd.read_parquet(path) if path.exists() else pd.DataFrame()

    def file(self, task: str, name: str) -> Path:
        """Where one of a problem's own `Files` lies."""
        return own_file(self.folder, name, task, [task.name for task in self.manifest.tasks])

    def _read(self, name: str) -> pd.DataFrame:
        # Only an empty cell is a gap: a model may be called "NA".
        return pd.read_csv(
            self.folder / name,
            dtype=PLACE_TYPES,
            keep_default_na=False,
            na_values=[""],
        )


def task_folder(task: str, tasks: Sequence[str]) -> str:
    """The subfolder for one task's files, which a study with a single task does without."""
    # The number keeps apart tasks whose names differ only in what a path cannot hold.
    plain = re.sub(r"[^\w-]+", "-", task)[:80].strip("-")
    return f"{tasks.index(task) + 1}-{plain}" if len(tasks) > 1 else ""


def own_file(folder: Path, name: str, task: str, tasks: Sequence[str]) -> Path:
    top, _, rest = name.partition("/")
    return folder / top / task_folder(task, tasks) / rest
