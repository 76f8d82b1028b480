"""Which interval a simulation learns from, and what the others say about trusting it."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from .calibration import without_diagonal
from .change import crosstab
from .landscape import Landscape

# Each map has errors of its own, which pass for change. Over a short interval they are most of it,
# and a projection would compound them.
_LEAST_YEARS = 8
_LEAST_SHARE = 0.75  # Of the longest interval.
_MANY_REVERSED = 0.25
_JUMP = 2.0


def calibration_years(years: Sequence[int]) -> tuple[int, int]:
    """The last interval, with as many earlier ones as make it long enough."""
    least = max(_LEAST_YEARS, _LEAST_SHARE * np.diff(years).max())
    return max((year for year in years if years[-1] - year >= least), default=years[0]), years[-1]


def doubts(landscape: Landscape) -> Iterator[str]:
    """Of each two intervals in a row: change that is undone, and a rate that jumps."""
    names, years = landscape.legend.names, list(landscape.maps)
    for first, middle, last in zip(years, years[1:], years[2:], strict=False):
        maps = [landscape.maps[year] for year in (first, middle, last)]
        table = crosstab(maps, len(names), landscape.grid)
        before, after = (without_diagonal(table.sum(axis=axis)) for axis in (2, 0))
        undone = without_diagonal(np.einsum("iji->ij", table))
        if undone.sum() > _MANY_REVERSED * max(1, min(before.sum(), after.sum())):
            source, target = np.unravel_index(undone.argmax(), undone.shape)
            yield (
                f"{undone.sum():,} cells that changed from {first} to {middle} changed back by "
                f"{last}, most often from {names[target]} to {names[source]}. That is "
                f"{undone.sum() / before.sum():.0%} of the first change and "
                f"{undone.sum() / after.sum():.0%} of the second. If these are errors of the maps, "
                "list the real transitions in data.transitions."
            )
        spans = itertools.pairwise([first, middle, last])
        rates = [
            c.sum() / (end - start) for c, (start, end) in zip([before, after], spans, strict=True)
        ]
        if max(rates) > _JUMP * min(rates):
            yield (
                f"The rate of change jumps from {rates[0]:,.0f} cells a year before {middle} to "
                f"{rates[1]:,.0f} after it. Check that the maps were made in the same way."
            )
