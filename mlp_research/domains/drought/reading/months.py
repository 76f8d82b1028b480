"""Months, numbered from January of year 0, and how a table's rows come to them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.errors import UserError

from ..spec import Reading, setting
from .columns import find_column, how_to_name
from .records import ESTIMABLE

_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_EPOCH = 1970 * 12
# Spellings of months that mean nothing in other tables, each with its ISO form.
_RESPELT = [
    (r"[ T]24:00.*$", ""),  # The end of a day belongs to that day.
    (r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\.0)?$", r"\1-\2-01"),
    (r"^(\d{4})[-/M](\d\d?)$", r"\1-\2-01"),
    (r"^(\d\d?)[-/.](\d{4})$", r"\2-\1-01"),
]
SUMMED = ["precipitation", "pet"]
_SHARE_OF_DAYS = 0.8  # That a month's mean needs.
# NOAA's means of three months. Each is known only in its last month, and counts for that.
_SEASONS = {"NDJFMAMJJASOND"[i : i + 3]: i + 1 for i in range(12)}


def as_dates(months: Array) -> Array:
    """The first day of each month."""
    return (np.asarray(months) - _EPOCH).astype("datetime64[M]").astype("datetime64[s]")


def month_numbers(dates: pd.Index) -> Array:
    """Of an index of dates in any calendar."""
    return 12 * np.asarray(dates.year, int) + np.asarray(dates.month, int) - 1


def as_text(month: int) -> str:
    return f"{month // 12:04d}-{month % 12 + 1:02d}"


def n_days(months: Array) -> Array:
    return (as_dates(months + 1) - as_dates(months)) // np.timedelta64(1, "D")


def read_times(cells: Cells, reading: Reading) -> pd.DataFrame:
    """Each row's `month` and `day`. Where the table has no days, all are 1."""
    table = cells.table
    date, year, month, day = (
        find_column(table, role, reading) for role in ("date", "year", "month", "day")
    )
    # A date column may hold the days that year and month columns lack.
    is_dated = date and not day and "year" not in reading.columns and cells.kind(date) == "date"
    day_of_year = find_column(table, "day_of_year", reading)
    if year and (month or day_of_year) and not is_dated and "date" not in reading.columns:
        years = _whole(cells, year, cells.numbers(year), 1000, 9999, "a year of four digits")
        if not month or (day_of_year and not day):
            return _by_day_of_year(cells, str(day_of_year), years)
        months = 12 * years + _calendar_months(cells, month) - 1
        days = _whole(cells, day, cells.numbers(day), 1, 31, "a day") if day else 1
        if day:
            _refuse(table, day, days > n_days(months.to_numpy()), "a day of that month")
        return pd.DataFrame({"month": months, "day": days})
    if not (name := date or month):
        raise UserError(
            f"{table.origin} has no date column, and no year and month columns, among "
            f"{', '.join(table.frame.columns[:12])}. {how_to_name('date')}"
        )
    dates = _dates(cells, name)
    _refuse(table, name, dates.isna(), "a date")
    is_zoned = table.frame[name].head(1).astype("str").str.contains(r"Z$|\+00:?00$|UTC").any()
    if is_zoned and (dates.dt.is_month_end & (dates.dt.hour > 12) & (dates.dt.minute < 59)).all():
        raise UserError(
            f"{table.origin}, column {name!r} has times in UTC late on each month's last day, "
            "which may be the next month's start by the local clock. Give local dates."
        )
    return _times(dates)


def _times(dates: pd.Series) -> pd.DataFrame:
    months = 12 * dates.dt.year.astype(int) + dates.dt.month - 1
    return pd.DataFrame({"month": months, "day": dates.dt.day})


def _by_day_of_year(cells: Cells, name: str, years: pd.Series) -> pd.DataFrame:
    days = _whole(cells, name, cells.numbers(name), 1, 366, "a day of the year")
    first = as_dates(12 * years.to_numpy())
    dates = pd.Series(first + (days.to_numpy() - 1).astype("timedelta64[D]"))
    _refuse(cells.table, name, dates.dt.year != years, "a day of that year")
    return _times(dates)


def has_days(times: pd.DataFrame) -> bool:
    return times.groupby("month")["day"].nunique().median() > 1


def days_to_spare(role: str, lengths: Array, reading: Reading) -> Array | int:
    """How many days of a quantity may be missing from months of these lengths."""
    return reading.missing_days if role in SUMMED else (1 - _SHARE_OF_DAYS) * lengths


def by_month(
    values: pd.DataFrame,
    times: pd.DataFrame,
    place: str,
    reading: Reading,
    rates: Collection[str] = (),
) -> tuple[pd.DataFrame, int]:
    """A row for every month from the first to the last, and how many totals lacked some days.

    `row` is a month's first in the table. The columns in `rates` are amounts a day.
    """
    months = times["month"]
    is_daily = has_days(times)
    keys = 32 * months + times["day"] if is_daily else months
    if (again := keys.duplicated()).any():
        row = again.idxmax()
        when = as_text(months[row]) + (f"-{times.at[row, 'day']:02d}" if is_daily else "")
        raise UserError(
            f"{place}: the {'day' if is_daily else 'month'} {when} is duplicated, in data rows "
            f"{(keys == keys[row]).idxmax() + 1} and {row + 1}. Remove one. If the file holds "
            f"several stations, it needs a station column. {how_to_name('station')}"
        )
    groups = values.groupby(months)
    monthly = groups.mean()
    lengths = pd.Series(n_days(monthly.index.to_numpy()), monthly.index)
    summed, n_completed = values.columns.intersection(SUMMED if is_daily else list(rates)), 0
    monthly[summed] = monthly[summed].mul(lengths, axis=0)
    if is_daily:
        n_missing = groups.count().rsub(lengths, axis=0)
        is_enough = n_missing.apply(lambda n: n <= days_to_spare(n.name, lengths, reading))
        # The last month may not be over yet.
        if times["day"][months == months.max()].max() < lengths.iloc[-1]:
            is_enough.loc[months.max(), summed] = False
        monthly[summed] = monthly[summed].mask(n_missing[summed] == 0, groups.sum()[summed])
        monthly = monthly.where(is_enough)
        n_completed = int((is_enough[summed] & (n_missing[summed] > 0)).any(axis=1).sum())
        if monthly.drop(columns=list(ESTIMABLE), errors="ignore").isna().all().any():
            raise UserError(
                f"{place} has several rows a month, but no month has a value for nearly every "
                "day. Give one row a day or one row a month, write 0 for a dry day, or raise "
                f"{setting('missing_days')}."
            )
    monthly["row"] = months.index.to_series().groupby(months).min()
    return monthly.reindex(pd.RangeIndex(months.min(), months.max() + 1)), n_completed


def _calendar_months(cells: Cells, name: str) -> pd.Series:
    texts = cells.table.frame[name].astype("str")
    if texts.isin(list(_SEASONS)).all():
        # A season is filed under the year of its middle month.
        return texts.map(_SEASONS).replace(1, 13)
    named = texts.str[:3].str.lower().map({short: i + 1 for i, short in enumerate(_NAMES)})
    numbers = named.fillna(pd.to_numeric(texts.str.replace(",", "."), errors="coerce"))
    return _whole(cells, name, numbers, 1, 12, "a month: 1 to 12, or its name in English")


def _whole(cells: Cells, name: str, values: pd.Series, low: int, high: int, what: str) -> pd.Series:
    _refuse(cells.table, name, ~values.between(low, high) | (values % 1 != 0), what)
    return values.astype(int)


def _dates(cells: Cells, name: str) -> pd.Series:
    column = cells.table.frame[name]
    spelling = cells.table.spelling
    if column.dtype.kind == "M" or spelling.date_format:
        return cells.dates(name)
    texts = column.astype("str").fillna("")
    if texts.str.fullmatch(r"\d{5}(\.\d+)?").all():
        raise UserError(
            f"{cells.table.origin}, column {name!r} has numbers such as {texts.iloc[0]}, which are "
            "a spreadsheet's count of days. Format the column as dates, and save the file again."
        )
    for written, iso in _RESPELT:
        texts = texts.str.replace(written, iso, regex=True)
    parts = texts.head(1000).str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").dropna().nunique()
    if spelling.day_first is None and parts.min() == 1 and parts.max() == 12:
        # In a monthly record, the day is what stands still.
        spelling = spelling.model_copy(update={"day_first": bool(parts[0] == 1)})
    respelt = replace(cells.table, frame=texts.to_frame(name), spelling=spelling)
    return replace(cells, table=respelt).dates(name)


def _refuse(table: Table, name: str, wrong: pd.Series, expected: str) -> None:
    table.refuse(name, wrong, f"is not {expected}. Correct or remove the row.")
