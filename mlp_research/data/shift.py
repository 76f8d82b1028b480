"""Whether new rows are like those that a model was trained on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

Mask = NDArray[np.bool_]

WARNING = "warning"  # The column in which `predict` marks unusual rows.

# Shares of the training range, by which a value, or most of a column, may lie outside it.
_VALUE_MARGIN, _COLUMN_MARGIN = 1.0, 0.25
_LEAST_ROWS = 10  # To judge a whole column by.
_MAX_WARNINGS = 3  # For one row.


@dataclass(frozen=True)
class Shift:
    """One way in which some of a column's new values are unlike its training values."""

    name: str
    what: str  # Follows the name, as in "age is far outside ...".
    rows: Mask
    is_whole: bool = False  # Whether it is the column as a whole that stands out.


@dataclass(frozen=True)
class Profile:
    """What a column held in training. It is stored with a final model."""

    column: str
    name: str  # The user's, which differs for a part of a date.
    gap_share: float
    labels: list[str] | None = None  # A category's.
    ends: list[float] | None = None  # A number's lowest and highest, if it varied.
    sizes: list[float] | None = None  # The 5th, 50th and 95th percentile of |x|, without zeros.

    @classmethod
    def of(cls, column: str, values: pd.Series) -> Self:
        known, gap_share = values.dropna(), float(values.isna().mean())
        if isinstance(values.dtype, pd.CategoricalDtype):
            return cls(column, column, gap_share, labels=list(known.unique()))
        if known.nunique() < 2:
            return cls(column, column, gap_share)
        sizes = known[known != 0].abs().quantile([0.05, 0.5, 0.95]).tolist()
        ends = [float(known.min()), float(known.max())]
        return cls(column, column, gap_share, ends=ends, sizes=sizes)

    def shifts(self, values: pd.Series) -> Iterator[Shift]:
        is_gap = values.isna().to_numpy()
        if is_gap.any():
            yield from self._gaps(is_gap)
        if self.labels is not None:
            is_new = ~(values.isin(self.labels).to_numpy() | is_gap)
            if is_new.any():
                yield Shift(self.name, "has a label that training never saw", is_new)
        elif self.ends:
            yield from self._strays(values.to_numpy(), ~is_gap)

    def _gaps(self, is_gap: Mask) -> Iterator[Shift]:
        if not self.gap_share:
            yield Shift(self.name, "is empty but never was in training", is_gap)
            return
        is_beyond_chance = bdtrc(is_gap.sum() - 1, len(is_gap), self.gap_share) < 1e-6
        if is_beyond_chance and is_gap.mean() > (1 + self.gap_share) / 2:
            yield Shift(self.name, "is empty far more often than in training", is_gap, True)

    def _strays(self, values: NDArray[np.float64], is_known: Mask) -> Iterator[Shift]:
        assert self.ends and self.sizes
        low, high = self.ends
        beyond = np.maximum(low - values, values - high) / (high - low)
        is_far = beyond > _VALUE_MARGIN
        is_moved = (beyond > _COLUMN_MARGIN).sum() > is_known.sum() / 2
        trained = f"{low:.4g} to {high:.4g} in training"
        is_enough = is_known.sum() >= _LEAST_ROWS
        if is_enough and (is_moved or self._is_rescaled(values)):
            yield Shift(self.name, f"may be in other units (it was {trained})", is_known, True)
        elif is_far.any():
            yield Shift(self.name, f"is far outside its range ({trained})", is_far)

    def _is_rescaled(self, values: NDArray[np.float64]) -> bool:
        """Whether the usual size is now a rare one, as when years are given for months."""
        assert self.sizes
        small, usual, large = self.sizes
        sizes = np.abs(values[:: 1 + len(values) // 2000])
        sizes = sizes[sizes > 0]
        if len(sizes) < _LEAST_ROWS or len(np.unique(sizes)) < 5:
            return False
        return not min(small, usual / 2) <= np.median(sizes) <= max(large, 2 * usual)


def find_shifts(profiles: Iterable[Profile], features: pd.DataFrame) -> list[Shift]:
    return [shift for profile in profiles for shift in profile.shifts(features[profile.column])]


def row_warnings(shifts: Iterable[Shift], n_rows: int) -> pd.Series:
    """For each row what is unusual about it, or the empty string."""
    texts, counts = np.full(n_rows, "", object), np.zeros(n_rows, int)
    for shift in shifts:
        counts += shift.rows
        texts[shift.rows & (counts > 1) & (counts <= _MAX_WARNINGS)] += "; "
        texts[shift.rows & (counts <= _MAX_WARNINGS)] += f"{shift.name} {shift.what}"
    texts[counts > _MAX_WARNINGS] += "; and more"
    return pd.Series(texts, dtype="str")
