"""Reading what the user imposes: a matrix, a demand, protected areas and incentives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.errors import UserError

from .. import markov
from ..change import crosstab
from ..landscape import Landscape
from ..spec import DemandUnit
from .drivers import Driver
from .legend import Legend
from .rasters import Raster

_TOLERANCE = 0.02  # For totals of rounded figures.


def read_matrix(table: Table, legend: Legend) -> Array:
    """From a row for each class that changes, of probabilities, percentages or counts."""
    first, *columns = table.frame
    values = _by_class(table, columns, legend, "")
    labels = Cells(table, offers_types=False).labels(first).fillna("")
    sources = [legend.find(label, table.origin) for label in labels]
    matrix = np.zeros((len(legend), len(legend)))
    for label, source, row in zip(labels, sources, values, strict=True):
        if sources.count(source) > 1:
            raise UserError(f"{table.origin} has two rows for {label!r}. Remove one.")
        if values.max() <= 1 and abs(row.sum() - 1) > _TOLERANCE:
            raise UserError(
                f"{table.origin}: the row {label!r} sums to {row.sum():g}, not 1. "
                "Each row says where the cells of one class go."
            )
        matrix[source] = row
    return markov.transition_matrix(matrix)


def read_demand(
    table: Table, landscape: Landscape, unit: DemandUnit | None
) -> tuple[dict[int, Array], list[str]]:
    """Each class's cells by year, or NaN where it has no column; and notes of each row's unit.

    A row for the last map's year is for the validation, which starts from the map before.
    """
    legend, (*earlier, last) = landscape.legend, landscape.maps
    column = table.require("year", "the year of each demand")
    years = Cells(table, offers_types=False).numbers(column).to_numpy()
    first = last if len(earlier) > 1 else last + 1
    if not ((years >= first) & (years % 1 == 0)).all() or len(set(years)) < len(years):
        validated = f", or {last} itself for the validation" if first == last else ""
        raise UserError(
            f"{table.origin}: each row needs a year of its own, after {last}{validated}."
        )
    names = [name for name in table.frame if name != column]
    values = _by_class(table, names, legend, None if unit else ", or set data.demand_unit")
    totals, notes = {}, []
    for year, row in zip(years.astype(int).tolist(), values, strict=True):
        start = last if year > last else earlier[-1]
        totals[year], words = _in_cells(
            row, landscape, start, unit, f"{table.origin}: the classes of {year}"
        )
        notes.append(f"Your demand for {year} is read as {words}.")
    return totals, notes


def _in_cells(
    row: Array, landscape: Landscape, start: int, unit: str | None, place: str
) -> tuple[Array, str]:
    """Without a `unit`, the row's total tells it."""
    land, n_classes = landscape.maps[start], len(landscape.legend)
    cells, hectares = (crosstab([land], n_classes, landscape.grid, ha) for ha in (False, True))
    n_cells, area, total = int(cells.sum()), hectares.sum(), np.nansum(row)
    wholes = {"cells": n_cells, "hectares": area, "km2": area / 100, "percent": 100, "shares": 1}
    unit = unit or min(wholes, key=lambda name: abs(total / wholes[name] - 1))
    excess, is_partial = total / wholes[unit] - 1, np.isnan(row).any()
    # Where cells differ in size, an area becomes cells by the class's mean cell.
    sizes = np.where(cells > 0, hectares / np.maximum(cells, 1), area / n_cells)
    in_cells = row if unit == "cells" else row * (area / wholes[unit]) / sizes
    if np.nansum(in_cells) > n_cells if is_partial else abs(excess) > _TOLERANCE:
        raise UserError(
            f"{place} sum to {total:,.6g}, but the map of {start} has {n_cells:,} cells, or "
            f"{area:,.0f} ha. Give them in cells, hectares, square kilometres or percent."
        )
    words = unit.replace("km2", "km²")
    if is_partial:
        return in_cells.round(), f"{words}, and the other classes follow the matrix"
    scaled = f", and scaled to the map's {wholes[unit]:,.7g}" if abs(excess) > 1e-4 else ""
    return markov.apportion(in_cells, n_cells), words + scaled


def read_transitions(listed: Mapping[str, Sequence[str | int]], legend: Legend) -> Array:
    """Whether each class may become each other. All may stay."""
    allowed = np.eye(len(legend), dtype=bool)
    for source, targets in listed.items():
        row, *columns = (legend.find(str(name), "data.transitions") for name in [source, *targets])
        allowed[row, columns] = True
    return allowed


def read_protected(raster: Raster, land: Array) -> Array:
    """Cells above 0 are protected."""
    raster = replace(Driver.survey(raster, False, land).raster, is_smooth=False)
    return np.concatenate([raster.read(rows) > 0 for rows in raster.grid.strips])


def check_incentive(raster: Raster, land: Array) -> Raster:
    """The raster, with its untagged gaps known. It is not blended, so a ban keeps its edge."""
    raster = replace(Driver.survey(raster, False, land).raster, is_smooth=False)
    if any((raster.read(rows) < 0).any() for rows in raster.grid.strips):
        raise UserError(
            f"{raster.source.path} has negative values, but an incentive is a factor: "
            "0 forbids, 1 does nothing and more than 1 encourages."
        )
    return raster


def _by_class(table: Table, columns: Sequence[str], legend: Legend, remedy: str | None) -> Array:
    """The table's numbers with shape (n_rows, n_classes), from columns headed by classes.

    A class without a column is NaN if `remedy` is None. Otherwise that ends the error's message.
    """
    cells = Cells(table, offers_types=False)
    values = np.full((len(table.frame), len(legend)), np.nan)
    positions = [legend.find(name, table.origin) for name in columns]
    missing = [name for i, name in enumerate(legend.names) if i not in positions]
    if missing and remedy is not None:
        raise UserError(
            f"{table.origin} has no column for {missing[0]}. Give every class one{remedy}."
        )
    for name, position in zip(columns, positions, strict=True):
        if positions.count(position) > 1:
            raise UserError(f"{table.origin} has two columns for {name!r}. Remove one.")
        values[:, position] = cells.numbers(name)
        table.refuse(
            name, ~(values[:, position] >= 0), "is empty or negative. Write a number, or 0."
        )
    return values
