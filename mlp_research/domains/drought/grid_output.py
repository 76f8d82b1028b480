"""A grid's index and trends as an xarray Dataset or a CF NetCDF file, on the input's cells."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from mlp_research.errors import UserError
from mlp_research.files import replacing

from .gridded import output_names
from .index import CLIP, cut_to_record
from .reading.grids import WeatherGrid
from .reading.months import as_dates
from .reading.netcdf import attribute

_VALUES_A_CHUNK = 2**18
_ABOUT = {"Conventions": "CF-1.8", "source": "mlp-research"}
_TITLES = {
    "spei": "Standardized precipitation evapotranspiration index",
    "spi": "Standardized precipitation index",
}
_TRENDS = {
    "slope": "Sen's slope of the yearly means, for ten years",
    "low": "Lower end of the slope's 95% interval",
    "high": "Upper end of the slope's 95% interval",
    "tau": "Kendall's tau",
    "p": "Mann-Kendall p-value, allowing for serial correlation",
    "p_adjusted": "P-value adjusted over all cells by Benjamini and Hochberg's method",
}


@dataclass(frozen=True)
class GridContents:
    """What a Dataset holds. Making one imports Dask, which would slow the command by a fifth."""

    variables: dict[str, xarray.Variable]
    coordinates: dict[str, xarray.Variable]

    @property
    def n_bytes(self) -> int:
        return sum(variable.nbytes for variable in self.variables.values())

    def as_dataset(self) -> xarray.Dataset:
        return xarray.Dataset(self.variables, self.coordinates, _ABOUT)


def index_contents(grid: WeatherGrid, with_pet: bool) -> GridContents:
    """The grid's coordinates, and a variable for each output, which takes no memory yet."""
    reading, rain = cut_to_record(grid.reading, grid.months, "")[0], grid.rain
    time, times = _times(grid)
    first, last = grid.months[[0, -1]] // 12
    period = f"{reading.calibrate_from or first} to {reading.calibrate_until or last}"
    about = {"units": "1", "distribution": reading.family, "calibration_period": period}
    about["comment"] = f"Clipped at -{CLIP} and {CLIP}."
    if reading.index == "spei":
        about["pet"] = reading.pet
    attributes = [
        {"long_name": f"{_TITLES[reading.index]}, {scale}-month", **about}
        for scale in reading.scales
    ]
    attributes.append({"long_name": "Potential evapotranspiration in the month", "units": "mm"})
    empty = np.broadcast_to(np.float32(np.nan), (len(grid.months), *rain.shape))
    variables = {
        name: xarray.Variable((time, *rain.dims), empty, attrs, fastpath=True)
        for name, attrs in zip(output_names(reading, with_pet), attributes, strict=False)
    }
    return _on_cells(grid, variables, times)


def trends_contents(grid: WeatherGrid, trends: pd.DataFrame) -> GridContents:
    """Variables such as `spei_12_slope`, from a row for each index and cell."""
    variables = {}
    for name, rows in trends.groupby("index", sort=False):
        for column, meaning in _TRENDS.items():
            values = np.full(grid.n_cells, np.nan, np.float32)
            values[rows["cell"]] = rows[column]
            attrs = {"long_name": meaning, "units": "1"}
            cells = values.reshape(grid.rain.shape)
            variables[f"{name}_{column}"] = xarray.Variable(grid.rain.dims, cells, attrs)
    return _on_cells(grid, variables, {})


@contextlib.contextmanager
def writing(contents: GridContents, path: Path, tile: tuple[int, ...]) -> Iterator[dict[str, Any]]:
    """Write the coordinates, and give the file's variables to be filled by tiles of this shape.

    xarray itself writes a variable in parts only through Dask.
    """
    import h5netcdf
    import h5py

    try:
        if contents.n_bytes > (free := shutil.disk_usage(path.resolve().parent).free):
            raise UserError(
                f"{path} would take {contents.n_bytes / 2**30:,.1f} GiB, and its disk has "
                f"{free / 2**30:,.1f} GiB free. Choose another place, or fewer scales."
            )
        with replacing(path.resolve()) as draft, h5netcdf.File(draft, "w") as file:
            every = [*contents.variables.values(), *contents.coordinates.values()]
            file.dimensions = {dim: n for variable in every for dim, n in variable.sizes.items()}
            _describe(file, _ABOUT)
            for name, variable in contents.coordinates.items():
                values = variable.values
                if values.dtype.kind in "OUS":
                    values = values.astype(str).astype(h5py.string_dtype())
                stored = file.create_variable(name, variable.dims, values.dtype, values)
                _describe(stored, variable.attrs)
            yield {name: _create(file, contents, name, tile) for name in contents.variables}
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"Cannot write {path}: {cause}. Choose another place.") from None


def _create(file: Any, contents: GridContents, name: str, tile: tuple[int, ...]) -> Any:
    variable, chunks = contents.variables[name], None
    if variable.ndim > len(tile):
        n_months = np.clip(_VALUES_A_CHUNK // np.prod(tile), 1, len(variable))
        chunks = (-(-len(variable) // -(-len(variable) // int(n_months))), *tile)
    stored = file.create_variable(name, variable.dims, "f4", fillvalue=np.nan, chunks=chunks)
    auxiliary = " ".join(
        key
        for key, coordinate in contents.coordinates.items()
        if key not in variable.dims and coordinate.ndim and {*coordinate.dims} <= {*variable.dims}
    )
    _describe(stored, variable.attrs | ({"coordinates": auxiliary} if auxiliary else {}))
    return stored


def _describe(stored: Any, attributes: Mapping[Any, Any]) -> None:
    for key, value in attributes.items():
        if not key.startswith("_"):
            # As characters, since some programs cannot read NetCDF-4's strings.
            is_plain = isinstance(value, str) and value.isascii() and value
            stored.attrs[key] = np.bytes_(value) if is_plain else value


def _times(grid: WeatherGrid) -> tuple[str, dict[str, xarray.Variable]]:
    """The dimension of time and its coordinates: the input's if that has one step a month."""
    rain = grid.rain
    assert rain.time is not None
    own = rain.dataset.variables[rain.time]
    if np.array_equal(rain.steps["month"], grid.months):
        return str(own.dims[0]), {rain.time: own}
    days = as_dates(grid.months).astype("datetime64[D]").astype("int32")
    attrs = {"units": "days since 1970-01-01", "calendar": "proleptic_gregorian"}
    firsts = xarray.Variable("time", days, attrs | {"standard_name": "time"})
    if own.dtype.kind in "MO":  # The caller's dates were decoded.
        firsts = xarray.Variable("time", as_dates(grid.months))
    return "time", {"time": firsts}


def _on_cells(
    grid: WeatherGrid, variables: dict[str, xarray.Variable], times: dict[str, xarray.Variable]
) -> GridContents:
    """With the input's coordinates, their bounds and its projection."""
    rain, given = grid.rain, grid.rain.dataset.variables
    names = [str(name) for name in rain.dataset.coords if given[name].ndim]
    names = [name for name in names if {*given[name].dims} <= {*rain.dims}]
    coordinates = {name: given[name] for name in [*names, *rain.coordinates.values()]} | times
    bounds = [attribute(variable, "bounds") for variable in coordinates.values()]
    coordinates |= {name: given[name] for name in bounds if name in given}
    if (projection := attribute(rain.variable, "grid_mapping")) in given:
        coordinates[projection] = given[projection]
        for variable in variables.values():
            variable.attrs["grid_mapping"] = projection
    return GridContents(variables, coordinates)
