"""A grid's weather by month, in a record's units. It is read a tile at a time."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.gaps import is_code
from mlp_research.errors import UserError

from ..spec import Reading, setting
from . import quantities
from .months import SUMMED, as_text, days_to_spare, has_days, n_days
from .netcdf import GridLayer, Tile
from .quantities import Conversion
from .records import ESTIMABLE, Sites

MAX_CELLS = 2_000_000
MAX_MONTHS = 1000 * 12
# Cells times months times arrays. Chunks are read and unpacked anew for each tile, so it is larger.
_TILE_VALUES, _CHUNKED_TILE_VALUES = 2**23, 2**26
_VALUES_A_READ = 2**22
_ROUNDING = 0.01  # Packing and spectral models leave amounts just below 0.


@dataclass(frozen=True, eq=False)
class Quantity:
    """One of a grid's variables, which may be spread over files of some years each."""

    role: str
    layers: Sequence[GridLayer]
    units: Sequence[Conversion]
    steps: pd.DataFrame
    is_daily: bool

    @classmethod
    def of(cls, role: str, layers: Sequence[GridLayer], units: Sequence[Conversion]) -> "Quantity":
        steps = pd.concat([layer.steps for layer in layers], keys=range(len(layers)))
        is_daily, name = has_days(steps), layers[0].name
        again = steps.duplicated(["month", "day"] if is_daily else ["month"])
        for (position, _), step in steps[again].head(1).iterrows():
            when = as_text(step["month"]) + (f"-{step['day']:02d}" if is_daily else "")
            raise UserError(
                f"{layers[position].origin}: {name!r} has more than one value for {when}, in "
                "this file or with another. Give one value a day or one a month."
            )
        if is_daily and steps.groupby("month").size().max() < 20:
            raise UserError(
                f"{layers[0].origin}: {name!r} has several steps a month, but not one a day. "
                "Give one value a day or one a month."
            )
        if len({unit.is_rate for unit in units}) > 1 and not is_daily:
            raise UserError(f"{name!r} is a rate in some files and a total in others. Choose one.")
        return cls(role, layers, units, steps, is_daily)


@dataclass(frozen=True, eq=False)
class WeatherGrid:
    """Quantities on the cells of the precipitation, for every month of its span."""

    reading: Reading
    quantities: dict[str, Quantity]
    elevation: GridLayer | None
    notes: dict[str, None] = field(default_factory=dict)  # Reading adds to them.

    def __post_init__(self) -> None:
        if self.n_cells > MAX_CELLS or len(self.months) > MAX_MONTHS:
            raise UserError(
                f"{self.origin} has {self.n_cells:,} cells of {len(self.months):,} months, and the "
                f"limits are {MAX_CELLS:,} and {MAX_MONTHS:,}. Cut out a region or a period."
            )
        for quantity in self.quantities.values():
            if not quantity.steps["month"].isin(self.months).any():
                layer = quantity.layers[0]
                raise UserError(
                    f"{layer.origin}: {layer.name!r} has no month in common with the precipitation."
                )
            for layer, unit in zip(quantity.layers, quantity.units, strict=True):
                if unit.note:
                    self.notes[unit.note.replace("{}", layer.name)] = None

    @property
    def rain(self) -> GridLayer:
        return self.quantities["precipitation"].layers[0]

    @property
    def origin(self) -> str:
        return self.rain.origin

    @property
    def n_cells(self) -> int:
        return math.prod(self.rain.shape)

    @functools.cached_property
    def latitudes(self) -> Array:
        return self.rain.coordinate("latitude")

    @functools.cached_property
    def months(self) -> Array:
        months = self.quantities["precipitation"].steps["month"]
        return np.arange(months.min(), months.max() + 1)

    def tiles(self) -> list[Tile]:
        """Parts of equal size that cover the grid, each of whole rows if those are small enough."""
        layers = [layer for quantity in self.quantities.values() for layer in quantity.layers]
        is_chunked = any(layer.variable.encoding.get("chunksizes") for layer in layers)
        n_arrays = len(self.quantities) + len(self.reading.scales)
        budget = _CHUNKED_TILE_VALUES if is_chunked else _TILE_VALUES
        n_cells, parts = max(1, budget // (n_arrays * len(self.months))), []
        for size in reversed(self.rain.shape):
            step = math.ceil(size / math.ceil(size / n_cells))
            parts.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
            n_cells = max(1, n_cells // size)
        return list(itertools.product(*reversed(parts)))

    def read(self, tile: Tile) -> Sites:
        values = {role: self._monthly(quantity, tile) for role, quantity in self.quantities.items()}
        if "tmax" in values:  # Separate interpolations can cross, which leaves no range.
            is_crossed = values["tmin"] > values["tmax"]
            if is_crossed.any() and self.reading.pet.casefold() != "thornthwaite":
                values["tmin"][is_crossed] = np.nan
                self.notes["Months whose minimum temperature is above the maximum are gaps."] = None
        latitude = self.latitudes[tile].astype(float).ravel()
        elevation = self.elevation.read(tile)[0] if self.elevation else latitude * np.nan
        values = quantities.for_pet(values, self.reading)
        return Sites(self.months, values, latitude, elevation.astype(float))

    def check_climate(self, means: pd.DataFrame) -> None:
        """Refuse a wrong unit by the months' means over the cells, of which any may be a desert."""
        rain = self.quantities["precipitation"]
        unit = rain.units[0]
        # ERA5's monthly files say "m" of what is metres a day.
        is_doubtful = unit.unit == "m" and not rain.is_daily and not self.reading.precipitation_unit
        is_known = unit.is_stated and not is_doubtful
        quantities.check_climate(means, self.origin, self.reading, is_known)

    def _monthly(self, quantity: Quantity, tile: Tile) -> Array:
        months, role = self.months, quantity.role
        n_cells = math.prod(part.stop - part.start for part in tile)
        if quantity.is_daily:
            return self._from_days(quantity, tile, n_cells)
        monthly = np.empty((len(months), n_cells))
        monthly[~np.isin(months, quantity.steps["month"])] = np.nan
        for positions, values in self._pieces(quantity, tile, n_cells):
            monthly[positions] = values
        if quantity.units[0].is_rate:
            monthly *= n_days(months)[:, None]
        return quantities.sunshine_a_day(monthly, months) if role == "sunshine" else monthly

    def _from_days(self, quantity: Quantity, tile: Tile, n_cells: int) -> Array:
        months, role, steps = self.months, quantity.role, quantity.steps
        sums, counts = (np.zeros((len(months), n_cells), kind) for kind in (float, np.int8))
        for positions, values in self._pieces(quantity, tile, n_cells):
            for position in np.unique(positions):
                days = values[positions == position]
                sums[position] += np.nansum(days, axis=0)
                counts[position] += np.count_nonzero(~np.isnan(days), axis=0).astype(np.int8)
        lengths = steps.groupby("month")["length"].first().reindex(months, fill_value=31)
        lengths = lengths.to_numpy(np.int8)[:, None]
        is_enough = lengths - counts <= days_to_spare(role, lengths, self.reading)
        if role not in SUMMED:
            return np.where(is_enough, sums / np.maximum(counts, 1), np.nan)
        last = steps.sort_values(["month", "day"]).iloc[-1]
        if last["day"] < last["length"]:  # That month is not over yet.
            is_enough[months == last["month"]] = False
        if (is_enough & (counts < lengths)).any():
            note = (
                f"Some months lack up to {self.reading.missing_days} days, which count as their "
                f"month's mean. {setting('missing_days')} sets that limit."
            )
            self.notes[note] = None
        # PET is for the real calendar's months, so those of a model's calendar are stretched.
        return np.where(is_enough, sums * (n_days(months)[:, None] / np.maximum(counts, 1)), np.nan)

    def _pieces(
        self, quantity: Quantity, tile: Tile, n_cells: int
    ) -> Iterator[tuple[Array, Array]]:
        """Some steps at a time: the positions of their months, and their checked values."""
        months, n_steps = self.months, max(1, _VALUES_A_READ // n_cells)
        for layer, unit in zip(quantity.layers, quantity.units, strict=True):
            positions = layer.steps["month"].to_numpy() - months[0]
            for start in range(0, len(positions), n_steps):
                steps = slice(start, start + n_steps)
                is_wanted = (positions[steps] >= 0) & (positions[steps] < len(months))
                if is_wanted.any():
                    given = layer.read(tile if layer.dims else (), steps)
                    given = given if is_wanted.all() else given[is_wanted]
                    values = self._converted(given.astype(float), quantity.role, layer, unit)
                    yield positions[steps][is_wanted], values

    def _converted(self, given: Array, role: str, layer: GridLayer, unit: Conversion) -> Array:
        for code in pd.to_numeric(self.reading.missing or [], errors="coerce"):
            given[np.isclose(given, code, 1e-6, 0)] = np.nan
        values = given if (unit.zero, unit.factor) == (0, 1) else unit.convert(given)
        low, high = quantities.POSSIBLE.get(role, (-np.inf, np.inf))
        if not (np.fmin.reduce(values, None) < low or np.fmax.reduce(values, None) > high):
            return values
        if low == 0:
            values[(values < 0) & (values > -_ROUNDING)] = 0
        is_wrong = (values < low) | (values > high)
        for value in np.unique(given[is_wrong]):
            if np.isfinite(value) and (self.reading.missing is not None or not is_code(value)):
                complaint = quantities.impossible(role, unit)
                if role in ESTIMABLE:
                    complaint = complaint.replace("in brackets after its name", "in its attributes")
                raise UserError(f"{layer.origin}, variable {layer.name!r}: {value:g} {complaint}")
            self.notes[f"{value:.7g} is read as a gap in {layer.name}."] = None
        values[is_wrong] = np.nan
        return values
