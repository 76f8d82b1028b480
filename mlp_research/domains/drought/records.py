"""A station's monthly record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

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

    def to_json(self) -> dict[str, Any]:
        values = self.values.drop(columns="row")
        return {
            "station": self.station,
            "latitude": self.latitude,
            "first_month": int(self.months[0]),
            "values": values.astype(object).where(values.notna(), None).to_dict("list"),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        values = pd.DataFrame(stored["values"], dtype=float)
        values.index += stored["first_month"]
        return cls(stored["station"], stored["station"], stored["latitude"], values)
