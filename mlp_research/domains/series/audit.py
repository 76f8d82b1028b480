"""What would let a forecast see its own future, looked for before any training."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.splits import Rows

from .rules import Past

_MAX_ROWS = 20_000
_LEAST_ROWS = 20
_NEARLY_ONE = 0.999
_INTERPOLATED_SHARE = 0.02


def findings(past: Past, origins: Rows, known: Sequence[str]) -> Iterator[str]:
    origins = origins[:: -(-len(origins) // _MAX_ROWS)]
    targets = origins + past.horizon
    # Changes rather than levels, in which any two series with a trend are alike.
    change = past.observed[targets] - past.observed[origins]
    step = (past.observed - past.before(past.observed, 1))[targets]
    numbers = past.history.values.select_dtypes("number").drop(columns=past.column)
    for name, column in numbers.items():
        values = column.to_numpy()
        own = values - past.before(values, 1)
        if name in known and _are_alike(values[targets] - values[origins], change):
            yield (
                f"The column {name!r} is listed as known ahead, but it moves as {past.column!r} "
                "does, so it may be a copy of the target. If so, remove it from data.known."
            )
        elif _are_alike(own[origins], step):
            yield (
                f"The column {name!r} holds later values of {past.column!r}, which a forecast "
                "could not know. Add it to data.drop."
            )
    if (share := _interpolated(past)) > _INTERPOLATED_SHARE:
        yield (
            f"{share:.0%} of the values of {past.column!r} lie on straight lines, as if gaps had "
            "been interpolated. Such a value gives away the next one, which flatters every model "
            "over the naive ones. Leave gaps empty."
        )


def _are_alike(first: Array, second: Array) -> bool:
    both = pd.DataFrame({"first": first, "second": second}).dropna()
    if len(both) < _LEAST_ROWS or both.nunique().min() < 3:
        return False
    return abs(both.corr().iloc[0, 1]) >= _NEARLY_ONE


def _interpolated(past: Past) -> float:
    """The share of values that end three equal changes, where rounding does not explain it."""
    changes = past.observed - past.before(past.observed, 1)
    sizes = pd.Series(np.abs(changes)).dropna()
    if len(sizes) < _LEAST_ROWS or not sizes.any():
        return 0.0
    # A coarse gauge gives the same few changes again and again, in a row or not.
    digits = (sizes / sizes.max()).round(6)
    is_rare = (digits.map(digits.value_counts()) < max(50, len(sizes) / 200)) & (sizes > 0)
    is_rare &= digits.nunique() > len(sizes) / 20
    is_equal = np.all([np.isclose(changes, past.before(changes, i), 1e-5, 0) for i in (1, 2)], 0)
    return float((is_rare & is_equal[sizes.index]).mean())
