"""`model/`: the final models, each in a folder of its own with a `model.json`."""

import functools
import json
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field

from mlp_research.models.base import Fitted, Kind
from mlp_research.protocol.outcome import FOR_MODEL
from mlp_research.store.integrity import checksums, inside, reading, verified
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import task_folder

if TYPE_CHECKING:
    from mlp_research.protocol.nested import Evaluation  # Imports Optuna.

MODELS = "model"
_INDEX = "index.json"


@dataclass(frozen=True)
class FinalModel:
    folder: Path
    kind: Kind
    task: str
    problem: dict[str, Any]  # From `Problem.describe`.
    verify: Callable[[Path], Path] = Path  # Refuses a file that has changed since it was written.

    @functools.cached_property
    def fitted(self) -> Fitted:
        with reading(self.folder):
            fitted = self.kind.load(self.folder)
        for path in self.folder.iterdir():
            self.verify(path)
        return fitted

    def calibration(self) -> dict[str, Any]:
        """From `Problem.calibrate`, for a domain that has one."""
        with reading(path := self.verify(self.folder / "calibration.json")):
            return json.loads(path.read_bytes())


class Index(BaseModel):
    """`index.json`, by which the folder can stand alone."""

    domain: str
    models: list[str] = Field(min_length=1)
    tasks: list[str] = Field(min_length=1)
    checksums: dict[str, str] = {}


def write_final_models(
    folder: Path, manifest: Manifest, evaluations: Sequence["Evaluation"]
) -> None:
    finals = [e for e in evaluations if e.entry.is_final]
    tasks = list(dict.fromkeys(e.entry.task.name for e in finals))
    shutil.rmtree(folder, ignore_errors=True)
    for evaluation in finals:
        task, model = evaluation.entry.task, evaluation.entry.model
        place = folder / task_folder(task.name, tasks) / model.name
        place.mkdir(parents=True)
        for name, content in evaluation.outcome.files_for(FOR_MODEL).items():
            inside(place, name).write_bytes(content)
        facts = {
            "task": task.name,
            "model": model.name,
            "kind": model.kind_name,
            "settings": evaluation.params,
            "problem": task.problem.describe(np.arange(len(task.splitter.units))),
        }
        (place / "model.json").write_text(json.dumps(facts, indent=2))
    if finals:
        index = Index(
            domain=manifest.domain,
            models=manifest.study["final"],
            tasks=tasks,
            checksums=checksums(folder, folder.rglob("*")),
        )
        (folder / _INDEX).write_text(index.model_dump_json(indent=2), encoding="utf-8")


def read_index(folder: Path) -> Index:
    with reading(folder / _INDEX):
        return Index.model_validate_json((folder / _INDEX).read_bytes())


def final_models(folder: Path, kinds: Mapping[str, Kind], name: str) -> list[FinalModel]:
    """The final model called `name`, once for each task and in the tasks' order."""
    index, found = read_index(folder), []
    verify = functools.partial(verified, folder, known=index.checksums)
    for task in index.tasks:
        place = inside(folder, task_folder(task, index.tasks), name)
        with reading(path := verify(place / "model.json")):
            facts = json.loads(path.read_bytes())
            found.append(FinalModel(place, kinds[facts["kind"]], task, facts["problem"], verify))
    return found


def package_for_mlflow(folder: Path, destination: Path) -> None:
    """An MLflow model that `mlp_research.predicting` loads, with no pickle in it."""
    import mlflow.pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    needed = (line for line in metadata.requires("mlp-research") or [] if "extra ==" not in line)
    names = [re.split(r"[^\w.-]", line)[0] for line in needed]
    choices = ParamSchema([ParamSpec(name, "string", "") for name in ("model", "task")])
    mlflow.pyfunc.save_model(
        destination,
        loader_module="mlp_research.predicting",
        data_path=str(folder),
        # As code, not a requirement: an index might hold a stranger's package of this name.
        code_paths=[str(Path(__file__).parents[1])],
        pip_requirements=[f"{name}=={metadata.version(name)}" for name in names],
    )
    # No columns: MLflow would refuse spellings and types that `predict` takes.
    described = Model.load(destination)
    described.signature = ModelSignature(params=choices)
    described.save(destination / "MLmodel")
