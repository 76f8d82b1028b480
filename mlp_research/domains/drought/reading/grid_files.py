"""Which variables of some NetCDF files make up a grid, and its cells as stations."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.errors import UserError

from ..notes import ClimateSums
from ..spec import PENMAN_MONTEITH, Reading, Role, setting
from . import netcdf
from .columns import find_column, is_named_as
from .grids import Quantity, WeatherGrid
from .months import SUMMED
from .netcdf import GridLayer, attribute
from .quantities import Conversion, conversion, weather_columns
from .records import PREDICTOR, Record, cell_name, station_name

if TYPE_CHECKING:
    import xarray

MAX_STATION_MONTHS = 25_000_000  # Of cells that are read as stations, all of which stay in memory.
_LEAST_MONTHS = 120
# CF's standard names, for a variable whose own name is not a usual one.
_STANDARD_NAMES: dict[Role, set[str]] = {
    "precipitation": {
        "precipitation_flux", "precipitation_amount", "lwe_precipitation_rate",
        "lwe_thickness_of_precipitation_amount", "thickness_of_rainfall_amount",
    },
    "tmean": {"air_temperature"},
    "radiation": {"surface_downwelling_shortwave_flux_in_air"},
    "humidity": {"relative_humidity"},
    "wind": {"wind_speed"},
    "elevation": {"surface_altitude"},
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class GridFile:
    dataset: "xarray.Dataset"
    origin: str
    source: int  # Its position among all that were given.


@contextlib.contextmanager
def grid_files(sources: Sequence[Any]) -> Iterator[list[GridFile]]:
    """Open those of the sources that hold a grid, or are xarray's."""
    with contextlib.ExitStack() as stack:
        files = []
        for position, source in enumerate(sources):
            if isinstance(source, Path) and source.suffix.lower() in netcdf.SUFFIXES:
                dataset = stack.enter_context(netcdf.open_netcdf(source))
                if netcdf.holds_a_grid(dataset):
                    files.append(GridFile(dataset, str(source), position))
            elif netcdf.is_xarray(source):
                if not hasattr(source, "data_vars"):
                    source = source.to_dataset(name=source.name or "precipitation")
                files.append(GridFile(source, "The Dataset", position))
        yield files


def find_grids(
    files: Sequence[GridFile], reading: Reading, has_predictors: bool
) -> list[WeatherGrid]:
    """A grid for each region that the files give precipitation for."""
    every = [(file, name) for file in files for name in netcdf.measured(file.dataset)]
    origin = files[0].origin if len(files) == 1 else f"The set of {len(files)} grids"
    table = _table(every, origin)
    named = _with_standard_names(reading, table, every)
    names = weather_columns(Cells(table, offers_types=False), named, is_one_of_several=False)
    for name in reading.predictors if has_predictors else []:
        names[PREDICTOR + name] = table.require(name, "data.predictors")
    is_penman_monteith = reading.index == "spei" and reading.pet.casefold() == PENMAN_MONTEITH
    if is_penman_monteith and (elevation := find_column(table, "elevation", named)):
        names["elevation"] = elevation
    layers = {
        role: [
            GridLayer.of(f.dataset, n, f.origin, f.source, reading) for f, n in every if n == name
        ]
        for role, name in names.items()
    }
    grids, rains = [], layers["precipitation"]
    while rains:
        grids.append(_grid(rains[0], layers, reading))
        taken = {layer.source for layer in grids[-1].quantities["precipitation"].layers}
        rains = [layer for layer in rains if layer.source not in taken]
    return grids


def cell_records(grid: WeatherGrid) -> list[Record]:
    """Each cell with values as a station."""
    months, parts, n_cells = grid.months, [], 0
    positions = np.arange(grid.n_cells).reshape(grid.rain.shape)
    for tile in grid.tiles():
        sites = grid.read(tile)
        cells = sites.with_values
        n_cells += len(cells)
        if n_cells * len(months) > MAX_STATION_MONTHS:
            raise UserError(
                f"{grid.origin} has over {MAX_STATION_MONTHS // len(months):,} cells with values, "
                f"which is the limit for a table or a study of {len(months):,} months. Cut out a "
                "region, or write the index as a grid, with `spei -o spei.nc`."
            )
        parts.append((np.ravel(positions[tile])[cells], sites.only(cells)))
    if not n_cells:
        raise UserError(f"{grid.origin} has no cell with all the values that the index needs.")
    sums = [ClimateSums.of(sites) for _, sites in parts]
    grid.check_climate(sum(sums[1:], sums[0]).means())
    n_known = [(~sites.is_gap).sum(axis=0) for _, sites in parts]
    # Cells at the edge of a mask may have a few months, while a file of late months has few in all.
    is_long = np.concatenate(n_known).max() >= 2 * _LEAST_MONTHS
    least = _LEAST_MONTHS if is_long else 0
    notes = list(grid.notes)
    if n_short := (np.concatenate(n_known) < least).sum():
        notes.append(f"{n_short:,} cells with under {least} months of values are left out.")
    longitudes = grid.rain.coordinate("longitude").ravel()
    sources = sorted({layer.source for q in grid.quantities.values() for layer in q.layers})
    names, index, records = cell_names(grid), pd.RangeIndex(months[0], months[-1] + 1), []
    for (cells, sites), counts in zip(parts, n_known, strict=True):
        for i in np.flatnonzero(counts >= least):
            columns = {role: values[:, i] for role, values in sites.values.items()}
            columns["row"] = cells[i] * len(months) + np.arange(len(months))
            latitude, elevation = (np.asarray(v)[i] for v in (sites.latitude, sites.elevation))
            name = names[cells[i]]
            place = f"{grid.origin}, station {name}" if n_cells > 1 else grid.origin
            values, longitude = pd.DataFrame(columns, index), _known(longitudes[cells[i]])
            record = Record(name, place, _known(latitude), values, sources, notes, longitude)
            records.append(replace(record, elevation=_known(elevation)))
    return records


def cell_names(grid: WeatherGrid) -> Array:
    """By a variable of stations' names, else by latitude and longitude, else by position."""
    rain, named = grid.rain, grid.reading.columns.get("station")
    for name, variable in rain.dataset.variables.items():
        is_label = name == named if named else is_named_as(str(name), "station")
        if is_label and variable.dims == rain.dims and variable.ndim == 1:
            labels = [x.decode() if isinstance(x, bytes) else str(x) for x in variable.values]
            return np.array([station_name(label.strip()) for label in labels], object)
    if grid.n_cells == 1:
        return np.array([station_name(Path(grid.origin).stem)], object)
    if len(rain.coordinates) == 2:
        places = (rain.coordinate(role).ravel().tolist() for role in ("latitude", "longitude"))
        return np.array(list(map(cell_name, *places)), object)
    return np.array([f"cell {'-'.join(map(str, at))}" for at in np.ndindex(rain.shape)], object)


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _table(variables: Sequence[tuple[GridFile, str]], origin: str) -> Table:
    """The variables as the columns of a table without rows, to be told apart as any table's."""
    units = {name: attribute(file.dataset.variables[name], "units") for file, name in variables}
    return Table(pd.DataFrame(columns=list(units), dtype=float), origin, units=units)


def _with_standard_names(
    reading: Reading, table: Table, variables: Sequence[tuple[GridFile, str]]
) -> Reading:
    columns = dict(reading.columns)
    for role, wanted in _STANDARD_NAMES.items():
        found = {
            name
            for file, name in variables
            if attribute(variable := file.dataset.variables[name], "standard_name") in wanted
            if not any(word in attribute(variable, "cell_methods") for word in ("max", "min"))
            if not (is_named_as(name, "tmax") or is_named_as(name, "tmin"))
        } - {*reading.columns.values()}
        is_named = role in columns or any(is_named_as(name, role) for name in table.frame)
        if len(found) == 1 and not is_named:
            columns[role] = found.pop()
    return reading.model_copy(update={"columns": columns})


def _grid(rain: GridLayer, layers: dict[str, list[GridLayer]], reading: Reading) -> WeatherGrid:
    if rain.time and (np.abs(rain.coordinate("latitude")) > 90).any():
        raise UserError(f"{rain.origin} has latitudes beyond 90. Give them in degrees north.")
    quantities, elevation = {}, None
    for role, found in layers.items():
        is_shared = role.startswith(PREDICTOR) and not found[0].dims
        fitting = found if is_shared else list(filter(None, (x.aligned(rain) for x in found)))
        if role == "precipitation":  # A wider region is a grid of its own.
            fitting = [layer for layer in fitting if layer.shape == rain.shape]
        if not fitting:
            raise UserError(
                f"{found[0].origin}: {found[0].name!r} does not lie on the cells of the "
                f"precipitation in {rain.origin}. Regrid one to the other."
            )
        if role == "elevation":
            elevation = fitting[0]
            if not re.fullmatch("|m|met(er|re)s?", unit := attribute(elevation.variable, "units")):
                raise UserError(f"{elevation.origin}: give the elevation in metres, not {unit!r}.")
        else:
            units = [_conversion(role, layer, reading) for layer in fitting]
            quantities[role] = Quantity.of(role, fitting, units)
    return WeatherGrid(reading, quantities, elevation)


def _conversion(role: str, layer: GridLayer, reading: Reading) -> Conversion:
    if role.startswith(PREDICTOR):
        return Conversion("its own unit", True, 1.0)
    stated = attribute(layer.variable, "units").strip()
    table = Table(pd.DataFrame(), layer.origin, units={layer.name: stated})
    unit = conversion(table, role, layer.name, reading)
    if not unit.is_stated and stated not in {"", "%"}:
        fix = setting("precipitation_unit") if role in SUMMED else "its attribute `units`"
        raise UserError(
            f"{layer.origin}: {layer.name!r} is in {stated!r}, which is no known unit of "
            f"{role.replace('_', ' ')}. State its unit with {fix}."
        )
    return unit
