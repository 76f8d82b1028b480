"""A table's weather in mm and °C, refusing values that cannot be in their stated unit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.errors import UserError

from ..spec import PENMAN_MONTEITH, PET_METHODS, Reading, Role, setting
from . import columns, units
from .months import SUMMED, n_days
from .records import ESTIMABLE

# A little beyond the world's records for a month or a day. Dew can make PET negative.
POSSIBLE = {
    "precipitation": (0, 9500),
    "pet": (-50, 1000),
    "tmean": (-90, 49),
    "tmax": (-90, 58),
    "tmin": (-95, 45),
    "dewpoint": (-95, 40),
    "radiation": (0, 50),
    "sunshine": (0, 31 * 24),
    "vapour_pressure": (0, 6),
    **dict.fromkeys(["humidity", "humidity_max", "humidity_min"], (0, 110)),
    "wind": (0, 50),
}
# What the highest monthly mean lies between in any climate.
_HIGHEST = {
    "radiation": (9, 50),
    "sunshine": (1, 24),
    **dict.fromkeys(["humidity", "humidity_max", "humidity_min"], (2, 110)),
}
_TEMPERATURES = {"tmean", "tmax", "tmin", "dewpoint"}
_WETTEST_YEAR_MM = 13_000
_HOTTEST_YEAR_C = 36
_TROPIC = 23.5
_YEARLY_PET_MM = (60, 5000)


@dataclass(frozen=True)
class Weather:
    values: pd.DataFrame  # In mm and °C.
    rates: list[str]  # The columns that are in mm a day.
    is_unit_known: bool  # Whether the user or the file gave that of precipitation.


@dataclass(frozen=True)
class Conversion:
    """From a column's unit to a record's."""

    unit: str
    is_stated: bool
    factor: float
    zero: float = 0.0
    note: str = ""  # With {} for the column's name.
    is_rate: bool = False  # Whether it gives mm a day.

    def convert(self, values: Array) -> Array:
        return (values - self.zero) * self.factor


def read_weather(cells: Cells, reading: Reading, is_one_of_several: bool) -> Weather:
    names = weather_columns(cells, reading, is_one_of_several)
    found = {role: conversion(cells.table, role, name, reading) for role, name in names.items()}
    values = {role: _read(cells, role, name, found[role]) for role, name in names.items()}
    return Weather(
        pd.DataFrame(for_pet(values, reading)),
        [role for role, unit in found.items() if unit.is_rate],
        "precipitation" in found and found["precipitation"].is_stated,
    )


def weather_columns(cells: Cells, reading: Reading, is_one_of_several: bool) -> dict[str, str]:
    """The column of `precipitation`, and for SPEI those that PET needs, by their roles.

    One file of several may hold the rain alone, or the rest alone.
    """
    table, names = cells.table, dict[str, str]()
    if is_one_of_several:
        weather = {*columns.WEATHER, *ESTIMABLE}
        named = {r: n for r, n in reading.columns.items() if r not in weather or table.find(n)}
        reading = reading.model_copy(update={"columns": named})
    has_rest = (
        table.find(reading.pet)
        or any(columns.find_column(table, r, reading) for r in columns.WEATHER[1:])
        if is_one_of_several
        else False
    )
    if not has_rest or columns.find_column(table, "precipitation", reading):
        names["precipitation"] = columns.require_column(table, "precipitation", reading)
    if reading.index == "spei" and (has_rest or not is_one_of_several):
        names |= _evaporation_columns(cells, reading)
    return names


def for_pet(values: dict[str, Array], reading: Reading) -> dict[str, Array]:
    """The quantities that were read, as a record holds them for its method of PET."""
    values, method = dict(values), reading.pet.casefold()
    if "tmax" in values and method == "thornthwaite":
        values["tmean"] = (values.pop("tmax") + values.pop("tmin")) / 2
    if "tmax" in values and method == PENMAN_MONTEITH:
        unknown = values["tmax"] * np.nan
        values |= {role: values.get(role, unknown) for role in ESTIMABLE}
    return values


def sunshine_a_day(hours: Array, months: Array) -> Array:
    """Of a record by month, which may give each month's total or its daily mean."""
    is_total = (hours > 24).any(axis=0)
    return np.where(is_total, (hours.T / n_days(months)).T, hours)


def conversion(table: Table, role: str, name: str, reading: Reading) -> Conversion:
    """By the unit that the user or the file states, or else the usual one."""
    if role in SUMMED:
        given, own = reading.precipitation_unit, units.stated_depth(table, name)
        stated = given or own if role == "precipitation" else own or given
        depth, _, period = (unit := stated or "mm").partition("/")
        factor = units.TO_MM[depth] * units.IN_A_DAY.get(period, 1)
        note = "" if unit == "mm" else f"{{}} is read in {unit}."
        return Conversion(unit, bool(stated), factor, note=note, is_rate=bool(period))
    if role in _TEMPERATURES:
        stated = reading.temperature_unit or units.stated_temperature(table, name)
        zero, degree = units.TO_CELSIUS[unit := stated or "C"]
        unit = f"{unit[:-1]}°{unit[-1]}"
        note = "" if unit == "°C" else f"{{}} is read in {unit}."
        return Conversion(unit, bool(stated), degree, zero, note)
    if role == "sunshine" and "%" in name + table.units.get(name, ""):
        raise UserError(f"{table.origin}: {name!r} is in %. Give sunshine in hours, or remove it.")
    quantity = role.removesuffix("_max").removesuffix("_min")
    found = units.stated_other(table, name, quantity)
    unit, factor = found or (next(iter(units.OTHERS[quantity])), 1.0)
    note = f"{{}} is read as {role.replace('_', ' ')} in {unit}."
    if role == "wind":
        height = reading.wind_height or units.stated_height(name) or 2.0
        factor *= units.to_two_metres(height)
        note = f"{note[:-1]} at a height of {height:g} m, which {setting('wind_height')} sets."
    return Conversion(unit, bool(found), factor, note=note)


def impossible(role: str, unit: Conversion, why: str = "") -> str:
    """Ends the message about a value that is outside `POSSIBLE`."""
    what, where = role.replace("_", " "), "in brackets after its name"
    if role in _TEMPERATURES:
        what, where = "a temperature", f"with {setting('temperature_unit')}"
    elif role in SUMMED:
        where = f"with {setting('precipitation_unit')}"
    return (
        f"cannot be {what} in {unit.unit}{why}. Correct it, state the unit {where}, or if it "
        f"marks a gap, say so with {setting('missing')}."
    )


def check_climate(months: pd.DataFrame, place: str, reading: Reading, is_unit_known: bool) -> None:
    """Refuse what no single value gives away."""
    if "precipitation" in months and (doubt := _doubt_on_rain(months, reading, is_unit_known)):
        raise UserError(
            f"{place}: precipitation averages {12 * months['precipitation'].mean():,.0f} mm a "
            f"year{doubt} State its unit, such as mm, 0.1mm, in for inches or mm/day, with "
            f"{setting('precipitation_unit')}."
        )
    means = months.mean().where(months.count() >= 24)
    if (
        12 * means.get("pet", np.nan) < _YEARLY_PET_MM[0]
        or 12 * means.get("pet", np.nan) > _YEARLY_PET_MM[1]
    ):
        raise UserError(
            f"{place}: PET averages {12 * means['pet']:,.0f} mm a year, as in no climate. Give it "
            "in positive totals, or put its unit in the column's name, as in 'pet (mm/day)'."
        )
    if (mean := means.filter(["tmean", "tmax", "tmin"]).mean()) > _HOTTEST_YEAR_C:
        raise UserError(
            f"{place}: the temperature averages {mean:.0f} °C, as in no climate. State its unit "
            f"with {setting('temperature_unit')}."
        )
    for role, (low, high) in _HIGHEST.items():
        if not np.isnan(means.get(role, np.nan)) and not low <= months[role].max() <= high:
            raise UserError(
                f"{place}: the highest monthly mean of {role} is {months[role].max():.3g}, as in "
                "no climate. State its unit after its name, as in 'radiation (kWh/m2)', "
                "'sunshine (min)' or 'humidity (fraction)'."
            )
    if "row" in months and "tmax" in months and (swapped := months["tmin"] > months["tmax"]).any():
        raise UserError(
            f"{place}, data row {months.loc[swapped, 'row'].iloc[0] + 1:.0f}: the minimum "
            "temperature is above the maximum. Correct the row, or the columns' names."
        )


def check_hemisphere(months: pd.DataFrame, latitude: float, place: str) -> None:
    """Refuse a southern station whose latitude lacks its minus sign."""
    warmth = months.filter(["tmean", "tmax"]).mean(axis=1).dropna()
    season = (warmth.index + 1) % 12 // 3  # 0 from December to February.
    january_over_july = warmth[season == 0].mean() - warmth[season == 2].mean()
    if len(warmth) >= 24 and latitude > _TROPIC and january_over_july > 4:
        raise UserError(
            f"{place} is warmest in the winter of latitude {latitude:g}. Latitudes south of the "
            f"equator are negative: correct the sign in {setting('latitude')} or the file."
        )


def unplaced(place: str, key: str) -> UserError:
    """For a site that lacks its `latitude` or `elevation`."""
    unit = "degrees north" if key == "latitude" else "metres"
    return UserError(
        f"{place} gives no {key}, which PET needs. Give it in {unit} with {setting(key)}, or in "
        f"a column named {key}."
    )


def _doubt_on_rain(months: pd.DataFrame, reading: Reading, is_unit_known: bool) -> str:
    rain = months["precipitation"].dropna()
    yearly = 12 * rain.mean()
    if len(rain) < 24:
        return ""
    if yearly > _WETTEST_YEAR_MM:
        return f", so it can hardly be totals in {reading.precipitation_unit or 'its unit'}."
    # So dry a place has months without rain. Inches and daily means have not.
    if yearly < (60 if is_unit_known else 100) and (rain == 0).mean() < 0.03:
        return "" if reading.precipitation_unit else ", yet hardly a month is dry."
    # SPI is the same in any unit, but SPEI sets rain against PET.
    is_low = yearly < (100 if (rain < 1).mean() > 0.1 else 150)
    is_extreme = is_low or (yearly > 3500 and (rain % 1 == 0).mean() > 0.7)
    is_unsure = is_extreme and not is_unit_known and reading.index == "spei"
    return ", which is rare, and the file gives no unit." if is_unsure else ""


def _evaporation_columns(cells: Cells, reading: Reading) -> dict[str, str]:
    table, method = cells.table, reading.pet.casefold()
    if method not in PET_METHODS:
        wanted = f"{setting('pet')}, which is {', '.join(PET_METHODS)} or a column"
        return {"pet": table.require(reading.pet, wanted)}
    extremes: list[Role] = ["tmax", "tmin"]
    uses_extremes = method != "thornthwaite" or (
        ("tmax" in reading.columns or not _has_full_means(cells, reading))
        and "tmean" not in reading.columns
        and columns.find_column(table, "tmax", reading)
    )
    hint = (
        f"SPEI needs temperature, in this file or a second one, or a column of PET named with "
        f"{setting('pet')}. "
        f"For SPI, which needs neither, set {setting('index')} to spi."
    )
    roles: list[Role] = extremes if uses_extremes else ["tmean"]
    names = {str(role): columns.require_column(table, role, reading, hint) for role in roles}
    for role in ESTIMABLE if method == PENMAN_MONTEITH else []:
        if name := columns.find_column(table, role, reading):
            names[role] = name
    return names


def _has_full_means(cells: Cells, reading: Reading) -> bool:
    """Whether there are mean temperatures, for about as many rows as there are extremes."""
    mean, *extremes = (
        columns.find_column(cells.table, role, reading) for role in ("tmean", "tmax", "tmin")
    )
    if not mean or not all(extremes):
        return bool(mean)
    n_extremes = min(cells.measurements(str(name)).count() for name in extremes)
    if cells.measurements(mean).count() >= 0.9 * n_extremes:
        return True
    cells.note(mean, "{} has many gaps, so the mean of the maximum and minimum is used.")
    return False


def _read(cells: Cells, role: str, name: str, unit: Conversion) -> pd.Series:
    column = cells.table.frame[name]
    if role == "precipitation" and column.dtype.kind == "O":
        # Observers write a trace, too little to measure, as a letter.
        frame = cells.table.frame.assign(
            **{name: column.mask(column.str.fullmatch("(?i)t|tr|trace"), "0")}
        )
        cells = replace(cells, table=replace(cells.table, frame=frame))
    given = cells.numbers(name)
    span = cells.span(given)
    given = cells.without_codes(name, given, span)
    if role == "precipitation" and span:
        # In a wet climate 999.9 is not far from true totals, but is still above them all.
        given = cells.without_codes(name, given, [0, max(span[1], 998) / 2])
    if given.isna().all() and role not in ESTIMABLE:
        raise UserError(f"{cells.table.origin}, column {name!r} has no values. Fill or remove it.")
    if unit.note:
        cells.note(name, unit.note)
    values = unit.convert(given)
    low, high = POSSIBLE[role]
    if low == 0:
        cells.table.refuse(name, given < 0, impossible(role, unit, ", being negative"), given)
    cells.table.refuse(name, (values < low) | (values > high), impossible(role, unit), given)
    return values
