"""A station's monthly record."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array

from ..spec import Role

PREDICTOR = "predictor_"  # Begins the name of each outside predictor's column.
# What Penman-Monteith can use besides temperature. Its records have all of these columns, and a
# gap in one is no gap of the record, because FAO 56 says how to estimate it.
ESTIMABLE: tuple[Role, ...] = (
    "radiation", "sunshine", "vapour_pressure", "dewpoint", "humidity_max", "humidity_min",
    "humidity", "wind",
)  # fmt: skip
_NEEDED = ("precipitation", "pet", "tmean", "tmax", "tmin")


@dataclass(frozen=True, eq=False)
class Sites:
    """Weather as arrays: (n_months,) for one site, or (n_months, n_sites) for many."""

    months: Array  # (n_months,)
    values: Mapping[str, Array]  # Under the names and in the units of a record's columns.
    latitude: float | Array  # NaN where it is not known, as is the elevation.
    elevation: float | Array

    @property
    def is_gap(self) -> Array:
        gaps = (np.isnan(self.values[name]) for name in _NEEDED if name in self.values)
        return functools.reduce(np.logical_or, gaps)

    @property
    def with_values(self) -> Array:
        """The positions of the sites that have any complete month."""
        return np.flatnonzero(~self.is_gap.all(axis=0))

    def only(self, sites: Array | slice) -> "Sites":
        values = {name: np.ascontiguousarray(v[:, sites]) for name, v in self.values.items()}
        latitude, elevation = (np.asarray(v)[sites] for v in (self.latitude, self.elevation))
        return Sites(self.months, values, latitude, elevation)


@dataclass(frozen=True, eq=False)
class Record:
    """One station's weather, with a row for every month in its span and NaN for gaps.

    Units are mm, °C, MJ/m² a day, hours of sunshine a day, kPa, % and m/s at a height of 2 m.
    """

    station: str
    place: str  # For messages.
    latitude: float | None
    values: pd.DataFrame  # Indexed by month number.
    sources: Sequence[int] = (0,)  # The positions of its files among those that were read.
    notes: Sequence[str] = ()  # On what was unusual in them.
    longitude: float | None = None  # Degrees east.
    elevation: float | None = None  # In metres. It is read only for Penman-Monteith.

    @property
    def months(self) -> Array:
        return self.values.index.to_numpy()

    @functools.cached_property
    def is_gap(self) -> Array:
        return self.arrays.is_gap

    @property
    def arrays(self) -> Sites:
        values = dict(zip(self.values, self.values.to_numpy(float).T, strict=True))
        latitude, elevation = (np.nan if x is None else x for x in (self.latitude, self.elevation))
        return Sites(self.months, values, latitude, elevation)

    @property
    def needs_latitude(self) -> bool:
        return "tmean" in self.values or "tmax" in self.values

    @property
    def needs_elevation(self) -> bool:
        return "wind" in self.values

    def stored(self) -> "StoredRecord":
        values = self.values.drop(columns="row")
        columns = values.astype(object).where(values.notna(), None).to_dict("list")
        first = int(self.months[0])
        return StoredRecord(
            self.station, self.latitude, first, columns, self.longitude, self.elevation
        )


@dataclass(frozen=True)
class StoredRecord:
    """A record as JSON can hold it."""

    station: str
    latitude: float | None
    first_month: int
    values: dict[str, list[float | None]]
    longitude: float | None = None
    elevation: float | None = None

    def restored(self) -> Record:
        values = pd.DataFrame(self.values, dtype=float)
        values.index += self.first_month
        return Record(
            self.station,
            self.station,
            self.latitude,
            values,
            longitude=self.longitude,
            elevation=self.elevation,
        )


def station_name(label: str) -> str:
    """A slash parts a task's name, and a spreadsheet would run one that starts with a sign."""
    return label.replace("/", "-").lstrip("=+-@") or "station"


def cell_name(latitude: float, longitude: float) -> str:
    """As "12.75N 77.25E"."""
    north, east = "NS"[int(latitude < 0)], "EW"[int(longitude < 0)]
    return f"{abs(latitude):g}{north} {abs(longitude):g}{east}"
