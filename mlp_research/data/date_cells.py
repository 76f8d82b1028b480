"""A column of text as dates, asking for a key where their order or century is in doubt."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mlp_research.data import dates
from mlp_research.data.table import as_text
from mlp_research.errors import UserError

if TYPE_CHECKING:
    from mlp_research.data.cells import Cells


def fits_date_format(cells: "Cells", name: str) -> bool:
    if not (spelling := cells.table.spelling.date_format):
        return False
    top = cells.without_gaps(as_text(cells.table.frame[name].head(1000)))
    # Digits alone fit a format such as "%Y%m%d" only at its full width.
    is_short = top.str.isdigit() & (top.str.len() < len(spelling.replace("%Y", "YYYY")))
    return bool((dates.parse(top, spelling).notna() & ~is_short).mean() > 0.9)


def parse_dates(
    cells: "Cells", name: str, texts: pd.Series, in_utc: bool, first_year: int | None
) -> pd.Series:
    spelling, parts = cells.table.spelling, []
    is_day_over = texts.str.contains("[ T]24:00")
    texts = dates.without_zone(texts, keeps_offset=in_utc)
    texts = (
        texts.str.replace("([ T])24:00", r"\g<1>00:00", regex=True) if is_day_over.any() else texts
    )
    if given := spelling.date_format:
        local = re.sub(" ?%Z" if in_utc else " ?%[zZ]|Z$", "", given)
        parts.append(dates.parse_given(texts, local, first_year).dropna())
        texts = texts.drop(parts[0].index)
    are_dates = dates.are_dates(texts)
    parts.append(dates.parse(texts[are_dates], "ISO8601").dropna())
    texts = texts.drop(parts[-1].index)
    if given and spelling.is_binding:
        cells.refuse(name, texts, texts.notna(), f'a date with data.date_format = "{given}"')
    cells.refuse(name, texts, ~are_dates[texts.index], "a date")
    if len(texts):
        if first_year is None and dates.are_doubtful(years := dates.short_years(texts)):
            raise UserError(
                f"{cells.place(name, texts[years.index])} has a year of two digits, which "
                "leaves its date in doubt. Write years of four digits, or set "
                'data.date_format, such as "%d/%m/%y": the years are then taken to span as '
                "short a time as they can."
            )
        full = dates.with_full_years(texts, first_year)
        parts.append(dates.parse(full, "mixed", _is_day_first(cells, name, texts)))
        cells.refuse(name, texts, parts[-1].isna(), "a date")
    parsed = pd.concat([part for part in parts if len(part)] or parts[-1:])
    return parsed.mask(is_day_over[parsed.index], parsed + np.timedelta64(1, "D"))


def _is_day_first(cells: "Cells", name: str, texts: pd.Series) -> bool:
    spelling = cells.table.spelling
    texts, first, second = dates.numbered(texts)
    if spelling.day_first is not None and spelling.is_binding:
        expected = f"a date with data.day_first = {str(spelling.day_first).lower()}"
        cells.refuse(name, texts, (second if spelling.day_first else first) > 12, expected)
        return spelling.day_first
    if (first > 12).any():
        cells.refuse(name, texts, second > 12, "a day-first date like the others")
        return True
    if (second > 12).any() or (first == second).all():
        return False
    if cells.survey and (shown := cells.survey.day_order(name)) is not None:
        return shown
    if spelling.day_first is not None:
        return spelling.day_first
    if texts.str.contains(r"^\d+\.").all():
        return True  # Dotted dates put the day first wherever they are used.
    raise UserError(
        f"{cells.place(name, texts[first != second])} could have the day or the month first. "
        "Set data.day_first = true or false, or write dates as YYYY-MM-DD."
    )
