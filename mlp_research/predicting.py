"""Applying a run's final models to new data, from Python, the command line or MLflow."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from mlp_research.data.frames import as_source
from mlp_research.domain import find_domain
from mlp_research.errors import UserError, suggest
from mlp_research.export.formats import check_format, write_graph
from mlp_research.store.final import FinalModel, final_models, read_index
from mlp_research.store.integrity import refuse_links

Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame


class Predictor:
    """The `model` folder of a run. Each model is loaded once, when it is first used."""

    def __init__(self, folder: Path) -> None:
        if not folder.exists():
            raise UserError(
                f"{folder.parent} has no final model. Name one in its study's `final`, and run it."
            )
        refuse_links(folder)
        self._index = read_index(folder)
        self._folder, self._domain = folder, find_domain(self._index.domain)
        self._models: dict[str, list[FinalModel]] = {}

    def parts(self, data: Data, model: str | None, task: str | None) -> Iterator[pd.DataFrame]:
        """The predictions in the rows' order, some at a time."""
        if isinstance(self._domain.predict, str):
            raise UserError(self._domain.predict)
        return self._domain.predict(self._chosen(model, task), as_source(data))

    def export(self, output: Path, model: str | None, task: str | None) -> None:
        check_format(output)
        if not self._domain.export:
            raise UserError(
                f"A {self._index.domain} model needs more than a row of columns, so it cannot be "
                "exported. Use `predict`."
            )
        write_graph(self._domain.export(self._chosen(model, task)), output)

    def _chosen(self, model: str | None, task: str | None) -> list[FinalModel]:
        names, domain = self._index.models, self._domain
        tasks = [*itertools.chain(*self._index.parts.values()), *self._index.tasks]
        if (name := model or names[0]) not in names:
            raise UserError(
                f"{self._folder.parent} has no final model {name!r}: its study says "
                f"final = {names}. Name the model there and run the study into a new folder."
            )
        if task and task not in tasks:
            raise UserError(f"{self._folder.parent} has no task {task!r}. {suggest(task, tasks)}")
        if name not in self._models:
            self._models[name] = final_models(self._folder, name, domain.kinds, domain.description)
        if not task:
            return self._models[name]
        pools = [final.for_part(task) for final in self._models[name] if task in final.parts]
        return pools or [final for final in self._models[name] if final.task == task]

    def whole(self, data: Data, model: str | None, task: str | None) -> pd.DataFrame:
        first, *rest = self.parts(data, model, task)
        return pd.concat([first, *rest], ignore_index=True) if rest else first


class _Served:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def predict(self, data: object, params: Mapping[str, str] | None = None) -> pd.DataFrame:
        from mlflow.exceptions import BAD_REQUEST, MlflowException

        chosen = params or {}
        try:
            # Always as a table: a request must never name a file on the server.
            return self._predictor.whole(
                pd.DataFrame(data), chosen.get("model"), chosen.get("task")
            )
        except UserError as error:
            raise MlflowException(str(error), BAD_REQUEST) from None


def _load_pyfunc(data_path: str) -> _Served:
    """MLflow calls this by name."""
    return _Served(Predictor(Path(data_path)))
