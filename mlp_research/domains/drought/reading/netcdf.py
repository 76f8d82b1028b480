"""NetCDF files and xarray's datasets: their variables, and when and where the values lie."""

import functools
import math
import re
import sys
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.readers import reading as reading_file
from mlp_research.errors import UserError

from ..spec import Reading, Role
from .columns import how_to_name, is_named_as
from .months import month_numbers, n_days

if TYPE_CHECKING:
    import xarray

SUFFIXES = {".nc", ".nc4", ".cdf"}
Tile = tuple[slice, ...]  # A part of a grid: a slice of each of its dimensions.
_SAME_PLACE = 1e-3  # In degrees. Single precision moves a coordinate by less.
_DEGREES = {"latitude": r"degrees?[_ ]?n(orth)?", "longitude": r"degrees?[_ ]?e(ast)?"}


def is_xarray(data: object) -> bool:
    xarray = sys.modules.get("xarray")  # Whoever holds a dataset has imported it.
    return xarray is not None and isinstance(data, xarray.Dataset | xarray.DataArray)


def open_netcdf(path: Path) -> "xarray.Dataset":
    """Lazily, with fill values as NaN and packed values unpacked. Times stay numbers."""
    import xarray

    with reading_file(path, limit=None), warnings.catch_warnings(action="ignore"):
        try:
            # Making indexes would import Dask, which takes as long as reading a large grid.
            return xarray.open_dataset(
                path,
                decode_times=False,
                decode_timedelta=False,
                cache=False,
                create_default_indexes=False,
            )
        except (ValueError, TypeError, IndexError) as error:
            raise OSError("it is not a whole file of NetCDF-4 or classic NetCDF") from error


def holds_a_grid(dataset: "xarray.Dataset") -> bool:
    """Otherwise it is one station's table, or one that gives years and months but no dates."""
    wide = [v for name in measured(dataset) if (v := dataset.variables[name]).ndim > 1]
    has_years = any(is_named_as(str(name), "year") for name in dataset.variables)
    return any(not has_years or _time_coordinate(dataset, variable) for variable in wide)


def measured(dataset: "xarray.Dataset") -> list[str]:
    """The names of the numeric variables, but for the bounds of coordinates."""
    bounds = {attribute(variable, "bounds") for variable in dataset.variables.values()}
    return [
        str(name)
        for name, variable in dataset.data_vars.variables.items()
        if variable.dtype.kind in "iuf"
        and name not in bounds
        and not re.search("(?i)(bnds|bounds)$", str(name))
    ]


def attribute(variable: "xarray.Variable", key: str) -> str:
    """Decoding moves some attributes to the encoding."""
    return str(variable.attrs.get(key, variable.encoding.get(key, "")))


@dataclass(frozen=True, eq=False)
class GridLayer:
    """One variable of one file. Its values are read only when they are asked for."""

    origin: str  # For messages.
    source: int  # The position of its file among those that were read.
    dataset: "xarray.Dataset"
    name: str
    time: str | None  # The name of its coordinate of time.
    dims: tuple[str, ...]  # Those of its cells.
    coordinates: dict[str, str]  # The names of its latitude and longitude, if it has them.
    # Along a dimension in another order than the grid's: its position for each of the grid's.
    order: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, dataset: "xarray.Dataset", name: str, origin: str, source: int, reading: Reading
    ) -> Self:
        variable = dataset.variables[name]
        time = _time_coordinate(dataset, variable, reading.columns.get("date"))
        time_dims = dataset.variables[time].dims if time else ()
        others = [str(dim) for dim in variable.dims if dim not in time_dims]
        roles: list[Role] = ["latitude", "longitude"]
        found = {str(role): _coordinate(dataset, role, others, origin, reading) for role in roles}
        coordinates = {role: name for role, name in found.items() if name}
        placed = {dim for name in coordinates.values() for dim in dataset.variables[name].dims}
        dims = tuple(dim for dim in others if dim in placed or variable.sizes[dim] > 1)
        extra = [dim for dim in dims if dim not in placed]
        if time and extra and (len(dims) > 2 or (placed and len(coordinates) == 2)):
            raise UserError(
                f"{origin}: {name!r} has {variable.sizes[extra[0]]} values along {extra[0]!r} for "
                f"each place and time. Keep one, as with xarray's isel({extra[0]}=0)."
            )
        return cls(origin, source, dataset, name, time, dims, coordinates)

    @property
    def variable(self) -> "xarray.Variable":
        return self.dataset.variables[self.name]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.variable.sizes[dim] for dim in self.dims)

    @functools.cached_property
    def steps(self) -> pd.DataFrame:
        """Each step's `month` and `day`, and the `length` of that month in the file's calendar."""
        if self.time is None:
            raise UserError(
                f"{self.origin}: {self.name!r} has no dimension of time, with dates or with units "
                "such as 'days since 1950-01-01'."
            )
        try:
            return _steps(self.dataset, self.time)
        except (ValueError, TypeError, OverflowError, AttributeError) as error:
            raise UserError(
                f"{self.origin}: {self.time!r} cannot be read as dates ({error}). Give it units "
                "such as 'days since 1950-01-01'."
            ) from None

    def coordinate(self, role: str) -> Array:
        """Each cell's latitude or longitude, in the shape of the cells. NaN if there is none."""
        if role not in self.coordinates:
            return np.broadcast_to(np.nan, self.shape)
        variable = self.dataset.variables[self.coordinates[role]]
        return np.broadcast_to(_arranged(variable.values, variable.dims, self.dims), self.shape)

    def aligned(self, grid: "GridLayer") -> Self | None:
        """With its cells in the order of `grid`'s, or None if it does not hold them all."""
        axes, own_axes = grid._axes(), self._axes()
        if not axes or not own_axes:
            own = replace(self, dims=grid.dims) if {*self.dims} == {*grid.dims} else self
            return own if own.shape == grid.shape and own._is_placed_as(grid) else None
        order, dims = {}, {}
        for role, (dim, wanted) in axes.items():
            dims[dim], held = own_axes[role]
            if (positions := _positions(held, wanted)) is None:
                return None
            if not np.array_equal(positions, np.arange(len(held))):
                order[dims[dim]] = positions
        return replace(self, dims=tuple(dims[dim] for dim in grid.dims), order=order)

    def read(self, tile: Tile, steps: slice = slice(None)) -> Array:
        """As (n_steps, n_cells), in the file's own unit."""
        where: dict[Any, Any] = dict.fromkeys(self.variable.dims, 0)
        time = self.dataset.variables[self.time].dims[0] if self.time else ""
        where |= {time: steps} if time else {}
        picked = {}
        for axis, (dim, part) in enumerate(zip(self.dims, tile, strict=True), 1):
            where[dim] = part
            if dim in self.order:  # A range is far quicker to read than a list of positions.
                positions = self.order[dim][part]
                where[dim] = slice(positions.min(), positions.max() + 1)
                picked[axis] = positions - positions.min()
        try:
            selection = self.variable.isel(where)
            values = _arranged(selection.values, selection.dims, (time, *self.dims))
        except (OSError, RuntimeError) as error:
            raise UserError(f"{self.origin} cannot be read: {error}. Save it again.") from None
        for axis, positions in picked.items():
            values = values.take(positions, axis)
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def _axes(self) -> dict[str, tuple[str, Array]]:
        """The dimensions and values of latitude and longitude, if each has one of its own."""
        found = {role: self.dataset.variables[name] for role, name in self.coordinates.items()}
        if sorted(v.dims for v in found.values()) != sorted((dim,) for dim in self.dims):
            return {}
        axes = {role: (str(v.dims[0]), v.values.astype(float)) for role, v in found.items()}
        return axes if len(axes) == 2 else {}

    def _is_placed_as(self, grid: "GridLayer") -> bool:
        roles = self.coordinates.keys() & grid.coordinates.keys()
        if any((_apart(self.coordinate(r), grid.coordinate(r)) > _SAME_PLACE).any() for r in roles):
            return False
        # Without degrees, the dimensions' own coordinates tell, such as a projection's metres.
        return len(roles) == 2 or all(
            np.array_equal(self.dataset[own], grid.dataset[dim])
            for own, dim in zip(self.dims, grid.dims, strict=True)
        )


def _arranged(values: Array, dims: tuple[Any, ...], wanted: tuple[Any, ...]) -> Array:
    """With the axes `wanted`, of which those that it lacks have a length of 1."""
    values = values.transpose([dims.index(dim) for dim in wanted if dim in dims])
    return values[tuple(slice(None) if dim in dims else None for dim in wanted)]


def _apart(first: Array, second: Array) -> Array:
    return np.abs((first - second + 180) % 360 - 180)


def _positions(held: Array, wanted: Array) -> Array | None:
    """Where each of the angles `wanted` is among those `held`."""
    turned = (held + _SAME_PLACE) % 360
    order = np.argsort(turned)
    positions = order[np.searchsorted(turned[order], wanted % 360) % len(held)]
    return positions if (_apart(held[positions], wanted) <= _SAME_PLACE).all() else None


def _coordinate(
    dataset: "xarray.Dataset", role: Role, dims: list[str], origin: str, reading: Reading
) -> str | None:
    """By its CF attributes, or else by its name. A rotated pole's `rlat` has neither."""
    fitting = {
        str(name): variable
        for name, variable in dataset.variables.items()
        if set(variable.dims) <= set(dims) and variable.dtype.kind in "iuf"
    }
    if role in reading.columns:
        if reading.columns[role] not in fitting:
            raise UserError(f"{origin} has no {reading.columns[role]!r}. {how_to_name(role)}")
        return reading.columns[role]
    declared = [
        name
        for name, variable in fitting.items()
        if attribute(variable, "standard_name") == role
        or re.fullmatch(_DEGREES[role], attribute(variable, "units").casefold())
    ]
    named = [name for name in fitting if is_named_as(name.removeprefix("nav_"), role)]
    return max([*declared, *named], key=lambda name: fitting[name].ndim, default=None)


def _time_coordinate(
    dataset: "xarray.Dataset", variable: "xarray.Variable", named: str | None = None
) -> str | None:
    def is_time(name: str, values: "xarray.Variable") -> bool:
        return (
            values.dtype.kind == "M"
            or " since " in attribute(values, "units")
            or is_named_as(name, "date")
            or (values.dtype.kind == "O" and hasattr(values.values[0], "calendar"))
        )

    found = {
        str(name): values
        for name, values in dataset.variables.items()
        if values.ndim == 1 and values.size and values.dims[0] in variable.dims
        if (name == named if named else is_time(str(name), values))
    }
    return max(found, key=lambda name: (found[name].size, name in variable.dims), default=None)


def _steps(dataset: "xarray.Dataset", name: str) -> pd.DataFrame:
    import cftime
    import xarray

    variable = dataset.variables[name]
    times, units = variable.values, attribute(variable, "units")
    if (bounds := attribute(variable, "bounds")) in dataset.variables:
        # Some models stamp a month with its end, which is the first instant of the next.
        start, end = dataset.variables[bounds].values.T
        if start.dtype.kind == times.dtype.kind and ((start <= times) & (times <= end)).all():
            times = start + (end - start) / 2
    if times.dtype.kind in "iuf":
        if start := re.match(r"months? since (\d+)-(\d+)", units):
            months = 12 * int(start[1]) + int(start[2]) - 1 + np.floor(times).astype(int)
            return pd.DataFrame({"month": months, "day": 1, "length": n_days(months)})
        if " since " in units:
            calendar = attribute(variable, "calendar").casefold() or "standard"
            times = cftime.num2date(times, units, calendar)
        else:
            times = pd.to_datetime(times.astype(int).astype(str), format="%Y%m%d")
    dates = xarray.CFTimeIndex(times) if hasattr(times[0], "calendar") else pd.DatetimeIndex(times)
    steps = {"month": month_numbers(dates), "day": dates.day, "length": dates.days_in_month}
    return pd.DataFrame(steps).astype(int)
