"""Column types: inferred once from a training table, then imposed on every later one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.readers import folded

Kind = Literal["number", "category", "date"]

_ID_NAME = r"(?i:(.*[\W_])?(id|uuid|guid|pid)|index|rownames|row|unnamed.*)|.*[a-z](Id|ID)"
_SHORT_WORDS = {"y", "n", "no", "m", "f", "t", "ok"}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    labels: Sequence[str] = ()  # A category's spellings, to which later files are matched.


def describe_column(cells: Cells, name: str, kind: Kind) -> Column:
    """The column with its labels, of which "Yes" and "yes" are one."""
    if kind != "category":
        return Column(name, kind)
    spellings: dict[str, str] = {}
    for label in cells.labels(name).value_counts().index:
        plain = folded(label)
        # In short codes, such as the genotypes Aa and AA, case carries the meaning.
        key = plain if len(label) > 2 or plain in _SHORT_WORDS else label
        spellings.setdefault(key, label)
    return Column(name, kind, sorted(spellings.values(), key=lambda s: (s.casefold(), s)))


def is_named_like_id(name: str) -> bool:
    return bool(re.fullmatch(_ID_NAME, name))


def looks_like_id(cells: Cells, name: str, kind: Kind) -> bool:
    """Whether a column only names or numbers its rows."""
    if kind == "date":
        return False
    values = (cells.numbers(name) if kind == "number" else cells.labels(name)).dropna()
    if len(values) < 10 or (kind == "number" and (values != values.round()).any()):
        return False
    if values.nunique() < 0.95 * len(values):
        return False
    if kind == "category" or is_named_like_id(name):
        return True
    return bool(values.iloc[0] in (0, 1) and (np.diff(values) == 1).all())


def read_category(cells: Cells, name: str, labels: Sequence[str]) -> pd.Categorical:
    """A column as a categorical of `labels` first, then of any labels that are new."""
    codes, found = pd.factorize(cells.labels(name))
    spelling = {folded(label): label for label in labels} | {label: label for label in labels}
    matched = [spelling.get(label) or spelling.get(folded(label), label) for label in found]
    categories = pd.Index(list(dict.fromkeys([*labels, *matched])), dtype="str")
    positions = np.append(categories.get_indexer(matched), -1)
    return pd.Categorical.from_codes(positions[codes], categories)


def read_features(cells: Cells, columns: Iterable[Column]) -> pd.DataFrame:
    """The columns as float64 and categoricals. Nothing here is fitted to the rows."""
    features: dict[str, object] = {}
    for column in columns:
        name = cells.table.require(column.name, "a feature of the model")
        if column.kind == "number":
            features[column.name] = cells.numbers(name)
        elif column.kind == "category":
            features[column.name] = read_category(cells, name, column.labels)
        else:
            dates = cells.dates(name)
            for part, take in DATE_PARTS.items():
                features[date_column(column.name, part)] = take(dates).astype("float64")
    return pd.DataFrame(features, copy=False)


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
