"""From a `[data]` table to problems: which columns are features, and of what type."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells, ColumnType
from mlp_research.data.columns import (
    Column,
    describe_column,
    looks_like_id,
    read_category,
    read_features,
    usual_spelling,
)
from mlp_research.data.dates import are_dates
from mlp_research.data.generators import find_generator
from mlp_research.data.sources import Source, generated, locate
from mlp_research.errors import UserError
from mlp_research.study.schema import SplitSpec
from mlp_research.wording import first_few

from ..loaded import Loaded, Submission
from ..problem import TableProblem
from ..spec import TableSpec
from . import cohorts, excluded
from .target import Target


def load_table(
    spec: TableSpec, base: Path, splits: Sequence[SplitSpec]
) -> tuple[TableSpec, list[TableProblem]]:
    files = {"source", "test_source", "stored_splits", "submission"}
    given = spec.model_dump(include=files, exclude_none=True)
    located = {key: locate(value, base) for key, value in given.items() if isinstance(value, str)}
    references = {key: source.reference for key, source in located.items()}
    if isinstance(spec.source, dict):
        generator = find_generator(spec.source)
        located["source"] = generated(generator)
        filled = {"source": generator.to_table(), "truth_table": generator.is_truth_table}
        spec = spec.model_copy(
            update=filled | spec.model_dump(include={"truth_table"}, exclude_unset=True)
        )
    sources = [located[key] for key in ("source", "test_source") if key in located]
    tables = [Cells(source.read(spec)) for source in sources]
    loaded, targets = load_cells(spec, sources, tables, splits)
    if "submission" in located:
        # Refuse a file that does not fit now, rather than after training.
        unlabelled = Cells(located["submission"].read(loaded.usual))
        features = read_features(unlabelled, loaded.columns)
        loaded = replace(loaded, submission=Submission(located["submission"], features))
        if len(targets) > 1:
            raise UserError("data.submission needs a single target.")
    if stored := located.get("stored_splits"):
        tests = _stored_tests(Cells(stored.read(), False), loaded)
        loaded = replace(loaded, stored_tests=tests, sources=[*sources, stored])
    problems = _problems(loaded, targets)
    if spec.cross_validate:
        of_source = [(target, values[: loaded.n_training_rows]) for target, values in targets]
        problems = _problems(loaded.without_test_set(), of_source) + problems
    return loaded.spec.model_copy(update=references), problems


def _problems(loaded: Loaded, targets: Sequence[tuple[Target, Array]]) -> list[TableProblem]:
    if not loaded.spec.joint:
        return [TableProblem(loaded, target, values) for target, values in targets]
    if len(targets) < 2 or any(target.labels for target, _ in targets):
        raise UserError(
            "data.joint needs two or more targets, all of them numbers. If one was taken for "
            'classes, set data.task = "regression".'
        )
    every = np.column_stack([values for _, values in targets])
    every[np.isnan(every).any(axis=1)] = np.nan
    is_known = ~np.isnan(every[:, 0])
    if is_known.sum() < 2:
        raise UserError("data.joint needs rows that have all the targets. Remove the key.")
    first = TableProblem(loaded, targets[0][0], every[:, 0]).dataset(np.arange(0))
    known = np.log(every[is_known]) if loaded.spec.log_target else every[is_known]
    joint = replace(first, target=known)
    return [TableProblem(loaded, t, every[:, i], joint) for i, (t, _) in enumerate(targets)]


def _stored_tests(cells: Cells, loaded: Loaded) -> Array:
    table, n_rows = cells.table, len(loaded.features)
    if loaded.spec.test_source or loaded.spec.truth_table:
        raise UserError("data.stored_splits says which rows are scored, and so does another key.")
    if len(table.frame) != n_rows:
        raise UserError(f"{table.origin} has {len(table.frame):,} rows, and the data {n_rows:,}.")
    for name in table.frame:
        is_flag = cells.labels(name).str.lower().isin(["0", "1", "false", "true"])
        table.refuse(name, ~is_flag, "must be 1 for a test row, or else 0.")
    return np.array([cells.labels(name).str.lower().isin(["1", "true"]) for name in table.frame])


def _weights(cells: Cells, name: str) -> Array:
    name = cells.table.require(name, "data.weight")
    values = cells.numbers(name).to_numpy()
    cells.table.refuse(name, ~(values >= 0), "is no weight. Give each row a number, of 0 or more.")
    if not values.any():
        raise UserError(f"{cells.table.origin}: every weight in {name!r} is 0.")
    return values


def load_cells(
    spec: TableSpec, sources: Sequence[Source], tables: list[Cells], splits: Sequence[SplitSpec]
) -> tuple[Loaded, list[tuple[Target, Array]]]:
    """Type tables that are already read: the training table, then any fixed test set.

    Each target comes with its value in every loaded row.
    """
    for key in ("train_on_test", "cross_validate"):
        if getattr(spec, key) and not spec.test_source:
            raise UserError(f"data.{key} needs data.test_source. Remove it.")
    spec = _with_real_names(spec, tables[0])
    targets = [Target.infer(tables, name, spec) for name in spec.target]
    copies = excluded.find_copies(spec, tables[0], targets)
    spec = spec.model_copy(update={"drop": list(dict.fromkeys([*spec.drop, *copies]))})
    columns, ids = _choose_features(spec, tables[0], splits)
    tasks = {"classification" if target.labels else "regression" for target in targets}
    spec = spec.model_copy(
        update={
            "task": tasks.pop() if len(tasks) == 1 else None,
            "id": spec.id or next(iter(ids), None),
            "drop": spec.drop + (ids if spec.id else ids[1:]),
            "types": spec.types | {column.name: column.kind for column in columns},
        }
    )
    values = [np.concatenate([target.read(cells) for cells in tables]) for target in targets]
    weights = None
    if spec.weight:
        weights = np.concatenate([_weights(cells, spec.weight) for cells in tables])
        values = [np.where(weights > 0, of_target, np.nan) for of_target in values]
    loaded = Loaded(
        spec,
        usual_spelling(spec, tables[0], columns),
        sources,
        columns,
        _stack([read_features(cells, columns) for cells in tables]),
        _stack([_split_columns(cells, splits, columns) for cells in tables]),
        len(tables[0].table.frame),
        _notes(spec, columns),
        excluded.read_aside(spec, tables[0]),
        list(excluded.findings(spec, tables[0], columns, copies)),
        ids=cohorts.read_ids(tables, spec.id) if spec.id else None,
        subgroups=cohorts.read_subgroups(spec, tables),
        times=cohorts.read_times(spec, tables),
        weights=weights,
    )
    remarks = list(dict.fromkeys(note for cells in tables for note in cells.notes()))
    return replace(loaded, remarks=remarks), list(zip(targets, values, strict=True))


def _with_real_names(spec: TableSpec, cells: Cells) -> TableSpec:
    """`spec` with each column spelt as the table spells it."""
    require = cells.table.require
    return spec.model_copy(
        update={
            "target": list(dict.fromkeys(require(name, "data.target") for name in spec.target)),
            "drop": [require(name, "data.drop") for name in spec.drop],
            "id": spec.id and require(spec.id, "data.id"),
            "weight": spec.weight and require(spec.weight, "data.weight"),
            "follow_up": spec.follow_up and require(spec.follow_up, "data.follow_up"),
            "subgroups": list(dict.fromkeys(require(n, "data.subgroups") for n in spec.subgroups)),
            "labels": {require(name, "data.labels"): text for name, text in spec.labels.items()},
            "types": {require(name, "data.types"): kind for name, kind in spec.types.items()},
        }
    )


def _choose_features(
    spec: TableSpec, cells: Cells, splits: Sequence[SplitSpec]
) -> tuple[list[Column], list[str]]:
    """The features, and the columns that were left out for looking like ids."""
    # A group's or a fold's label never recurs in the test rows; a time or a place means something.
    labels = [s.column for s in splits if s.column and s.method != "time"]
    aside = {
        *spec.target,
        *spec.drop,
        spec.id,
        spec.follow_up,
        *({spec.weight} - spec.types.keys()),
    }
    aside |= {cells.table.require(name, "split.column") for name in labels} - spec.types.keys()
    times = {cells.table.find(s.column) for s in splits if s.column and s.method == "time"}
    columns, ids = [], []
    for name in (name for name in cells.table.frame if name not in aside):
        kind: ColumnType = spec.types.get(name) or cells.kind(name)
        if name not in spec.types and name not in times and looks_like_id(cells, name, kind):
            ids.append(name)
        else:
            columns.append(describe_column(cells, name, kind))
    if not columns:
        hint = (
            f" To use {ids[0]!r}, which looks like an id, give it a type in data.types."
            if ids
            else ""
        )
        raise UserError(f"{cells.table.origin} has no column left to predict from.{hint}")
    return columns, ids


def _times(cells: Cells, name: str, features: Sequence[Column]) -> pd.Series:
    """What puts the rows in order. Years are often text, or a category."""
    first_year = next((column.first_year for column in features if column.name == name), None)
    kind = cells.kind(name)
    if kind == "number" or (kind == "category" and not are_dates(cells.labels(name)).any()):
        return cells.measurements(name)
    return cells.dates(name, in_utc=True, first_year=first_year)


def _split_columns(
    cells: Cells, splits: Sequence[SplitSpec], features: Sequence[Column]
) -> pd.DataFrame:
    columns = {}
    for split in sorted(splits, key=lambda split: split.method == "time"):
        for name in split.coordinates or []:
            columns[name] = cells.measurements(cells.table.require(name, "split.coordinates"))
        if not split.column:
            continue
        name = cells.table.require(split.column, "split.column")
        if split.method == "time":
            columns[split.column] = _times(cells, name, features)
        else:
            spellings = describe_column(cells, name, "category").labels
            columns[split.column] = pd.Series(read_category(cells, name, spellings), dtype="str")
    return pd.DataFrame(columns, index=cells.table.frame.index)


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The frames' rows in one. A later frame's categories begin with those of the first."""
    if len(frames) == 1:
        return frames[0]
    types = frames[-1].select_dtypes("category").dtypes.to_dict()
    return pd.concat([frame.astype(types) for frame in frames], ignore_index=True)


def _notes(spec: TableSpec, columns: Sequence[Column]) -> list[str]:
    notes = []
    for kind, count in Counter(column.kind for column in columns).items():
        names = [column.name for column in columns if column.kind == kind]
        plural = {"number": "Numbers", "category": "Categories", "date": "Dates"}[kind]
        notes.append(f"{plural} ({count}): {first_few(names, 8)}".removesuffix(".") + ".")
    if unused := list(dict.fromkeys(filter(None, [spec.id, *spec.drop]))):
        notes.append(f"Left out as ids or by request: {', '.join(unused)}.")
    if spec.weight:
        notes.append(f"Rows are weighted by {spec.weight}, in training and in scores.")
    return notes
