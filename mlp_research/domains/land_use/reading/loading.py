"""From `[data]` to a problem: every file read and checked, and the demand settled."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlp_research.analysis.metrics import Array
from mlp_research.data.sources import Source, locate
from mlp_research.errors import UserError
from mlp_research.study.schema import SplitSpec

from ..calibration import Calibration
from ..change import crosstab
from ..demand import Demand, schedule, trend
from ..evaluation import Setting, Stage
from ..grid import Grid
from ..intervals import calibration_years, doubts
from ..landscape import Landscape
from ..markov import restricted, transition_matrix
from ..problem import LandUseProblem
from ..spec import LandUseSpec
from . import scenario
from .drivers import Driver, as_of
from .legend import NODATA, Entries, check_entries, read_legend
from .maps import read_maps
from .rasters import MAX_RASTER_BYTES, Raster

_N_BLOCKS = 150


def load_land_use(
    spec: LandUseSpec, base: Path, splits: Sequence[SplitSpec]
) -> tuple[LandUseSpec, list[LandUseProblem]]:
    if list(splits) != [SplitSpec.parse({"method": "time", "folds": 1})]:
        raise UserError(
            "a land-use study is always scored on its last map. Remove [split]; "
            "data.block sets the size of the blocks that tuning holds out."
        )
    loader = _Loader(spec, base)
    landscape = loader.landscape()
    projection, validation = loader.stages(landscape)
    loader.notes += doubts(landscape)
    first = validation or projection
    n_mapped = first.calibration.counts.sum()
    block = spec.block or max(1, round(math.sqrt(n_mapped / _N_BLOCKS)))
    sources, notes = list(loader.sources.values()), list(dict.fromkeys(loader.notes))
    setting = Setting(landscape, block, validation, projection, sources, notes)
    filled = {"block": block, "project_to": list(projection.years)} | loader.paths()
    return spec.model_copy(update=filled), [LandUseProblem(setting, first)]


def _histories(maps: Mapping[int, object]) -> list[list[int]]:
    """The years that the projection may draw on, and then those that any validation may."""
    years = list(maps)
    return [years, years[:-1]] if len(years) > 2 else [years]


class _Loader:
    """Keeps the files that were read and the notes that were made on the way."""

    def __init__(self, spec: LandUseSpec, base: Path) -> None:
        self._spec, self._base = spec, base
        self.sources: dict[str, Source] = {}
        self.notes: list[str] = []

    def landscape(self) -> Landscape:
        spec = self._spec
        grid = Raster.open(self._source(next(iter(spec.maps.values())))).grid
        rasters = {int(year): self._raster(file, grid) for year, file in spec.maps.items()}
        read = read_maps(rasters, self._entries(), spec.nodata)
        legend, maps = read.legend, read.by_year
        self.notes.append(f"{len(legend)} classes on a grid of {grid.in_words()}.")
        self.notes += [note for raster in rasters.values() for note in raster.notes] + read.notes
        self._compare_masks(maps)
        start = min(self._calibration(years)[0] for years in _histories(maps))
        # Of the maps that a simulation or a sample starts from, so never the validation map.
        land = np.minimum(maps[start], maps[list(maps)[-2]])
        drivers = {name: self._driver(name, grid, land, start) for name in spec.drivers}
        protected = np.zeros(grid.shape, bool)
        if spec.protected:
            raster = self._raster(spec.protected, grid)
            protected = scenario.read_protected(raster, land)
            n_protected = np.count_nonzero(protected & (land != NODATA))
            self.notes += [*raster.notes, f"{n_protected:,} cells are protected."]
        incentives = {}
        for name, file in spec.incentives.items():
            raster = scenario.check_incentive(self._raster(file, grid), land)
            incentives[legend.find(name, "data.incentives")] = raster
            self.notes += raster.notes
        return Landscape(grid, legend, maps, drivers, spec.windows, protected, incentives)

    def stages(self, landscape: Landscape) -> tuple[Stage, Stage | None]:
        """The projection, and any validation."""
        spec, (years, *validated) = self._spec, _histories(landscape.maps)
        totals: dict[int, Array] = {}
        if spec.demand:
            table = self._source(spec.demand).read()
            totals, notes = scenario.read_demand(table, landscape, spec.demand_unit)
            self.notes += notes
        first, last = self._calibration(years)
        later = {year: cells for year, cells in totals.items() if year > years[-1]}
        wanted = sorted({*(spec.project_to or []), *later}) or [years[-1] + last - first]
        demand = self._demand(landscape, years, wanted, later)
        if spec.matrix:
            matrix = scenario.read_matrix(self._source(spec.matrix).read(), landscape.legend)
            span = spec.matrix_years or years[-1] - years[-2]
            self.notes.append(f"The projection follows your matrix, taken to span {span} years.")
            demand = replace(
                demand, matrix=restricted(matrix, demand.allowed), span=span, is_users=True
            )
        projection = self._stage(landscape, years, demand, wanted, "projection")
        if not validated:
            return projection, None
        given = {year: cells for year, cells in totals.items() if year == years[-1]}
        demand = self._demand(landscape, validated[0], years[-1:], given)
        validation = self._stage(landscape, validated[0], demand, years[-1:], "validation")
        return projection, replace(validation, given_years=list(given))

    def _calibration(self, years: Sequence[int]) -> tuple[int, int]:
        """The user's, unless it ends after `years`, as in a validation that it would give away."""
        given = self._spec.calibration
        return (given[0], given[1]) if given and given[1] in years else calibration_years(years)

    def _demand(
        self, landscape: Landscape, known: list[int], wanted: list[int], totals: dict[int, Array]
    ) -> Demand:
        """From the maps of the years `known`."""
        spec, legend = self._spec, landscape.legend
        first, last = (
            self._calibration(known) if spec.quantity == "calibration" else (known[0], known[-1])
        )
        counts = crosstab(
            [landscape.maps[first], landscape.maps[last]], len(legend), landscape.grid
        )
        allowed = None
        if spec.transitions is not None:
            allowed = scenario.read_transitions(spec.transitions, legend)
        if spec.quantity == "trend" and not totals:
            totals = trend(landscape, last, wanted)
        return Demand(
            restricted(transition_matrix(counts), allowed), last - first, False, totals, allowed
        )

    def _stage(
        self, landscape: Landscape, known: list[int], demand: Demand, years: list[int], name: str
    ) -> Stage:
        first, last = self._calibration(known)
        if [first, last] != known[-2:]:
            why = (
                ""
                if self._spec.calibration == [first, last]
                else (", since a shorter interval would compound the maps' errors")
            )
            self.notes.append(f"The {name} is calibrated on {first} to {last}{why}.")
        calibration = Calibration.draw(landscape, (first, last), self._spec.sample)
        length = self._spec.step or last - first
        steps, notes = schedule(landscape, known[-1], years, length, demand)
        gains = np.flatnonzero(np.any([step.flows for step in steps], axis=(0, 1)))
        self.notes += notes + [
            f"No cell became {landscape.legend.names[gainer]} from {first} to {last}, so only an "
            "incentive can say where it should grow. Without one its gains fall at random."
            for gainer in np.setdiff1d(gains, calibration.gainers)
        ]
        return Stage(calibration, demand, steps, years)

    def paths(self) -> dict[str, Any]:
        """The keys that name files, with references that hold from any folder."""

        def absolute(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: absolute(inner) for key, inner in value.items()}
            return value and self.sources[value].reference

        keys = ["maps", "drivers", "matrix", "demand", "protected", "incentives"]
        if isinstance(self._spec.legend, str):
            keys.append("legend")
        return {key: absolute(getattr(self._spec, key)) for key in keys}

    def _source(self, reference: str) -> Source:
        if reference not in self.sources:
            self.sources[reference] = locate(reference, self._base, MAX_RASTER_BYTES)
        return self.sources[reference]

    def _raster(self, reference: str, grid: Grid) -> Raster:
        return Raster.open(self._source(reference), grid)

    def _entries(self) -> Entries:
        legend = self._spec.legend or {}
        if isinstance(legend, str):
            return read_legend(self._source(legend).read())
        return check_entries([(code, name, "") for code, name in legend.items()], "data.legend")

    def _driver(self, name: str, grid: Grid, land: Array, start: int) -> dict[float, Driver]:
        given = self._spec.drivers[name]
        files = {"-inf": given} if isinstance(given, str) else given
        if min(map(float, files), default=math.inf) > start:
            raise UserError(
                f"data.drivers.{name} has no file from {start} or before, so it would tell the "
                "model of the change that it is to predict. Add an earlier file or remove it."
            )
        versions = {}
        for year, file in files.items():
            raster = self._raster(file, grid)
            if float(year) < int(last := list(self._spec.maps)[-1]) and (
                raster.source.sha256 == self._source(self._spec.maps[last]).sha256
            ):
                raise UserError(f"data.drivers.{name} is the map of {last} itself. Remove it.")
            versions[float(year)] = Driver.survey(raster, name in self._spec.categorical, land)
            self.notes += versions[float(year)].notes
        for later in (driver for date, driver in versions.items() if date > start):
            self.notes += later.unlike(as_of(versions, start))
        return versions

    def _compare_masks(self, maps: dict[int, Array]) -> None:
        for first, last in itertools.pairwise(maps):
            if n_cells := np.count_nonzero((maps[first] == NODATA) != (maps[last] == NODATA)):
                self.notes.append(
                    f"{n_cells:,} cells are mapped in only one of {first} and {last}. They count "
                    "in no comparison of those years; a simulation keeps all cells of its start."
                )
