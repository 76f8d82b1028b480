"""From `[data]` to problems: one for each target and horizon."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlp_research.data.cells import Cells
from mlp_research.data.columns import Column, describe_column, looks_like_id, usual_spelling
from mlp_research.data.sources import locate
from mlp_research.errors import UserError
from mlp_research.study.schema import SplitSpec
from mlp_research.wording import counted, first_few

from ..history import History
from ..problem import LEAST_AGE, SeriesFile, SeriesProblem
from ..spec import SeriesSpec
from .placing import SeriesFormat, read_history
from .times import find_time

_MAX_COLUMNS = 200


def load_series(
    spec: SeriesSpec, base: Path, splits: Sequence[SplitSpec]
) -> tuple[SeriesSpec, list[SeriesProblem]]:
    source = locate(spec.source, base)
    cells = Cells(source.read(spec))
    spec = _with_real_names(spec, cells).model_copy(update={"source": source.reference})
    for split in splits:
        if split.column and cells.table.find(split.column) not in spec.time:
            raise UserError("a series is split by data.time. Remove split.column.")
    columns, left_out = _columns(spec, cells)
    types = {column.name: column.kind for column in columns if column.name not in spec.target}
    spec = spec.model_copy(update={"drop": [*spec.drop, *left_out], "types": types})
    group = describe_column(cells, spec.group, "category") if spec.group else None
    dates = [describe_column(cells, n, "date") for n in spec.time[:1] if cells.kind(n) == "date"]
    reading = SeriesFormat(spec, columns, group, dates[0].first_year if dates else None)
    history, remarks = read_history(cells, reading)
    loaded = SeriesFile(
        replace(reading, clock=history.clock),
        usual_spelling(spec, cells, [*dates, *columns]),
        history,
        source,
        list(_notes(spec, history)),
        [*cells.notes(), *remarks],
    )
    cases = itertools.product(spec.target, spec.horizons)
    return spec, [SeriesProblem(loaded, target, horizon) for target, horizon in cases]


def _with_real_names(spec: SeriesSpec, cells: Cells) -> SeriesSpec:
    """`spec` with each column spelt as the table spells it."""
    require = cells.table.require
    names = {
        key: list(dict.fromkeys(require(name, f"data.{key}") for name in getattr(spec, key)))
        for key in ("target", "time", "known", "drop")
    }
    names["time"] = names["time"] or find_time(cells)
    names["group"] = [require(spec.group, "data.group")] if spec.group else []
    for (key, first), (other, second) in itertools.combinations(names.items(), 2):
        for name in (name for name in first if name in second):
            raise UserError(f"{name!r} is in both data.{key} and data.{other}. Remove one.")
    tables = {
        key: {require(name, f"data.{key}"): value for name, value in getattr(spec, key).items()}
        for key in ("types", "labels")
    }
    return spec.model_copy(update=names | tables | {"group": next(iter(names["group"]), None)})


def _columns(spec: SeriesSpec, cells: Cells) -> tuple[list[Column], list[str]]:
    """The targets and the inputs, and the names of further dates and ids, which are of no use."""
    columns, left_out = [], []
    for name in cells.table.frame.columns.drop(
        [*spec.time, *spec.drop, *filter(None, [spec.group])]
    ):
        kind = "number" if name in spec.target else spec.types.get(name) or cells.kind(name)
        is_named = name in {*spec.target, *spec.known, *spec.types}
        if kind == "date" and is_named:
            raise UserError(f"data.known names {name!r}, a column of dates. Remove it.")
        if kind == "date" or (not is_named and looks_like_id(cells, name, kind)):
            left_out.append(name)
        else:
            columns.append(describe_column(cells, name, kind))
    if len(columns) > _MAX_COLUMNS:
        raise UserError(
            f"{cells.table.origin} has {len(columns):,} columns to forecast from, and the limit "
            f"is {_MAX_COLUMNS}. If each is a series of its own, put them under one another and "
            "name them in data.group. Otherwise list some in data.drop."
        )
    return columns, left_out


def _notes(spec: SeriesSpec, history: History) -> Iterator[str]:
    clock, steps = history.clock, history.steps[history.rows >= 0]
    what = f"{len(history.names):,} series" if spec.group else "One series"
    yield (
        f"{what} in steps of {clock.words()}, from {clock.text(steps.min())} to "
        f"{clock.text(steps.max())}."
    )
    for target in spec.target:
        is_seen = history.values[target].notna()
        spans = history.values.index[is_seen].to_series().groupby(history.series[is_seen])
        if n_gaps := int((spans.max() - spans.min() + 1).sum() - is_seen.sum()):
            yield (
                f"Rows left out: {target} lacks {counted(n_gaps, 'step')}. No forecast is made "
                "for such a step or from it, and a lag that falls on one takes the value before."
            )
    sizes = np.bincount(history.series[history.rows >= 0])
    if short := [
        name for name, size in zip(history.names, sizes, strict=True) if size <= LEAST_AGE + 1
    ]:
        yield f"Rows left out: these series are too short to forecast: {first_few(short, 8)}."
    others = [name for name in history.values if name not in {*spec.known, *spec.target}]
    roles = {"Known up to each origin": others, "Known ahead": spec.known, "Left out": spec.drop}
    for role, names in roles.items():
        if names:
            yield f"{role}: {first_few(names, 8)}".removesuffix(".") + "."
