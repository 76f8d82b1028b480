"""One or more series on a clock, with a place for every step."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.splits import Rows

from .clock import Clock


@dataclass(frozen=True, eq=False)
class History:
    """The series stand end to end. Each array has a value for every position, gaps included.

    Each series runs on past its last row, as far as the longest horizon.
    """

    clock: Clock
    names: list[str]  # Of the series. A lone one has the name "".
    series: Rows  # Where each position's series stands among the names.
    steps: Rows
    rows: Rows  # In the user's file, or -1 for a step that has none.
    values: pd.DataFrame  # float64 and categorical columns.

    @functools.cached_property
    def starts(self) -> Rows:
        """The position at which each position's series begins."""
        return np.searchsorted(self.series, self.series)

    def phases(self, season: int) -> Rows:
        """A label that positions share if they are of one series and one time of season."""
        return self.series * season + self.steps % season

    def filled(self, column: str) -> pd.Series:
        """With each gap filled by its series' last value. Nothing later is drawn on."""
        return self.values[column].groupby(self.series).ffill()

    def mean(self, values: Array, window: int, stride: int = 1) -> Array:
        """Of each position's value and those before it, `stride` apart, up to `window` in all.

        Gaps are passed over. Each series is summed apart, so that none rounds another's.
        """
        means = np.empty(len(values))
        for span in self._spans:
            means[span] = _running_mean(values[span], window, stride)
        return means

    @functools.cached_property
    def _spans(self) -> list[slice]:
        edges = np.searchsorted(self.series, np.arange(len(self.names) + 1))
        return list(itertools.starmap(slice, itertools.pairwise(edges)))


def _running_mean(values: Array, window: int, stride: int) -> Array:
    is_known = ~np.isnan(values)
    first = values[is_known.argmax()]  # Sums of what differs from it keep their last digits.
    parts = np.zeros((2, -(-len(values) // stride) * stride))
    parts[:, : len(values)] = np.where(is_known, values - first, 0), is_known
    totals = parts.reshape(2, -1, stride).cumsum(axis=1)
    totals[:, window:] = totals[:, window:] - totals[:, :-window]
    sums, counts = totals.reshape(2, -1)[:, : len(values)]
    return first + sums / np.where(counts, counts, np.nan)
