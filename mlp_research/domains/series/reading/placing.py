"""Puts a table's rows on a clock: in order, one to a step, with the gaps left open."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.columns import Column, read_category, read_features
from mlp_research.data.splits import Rows
from mlp_research.errors import UserError
from mlp_research.wording import counted

from ..clock import HOUR, Clock
from ..history import History
from ..spec import SeriesSpec
from .times import read_times
from .zones import find_zone, in_zone

MAX_ROWS, MAX_STEPS = 2_000_000, 10_000_000
_MOST_OFF = 0.25  # The share of a step by which a row's time may miss it.
_LAST_NIGHT_HOUR = 4


@dataclass(frozen=True)
class SeriesFormat:
    """All that reading a file needs, so that a later one is read as the first was."""

    spec: SeriesSpec
    columns: list[Column]  # The targets and the inputs.
    group: Column | None
    first_year: int | None = None  # The earliest that a year of two digits can stand for.
    clock: Clock | None = None  # If not yet known, it is inferred.


def read_history(cells: Cells, reading: SeriesFormat) -> tuple[History, list[str]]:
    """Also gives notes on what was unusual."""
    table, spec = cells.table, reading.spec
    if len(table.frame) > MAX_ROWS:
        raise UserError(
            f"{table.origin} has {len(table.frame):,} rows, and the limit for series is "
            f"{MAX_ROWS:,}. Use a part of it, or longer steps."
        )
    time = [table.require(name, "data.time") for name in spec.time]
    local, offsets = read_times(cells, time, reading.first_year)
    values = read_features(cells, reading.columns)
    has_target = values[spec.target].notna().any(axis=1)
    table.refuse(time[0], local.isna() & has_target, "leaves a value without its time. Fill it in.")
    names, series = _series(cells, reading.group, local.notna().to_numpy())
    if not len(rows := np.flatnonzero(local.notna())):
        raise UserError(f"{table.origin} has no time in the column {time[0]!r}.")
    local, series = local.iloc[rows], series[rows]
    offsets = None if offsets is None else offsets.iloc[rows]

    clock = reading.clock
    if clock and (clock.unit == "number") != (local.dtype.kind != "M"):
        raise UserError(f"{table.origin} does not give {time[0]!r} as the model's own file did.")
    zone = clock.zone if clock else find_zone(local, offsets, series)
    times = in_zone(local, offsets, series, zone) if zone else local
    clock = clock or Clock.fit(times, series, zone)
    steps, off = clock.locate(times)
    is_off = np.zeros(len(table.frame), bool)
    is_off[rows] = off > _MOST_OFF
    n_off = int(is_off.sum())
    table.refuse(
        time[0],
        is_off,
        f"lies between the steps of {clock.words()}, as do {counted(n_off, 'row')} in all. "
        "A series needs regular steps: correct or remove such rows, or average them into steps.",
    )
    notes = []
    if clock.zone and clock.zone.name:
        notes.append(f"The clocks change as they do in {clock.zone.name}, and steps allow for it.")
    if n_moved := int(np.count_nonzero(off)):
        notes.append(f"The times of {counted(n_moved, 'row')} were moved to the nearest step.")
    placed = pd.DataFrame({"series": series, "step": steps, "row": rows})
    placed, doubles = _one_a_step(placed, values, cells, spec, clock)
    return _history(placed, values, names, clock, spec, table.origin), [*notes, *doubles]


def _series(cells: Cells, group: Column | None, has_time: np.ndarray) -> tuple[list[str], Rows]:
    if group is None:
        return [""], np.zeros(len(has_time), np.intp)
    name = cells.table.require(group.name, "data.group")
    labels = read_category(cells, name, group.labels)
    cells.table.refuse(name, labels.isna() & has_time, "names no series. Fill it in.")
    labels[~has_time] = np.nan
    labels = labels.remove_unused_categories()
    return list(labels.categories), labels.codes.astype(np.intp)


def _one_a_step(
    placed: pd.DataFrame, values: pd.DataFrame, cells: Cells, spec: SeriesSpec, clock: Clock
) -> tuple[pd.DataFrame, list[str]]:
    """Of rows that share a step, one is kept if they agree, or if the study says which."""
    keys = ["series", "step"]
    shared = placed[placed.duplicated(keys, keep=False)]
    if shared.empty:
        return placed, []
    targets = values[spec.target].iloc[shared["row"]].set_axis(shared.index)
    by_step = targets.groupby([shared["series"], shared["step"]])
    differing = shared[(by_step.transform("nunique") > 1).any(axis=1)]
    if len(differing) and spec.duplicates == "refuse" and not _is_clock_change(differing, clock):
        raise UserError(_doubled(differing, placed, cells, spec, clock))
    keep = "last" if spec.duplicates == "last" else "first"
    # A row with a value is never dropped for one without.
    ranked = shared.assign(n=targets.notna().sum(axis=1))
    ranked = ranked.sort_values(["n", "row"], ascending=[False, keep == "first"])
    dropped = ranked.index[ranked.duplicated(keys)]
    note = (
        f"{counted(len(dropped), 'row')} had the time of another, first at "
        f"{clock.text(shared['step'].min())}. The {keep} row of each time was kept."
    )
    return placed.drop(dropped), [note]


def _is_clock_change(differing: pd.DataFrame, clock: Clock) -> bool:
    """Whether no more is doubled than an hour of one night a year."""
    if clock.unit != "second" or clock.size > HOUR:
        return False
    if differing.groupby(["series", "step"]).size().max() > 2:
        return False
    times = clock.times(differing["step"].unique())
    spans = times.groupby(times.dt.year).agg(np.ptp)
    return bool(times.dt.hour.max() <= _LAST_NIGHT_HOUR and spans.max() < pd.Timedelta(hours=1))


def _doubled(
    differing: pd.DataFrame, placed: pd.DataFrame, cells: Cells, spec: SeriesSpec, clock: Clock
) -> str:
    series, step = differing[["series", "step"]].iloc[0]
    rows = differing["row"][(differing["series"] == series) & (differing["step"] == step)]
    text = (
        f"{cells.table.origin} has different values for {clock.text(step)}, in data rows "
        f"{rows.iloc[0] + 1:,} and {rows.iloc[1] + 1:,}."
    )
    frame = cells.table.frame.iloc[placed["row"]].drop(columns=spec.target, errors="ignore")
    for name in frame.nunique().sort_values(kind="stable").index if not spec.group else []:
        is_few = frame[name].nunique() <= len(frame) / 5
        doubles = pd.DataFrame({0: frame[name].to_numpy(), 1: placed["step"]}).duplicated()
        if is_few and doubles.sum() < len(differing) / 20:
            if cells.table.find("hour") == name or cells.table.find("time") == name:
                return f"{text} If {name!r} is the time of day, add it to data.time."
            return f'{text} If it holds several series, set data.group = "{name}".'
    return (
        f'{text} Remove one of them, or set data.duplicates to "first" or "last". If the file '
        "holds several series, name their column in data.group."
    )


def _history(
    placed: pd.DataFrame,
    values: pd.DataFrame,
    names: Sequence[str],
    clock: Clock,
    spec: SeriesSpec,
    origin: str,
) -> History:
    ends = placed.groupby("series")["step"].agg(["min", "max"])
    first, lengths = ends["min"].to_numpy(), (ends["max"] - ends["min"] + 1).to_numpy()
    lengths = lengths + max(spec.horizons)
    if lengths.sum() > MAX_STEPS:
        raise UserError(
            f"{origin} runs from {clock.text(first.min())} to {clock.text(ends['max'].max())}. "
            f"With its gaps and horizons that makes {lengths.sum():,} steps of {clock.words()}, "
            f"and the limit is {MAX_STEPS:,}. Look for a mistyped time, or use a part of it."
        )
    series = np.repeat(np.arange(len(names)), lengths)
    shifts = np.cumsum(lengths) - lengths - first  # From a series' steps to their positions.
    rows = np.full(len(series), -1)
    rows[placed["step"] + shifts[placed["series"]]] = placed["row"]
    steps = np.arange(len(series)) - shifts[series]
    on_steps = values.reindex(rows).reset_index(drop=True)
    return History(clock, list(names), series, steps, rows, on_steps)
