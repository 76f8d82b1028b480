"""The units of weather, as columns' names and files' headers give them."""

import math
import re
import unicodedata

from mlp_research.data.table import Table

_PARTS = {"tenths": "0.1", "hundredths": "0.01"}
TO_MM = {
    part + unit: float(part or 1) * size
    for unit, size in {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}.items()
    for part in ["", *_PARTS.values()]
}
TO_CELSIUS = {"C": (0.0, 1.0), "0.1C": (0.0, 0.1), "F": (32.0, 5 / 9), "K": (273.15, 1.0)}
IN_A_DAY = {"day": 1, "h": 24, "s": 86_400}
# For Penman-Monteith's inputs: each unit's pattern and size. A record's own unit comes first.
OTHERS = {
    "radiation": {
        "MJ/m² a day": ("mj.*", 1.0),
        "kWh/m² a day": ("kw ?h.*", 3.6),
        "kJ/m² a day": ("kj.*", 1e-3),
        "J/cm² a day": ("j ?cm ?2", 1e-2),
        "J/m² a day": ("j ?m ?2", 1e-6),
        "W/m²": ("w ?m ?2", 0.0864),
    },
    "sunshine": {
        "hours": ("h|hrs?|hours?", 1.0),
        "minutes": ("min|minutes", 1 / 60),
        "seconds": ("s|sec|seconds", 1 / 3600),
    },
    "vapour_pressure": {"kPa": ("kpa", 1.0), "hPa": ("hpa|mb|mbar", 0.1), "Pa": ("pa", 1e-3)},
    "humidity": {"%": ("percent|pct", 1.0), "fractions": ("fraction|^1$", 100.0)},
    "wind": {
        "m/s": ("m ?(per )?s|mps", 1.0),
        "km/h": ("km ?(per )?(h|hr|hour)|kph", 1 / 3.6),
        "km/day": ("km ?(per )?(d|day)", 1 / 86.4),
        "knots": ("knots?|kts?|kn", 1852 / 3600),
        "mph": ("mph", 0.44704),
    },
}

_DEPTHS = {"mm": "mm", "cm": "cm", "m": "m", "in": "in", "inch": "in", "inches": "in"}
_TEMPERATURES = {
    word: name[0].upper()
    for name in ("celsius", "fahrenheit", "kelvin")
    for word in (name, name[0], f"deg{name[0]}", f"o{name[0]}")
}
_PERIODS = {"day": "day", "d": "day", "h": "h", "hr": "h", "hour": "h", "s": "s", "sec": "s"}
_RESPELT = {
    r"(?<![\d.])(0[.,]1|1/10)(?!\d)|tenths?": " tenths ",
    r"(?<![\d.])(0[.,]01|1/100)(?!\d)": " hundredths ",
    r"kg\W*m\W*2|millimet(er|re)s?": " mm ",  # A litre of water weighs a kilogram.
    r"(?<![a-z])(mm|in)(?:per)?(day|d)(?![a-z])": r"\1 \2",
    r"(?<![a-z])([dhs]|day|hr)\W+1(?!\d)": r"\1",  # As in "mm d-1".
}
WORDS = {
    *_DEPTHS,
    *_TEMPERATURES,
    *_PERIODS,
    *_PARTS,
    "of",
    "a",
    "deg",
    "degree",
    "degrees",
    "per",
}


def words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    for spelling, plain in _RESPELT.items():
        text = re.sub(spelling, plain, text)
    return re.findall(r"[a-z0-9]+", text)


def stated_depth(table: Table, name: str) -> str | None:
    """A key of `TO_MM`, followed for a rate by a slash and a key of `IN_A_DAY`."""
    if name.casefold().endswith("corr_sum"):
        return "mm"  # NASA POWER's monthly totals, which some of its headers call mm/day.
    # A title such as "Monthly rainfall (inches)", or a line such as "Units: inches".
    titled = r"(?im)\b(?:rain\w*|precip\w*|units?)\b[^\n(:]*?(?:[(:]|\bin\b)([^\n),;]*)"
    titles = [
        title for title in map(words, re.findall(titled, table.preamble)) if set(title) <= WORDS
    ]
    for said in [*_statements(table, name), *titles]:
        for position in reversed(range(len(said))):
            if depth := _DEPTHS.get(said[position]):
                after = [word for word in said[position + 1 :] if word != "per"]
                period = _PERIODS.get(after[0]) if after else None
                part = next(filter(None, map(_PARTS.get, said)), "")
                return part + depth + (f"/{period}" if period else "")
    return None


def stated_temperature(table: Table, name: str) -> str | None:
    """A key of `TO_CELSIUS`."""
    for said in _statements(table, name):
        if unit := next(filter(None, map(_TEMPERATURES.get, reversed(said))), None):
            return "0.1C" if unit == "C" and "tenths" in said else unit
    return None


def stated_other(table: Table, name: str, quantity: str) -> tuple[str, float] | None:
    """A unit of `OTHERS[quantity]` and its size."""
    for said in _statements(table, name):
        for unit, (pattern, size) in OTHERS[quantity].items():
            if re.search(rf"\b({pattern})\b", " ".join(said)):
                return (f"0.1 {unit}", size / 10) if "tenths" in said else (unit, size)
    return None


def stated_height(name: str) -> float | None:
    """The anemometer's, in metres, from a name such as wind_10m. CF's and ERA5's are at 10 m."""
    if name.casefold() in {"sfcwind", "si10"}:
        return 10.0
    found = re.search(r"(?i)(?<![\d.,])([1-9]\d?) ?m(?![a-z/]| s)|^u_?(2)(?!\d)", name)
    return float(found[1] or found[2]) if found else None


def to_two_metres(height: float) -> float:
    """What turns a wind speed at `height` into that at 2 m: FAO 56, equation 47."""
    return 1.0 if height == 2 else 4.87 / math.log(67.8 * height - 5.42)


def _statements(table: Table, name: str) -> list[list[str]]:
    """What the column's name says of it, then the row of units, then the lines above the header."""
    described = rf"(?m)(?:^|[-#\d] ){re.escape(name)}\b.*?(?:\((.*?)\)\s*$|\bin (.*))"
    above = [" ".join(found) for found in re.findall(described, table.preamble)]
    return [words(name)[1:], *map(words, [table.units.get(name, ""), *above])]
