"""The index of every cell of a grid, by tiles, so that memory does not grow with the grid."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.errors import UserError

from .distributions import fit_distribution, n_values
from .index import (
    MIN_YEARS,
    Index,
    by_calendar_month,
    cut_to_record,
    evaporation,
    heat_index,
    reference_period,
    running_sum,
    too_short,
)
from .notes import ClimateSums
from .reading.grids import WeatherGrid
from .reading.netcdf import Tile
from .reading.quantities import unplaced
from .reading.records import Sites
from .spec import Reading
from .trends import adjusted, trends

_VALUES_A_BLOCK = 2**17  # What a thread works on at once, so that its arrays stay in the cache.
_MAX_THREADS = 8


@dataclass(frozen=True)
class GridSummary:
    notes: list[str]
    trends: pd.DataFrame | None  # A row for each `index` and `cell`, by its position in the grid.


@dataclass(frozen=True)
class _Block:
    """What some cells leave besides their index."""

    climate: ClimateSums | None
    n_years: Array  # (n_scales, n_cells): the calibration years of each cell's poorest month.
    trends: list[pd.DataFrame]


def output_names(reading: Reading, with_pet: bool) -> list[str]:
    names = [f"{reading.index}_{scale}" for scale in reading.scales]
    return [*names, "pet"] if with_pet and reading.index == "spei" else names


def index_grid(grid: WeatherGrid, outputs: Mapping[str, Any], with_trends: bool) -> GridSummary:
    """Fill `outputs`: for each of `output_names`, an array or a file's variable (time, *cells)."""
    months = grid.months
    reading, notes = cut_to_record(grid.reading, months, grid.origin)
    period = reference_period(reading, months, grid.origin)
    longest, fix = reading.scales[-1], "Use a longer record."
    most = int(_n_years(np.arange(len(months)) >= longest - 1, months, period))
    if most < MIN_YEARS:
        raise too_short(grid.origin, reading, longest, months[period], most, fix)
    climate, most, n_cells, n_short, tests = None, 0, 0, 0, []
    for block in _blocks(grid, reading, period, outputs, with_trends):
        if block.climate:
            climate = climate + block.climate if climate else block.climate
        most = max(most, block.n_years[-1].max())
        n_cells += block.n_years.shape[1]
        n_short += int((block.n_years[-1] < MIN_YEARS).sum())
        tests += block.trends
    if climate is None or most < MIN_YEARS:
        place = f"Every cell of {grid.origin}"
        raise too_short(place, reading, longest, months[period], most, fix)
    grid.check_climate(climate.means())
    notes += climate.notes(f"{grid.origin}, {n_cells:,} of {grid.n_cells:,} cells")
    if n_short:
        notes.append(
            f"{n_short:,} of those cells lack {MIN_YEARS} years without a gap for some calendar "
            f"month, and have no {reading.index.upper()}-{longest}."
        )
    table = adjusted(pd.concat(tests, ignore_index=True)) if with_trends else None
    return GridSummary([*grid.notes, *notes], table)


def _blocks(
    grid: WeatherGrid,
    reading: Reading,
    period: Array,
    outputs: Mapping[str, Any],
    with_trends: bool,
) -> Iterator[_Block]:
    """Threads work on one tile while the one before it is written and the next is read."""
    n_months = len(grid.months)
    n_at_once = max(1, _VALUES_A_BLOCK // n_months)

    def begin(tile: Tile) -> tuple[Tile, dict[str, Array], list[Future[_Block]]]:
        sites = grid.read(tile)
        with_values = sites.with_values
        sites = _placed(sites, with_values, grid)
        shape = sites.values["precipitation"].shape
        results = {name: np.full(shape, np.nan, np.float32) for name in outputs}
        positions = np.ravel_multi_index(tuple(np.mgrid[tile]), grid.rain.shape) if tile else 0
        tested = np.ravel(positions) if with_trends else None
        parts = (with_values[i : i + n_at_once] for i in range(0, len(with_values), n_at_once))
        jobs = [pool.submit(_block, sites, c, reading, period, results, tested) for c in parts]
        return tile, results, jobs

    def end(tile: Tile, results: dict[str, Array], jobs: list[Future[_Block]]) -> list[_Block]:
        blocks = [job.result() for job in jobs]
        shape = (n_months, *(part.stop - part.start for part in tile))
        for name, values in results.items():
            outputs[name][(slice(None), *tile)] = values.reshape(shape)
        return blocks

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        begun = []
        for tile in grid.tiles():
            begun.append(begin(tile))
            if len(begun) == 2:
                yield from end(*begun.pop(0))
        yield from end(*begun.pop())
    finally:
        pool.shutdown(cancel_futures=True)


def _placed(sites: Sites, cells: Array, grid: WeatherGrid) -> Sites:
    """With the latitude and elevation that the user gave, where the grid has none."""
    needs = {"latitude": {"tmean", "tmax"}, "elevation": {"wind"}}
    placed: dict[str, Any] = {}
    for key in (key for key, roles in needs.items() if roles & sites.values.keys()):
        values, given = getattr(sites, key), getattr(grid.reading, key)
        if isinstance(given, dict):
            raise UserError(f"A grid takes one {key} for all its cells, not one for each station.")
        placed[key] = np.where(np.isnan(values), np.nan if given is None else given, values)
        if np.isnan(placed[key][cells]).any():
            raise unplaced(grid.origin, key)
    return replace(sites, **placed)


def _block(
    tile: Sites,
    cells: Array,
    reading: Reading,
    period: Array,
    results: dict[str, Array],
    positions: Array | None,
) -> _Block:
    """Put the index of some of a tile's cells into `results`. `positions` asks for trends."""
    months, sites = tile.months, tile.only(_as_range(cells))
    n_years = np.zeros((len(reading.scales), len(cells)), int)
    is_usable = _n_years(~sites.is_gap, months, period) >= MIN_YEARS
    if not is_usable.any():
        return _Block(None, n_years, [])
    if not is_usable.all():
        sites, cells = sites.only(is_usable), cells[is_usable]
    heat = heat_index(sites, period)
    pet = evaporation(sites, heat)
    if "pet" in results:
        results["pet"][:, _as_range(cells)] = pet
    # In whole years, the sums are (n_years, 12, n_cells), and parameters broadcast against them.
    water = by_calendar_month(sites.values["precipitation"] - pet, months, months >= 0)
    first, last = months[period][[0, -1]] // 12 - months[0] // 12
    tests = []
    for row, scale in enumerate(reading.scales):
        sums, fitted = running_sum(water.reshape(-1, len(cells)), scale).reshape(water.shape), cells
        n_years[row, is_usable] = n = n_values(sums[first : last + 1]).min(axis=0)
        if not (is_enough := n >= MIN_YEARS).all():
            sums, fitted = sums[..., is_enough], cells[is_enough]
        if len(fitted):
            index = Index(scale, heat, fit_distribution(sums[first : last + 1], reading))
            values = index.standardise_quickly(sums, np.arange(12)).reshape(-1, len(fitted))
            name, values = f"{reading.index}_{scale}", values[months[0] % 12 :][: len(months)]
            results[name][:, _as_range(fitted)] = values
            if positions is not None:
                tests.append(trends(values, months).assign(index=name, cell=positions[fitted]))
    return _Block(ClimateSums.of(sites, heat, pet), n_years, tests)


def _n_years(is_known: Array, months: Array, period: Array) -> Array:
    """How many years of `period` the poorest calendar month has."""
    counts = [is_known[period & (months % 12 == month)].sum(axis=0) for month in range(12)]
    return np.min(counts, axis=0)


def _as_range(cells: Array) -> Array | slice:
    """Neighbours as a slice, which NumPy copies several times faster."""
    return slice(cells[0], cells[-1] + 1) if cells[-1] - cells[0] < len(cells) else cells
