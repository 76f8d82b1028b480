"""`manifest.json`: what a run was made from, and what its result files mean."""

import platform
import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, PlainSerializer

from mlp_research.analysis.significance import Test
from mlp_research.identity import CODE, installed
from mlp_research.protocol.task import TaskKey
from mlp_research.study.schema import Published, Study
from mlp_research.wording import shortened

FORMAT_VERSION = 2

# Those that a result can depend on.
_PACKAGES = [
    "mlp-research", CODE, "keras", "numpy", "pandas", "pyarrow", "scipy", "scikit-learn", "skops",
    "statsmodels", "optuna", "mlflow",
]  # fmt: skip
_OF_BACKEND = {"tensorflow": ["tensorflow"], "jax": ["jax", "jaxlib"]}


class SourceInfo(BaseModel):
    name: str
    sha256: str
    citation: str | None = None
    development: bool = False
    preparation: str | None = None  # How a built-in table was derived from the cited one.


class MetricInfo(BaseModel):
    name: str
    label: str
    higher_is_better: bool
    lowest: float | None
    highest: float | None
    is_root: bool  # Of a mean of losses.
    is_absolute: bool = False  # Whether it weighs errors by their size, not by their square.
    is_further: bool = False  # If so, the leaderboard does not show it.


class ModelInfo(BaseModel):
    words: str  # What it is.
    is_network: bool  # The others are baselines.
    is_bagged: bool = False  # Whether its trials were bagged and blended.
    is_imported: bool = False  # Whether another tool made its predictions.
    ignores_weights: bool = False  # Whether it was fitted without the weights that the rows have.
    grid_size: int = 0  # The settings on its grid, if it was tuned on one.


class TaskInfo(BaseModel):
    name: str
    key: TaskKey
    classes: list[bool | int | float | str]
    positive: list[int] = []  # Where the classes that count as the event stand among them.
    labels: dict[str, str] = {}  # Display names, by column.
    interval: float | None = None  # The level of its conformal prediction intervals.
    threshold: str | None = None  # How the threshold for its event was set, in words.
    weight: str | None = None  # The column by which rows are weighted.
    joint: list[str] = []  # The targets that a network learns together.
    n_rows: int
    split: str  # In words.
    metrics: list[MetricInfo]  # The first is shown first, and was tuned for unless
    tuned: str | None = None  # this names another.
    sources: list[SourceInfo]
    notes: list[str]
    remarks: list[str] = []  # On its data, which other tasks may share.
    is_truth_table: bool = False
    folds: str  # A hash of the rows of every outer fold.
    test: Test | None
    horizon: int  # In a split by time, the steps from the last one trained on to the first tested.
    audit: list[str] | None
    published: list[Published]
    pool: str | None = None  # The one of `Manifest.pools` whose models it shares with other tasks.

    @property
    def target(self) -> str:
        return str(self.key.problem["target"])

    def label(self, column: str, limit: int = 200) -> str:
        """A column's display name, in at most `limit` letters."""
        return shortened(self.labels.get(column, column), limit)

    @property
    def event(self) -> str:
        """The positive classes in words, such as "status = 1"."""
        names = " or ".join(str(self.classes[code]) for code in self.positive)
        return f"{self.label(self.target)} = {names}"

    @property
    def plain_threshold(self) -> str:
        """Without its citation."""
        return re.sub(r" \[@\w+\]", "", self.threshold or "")

    @property
    def tuned_metric(self) -> MetricInfo:
        return next(metric for metric in self.metrics if self.tuned in (None, metric.name))

    @property
    def is_development(self) -> bool:
        return any(source.development for source in self.sources)


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    run_id: str
    started: str
    complete: bool = False
    domain: str
    seed: int
    device: str = "cpu"
    platform: str
    versions: dict[str, str]
    tasks: list[TaskInfo]
    # Where several tasks share their models, the names under which those were tuned and stored.
    pools: list[TaskInfo] = []
    models: dict[str, ModelInfo]
    study: Annotated[Study, PlainSerializer(Study.to_table)]  # In case `study.toml` is edited.
    checksums: dict[str, str] = {}  # Of the result files, by their paths in the folder.

    @property
    def fitted_tasks(self) -> list[TaskInfo]:
        """Those that have models of their own: the pools, and the tasks that are in none."""
        return [*self.pools, *(task for task in self.tasks if task.pool is None)]

    @property
    def networks(self) -> list[str]:
        return [name for name, model in self.models.items() if model.is_network]

    @property
    def bagged(self) -> list[str]:
        return [name for name, model in self.models.items() if model.is_bagged]

    @property
    def imported(self) -> list[str]:
        return [name for name, model in self.models.items() if model.is_imported]

    @property
    def findings(self) -> list[str] | None:
        """The audit's, each with its tasks unless it is of them all. None if there was no audit."""
        if all(task.audit is None for task in self.tasks):
            return None
        tasks: dict[str, list[str]] = {}
        for task in self.tasks:
            for finding in task.audit or []:
                tasks.setdefault(finding, []).append(task.name)
        return [
            f"{', '.join(names)}: {text}" if len(names) < len(self.tasks) else text
            for text, names in tasks.items()
        ]


def versions(backend: str, others: Iterable[str]) -> dict[str, str]:
    """`others` are the packages of the domain, of plug-ins and of the user's own models."""
    found = {name: installed(name) for name in [*_PACKAGES, *_OF_BACKEND[backend], *others]}
    return {"python": platform.python_version()} | {name: v for name, v in found.items() if v}
