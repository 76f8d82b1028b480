"""`model/`: the final models, each in a folder of its own with a `model.json`."""

import functools
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel, Field

from mlp_research.files import inside
from mlp_research.models.base import Fitted
from mlp_research.models.model import Kinds
from mlp_research.models.storing import write_files
from mlp_research.protocol.jobs import CALIBRATION
from mlp_research.store.integrity import checksums, read_json, reading, verified
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import task_folder
from mlp_research.typed_json import from_plain, to_json

if TYPE_CHECKING:
    from mlp_research.protocol.nested import Evaluation  # Imports Optuna.

MODELS = "model"
_INDEX = "index.json"


D = TypeVar("D", covariant=True)
T = TypeVar("T")


@dataclass(frozen=True)
class ModelRecord:
    """`model.json`."""

    task: str
    model: str
    kind: str
    settings: dict[str, Any]
    problem: Any  # From `Problem.describe`.


@dataclass(frozen=True)
class FinalModel(Generic[D]):
    """A stored model of one task, with the description of its problem."""

    folder: Path
    task: str
    problem: D
    load: Callable[[Path], Fitted]
    verify: Callable[[Path], Path] = Path  # Refuses a file that has changed since it was written.
    # For a pool, the tasks to predict, each with the position of its part of the problem.
    parts: Mapping[str, int] = field(default_factory=dict)

    def for_part(self, task: str) -> "FinalModel[D]":
        """The same model, to predict only one of its parts."""
        return replace(self, parts={task: self.parts[task]}, load=lambda folder: self.fitted)

    @functools.cached_property
    def fitted(self) -> Fitted:
        with reading(self.folder):
            fitted = self.load(self.folder)
        for path in self.folder.rglob("*"):
            self.verify(path)
        return fitted

    @property
    def is_calibrated(self) -> bool:
        path = self.folder / CALIBRATION
        return self.verify(path).exists()

    def calibration(self, expected: type[T]) -> T:
        """What its problem's `Calibrator` fitted."""
        return read_json(self.verify(self.folder / CALIBRATION), expected)


class FinalIndex(BaseModel):
    """`index.json`, by which the folder can stand alone."""

    domain: str
    models: list[str] = Field(min_length=1)
    tasks: list[str] = Field(min_length=1)
    parts: dict[str, list[str]] = {}  # For those of the tasks that are pools, their parts' names.
    checksums: dict[str, str] = {}


def write_final_models(
    folder: Path, manifest: Manifest, evaluations: Sequence["Evaluation"]
) -> None:
    finals = [(e.entry.task, e.entry.model, e.params, e.final) for e in evaluations if e.final]
    tasks = list(dict.fromkeys(task.name for task, *_ in finals))
    shutil.rmtree(folder, ignore_errors=True)
    for task, model, params, final in finals:
        place = folder / task_folder(task.name, tasks) / model.name
        place.mkdir(parents=True)
        write_files(final.model_files, place)
        record = ModelRecord(
            task.name, model.name, model.kind_name, params, task.problem.describe()
        )
        (place / "model.json").write_bytes(to_json(record, indent=2))
    if finals:
        index = FinalIndex(
            domain=manifest.domain,
            models=manifest.study.final_models,
            tasks=tasks,
            parts={task.name: list(task.parts) for task, *_ in finals if task.parts},
            checksums=checksums(folder, folder.rglob("*")),
        )
        (folder / _INDEX).write_text(index.model_dump_json(indent=2), encoding="utf-8")


def read_index(folder: Path) -> FinalIndex:
    return read_json(folder / _INDEX, FinalIndex)


def final_models(
    folder: Path, name: str, kinds: Kinds, description: type[D]
) -> list[FinalModel[D]]:
    """The final model called `name`, once for each task and in the tasks' order."""
    index, found = read_index(folder), []
    verify = functools.partial(verified, folder, known=index.checksums)
    for task in index.tasks:
        place = inside(folder, task_folder(task, index.tasks), name)
        record = read_json(verify(place / "model.json"), ModelRecord)
        with reading(place / "model.json"):
            problem = from_plain(description, record.problem)
        load = functools.partial(kinds.load, record.kind, record.settings)
        parts = {part: i for i, part in enumerate(index.parts.get(task, []))}
        found.append(FinalModel(place, task, problem, load, verify, parts))
    return found


def package_for_mlflow(folder: Path, destination: Path) -> None:
    """An MLflow model that `mlp_research.predicting` loads, with no pickle in it."""
    import mlflow.pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    needed = (line for line in metadata.requires("mlp-research") or [] if "extra ==" not in line)
    names = [re.split(r"[^\w.-]", line)[0] for line in needed]
    choices = ParamSchema([ParamSpec(name, "string", "") for name in ("model", "task")])
    # The copy of the code needs its entry points, by which it finds its domains and models.
    registration = destination.with_name("mlp_research.dist-info")
    registration.mkdir()
    for file in ("METADATA", "entry_points.txt"):
        text = metadata.distribution("mlp-research").read_text(file) or ""
        (registration / file).write_text(text, encoding="utf-8")
    mlflow.pyfunc.save_model(
        destination,
        loader_module="mlp_research.predicting",
        data_path=str(folder),
        # As code, not a requirement: an index might hold a stranger's package of this name.
        code_paths=[str(Path(__file__).parents[1]), str(registration)],
        pip_requirements=[f"{name}=={metadata.version(name)}" for name in names],
    )
    # No columns: MLflow would refuse spellings and types that `predict` takes.
    described = Model.load(destination)
    described.signature = ModelSignature(params=choices)
    described.save(destination / "MLmodel")
