"""Station files as weather services lay them out, brought to a row for each day or month."""

import calendar
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mlp_research.data.header import SAMPLE_ROWS
from mlp_research.data.readers import is_text, read_table, reading, table_from_frame
from mlp_research.data.table import Spelling, Table
from mlp_research.data.text import Text, is_compressed
from mlp_research.errors import UserError

from ..spec import Reading
from .columns import find_column, role_in

_MET_OFFICE_HEADER = re.compile(r"^\s*(yyyy\s+mm\s.*)\n\s*degC.*\n", re.MULTILINE | re.IGNORECASE)
# NOAA's climate indices. Their wide gaps, such as -999.9, touch the value before.
_YEAR_OF_MONTHS = re.compile(r"^ *\d{4}(?:[ -]+\d*\.\d+){12} *$", re.MULTILINE)
_MONTHS = list(calendar.month_abbr)[1:]
_SERIES = r"(?i)parameter|element|variable"
_DEGREES = r"\b\W{0,3}?\s*(-?\d+[.,]?\d*)(?![\d.,:'°]\d| ?° ?\d)"
_COORDINATES = {
    "latitude": rf"(?i)\blat(?:itude)?{_DEGREES}(?: ?°? ?([NS])\b)?",
    "longitude": rf"(?i)\blon(?:g|gitude)?{_DEGREES}(?: ?°? ?([EW])\b)?",
}
_ELEVATION = (
    r"(?i)(-?\d+(?:[.,]\d+)?) ?m(?:etres|eters)? ?a\.?m?\.?s\.?l"
    r"|\b(?:elevation|altitude)(?:\b.*=)?[:\s]+(-?\d+(?:[.,]\d+)?) ?m(?:etres|eters)?\b"
)
LIMITS = {"latitude": 90, "longitude": 360, "elevation": 9000}


def read_station_file(path: Path, spelling: Spelling) -> tuple[Table, str]:
    """The file's table, and the station's name as far as the file's own name gives it."""
    name = (path.with_suffix("") if is_compressed(path) else path).stem
    with reading(path):
        if is_text(path) and spelling.header_row is None:
            with Text.of(path, spelling).open() as file:
                head = "".join(itertools.islice(file, SAMPLE_ROWS))
                if header := _MET_OFFICE_HEADER.search(head):
                    table = _met_office(header, head + file.read(), path, spelling)
                    return table, name.removesuffix("data") or name
                if len(_YEAR_OF_MONTHS.findall(head)) > 2:
                    return _years_of_months(head + file.read(), path, spelling), name
    return read_table(path, spelling), name


def with_a_row_a_month(table: Table, reading: Reading, otherwise: str) -> Table:
    """A table that has a column for each month in long form, and any other as it is.

    Its values take their name from a column of parameters, or else are called `otherwise`.
    """
    columns = {_month_number(name): name for name in table.frame}
    if not all(months := [columns.get(number) for number in range(1, 13)]):
        return table
    order = [number for number in map(_month_number, table.frame) if number]
    if order[0] != 1 and order == [(order[0] + i - 1) % 12 + 1 for i in range(12)]:
        raise UserError(
            f"{table.origin} has years from {columns[order[0]]} to {columns[order[-1]]}, and does "
            "not say in which calendar year each month is. Give it in calendar years."
        )
    frame = table.frame.rename(
        columns={"unnamed 1": "year"} if not find_column(table, "year", reading) else {}
    )
    series = next((name for name in frame if re.fullmatch(_SERIES, name)), None)
    roles = (
        find_column(replace(table, frame=frame), role, reading)
        for role in ("year", "station", "latitude", "longitude", "elevation")
    )
    keys = list(filter(None, roles))
    frame = frame[[*keys, *filter(None, [series]), *months]]
    frame = frame.rename(columns={name: number for number, name in enumerate(months, 1)})
    long = frame.melt([*keys, *filter(None, [series])], var_name="month", value_name=otherwise)
    if series and not long.duplicated([*keys, "month", series]).any():
        long = long.pivot(index=[*keys, "month"], columns=series, values=otherwise).reset_index()
    unit = {otherwise: table.units.get(str(months[0]), "")}
    tidy = table_from_frame(long, table.origin).frame
    return replace(table, frame=tidy, units=unit, texts=frozenset(), categories=frozenset())


def _month_number(name: str) -> int:
    """Of "Sep", "Sept.", "September", "9" or "09". It is 0 for any other name."""
    name = name.casefold().rstrip(".")
    for number, full in enumerate(map(str.casefold, calendar.month_name[1:]), 1):
        if name.lstrip("0") == str(number) or (len(name) >= 3 and full.startswith(name)):
            return number
    return 0


def quantity_of(table: Table, name: str) -> str:
    """What a table of months holds, going by its file's name or title. It is rain by default."""
    return role_in(name) or role_in(table.preamble) or "precipitation"


def stated_coordinate(preamble: str, role: str) -> float | None:
    """A station that has moved lists each of its sites, the present one last."""
    if role == "elevation":
        found = [(before + after, "") for before, after in re.findall(_ELEVATION, preamble)]
    else:
        found = re.findall(_COORDINATES[role], preamble)
    if not found:
        return None
    number, side = found[-1]
    value = float(number.replace(",", ".")) * (-1 if side.upper() in {"S", "W"} else 1)
    return value if abs(value) <= LIMITS[role] else None


def _met_office(header: re.Match[str], text: str, path: Path, spelling: Spelling) -> Table:
    """The UK Met Office's historic station data. Estimated and provisional values are kept."""
    names = header[1].lower().split()
    lines = (re.sub(r"[*#$]", " ", line).split() for line in text[header.end() :].splitlines())
    # Any other line is a remark, such as "Site closed".
    rows = [cells for cells in lines if cells and cells[0][0].isdigit()]
    if names[-1] == "sun":  # The one column that some lines leave out.
        last = len(names) - 1
        rows = [row if row[last:] and row[last][0].isdigit() else [*row[:last], ""] for row in rows]
    return _table(rows, names, text[: header.start()], path, spelling)


def _years_of_months(text: str, path: Path, spelling: Spelling) -> Table:
    lines = list(re.finditer(r"(?m)^ *\d{4}[ -]+(?!\d{4} *$)(?:[-.\d]|NA).*", text))
    rows = [re.findall(r"-?[^\s-]+|-+", line[0]) for line in lines]
    rows[-1] += [""] * 12  # The present year may end early.
    # The Physical Sciences Laboratory gives the mark of a gap on a line of its own below.
    if gap := re.match(r"\s*(-?[\d.]+) *$", text[lines[-1].end() :], re.MULTILINE):
        mark = pd.to_numeric(gap[1], errors="coerce")
        rows = [["" if pd.to_numeric(c, errors="coerce") == mark else c for c in r] for r in rows]
    return _table(rows, ["year", *_MONTHS], text[: lines[0].start()], path, spelling)


def _table(
    rows: Sequence[Sequence[str]], names: list[str], preamble: str, path: Path, spelling: Spelling
) -> Table:
    for row in (row for row in rows if len(row) < len(names)):
        raise UserError(
            f"{path}: the line {' '.join(row)!r} has too few values. Write --- for a gap."
        )
    frame = pd.DataFrame([row[: len(names)] for row in rows], columns=names)
    return replace(table_from_frame(frame, str(path), spelling), preamble=preamble)
