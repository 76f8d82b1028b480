"""A column of text as numbers, refusing one whose cells disagree on mark, unit or currency."""

import re
from typing import TYPE_CHECKING

import pandas as pd

from mlp_research.data import numbers
from mlp_research.errors import UserError

if TYPE_CHECKING:
    from mlp_research.data.cells import Cells

_TRUTH = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


def parse_numbers(cells: "Cells", name: str, column: pd.Series) -> pd.Series:
    written = texts = cells.without_gaps(column).replace(_TRUTH)
    _keep_sign(cells, name, written)
    if re.search("(?i)lat|lon", name):
        written = texts = numbers.with_signed_degrees(texts)
    fits = numbers.fits(texts)
    is_marked = not any(fit.all() for fit in fits.values())
    if is_marked:
        if (are_clocks := numbers.are_clocks(texts)).mean() > 0.5:
            cells.refuse(name, texts, ~are_clocks, "a time")
            cells.note(name, numbers.IN_HOURS)
            return numbers.hours(texts).reindex(column.index)
        texts, units = numbers.split_marks(texts)
        _keep_unit(cells, name, units, written)
        fits = numbers.fits(texts)
    values = numbers.parse(texts, _mark(cells, name, written, fits))
    if is_marked and written.str.contains("^[<>≤≥]").any():
        cells.note(
            name,
            "In {}, a value below a limit (<x) is read as half of it, and one above (>x) as x.",
        )
        values = values.mask(written.str.contains("^[<≤]") & (values > 0), values / 2)
    return values.reindex(column.index)


def _mark(cells: "Cells", name: str, texts: pd.Series, fits: dict[str, pd.Series]) -> str:
    spelling = cells.table.spelling
    if spelling.decimal and spelling.is_binding:
        expected = f'a number with data.decimal = "{spelling.decimal}"'
        cells.refuse(name, texts, ~fits[spelling.decimal], expected)
        return spelling.decimal
    mark = max(fits, key=lambda mark: fits[mark].sum())
    cells.refuse(name, texts, ~fits[mark], "a number")
    if (
        all(fit.all() for fit in fits.values())
        and (unsure := texts.str.contains(r"\d[.,]\d")).any()
    ):
        if cells.decimal_mark is None:
            raise UserError(
                f"{cells.place(name, texts[unsure])} could have a decimal mark or a thousands "
                'separator. Name the decimal mark: data.decimal = "." or ",".'
            )
        return cells.decimal_mark
    return mark


def _keep_sign(cells: "Cells", name: str, texts: pd.Series) -> None:
    """Refuse a second currency, and fractions among percentages."""
    signed = texts[texts.str.contains("[$€£¥%]")]
    signs = signed.str.replace("[^$€£¥%]", "", regex=True)
    for row, sign in signs.drop_duplicates().items():
        first = cells.units.setdefault(name, sign)
        cells.refuse(name, texts, (texts.index == row) & (sign != first), f"in {first}")
    if (signs == "%").any():
        fractions = texts.str.fullmatch(r"0?[.,]\d+")
        cells.refuse(name, texts, fractions, "a percentage like the others")


def _keep_unit(cells: "Cells", name: str, units: pd.Series, written: pd.Series) -> None:
    """Refuse a second unit. A column with few units among bare numbers has stray words."""
    for row, unit in units.drop_duplicates().items():
        if name not in cells.units and len(units) < len(written) / 2:
            cells.refuse(name, written, written.index.to_series() == row, "a number")
        if numbers.unit_key(unit) != numbers.unit_key(cells.units.setdefault(name, unit)):
            raise UserError(
                f"{cells.place(name, written[[row]])} is not in {cells.units[name]}, as the "
                "column's other values are. Give all of them in one unit."
            )
        cells.note(f"{name} ({cells.units[name]})", "Read as numbers without their units: {}.")
