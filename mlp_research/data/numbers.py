"""Numbers as people write them: grouped, with units or detection limits, or as times of day."""

import re

import pandas as pd
import pyarrow as pa

_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_NUMBER = {
    mark: rf"[+-]?(([1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    for mark, other in (".,", ",.")
}
WHOLE = r"0|-?[1-9]\d{0,17}"  # As Python writes an integer.
IN_HOURS = "Durations and times of day are in hours: {}."
_LIMIT = "^[<>≤≥]=? ?"
_WITH_UNIT = rf"^(.*?[0-9])[{_SPACES}]?([A-Za-zµμ°ºΩ‰][A-Za-z0-9µμ°/²³^·. -]{{0,14}})$"
_CLOCK = r"(?i)(?:(-?\d+) days?,? \+?)?(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]\.?m\.?)?"
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.*[/°º%²³‰$€£].*|[-\N{EN DASH}1]?|(0[.,]1 ?)?"
    r"([kcdmnµμuhgp]?(m[23]?|g|l|s|pa|w|wh|j|n|v|a|hz|mol|bar|b)|t|ha|ft|in(ch(es)?)?|mi|lbs?|oz"
    r"|(deg(rees?)?[ _]?)?[cefk]?|sec|min|h|hrs?|hours?|d|days?|weeks?|months?|y|yrs?|years?"
    r"|pp[mbt]|ntu|rpm|psi|mph|kph|mmhg|bpm|kcal|tonnes?|percent|count|usd|eur|gbp|y+-?m*-?d*)"
)


def is_unit(text: str) -> bool:
    return len(text) <= 24 and bool(_UNIT.fullmatch(text.strip()))


def plain(column: pd.Series) -> pd.Series | None:
    """The quick way, for a column that holds only `1234.5` and the commonest gaps."""
    try:
        is_gap = (column == "") | (column == "NA")
        return _to_float(column.mask(is_gap) if is_gap.any() else column)
    except pa.ArrowInvalid:
        return None


def fits(texts: pd.Series) -> dict[str, pd.Series]:
    """For each decimal mark, which of the texts are numbers."""
    bare = _bare(texts)
    return {mark: bare.str.fullmatch(spelling) for mark, spelling in _NUMBER.items()}


def are_numbers(texts: pd.Series) -> pd.Series:
    point, comma = fits(texts).values()
    return point | comma


def parse(texts: pd.Series, mark: str) -> pd.Series:
    digits = _bare(texts).str.replace(f"[^0-9eE+{mark}-]", "", regex=True)
    return _to_float(digits.str.replace(",", "."))


def split_marks(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The texts without their units and signs of a limit, and the units of those that had one."""
    texts = texts.str.replace(_LIMIT, "", regex=True)
    rest = texts[~are_numbers(texts)]
    rest = rest[rest.str.fullmatch(_WITH_UNIT)]
    digits = rest.str.replace(_WITH_UNIT, r"\1", regex=True)
    digits = digits[are_numbers(digits)]
    units = rest[digits.index].str.replace(_WITH_UNIT, r"\2", regex=True)
    return texts.mask(texts.index.isin(digits.index), digits), units


def unit_key(unit: str) -> str:
    """What "Day" and "days." have in common."""
    if re.fullmatch("M(W|V|J|Pa|Hz)", unit):
        return unit  # Mega, not milli.
    key = unit.casefold().replace(" ", "").rstrip(".")
    return key.removesuffix("s") if len(key) > 2 else key


def with_signed_degrees(texts: pd.Series) -> pd.Series:
    """South and west are negative."""
    texts = texts.str.replace(r"^([\d.,]+) ?°? ?[SW]$", r"-\1", regex=True)
    return texts.str.replace(r"^([\d.,]+) ?°? ?[NE]$", r"\1", regex=True)


def are_clocks(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_CLOCK)


def hours(texts: pd.Series) -> pd.Series:
    """Times of day such as "2:05 PM", and durations such as "1 days 14:05:33"."""
    codes, distinct = pd.factorize(texts)
    parts = pd.Series(distinct).str.extract(_CLOCK)
    days, whole, minutes, seconds = (parts[i].astype(float).fillna(0) for i in range(4))
    half = parts[4].astype("str").str[:1].str.lower()
    whole = whole.mask(half.notna(), whole % 12 + 12 * (half == "p"))
    total = 24 * days + whole + minutes / 60 + seconds / 3600
    return total.iloc[codes].set_axis(texts.index)


def _bare(texts: pd.Series) -> pd.Series:
    """Without what a spreadsheet's number format adds: signs of units, and (5) or 5- for -5."""
    signs = f"[{_SPACES}]?[$€£¥%][{_SPACES}]?"
    unsigned = texts.str.replace(signs, "", regex=True).str.replace("\N{MINUS SIGN}", "-")
    return unsigned.str.replace(r"^\(([^()]+)\)$|^([^-]+)-$", r"-\1\2", regex=True)


def _to_float(texts: pd.Series) -> pd.Series:
    values = pa.array(texts).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(values, index=texts.index)
