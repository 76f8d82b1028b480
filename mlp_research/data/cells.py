"""What the text in a table's cells means: numbers, dates, labels and gaps."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from mlp_research.data.readers import Table
from mlp_research.errors import UserError
from mlp_research.study.section import Section

T = TypeVar("T")
DecimalMark = Literal[".", ","]

_GAPS = ["", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "nat"]
# These can be real labels, but never numbers or dates.
_GAPS_IN_NUMBERS = [
    *_GAPS, "none", "missing", ".", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}",
    "#div/0!", "#value!", "#num!", "inf", "-inf", "infinity", "-infinity",
]  # fmt: skip
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_NUMBER = {
    mark: rf"[+-]?(([1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    for mark, other in (".,", ",.")
}
_DECIMAL = r"-?\d+\.(\d\d?|\d{4,})"  # Which no thousands separator could give.
_CLOCK = r"(,?[ T]\d{1,2}:\d\d.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_YEAR_FIRST = rf"\d{{4}}([-/](0[1-9]|1[0-2])|[-/.]\d\d?[-/.]\d\d?{_CLOCK})"
_YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.](\d{{4}}|\d\d){_CLOCK}"
_NAMED_MONTH = rf"(\d\d?[-. ]+{_MONTH}[-, ]+(\d\d)?|{_MONTH}[- ](\d\d?,? )?\d\d)\d\d{_CLOCK}"
_DATE = f"({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH})"


class Spelling(Section):
    """The keys of `[data]` that settle what a table's file leaves open."""

    sheet: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Cells:
    """Reads a table's columns as numbers, dates or labels, and refuses to guess.

    `decimal` and `day_first` settle only what the table itself leaves ambiguous.
    """

    table: Table
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    offers_types: bool = True  # Whether the study has a `data.types` that messages can suggest.
    survey: "Survey | None" = None  # If the table is only a part of its file.

    def kind(self, name: str) -> Literal["number", "date", "category"]:
        """What most of a column holds. Reading it as that finds the cells that do not fit."""
        column = self.table.frame[name]
        if column.dtype.kind in "iufM":
            return "date" if column.dtype.kind == "M" else "number"
        if _plain_numbers(column) is not None:
            return "number"
        counts = _without_gaps(column).value_counts()
        texts = counts.index.to_series()
        if counts.empty:
            # Marks such as "none" and "-" are labels when they are all there is.
            return "category"
        if _mostly(counts, _spelt_as_number(texts, ".") | _spelt_as_number(texts, ",")):
            return "number"
        return "date" if _mostly(counts, texts.str.fullmatch(_DATE)) else "category"

    def numbers(self, name: str) -> pd.Series:
        """The column as float64, with NaN for gaps and infinities."""
        column = self.table.frame[name]
        if column.dtype.kind in "iuf":
            values = column.astype("float64")
        else:
            values = self._parse_numbers(name, column.astype("str").fillna(""))
        return values.where(np.isfinite(values))

    def dates(self, name: str) -> pd.Series:
        """The column as datetimes, in UTC if it has time zones, with NaT for gaps."""
        column = self.table.frame[name]
        if column.dtype.kind == "M":
            return pd.to_datetime(column, utc=True).dt.tz_localize(None)
        # Each spelling is parsed once, under the first row that has it.
        column = column.astype("str").fillna("")
        codes, first = pd.factorize(column)[0], column.drop_duplicates()
        texts = _without_gaps(first)
        self._refuse(name, texts, ~texts.str.fullmatch(_DATE), "a date")
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if len(rest := texts[dates.isna()]):
            day_first = self._is_day_first(name, rest[rest.str.fullmatch(_YEAR_LAST)])
            other = pd.to_datetime(
                rest, format="mixed", dayfirst=day_first, utc=True, errors="coerce"
            )
            self._refuse(name, rest, other.isna(), "a date")
            dates = pd.concat([dates.dropna(), other])
        return dates.dt.tz_localize(None).reindex(first.index).iloc[codes].set_axis(column.index)

    def labels(self, name: str) -> pd.Series:
        """The column as text, with NaN for gaps. 3 and 3.0 are the same label."""
        codes, distinct = pd.factorize(self.table.frame[name], use_na_sentinel=False)
        texts = pd.Series(distinct).astype("str").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        return texts.mask(texts.str.lower().isin(_GAPS)).take(codes).reset_index(drop=True)

    def _parse_numbers(self, name: str, column: pd.Series) -> pd.Series:
        plain = _plain_numbers(column)
        presumed = "," if self.table.has_semicolons else "."
        if plain is not None and (self.decimal_mark or presumed) == ".":
            return plain
        texts = _without_gaps(column)
        fits = {mark: _spelt_as_number(texts, mark) for mark in _NUMBER}
        mark = max(fits, key=lambda mark: fits[mark].sum())
        self._refuse(name, texts, ~fits[mark], "a number")
        if all(fit.all() for fit in fits.values()) and (unsure := texts.str.contains("[.,]")).any():
            if self.decimal_mark is None:
                raise UserError(
                    f"{self._place(name, texts[unsure])} could have a decimal mark or a thousands "
                    'separator. Name the decimal mark: data.decimal = "." or ",".'
                )
            mark = self.decimal_mark
        digits = _bare(texts).str.replace(f"[^0-9eE+{mark}-]", "", regex=True)
        return _to_float(digits.str.replace(",", ".")).reindex(column.index)

    @functools.cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark that the file's unambiguous numbers use, else the one that was given."""
        n_rows = max(20, 100_000 // self.table.frame.shape[1])
        columns = [c for _, c in self.table.frame.items() if c.dtype.kind == "O"]
        texts = pd.concat([pd.Series([], dtype="str"), *(c.head(n_rows) for c in columns)])
        texts = texts[texts.str.contains("[.,]")]
        if not texts.str.contains(",", regex=False).any() and (texts.str.fullmatch(_DECIMAL)).any():
            return "."  # The usual case, at a fraction of the cost.
        point, comma = _spelt_as_number(texts, "."), _spelt_as_number(texts, ",")
        n_point, n_comma = (point & ~comma).sum(), (comma & ~point).sum()
        if n_point != n_comma:
            return "." if n_point > n_comma else ","
        is_wanted = self.survey and any(c.str.contains(r"\d[.,]\d").any() for c in columns)
        return (self.survey.decimal_mark if self.survey and is_wanted else None) or self.decimal

    def day_order(self, name: str) -> bool | None:
        """Whether a column's dates have the day first, if any of them shows it."""
        if self.table.frame[name].dtype.kind == "M":
            return None
        texts = self.table.frame[name].drop_duplicates().astype("str").fillna("")
        first, second = _leading_numbers(texts[texts.str.fullmatch(_YEAR_LAST)])
        return True if (first > 12).any() else False if (second > 12).any() else None

    def _is_day_first(self, name: str, texts: pd.Series) -> bool:
        first, second = _leading_numbers(texts)
        if (first > 12).any():
            self._refuse(name, texts, second > 12, "a day-first date like the others")
            return True
        if (second > 12).any() or (first == second).all():
            return False
        if self.survey and (shown := self.survey.day_order(name)) is not None:
            return shown
        if self.day_first is not None:
            return self.day_first
        if texts.str.contains(r"^\d+\.").all():
            return True  # Dotted dates put the day first wherever they are used.
        raise UserError(
            f"{self._place(name, texts[first != second])} could have the day or the month first. "
            "Set data.day_first = true or false, or write dates as YYYY-MM-DD."
        )

    def _refuse(self, name: str, texts: pd.Series, wrong: pd.Series, expected: str) -> None:
        if wrong.any():
            retype = f'; if the column holds labels, set data.types = {{ "{name}" = "category" }}'
            raise UserError(
                f"{self._place(name, texts[wrong])} is not {expected}. "
                f"Correct or empty the cell{retype if self.offers_types else ''}."
            )

    def _place(self, name: str, texts: pd.Series) -> str:
        row = self.table.first_row + texts.index[0] + 1
        return f"{self.table.origin}, column {name!r}, data row {row}: {texts.iloc[0]!r}"


class Survey:
    """What a whole file shows of its spelling. It is read again only if a part leaves doubt."""

    def __init__(self, parts: Callable[[], Iterator[Table]]) -> None:
        self._parts = parts
        self.day_order = functools.cache(lambda name: self._first(lambda c: c.day_order(name)))

    @functools.cached_property
    def decimal_mark(self) -> DecimalMark | None:
        return self._first(lambda cells: cells.decimal_mark)

    def _first(self, ask: Callable[[Cells], T | None]) -> T | None:
        answers = (ask(Cells(table)) for table in self._parts())
        return next((answer for answer in answers if answer is not None), None)


def _leading_numbers(texts: pd.Series) -> np.ndarray:
    return texts.str.extract(r"^(\d+)\D(\d+)").astype(int).to_numpy().T


def _to_float(texts: pd.Series) -> pd.Series:
    values = pa.array(texts).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(values, index=texts.index)


def _plain_numbers(column: pd.Series) -> pd.Series | None:
    """The quick way, for a column that holds only `1234.5` and the commonest gaps."""
    try:
        return _to_float(column.mask(column.isin(["", "NA"])))
    except pa.ArrowInvalid:
        return None


def _without_gaps(column: pd.Series) -> pd.Series:
    return column[~column.str.lower().isin(_GAPS_IN_NUMBERS)]


def _bare(texts: pd.Series) -> pd.Series:
    """Without what a spreadsheet's number format adds: signs of units, and (5) or 5- for -5."""
    signs = f"[{_SPACES}]?[$€£¥%][{_SPACES}]?"
    plain = texts.str.replace(signs, "", regex=True).str.replace("\N{MINUS SIGN}", "-")
    return plain.str.replace(r"^\(([^()]+)\)$|^([^-]+)-$", r"-\1\2", regex=True)


def _spelt_as_number(texts: pd.Series, mark: str) -> pd.Series:
    return _bare(texts).str.fullmatch(_NUMBER[mark])


def _mostly(counts: pd.Series, fits: pd.Series) -> bool:
    """Whether the values that do not fit look like strays, not like labels among labels."""
    n_fit, n_other = counts[fits].sum(), counts[~fits].sum()
    are_few = n_fit >= 19 * n_other or (n_other == 1 and n_fit > 3)
    # A mark such as "<0.1" may well fill most of a column of measurements.
    are_alike = fits.sum() > 3 * (~fits).sum() and (n_fit >= n_other or fits.sum() >= 10)
    return bool(are_few or are_alike)
