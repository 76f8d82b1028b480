"""The time of each row, from one column or several."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.dates import are_dates
from mlp_research.errors import UserError
from mlp_research.wording import listed

from ..clock import DAY, Clock

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_EPOCH = pd.Timestamp("1899-12-30").as_unit("us")
_QUARTER = r"(?i)^(?:(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4}))$"
_WEEK = r"(?i)^(\d{4})[-/ ]?W(\d\d?)$"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


def find_time(cells: Cells) -> list[str]:
    """The columns that give the time, in a table that leaves no doubt."""
    table = cells.table
    dates = [name for name in table.frame if cells.kind(name) == "date"]
    if len(dates) > 1:
        raise UserError(
            f"{table.origin} has several columns of dates, {listed(dates)}. Name one in data.time."
        )
    if dates:
        [name], times = dates, cells.dates(dates[0]).dropna()
        hours = [found for found in map(table.find, ("time", "hour")) if found not in (None, name)]
        has_hours = (times != times.dt.normalize()).any()
        return [name] if has_hours else [name, *filter(None, hours[:1])]
    parts = []
    for part in _PARTS:
        if not (name := table.find(part)):
            break
        parts.append(name)
    if not parts and not (parts := list(filter(None, map(table.find, ["date", "time"])))):
        raise UserError(
            f"{table.origin} has no column of dates. Name its time in data.time. If that is a "
            'DataFrame\'s index, give it a name first: frame.rename_axis("date").'
        )
    return parts


def read_times(
    cells: Cells, names: Sequence[str], first_year: int | None = None
) -> tuple[pd.Series, pd.Series | None]:
    """Local times or plain numbers, with gaps; and the offsets from UTC, if the file gives any."""
    first, *others = names
    times = _of_one_column(cells, first, first_year)
    if not others:
        return times, _offsets(cells, first, times, first_year)
    if times.dtype.kind != "M":
        return _from_parts(cells, names), None
    hours = sum(_hours(cells, name) / 60**i for i, name in enumerate(others))
    return times + pd.to_timedelta(np.round(hours * 3600), "s"), None


def step_from(clock: Clock, text: str) -> int:
    """The first step at or after the time that `split.test_from` gives."""
    try:
        if clock.unit == "number":
            time = float(text)
        else:
            time = pd.to_datetime(text, format="ISO8601").tz_localize(None)
    except ValueError:
        wanted = (
            "a number, as the times are"
            if clock.unit == "number"
            else 'a date such as "2015-09-01"'
        )
        raise UserError(f"split.test_from = {text!r} must be {wanted}.") from None
    times = pd.Series([time])
    if clock.zone:
        times = times.dt.tz_localize(clock.zone.info, [True], nonexistent="shift_forward")
    nearest = clock.locate(times)[0]
    return int(nearest[0] + (clock.unit != "month" and clock.times(nearest)[0] < time))


def _of_one_column(cells: Cells, name: str, first_year: int | None) -> pd.Series:
    kind = cells.kind(name)
    if kind == "date":
        return cells.dates(name, first_year=first_year)
    if kind == "category":
        texts = cells.labels(name)
        if texts.str.fullmatch(_QUARTER).any():
            found = _extracted(cells, name, texts, _QUARTER, "a quarter such as 2020 Q1")
            return _of_months(12 * found[0].fillna(found[3]) + 3 * found[1].fillna(found[2]) - 3)
        if texts.str.fullmatch(_WEEK).any():
            found = _extracted(cells, name, texts, _WEEK, "a week such as 2020-W01")
            fourth = _of_months(12 * found[0]) + pd.Timedelta(days=3)  # It lies in week 1.
            return fourth + pd.to_timedelta(7 * (found[1] - 1) - fourth.dt.day_of_week, "D")
        if are_dates(texts.dropna()).any():
            return cells.dates(name, first_year=first_year)
    numbers = cells.numbers(name)
    if _are_serial_dates(numbers.dropna(), name):
        return _SERIAL_EPOCH + pd.to_timedelta(np.round(numbers * DAY), "s")
    return _of_numbers(numbers)


def _are_serial_dates(numbers: pd.Series, name: str) -> bool:
    """A spreadsheet's days since 1899, from 1927 to 2099. Whole ones could be any count."""
    if numbers.empty or not numbers.between(10_000, 73_050).all():
        return False
    minutes = numbers * 24 * 60
    are_times = (numbers % 0.5).any() and (minutes - minutes.round()).abs().max() < 0.05
    return bool(are_times or "dat" in name.casefold())


def _of_numbers(numbers: pd.Series) -> pd.Series:
    """Digits such as 20200131 and years such as 2020.25 are dates. Other numbers stay."""
    known = numbers.dropna()
    if known.empty:
        return numbers
    if (known % 1 == 0).all():
        width = len(f"{known.max():.0f}")
        if width in _DIGITS and 1700 <= known.min() / 10 ** (width - 4) <= 2200:
            digits = known.astype("int64").astype("str")
            dates = pd.to_datetime(digits, format=_DIGITS[width], errors="coerce")
            return dates.reindex(numbers.index) if dates.notna().mean() > 0.95 else numbers
    elif known.between(1000, 2200).all():
        for shift in (0, 0.5):  # A month's beginning, or its middle.
            months = 12 * numbers - shift
            if (months - months.round()).abs().max() < 0.07:
                return _of_months(months.round())
    return numbers


def _of_months(months: pd.Series) -> pd.Series:
    """From the months since the year 0."""
    dates = (months.dropna().to_numpy(np.int64) - 12 * 1970).astype("M8[M]").astype("M8[us]")
    return pd.Series(dates, months.dropna().index).reindex(months.index)


def _extracted(cells: Cells, name: str, texts: pd.Series, pattern: str, what: str) -> pd.DataFrame:
    cells.table.refuse(name, texts.notna() & ~texts.str.fullmatch(pattern), f"is not {what}.")
    return texts.str.extract(pattern).astype(float)


def _from_parts(cells: Cells, names: Sequence[str]) -> pd.Series:
    """From a year, a month and so on, in that order. The second may be a quarter or a day."""
    year, second, *others = names
    months, hours = 12 * cells.numbers(year), pd.Series(0.0, cells.table.frame.index)
    if re.search(r"(?i)^(doy|yday)$|day.of.year|julian", second):
        hours += 24 * (cells.numbers(second) - 1)
    else:
        n_months = 3 if re.fullmatch(r"(?i)quarter|qtr|q", second) else 1
        number = (
            cells.labels(second)
            .str[:3]
            .str.lower()
            .map(dict(zip(_MONTHS, range(1, 13), strict=True)))
        )
        number = number if number.notna().any() else cells.numbers(second)
        is_wrong = cells.labels(second).notna() & ~number.isin(range(1, 12 // n_months + 1))
        complaint = "is no month. List data.time as the year, the month, the day and so on."
        cells.table.refuse(second, is_wrong, complaint)
        months += n_months * (number - 1)
        if others:
            day = cells.numbers(name := others.pop(0))
            is_wrong = (day < 1) | (day > _of_months(months).dt.days_in_month)
            cells.table.refuse(name, is_wrong, "is no day of its month.")
            hours += 24 * (day - 1)
    hours += sum(_hours(cells, name) / 60**i for i, name in enumerate(others))
    return _of_months(months) + pd.to_timedelta(np.round(hours * 3600), "s")


def _hours(cells: Cells, name: str) -> pd.Series:
    """A time of day, which is in hours if it is a number, or else written as 1430."""
    hours = cells.numbers(name)
    if hours.max() >= 100 and (hours.dropna() % 100 < 60).all():
        hours = hours // 100 + hours % 100 / 60
    cells.table.refuse(name, (hours < 0) | (hours > 60), "is no time of day.")
    return hours


def _offsets(cells: Cells, name: str, local: pd.Series, first_year: int | None) -> pd.Series | None:
    column = cells.table.frame[name]
    if column.dtype.kind == "M":
        has_zone = column.dt.tz is not None
    else:
        is_text = column.dtype.kind == "O"
        has_zone = is_text and column.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[+-]\d)").any()
    if local.dtype.kind != "M" or not has_zone:
        return None
    return (local - cells.dates(name, True, first_year)).dt.total_seconds()
