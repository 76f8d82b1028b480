"""The regular steps on which series are observed, and the times that they stand for."""

import datetime
from dataclasses import dataclass
from typing import Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.splits import Rows
from mlp_research.wording import counted

Unit = Literal["second", "day", "weekday", "month", "number"]
HOUR, DAY = 3600, 86_400  # In seconds.
_EPOCH = pd.Timestamp(0).as_unit("us")
_FIRST_DAY = np.datetime64("1970-01-01")
_SECOND = pd.Timedelta(seconds=1).as_unit("us")
# The lengths of a day, a week and a year in each unit.
_CYCLES: dict[Unit, dict[str, float]] = {
    "second": {"day": DAY, "week": 7 * DAY, "year": 365.25 * DAY},
    "day": {"week": 7, "year": 365.25},
    "weekday": {"week": 5, "year": 365.25 * 5 / 7},
    "month": {"year": 12},
    "number": {},
}


@dataclass(frozen=True)
class Zone:
    """A time zone by its name, or else by a fixed offset from UTC in seconds."""

    name: str | None = None
    offset: int = 0

    @property
    def info(self) -> datetime.tzinfo:
        fixed = datetime.timezone(datetime.timedelta(seconds=self.offset))
        return ZoneInfo(self.name) if self.name else fixed


@dataclass(frozen=True)
class Clock:
    """Step k lies `phase` + k * `size` units after 1970 began, or after the number 0."""

    unit: Unit
    size: float
    phase: float = 0.0
    zone: Zone | None = None  # If there is one, seconds are counted in UTC.
    day: int = 1  # The day of the month by which months are dated. 31 is each month's last.
    is_yearly: bool = False  # Whether its numbers are years.

    @classmethod
    def fit(cls, times: pd.Series, series: Rows, zone: Zone | None) -> Self:
        """From local times, or numbers. The step is the commonest one within a series."""
        if times.dtype.kind != "M":
            numbers = times.to_numpy(float)
            are_years = bool(((numbers >= 1000) & (numbers <= 2200) & (numbers % 1 == 0)).all())
            return cls._on("number", numbers, series, is_yearly=are_years)
        seconds = _count(times, "second")
        usual = np.median(_intervals(seconds, series))
        if usual < 0.8 * DAY:
            # Steps of over an hour may well follow the local clock through its changes.
            local = cls._on("second", seconds, series)
            if zone is None or (local.size > HOUR and not local.locate(times)[1].any()):
                return local
            return cls._on("second", _count(times, "second", in_utc=True), series, zone=zone)
        daily = cls._on("day", _count(times, "day"), series)
        if usual > 27.5 * DAY and (daily.size % 7 or daily.locate(times)[1].any()):
            day = 31 if times.dt.is_month_end.all() else int(times.dt.day.mode()[0])
            return cls._on("month", _count(times, "month"), series, day=day)
        if daily.size == 1 and times.dt.day_of_week.max() < 5 and times.nunique() > 10:
            return cls("weekday", 1.0)
        return daily

    @classmethod
    def _on(cls, unit: Unit, counts: Array, series: Rows, **facts: object) -> Self:
        intervals = _intervals(counts, series)
        # A logger's times wander by seconds, and stored fractions by their last digits.
        grain = 60.0 if unit == "second" and np.median(intervals) >= 280 else 1e-6
        size = _commonest(intervals, grain) or float(np.median(intervals))
        return cls(unit, size, _commonest(counts % size, grain) % size, **facts)  # type: ignore[arg-type]

    def locate(self, times: pd.Series) -> tuple[Rows, Array]:
        """The nearest step to each time, and how many steps it lies off that."""
        counts = _count(times, self.unit, in_utc=self.zone is not None)
        exact = (counts - self.phase) / self.size
        steps = np.round(exact)
        return steps.astype(np.intp), np.abs(exact - steps).round(6)

    def times(self, steps: Rows) -> pd.Series:
        """The local times of some steps, or their numbers."""
        counts = self.phase + self.size * steps
        if self.unit == "number":
            is_whole = self.size % 1 == self.phase % 1 == 0
            return pd.Series(counts.astype(np.int64) if is_whole else counts.round(9))
        if self.unit == "second":
            times = pd.Series(np.round(counts * 1e6).astype("datetime64[us]"))
            if self.zone:
                times = times.dt.tz_localize("UTC").dt.tz_convert(self.zone.info)
            return times.dt.tz_localize(None)
        whole = counts.astype(np.int64)
        if self.unit == "month":
            first, following = ((whole + i).astype("M8[M]").astype("M8[D]") for i in (0, 1))
            days = np.minimum(first + (self.day - 1), following - 1)
        elif self.unit == "weekday":
            days = np.busday_offset(_FIRST_DAY, whole)
        else:
            days = whole.astype("M8[D]")
        return pd.Series(days.astype("M8[us]"))

    def text(self, step: int) -> str:
        time = self.times(np.array([step]))[0]
        if self.unit == "number":
            return str(time)
        spelling = {"second": "%Y-%m-%d %H:%M", "month": "%Y-%m"}.get(self.unit, "%Y-%m-%d")
        return str(time.strftime(spelling))

    @property
    def cycles(self) -> dict[str, float]:
        """The steps in a day, a week and a year, for those that hold two or more."""
        lengths = {name: length / self.size for name, length in _CYCLES[self.unit].items()}
        return {name: steps for name, steps in lengths.items() if steps >= 2}

    def words(self, n_steps: int = 1) -> str:
        """A number of steps as a length of time, such as "6 hours"."""
        larger = {
            "second": {"hour": HOUR, "minute": 60},
            "day": {"week": 7} if self.size % 7 == 0 else {},
            "month": {"year": 12} if self.size % 12 == 0 else {},
        }.get(self.unit, {})
        if self.unit == "number" and not self.is_yearly:
            return counted(n_steps, "step")
        length = n_steps * self.size
        noun = next((noun for noun, size in larger.items() if length % size == 0), self.unit)
        count = length / larger.get(noun, 1)
        noun = "year" if self.is_yearly else noun
        return counted(int(count), noun) if count % 1 == 0 else f"{count:g} {noun}s"


def _count(times: pd.Series, unit: Unit, in_utc: bool = False) -> Array:
    """The units since 1970. A Saturday or a Sunday lies halfway between two weekdays."""
    if unit == "number":
        return times.to_numpy(float)
    if times.dt.tz is not None:
        times = times.dt.tz_convert(None) if in_utc else times.dt.tz_localize(None)
    if unit == "second":
        return ((times - _EPOCH) / _SECOND).to_numpy(float)
    if unit == "month":
        return times.to_numpy().astype("M8[M]").astype(float)
    days = times.to_numpy().astype("M8[D]")
    if unit == "day":
        return days.astype(float)
    return np.busday_count(_FIRST_DAY, days) - 0.5 * ~np.is_busday(days)


def _intervals(counts: Array, series: Rows) -> Array:
    """Between the successive times of each series."""
    order = np.lexsort((counts, series))
    intervals = np.diff(counts[order])[np.diff(series[order]) == 0]
    return intervals[intervals > 0] if (intervals > 0).any() else np.ones(1)


def _commonest(values: Array, grain: float) -> float:
    """To the nearest `grain`. Of equally common values, the least."""
    distinct, counts = np.unique(np.round(values / grain), return_counts=True)
    return round(float(distinct[counts.argmax()] * grain), 6)
