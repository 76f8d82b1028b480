"""A station's monthly record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from mlp_research.analysis.metrics import Array

PREDICTOR = "predictor_"  # Begins the name of each outside predictor's column.


@dataclass(frozen=True, eq=False)
class Record:
    """One station's weather in mm and °C, a row for every month in its span and NaN for gaps."""

    station: str
    place: str  # For messages.
    latitude: float | None
    values: pd.DataFrame  # Indexed by month number.
    sources: Sequence[int] = (0,)  # The positions of its files among those that were read.
    notes: Sequence[str] = ()  # On what was unusual in them.
    longitude: float | None = None  # Degrees east.

    @property
    def months(self) -> Array:
        return self.values.index.to_numpy()

    @functools.cached_property
    def is_gap(self) -> Array:
        weather = self.values.filter(["precipitation", "pet", "tmean", "tmax", "tmin"])
        return weather.isna().to_numpy().any(axis=1)

    @property
    def needs_latitude(self) -> bool:
        return "tmean" in self.values or "tmax" in self.values

    def stored(self) -> "StoredRecord":
        values = self.values.drop(columns="row")
        columns = values.astype(object).where(values.notna(), None).to_dict("list")
        first = int(self.months[0])
        return StoredRecord(self.station, self.latitude, first, columns, self.longitude)


@dataclass(frozen=True)
class StoredRecord:
    """A record as JSON can hold it."""

    station: str
    latitude: float | None
    first_month: int
    values: dict[str, list[float | None]]
    longitude: float | None = None

    def restored(self) -> Record:
        values = pd.DataFrame(self.values, dtype=float)
        values.index += self.first_month
        return Record(self.station, self.station, self.latitude, values, longitude=self.longitude)
