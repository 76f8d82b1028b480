"""The steps of a simulation and the cells that each must move, all settled before any fit."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import PlainValidator

from mlp_research.analysis.metrics import Array
from mlp_research.errors import UserError

from . import markov
from .calibration import without_diagonal
from .change import crosstab
from .landscape import Landscape

MAX_STEPS = 200


@dataclass(frozen=True)
class Demand:
    matrix: Array
    span: int  # The years that the matrix covers.
    is_users: bool = False  # Whether the user gave the matrix.
    # Each class's cells, by year. The matrix decides those that are NaN.
    totals: Mapping[int, Array] = field(default_factory=dict)
    allowed: Array | None = None  # Boolean, in the matrix's shape.


def trend(landscape: Landscape, last: int, years: Sequence[int]) -> dict[int, Array]:
    """Each class's cells in `years`, if it goes on from `last` as a line through the maps does."""
    grid, n_classes = landscape.grid, len(landscape.legend)
    known = [year for year in landscape.maps if year <= last]
    land = landscape.maps[last]
    now = crosstab([land], n_classes, grid)
    # Each map against the last, on the cells that both have, so that a new gap is no change.
    tables = [crosstab([landscape.maps[year], land], n_classes, grid) for year in known]
    slopes = np.polyfit(known, [table.sum(axis=1) - table.sum(axis=0) for table in tables], 1)[0]
    kept = _protected(landscape, land)
    return {
        year: kept
        + markov.apportion(np.maximum(now - kept + slopes * (year - last), 0), (now - kept).sum())
        for year in years
    }


def _protected(landscape: Landscape, land: Array) -> Array:
    n_classes = len(landscape.legend)
    return np.bincount(land[landscape.protected], minlength=n_classes)[:n_classes]


@dataclass(frozen=True)
class Step:
    start: float
    end: float
    flows: Annotated[Array, PlainValidator(np.array)]  # (n_classes, n_classes), zero diagonal.


def schedule(
    landscape: Landscape, start: int, years: Sequence[int], length: int, demand: Demand
) -> tuple[list[Step], list[str]]:
    """Steps of about `length` years from the map of `start` through `years`, and any notes."""
    land, names = landscape.maps[start], landscape.legend.names
    cells = crosstab([land], len(names), landscape.grid)
    kept = _protected(landscape, land)
    dates: list[float] = [start]
    for first, last in itertools.pairwise([start, *years]):
        n_steps = max(1, int((last - first) / length + 0.5))
        if len(dates) + n_steps > MAX_STEPS + 1:
            raise UserError(f"{last} is over {MAX_STEPS} steps away. Check it, or raise data.step.")
        dates += np.linspace(first, last, n_steps + 1)[1:].round().tolist()
    steps = []
    notes: dict[int, str] = {}
    for begin, end in itertools.pairwise(dates):
        matrix, free = markov.power(demand.matrix, (end - begin) / demand.span), cells - kept
        matrix = markov.restricted(matrix, demand.allowed)  # Two allowed steps may make a third.
        if goal := min((year for year in demand.totals if year >= end), default=None):
            if (short := np.flatnonzero(demand.totals[goal] < kept)).size:
                raise UserError(
                    f"data.demand asks for less {names[short[0]]} in {goal} than the "
                    f"{kept[short[0]]:,} cells that data.protected keeps. Change either."
                )
            between = free + (demand.totals[goal] - cells) * (end - begin) / (goal - begin)
            wanted = markov.completed(matrix, free, np.maximum(between, 0))
            flows = without_diagonal(markov.flows_to(matrix, free, wanted))
            if demand.allowed is not None:
                for source, target in np.argwhere(flows * ~demand.allowed)[:1]:
                    raise UserError(
                        f"the demand for {goal} needs {names[source]} to become {names[target]}, "
                        "which data.transitions does not allow. Change either."
                    )
        else:
            flows = without_diagonal(markov.flows(matrix, cells))
        for source in np.flatnonzero(flows.sum(axis=1) > free).tolist():
            text = (
                f"{flows[source].sum():,} cells of {names[source]} should change by {end:.0f}, "
                f"but data.protected leaves only {free[source]:,} free."
            )
            if demand.is_users:
                raise UserError(f"by data.matrix, {text} Change either.")
            notes[source] = notes.get(source, f"{text} Its demand is cut to what is free.")
            flows[source] = markov.apportion(flows[source], free[source])
        steps.append(Step(begin, end, flows))
        cells = cells + flows.sum(axis=0) - flows.sum(axis=1)
    return steps, list(notes.values())
