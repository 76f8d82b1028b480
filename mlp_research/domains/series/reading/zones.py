"""Clock changes. Local times are put in a zone that explains them, so that no hour is lost."""

import datetime
import zoneinfo
from collections.abc import Callable

import numpy as np
import pandas as pd

from mlp_research.data.splits import Rows

from ..clock import Zone

# Many zones change their clocks together, and any of them would do. These are the best known.
_FIRST_CHOICES = (
    "Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Chicago",
    "America/Denver", "America/Los_Angeles", "Australia/Sydney", "Pacific/Auckland",
)  # fmt: skip
_MAX_CHECKED = 200


def find_zone(local: pd.Series, offsets: pd.Series | None, series: Rows) -> Zone | None:
    """The zone whose changes the offsets follow, or whose autumns explain the doubled times."""
    if local.dtype.kind != "M":
        return None
    if offsets is not None:
        return _of_offsets(local, offsets)
    is_doubled = pd.DataFrame({"time": local, "series": series}).duplicated().to_numpy()
    doubled = local[is_doubled].drop_duplicates()
    if doubled.empty or doubled.dt.normalize().nunique() > local.dt.year.nunique():
        return None

    def explains(zone: datetime.tzinfo) -> bool:
        times = doubled.head(_MAX_CHECKED).dt.to_pydatetime()
        if not all(zone.utcoffset(time) != zone.utcoffset(time.replace(fold=1)) for time in times):
            return False
        earlier = np.ones(len(local), bool)
        return bool(local.dt.tz_localize(zone, earlier, nonexistent="NaT").notna().all())

    return _search(explains)


def in_zone(local: pd.Series, offsets: pd.Series | None, series: Rows, zone: Zone) -> pd.Series:
    """Of a time that stands twice, the row that comes first in time is from before the change."""
    if offsets is not None:
        in_utc = local - pd.to_timedelta(offsets, "s")
        return in_utc.dt.tz_localize("UTC").dt.tz_convert(zone.info)
    is_descending = (local.groupby(series).diff() < pd.Timedelta(0)).mean() > 0.75
    keys = pd.DataFrame({"time": local, "series": series})
    is_earlier = ~keys.duplicated(keep="last" if is_descending else "first")
    return local.dt.tz_localize(zone.info, is_earlier.to_numpy(), nonexistent="shift_forward")


def _of_offsets(local: pd.Series, offsets: pd.Series) -> Zone:
    by_time = offsets.set_axis(local - pd.to_timedelta(offsets, "s")).sort_index()
    fixed = Zone(offset=int(by_time.iloc[0]))
    # The rows on either side of each change.
    around = by_time[(by_time.diff().fillna(0) != 0) | (by_time.diff(-1).fillna(0) != 0)]
    times = around.head(_MAX_CHECKED).tz_localize("UTC")

    def explains(zone: datetime.tzinfo) -> bool:
        return all(t.astimezone(zone).utcoffset().total_seconds() == s for t, s in times.items())

    return (_search(explains) if len(times) else None) or fixed


def _search(explains: Callable[[zoneinfo.ZoneInfo], bool]) -> Zone | None:
    known = zoneinfo.available_timezones()
    names = [*(name for name in _FIRST_CHOICES if name in known), *sorted(known)]
    return next((Zone(name) for name in names if explains(zoneinfo.ZoneInfo(name))), None)
