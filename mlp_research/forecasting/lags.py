"""The past of a series, as it stands at each forecast's origin."""

from collections.abc import Sequence

import numpy as np

from mlp_research.analysis.metrics import Array
from mlp_research.data.splits import Rows


def lagged(values: Array, origins: Rows, lags: Sequence[int], starts: Rows | int = 0) -> Array:
    """The values `lags` steps before each of the positions `origins`, with shape (n, n_lags).

    Lag 0 is the origin itself. A lag that reaches back before its series' position in `starts` is
    NaN, so several series can stand end to end in `values`.
    """
    positions = origins - np.array(lags, np.intp)[:, None]
    return np.where(positions >= starts, values[np.maximum(positions, 0)], np.nan).T
