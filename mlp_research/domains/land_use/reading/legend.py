"""The classes: their codes in the files, their names and their colours."""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.errors import UserError, suggest

NODATA = 255  # In memory, a map holds each class's position in the legend, or this.
MAX_CLASSES = 64
MAX_CODE = 65534

# Okabe and Ito's colours, then Tol's muted ones.
PALETTE = [
    "#009E73", "#D55E00", "#F0E442", "#0072B2", "#CC79A7", "#56B4E9", "#E69F00", "#332288",
    "#999933", "#882255", "#44AA99", "#DDCC77", "#117733", "#AA4499", "#88CCEE", "#661100",
]  # fmt: skip
_USUAL = {
    "forest|wood|tree": "#009E73",
    "built|urban|settle|develop": "#D55E00",
    "crop|agri|farm|arable": "#F0E442",
    "water|lake|river": "#0072B2",
}
_HEADERS = {
    "code": ["code", "value", "gridcode", "id", "class"],
    "name": ["name", "label", "class name", "class_name", "description", "class"],
    "colour": ["colour", "color"],
}

Entries = dict[int, tuple[str, str]]  # By code, a name and a colour that may be empty.


@dataclass(frozen=True)
class Legend:
    codes: list[int]
    names: list[str]
    colours: list[str]

    @classmethod
    def of(cls, codes: Sequence[int], entries: Entries, embedded: Mapping[int, str]) -> Self:
        """Colours come from the user's legend, or the map's own table, or the name's meaning."""
        names = [entries[code][0] if entries else f"Class {code}" for code in codes]
        colours = [entries.get(c, ("", ""))[1] or embedded.get(c, "") for c in codes]
        for pattern, colour in _USUAL.items():
            fits = (i for i, name in enumerate(names) if re.match(pattern, name, re.IGNORECASE))
            if (first := next(fits, None)) is not None:
                colours[first] = colours[first] or colour
        spare = itertools.cycle([c for c in PALETTE if c not in colours] or PALETTE)
        return cls(list(codes), names, [colour or next(spare) for colour in colours])

    def __len__(self) -> int:
        return len(self.codes)

    def find(self, label: str, where: str) -> int:
        """The position of the class with this name or code."""
        for spellings in ([*map(_folded, self.names)], list(map(str, self.codes))):
            if (wanted := _folded(label)) in spellings:
                return spellings.index(wanted)
        raise UserError(f"{where}: the maps have no class {label!r}. {suggest(label, self.names)}")


def read_legend(table: Table) -> Entries:
    """From columns of codes, names and perhaps colours such as #1B7837."""
    columns: dict[str, str] = {}
    for role, headers in _HEADERS.items():
        found = (name for name in map(table.find, headers) if name not in columns.values())
        if name := next(filter(None, found), None):
            columns[role] = name
        elif role != "colour":
            raise UserError(f"{table.origin} has no column {role!r}. Head it: code, name, colour.")
    cells = Cells(table, offers_types=False)
    colours = table.frame[columns["colour"]] if "colour" in columns else [""] * len(table.frame)
    codes = [f"{code:g}" for code in cells.numbers(columns["code"])]
    names = table.frame[columns["name"]].astype("str").fillna("")
    return check_entries(list(zip(codes, names, map(str, colours), strict=True)), table.origin)


def check_entries(rows: Sequence[tuple[str, str, str]], where: str) -> Entries:
    entries: Entries = {}
    for code, name, colour in rows:
        if re.fullmatch(r"no.?data", name, re.IGNORECASE):
            continue
        if not code.isdecimal() or int(code) > MAX_CODE or not name:
            raise UserError(
                f"{where}: {code} = {name!r} is no class. "
                f"Give each a whole code from 0 to {MAX_CODE}, and a name."
            )
        if int(code) in entries:
            raise UserError(f"{where}: {code} = {name!r} repeats a code. Change it.")
        if not re.fullmatch(r"(#[0-9a-fA-F]{6})?", colour):
            raise UserError(f"{where}: {colour!r} is no colour. Write it like #1B7837.")
        entries[int(code)] = (name, colour)
    return entries


def merged_codes(entries: Entries) -> dict[int, int]:
    """Codes of one name are one class. This gives the lowest of them for each of the others."""
    lowest: dict[str, int] = {}
    kept = {code: lowest.setdefault(_folded(entries[code][0]), code) for code in sorted(entries)}
    return {code: own for code, own in kept.items() if own != code}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
