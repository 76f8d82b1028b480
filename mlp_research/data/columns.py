"""Column types: inferred once from a training table, then imposed on every later one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells, ColumnType
from mlp_research.data.gaps import Span
from mlp_research.data.table import Spelling, Usual, folded
from mlp_research.errors import UserError

_ID_NAME = r"(?i:(.*[\W_])?(id|uuid|guid|pid)|index|rownames|row|unnamed.*)|.*[a-z](Id|ID)"
# What pandas and R call an index that was saved without a name.
_INDEX_NAME = r"unnamed 1|Unnamed: 0(\.\d+)*|\.\.\.1|__index_level_0__"
_RESET_INDEX_NAME = r"index|level_0"
_SHORT_WORDS = {"y", "n", "no", "m", "f", "t", "ok"}


@dataclass(frozen=True)
class Column:
    """All that reading a column needs, so that a row's values never depend on other rows."""

    name: str
    kind: ColumnType
    labels: Sequence[str] = ()  # A category's spellings, to which later files are matched.
    span: Span | None = None  # Of its numbers. A code such as -999 far outside it is a gap.
    unit: str | None = None  # That its cells named.
    first_year: int | None = None  # The earliest that a year of two digits can stand for.
    in_utc: bool = True  # Whether the parts of its dates are UTC's, not the local clock's.
    is_empty: bool = False  # So nothing was learnt from it, and later values do not matter.


def describe_column(cells: Cells, name: str, kind: ColumnType) -> Column:
    """The column as its training table has it. Of its labels, "Yes" and "yes" are one."""
    if kind == "number":
        values = cells.numbers(name)
        if values.isna().all():
            cells.note(name, "Empty, and so of no use to any model: {}.")
            return Column(name, kind, is_empty=True)
        return Column(name, kind, span=cells.span(values), unit=cells.units.get(name))
    if kind == "date":
        years = cells.dates(name).dt.year.dropna()
        is_short = len(years) and np.ptp(years) < 100
        first_year = int(years.min() - (99 - np.ptp(years)) // 2) if is_short else None
        return Column(name, kind, first_year=first_year, in_utc=False, is_empty=years.empty)
    spellings: dict[str, str] = {}
    for label in cells.labels(name).value_counts().index:
        plain = folded(label)
        # In short codes, such as the genotypes Aa and AA, case carries the meaning.
        key = plain if len(label) > 2 or plain in _SHORT_WORDS else label
        spellings.setdefault(key, label)
    return Column(name, kind, sorted(spellings.values(), key=lambda s: (s.casefold(), s)))


def usual_spelling(spec: Spelling, cells: Cells, columns: Sequence[Column]) -> Usual:
    """The study's keys on spelling, with what its table shows where it gives none."""
    orders = {cells.day_order(column.name) for column in columns if column.kind == "date"} - {None}
    shown = {"decimal": cells.decimal_mark, "day_first": orders.pop() if len(orders) == 1 else None}
    given = spec.model_dump(include=set(Spelling.model_fields), exclude_none=True)
    return Usual.parse(shown | given | {"features": [column.name for column in columns]})


def is_named_like_id(name: str) -> bool:
    return bool(re.fullmatch(_ID_NAME, name))


def looks_like_id(cells: Cells, name: str, kind: ColumnType) -> bool:
    """Whether a column only names or numbers its rows."""
    if kind == "date":
        return False
    values = (cells.numbers(name) if kind == "number" else cells.labels(name)).dropna()
    if len(values) < 10 or (kind == "number" and (values != values.round()).any()):
        return False
    if kind == "number" and (
        re.fullmatch(_INDEX_NAME, name)
        or (re.fullmatch(_RESET_INDEX_NAME, name) and (np.diff(values) == 1).mean() > 0.5)
    ):
        return True  # Joined frames repeat their index.
    if values.nunique() < 0.95 * len(values):
        return False
    if kind == "category" or is_named_like_id(name):
        return True
    return bool(values.iloc[0] in (0, 1) and (np.diff(values) == 1).all())


def read_category(cells: Cells, name: str, labels: Sequence[str]) -> pd.Categorical:
    """A column as a categorical of `labels` first, then of any labels that are new."""
    codes, found = pd.factorize(cells.labels(name, known=labels))
    spelling = {_key(label): label for label in labels} | {label: label for label in labels}
    matched = [spelling.get(label) or spelling.get(_key(label), label) for label in found]
    categories = pd.Index(list(dict.fromkeys([*labels, *matched])), dtype="str")
    positions = np.append(categories.get_indexer(matched), -1)
    return pd.Categorical.from_codes(positions[codes], categories)


def _key(label: str) -> str:
    """A spreadsheet makes 501 of the code 00501."""
    return label.lstrip("0") or "0" if label.isdecimal() else folded(label)


def read_numbers(cells: Cells, name: str, column: Column) -> pd.Series:
    if column.unit:
        cells.units.setdefault(name, column.unit)
    values, given = cells.numbers(name), cells.table.frame[name]
    # A workbook shows 45% and stores 0.45.
    could_be_shares = column.unit == "%" and column.span and column.span[1] > 2
    if (
        could_be_shares
        and given.dtype.kind == "f"
        and values.abs().max() <= 1
        and (values % 1).any()
    ):
        raise UserError(
            f"{cells.table.origin}, column {name!r} holds fractions, but the model learnt from "
            "percentages such as 45%. Multiply them by 100, or give them as text with a % sign."
        )
    return cells.without_codes(name, values, column.span)


def read_features(cells: Cells, columns: Iterable[Column]) -> pd.DataFrame:
    """The columns as float64 and categoricals. Nothing here is fitted to the rows."""
    features: dict[str, object] = {}
    for column in columns:
        if column.is_empty:
            parts = [date_column(column.name, part) for part in DATE_PARTS]
            features |= dict.fromkeys(parts if column.kind == "date" else [column.name], np.nan)
            continue
        name = cells.table.require(column.name, "a feature of the model")
        if column.kind == "number":
            features[column.name] = read_numbers(cells, name, column)
        elif column.kind == "category":
            features[column.name] = read_category(cells, name, column.labels)
        else:
            dates = cells.dates(name, column.in_utc, column.first_year)
            for part, take in DATE_PARTS.items():
                features[date_column(column.name, part)] = take(dates).astype("float64")
    return pd.DataFrame(features, index=cells.table.frame.index, copy=False)


def days(dates: pd.Series) -> pd.Series:
    """Days since 1970, with fractions."""
    return (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1).as_unit("s")


def date_column(name: str, part: str) -> str:
    return f"{name} [{part}]"


DATE_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "days": days,
    "month": lambda dates: dates.dt.month,
    "weekday": lambda dates: dates.dt.day_of_week,
    "hour": lambda dates: dates.dt.hour,
}
