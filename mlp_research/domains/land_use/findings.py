"""The change analysis of the observed maps, as files from which the report is drawn."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlp_research.analysis.metrics import Array
from mlp_research.typed_json import to_json

from .calibration import without_diagonal
from .change import associations, crosstab
from .demand import Step
from .geotiff import class_files
from .landscape import Landscape
from .reading.drivers import as_of
from .reading.legend import NODATA, PALETTE, Legend

FINDINGS = "details/landscape.json"
Areas = dict[str, list[int | float]]  # Each class's size, by unit.


@dataclass(frozen=True)
class Interval:
    years: tuple[int, int]
    legend: Legend  # Of its map of change.
    cells: list[list[int]]  # From each class to each.
    hectares: list[list[float]]


@dataclass(frozen=True)
class StoredDemand:
    matrix: Any
    span: int
    steps: Sequence[Step]
    calibrated: tuple[int, int] | None = None  # If not stored, it was the last interval.


@dataclass(frozen=True)
class Findings:
    legend: Legend
    areas: dict[int, Areas]  # By year.
    intervals: list[Interval]
    calibrated: tuple[int, int]
    drivers: dict[str, dict[str, float]]  # Cramér's V with "class" and with "change".
    stages: dict[str, StoredDemand]


def analyse(
    landscape: Landscape, calibrated: tuple[int, int], stages: dict[str, StoredDemand]
) -> dict[str, bytes]:
    """Drivers are judged on the `calibrated` interval, so choosing by them leaks nothing."""
    grid, legend, maps = landscape.grid, landscape.legend, landscape.maps
    files: dict[str, bytes] = {}
    for year, land in maps.items():
        files |= class_files(f"maps/observed/{year}", land, legend, grid)
    intervals = []
    for first, last in itertools.pairwise(maps):
        pair = [maps[first], maps[last]]
        cells, hectares = (crosstab(pair, len(legend), grid, ha) for ha in (False, True))
        lookup, key = _transitions(cells, legend)
        files |= class_files(f"maps/change/{first}_{last}", lookup[pair[0], pair[1]], key, grid)
        intervals.append(Interval((first, last), key, cells.tolist(), hectares.tolist()))
    before, after = (maps[year] for year in calibrated)
    drivers = {
        name: associations(as_of(versions, calibrated[0]), before, after, len(legend))
        for name, versions in landscape.drivers.items()
    }
    sizes = {year: areas(landscape, land) for year, land in maps.items()}
    findings = Findings(legend, sizes, intervals, calibrated, drivers, stages)
    return files | {FINDINGS: to_json(findings)}


def areas(landscape: Landscape, land: Array) -> Areas:
    """Each class's size in a map."""
    return {
        unit: crosstab([land], len(landscape.legend), landscape.grid, unit == "hectares").tolist()
        for unit in ("cells", "hectares")
    }


def _transitions(cells: Array, legend: Legend) -> tuple[Array, Legend]:
    """A change map's value for each pair of classes, largest transition first, and its legend."""
    changes, n = without_diagonal(cells), len(legend)
    order = np.argsort(-changes, axis=None, kind="stable")[: np.count_nonzero(changes)]
    named = [divmod(int(pair), n) for pair in order[: NODATA - 2]]
    lookup = np.full((NODATA + 1, NODATA + 1), NODATA, np.uint8)
    lookup[:n, :n] = (len(named) + 1) * ~np.eye(n, dtype=bool)
    for value, pair in enumerate(named, start=1):
        lookup[pair] = value
    names = ["No change", *(f"{legend.names[i]} to {legend.names[j]}" for i, j in named)]
    if len(order) > len(named):
        names.append("Other change")
    # Each takes the colour of the class gained, unless a larger transition has it.
    colours = ["#DDDDDD"]
    for _, gainer in named:
        unused = (c for c in [legend.colours[gainer], *PALETTE[4:]] if c not in colours)
        colours.append(next(unused, "#555555"))
    colours += ["#555555"] * (len(names) - len(colours))
    return lookup, Legend(list(range(len(names))), names, colours)
