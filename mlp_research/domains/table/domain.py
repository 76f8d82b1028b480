"""The table domain."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Predictions
from mlp_research.data.cells import Cells, Survey
from mlp_research.data.columns import Column, read_features
from mlp_research.data.readers import read_parts, table_from_frame
from mlp_research.data.shift import WARNING, Profile, find_shifts, row_warnings
from mlp_research.data.sources import locate
from mlp_research.data.table import Spelling, Usual
from mlp_research.domains.base import Domain
from mlp_research.domains.table.loading import load_table
from mlp_research.domains.table.spec import TableSpec
from mlp_research.domains.table.target import Target
from mlp_research.errors import UserError
from mlp_research.models import STANDARD
from mlp_research.protocol.task import Problem, prediction_columns
from mlp_research.store.final import FinalModel
from mlp_research.store.spreadsheet import write_csv
from mlp_research.study.schema import SplitSpec


class TableDomain(Domain):
    spec = TableSpec
    default_models: ClassVar[dict[str, dict[str, Any]]] = {n: {"kind": n} for n in STANDARD}
    default_split: ClassVar[dict[str, Any]] = {"method": "kfold", "group_duplicates": True}

    def load(
        self, spec: TableSpec, base: Path, splits: Sequence[SplitSpec]
    ) -> tuple[TableSpec, Sequence[Problem]]:
        return load_table(spec, base, splits)

    def predict(
        self, models: Sequence[FinalModel], source: Path | pd.DataFrame
    ) -> Iterator[pd.DataFrame]:
        model = only_model(models)
        return in_parts(model, source, functools.partial(predict_table, model))

    def write_outputs(
        self, spec: TableSpec, models: Sequence[FinalModel], folder: Path, prefix: str
    ) -> None:
        if spec.submission:
            table = locate(spec.submission, Path()).read(_usual(models[0]))
            frame = predict_table(models[0], Cells(table))
            wanted = frame.loc[:, :"predicted"].rename(columns={"predicted": spec.target[0]})
            write_csv(wanted, folder / f"{prefix}submission.csv")


def only_model(models: Sequence[FinalModel]) -> FinalModel:
    """The headline split's model, provided that all the tasks predict the same thing."""
    if any(other.problem != models[0].problem for other in models):
        tasks = ", ".join(other.task for other in models)
        raise UserError(f"This run predicts several things. Choose with --task: {tasks}.")
    return models[0]


def in_parts(
    model: FinalModel, source: Path | pd.DataFrame, apply: Callable[[Cells], pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """What the file leaves ambiguous is read as the training table had it."""
    usual = _usual(model)
    if isinstance(source, Path):
        parts = functools.partial(read_parts, source, usual)
        survey = Survey(parts)
        yield from (apply(Cells(table, False, survey)) for table in parts())
    else:
        table = table_from_frame(source, "The DataFrame", usual, keep_blank_rows=True)
        yield apply(Cells(table, False)).set_axis(source.index)


def _usual(model: FinalModel) -> Usual:
    stored = model.problem
    keys = {key: stored[key] for key in Spelling.model_fields if key in stored}
    return Usual.parse(keys | {"features": [column["name"] for column in stored["columns"]]})


def predict_table(model: FinalModel, cells: Cells) -> pd.DataFrame:
    stored, table = model.problem, cells.table
    target = Target(**stored["target"])
    features = read_features(cells, (Column(**column) for column in stored["columns"]))
    rows = np.arange(len(features))
    output = target.to_user_units(model.fitted.predict(features, rows))
    made = Predictions(rows[:0], output, decided=model.fitted.decide(features, rows))
    frame = prediction_columns(made, target.classes)
    profiles = (Profile(**profile) for profile in stored.get("profiles", []))
    frame[WARNING] = row_warnings(find_shifts(profiles, features), len(frame))
    if stored["id"] and (name := table.find(stored["id"])):
        frame.insert(0, stored["id"], table.frame[name], allow_duplicates=True)
    return frame


DOMAIN = TableDomain()
