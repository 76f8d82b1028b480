"""Which column of a station's table is which, and in what unit."""

import itertools
import re

from mlp_research.data.table import Table
from mlp_research.errors import UserError

from ..spec import Reading, Role
from . import units

_TEMPERATURE = "(air)?(t|temp|temperature|t2m)"
_HUMIDITY = "(rel|relative)?(humidity|hum)|rhum|rh|hurs"
# The heights and units that follow the names of Penman-Monteith's inputs.
_UNIT = (
    r"(\d+m?(mean)?|[mk]?j|k?wh?|c?m2|[hk]?pa|mb|kmh?|[km]ph|ms|knots?|kts?|hours|hrs|percent|pct)*"
)
# Matched against a column's name without its case, punctuation and unit. The names of the
# German weather service begin with "mo" for months, and end in "k" for days.
_NAMES: dict[Role, str] = {
    "station": "(stations?|site|stn)(name|id|code)?|staid",
    "latitude": "(lat|latitude)(n|north)?",
    "longitude": "(lon|long|longitude)(e|east)?",
    "elevation": "(elev|elevation|alt|altitude|orog|orography)(masl|asl|ft|feet|met(re|er)s)?",
    "date": "date|(valid)?time|datetime|timestamp|period|yearmonth|yyyymm(dd)?|messdatum(beginn)?",
    "year": "year|yr|yyyy",
    "month": "month(name)?|mon|mo|mm|seas",
    "day": "day|dy|dd",
    "day_of_year": "doy|dayyear|[yj]day|julian",
    "precipitation": "p|pr|pre|pcp|ppt|prcp|prec|precip|precipitation|rain|rainfall|rr|tp"
    "|prectot(corr)?|morr|rsk?",
    "tmean": f"(mean|avg|average)?{_TEMPERATURE}(mean|avg|ave|average|med)?|tas|tg|tm|tmp|mott|tmk",
    "tmax": f"max(imum)?{_TEMPERATURE}|{_TEMPERATURE}max(imum)?|tasmax|tx|tmx|motx|txk",
    "tmin": f"min(imum)?{_TEMPERATURE}|{_TEMPERATURE}min(imum)?|tasmin|tn|tmn|motn|tnk",
    "radiation": "((solar|global|shortwave)?(radiation|rad)(sum)?|solar|srad|rsds|rs(?=mj|w)"
    f"|allskysfcswdwn){_UNIT}",
    "sunshine": f"(sun|sunshine|tsun|sund|ssd|sdk|mosd)(duration)?(min|minutes)?{_UNIT}",
    "vapour_pressure": f"((actual)?vapou?r(pressure)?|vap|vp|ea){_UNIT}",
    "dewpoint": f"(dew(point)?{_TEMPERATURE}?|tdew|td|t2mdew|d2m|tdps)(mean)?{_UNIT}",
    "humidity_max": f"(({_HUMIDITY})max|max({_HUMIDITY})){_UNIT}",
    "humidity_min": f"(({_HUMIDITY})min|min({_HUMIDITY})){_UNIT}",
    "humidity": f"((mean|avg)?({_HUMIDITY})(mean|avg)?|upm){_UNIT}",
    "wind": f"((mean|avg)?wind(speed)?(mean|avg)?|ws|wspd|u2|awnd|sfcwind|si10){_UNIT}",
}
WEATHER: tuple[Role, ...] = ("precipitation", "tmax", "tmin", "tmean")
_FILLERS = {"total", "sum", "monthly", "daily", "month", *units.WORDS}


def find_column(table: Table, role: Role, reading: Reading) -> str | None:
    """The column that the user named for `role`, or else the one with a usual name for it."""
    if role in reading.columns:
        return table.require(reading.columns[role], f"named as the {role}")
    taken = {table.find(name) for name in [*reading.columns.values(), *reading.predictors]}
    found = [c for c in table.frame if c not in taken and is_named_as(c, role)]
    if [name.casefold() for name in sorted(found)] == ["prectotcorr", "prectotcorr_sum"]:
        return max(found)  # NASA POWER gives the same rain as a rate and as a total.
    if len(found) > 1 and role not in {"station", "date"}:
        raise UserError(
            f"{table.origin}: both {found[0]!r} and {found[1]!r} could be the {role}. "
            f"{how_to_name(role)}"
        )
    # Several names for one station agree, and a date column tells more than a time of day.
    return min(found, key=lambda name: _bare(name) == "time", default=None)


def require_column(table: Table, role: Role, reading: Reading, hint: str = "") -> str:
    if (name := find_column(table, role, reading)) is None:
        raise UserError(
            f"{table.origin} has no {role} column among {', '.join(table.frame.columns[:12])}. "
            f"{how_to_name(role)} {hint}".strip()
        )
    return name


def is_named_as(name: str, role: Role) -> bool:
    return bool(re.fullmatch(_NAMES[role], _bare(name)))


def how_to_name(role: Role) -> str:
    return f'Name it with data.columns = {{ {role} = "NAME" }} or --column {role}=NAME.'


def role_in(text: str) -> Role | None:
    """The one quantity that a file's name or title speaks of, if it speaks of only one."""
    said = [word for word in units.words(text) if len(word) > 1]
    pairs = [first + second for first, second in itertools.pairwise(said)]
    for phrases in pairs, said:
        roles = [r for r in WEATHER if any(re.fullmatch(_NAMES[r], phrase) for phrase in phrases)]
        if roles:
            return roles[0] if len(roles) == 1 else None
    return None


def without_roles(name: str) -> str:
    """What "oxford_rain" and "Oxford temp" have in common."""
    kept = (word for word in re.split(r"[\W_]+", name) if not role_in(word))
    return "_".join(filter(None, kept))


def _bare(name: str) -> str:
    first, *rest = units.words(name) or [""]
    if first == "year" and rest == ["month"]:
        return "yearmonth"
    kept = "".join(word for word in rest if word not in _FILLERS)
    return kept if kept and first in {"total", "monthly", "daily"} else first + kept
