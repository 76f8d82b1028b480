"""Stations' monthly records, read from files or DataFrames."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells
from mlp_research.data.readers import table_from_frame
from mlp_research.domains.drought.columns import find_column, require_column
from mlp_research.domains.drought.formats import read_station_file, without_units_row
from mlp_research.domains.drought.months import by_month, read_times
from mlp_research.domains.drought.quantities import (
    check_climate,
    depth_unit,
    read_numbers,
    read_weather,
)
from mlp_research.domains.drought.spec import Reading, setting
from mlp_research.errors import UserError, suggest

PREDICTOR = "predictor_"  # Begins the name of each outside predictor's column.


@dataclass(frozen=True, eq=False)
class Record:
    """One station's weather in mm and °C, a row for every month in its span and NaN for gaps."""

    station: str
    place: str  # For messages.
    latitude: float | None
    values: pd.DataFrame  # Indexed by month number.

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


def read_records(
    source: Path | pd.DataFrame, reading: Reading, predictors: pd.DataFrame | None = None
) -> Iterator[Record]:
    """Each station of a table. Without `predictors`, any that are wanted are its own columns."""
    cells, name = _open(source, reading)
    table = cells.table
    times, values = read_times(cells, reading), read_weather(cells, reading)
    if predictors is None:
        values = values.join(_predictor_columns(cells, reading))
    stations, latitudes = _stations(cells, reading, name), _latitudes(cells, reading)
    is_unit_known = bool(depth_unit(require_column(table, "precipitation", reading), reading))
    groups = values.groupby(stations, sort=False)
    for station, own in groups:
        place = table.origin + f", station {station}" * (len(groups) > 1)
        months = by_month(own, times.loc[own.index], place)
        check_climate(months, place, reading, is_unit_known)
        sites = latitudes[own.index].dropna()
        yield Record(
            # A slash parts a task's name, and a spreadsheet would run one that starts with a sign.
            station.replace("/", "-").lstrip("=+-@") or "station",
            place,
            float(sites.iloc[-1]) if len(sites) else None,
            months if predictors is None else months.join(predictors),
        )


def read_predictors(path: Path, reading: Reading) -> pd.DataFrame:
    """Monthly series that all stations share, such as climate indices."""
    # Columns and a sheet that were named are the station files'.
    reading = reading.model_copy(update={"columns": {}, "sheet": None})
    cells, _ = _open(path, reading)
    values = _predictor_columns(cells, reading)
    return by_month(values, read_times(cells, reading), str(path)).drop(columns="row")


def with_latitudes(records: Sequence[Record], reading: Reading) -> list[Record]:
    """A single given latitude is a lone station's, or else that of those without their own."""
    names = [record.station for record in records]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"two files hold a station called {twice[0]!r}. Rename or remove one.")
    given = reading.latitude
    if not isinstance(given, dict):
        takers = [r for r in records if r.latitude is None or len(records) == 1]
        given = {} if given is None else {record.station: given for record in takers}
    for name in given.keys() - names:
        raise UserError(f"data.latitude names no station {name!r}. {suggest(name, names)}")
    placed = [replace(r, latitude=given.get(r.station, r.latitude)) for r in records]
    for record in placed:
        if record.needs_latitude and record.latitude is None:
            raise UserError(
                f"{record.place} gives no latitude, which PET needs. Give it in degrees north "
                f"with {setting('latitude')}, or in a latitude column."
            )
    return placed


def _open(source: Path | pd.DataFrame, reading: Reading) -> tuple[Cells, str]:
    if isinstance(source, Path):
        table, name = read_station_file(source, reading.sheet)
    else:
        if isinstance(source.index, pd.DatetimeIndex | pd.PeriodIndex) and not source.index.name:
            source = source.rename_axis("date")
        table, name = table_from_frame(source, "The DataFrame"), "station"
    table = without_units_row(table)
    return Cells(table, reading.decimal, reading.day_first, offers_types=False), name


def _predictor_columns(cells: Cells, reading: Reading) -> pd.DataFrame:
    names = {name: cells.table.require(name, "data.predictors") for name in reading.predictors}
    columns = {PREDICTOR + key: read_numbers(cells, name, reading) for key, name in names.items()}
    return pd.DataFrame(columns, index=cells.table.frame.index)


def _stations(cells: Cells, reading: Reading, otherwise: str) -> pd.Series:
    name = find_column(cells.table, "station", reading)
    if name is None or (labels := cells.labels(name)).isna().all():
        return pd.Series(otherwise, index=cells.table.frame.index)
    if labels.isna().any():
        raise UserError(
            f"{cells.table.origin}, column {name!r}, data row {labels.isna().argmax() + 1} "
            "names no station. Fill the cell."
        )
    labels = labels.str.normalize("NFC")
    return labels.groupby(labels.str.casefold()).transform("first")


def _latitudes(cells: Cells, reading: Reading) -> pd.Series:
    name = find_column(cells.table, "latitude", reading)
    if name is None:
        return pd.Series(float("nan"), index=cells.table.frame.index)
    latitudes = read_numbers(cells, name, reading)
    if (beyond := latitudes.abs() > 90).any():
        raise UserError(
            f"{cells.table.origin}, column {name!r}, data row {beyond.argmax() + 1}: a latitude "
            "is in degrees north, from -90 to 90. Correct it."
        )
    return latitudes
