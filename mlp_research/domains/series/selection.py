"""Forward selection of inputs by a penalised likelihood."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.encoding import soft_clip

_MAX_CHOSEN = 60
_MAX_LEVELS = 32
_PENALTY = 3.0  # For each column. Akaike's is 2, which lets in too much from so many candidates.


def forward_selection(
    blocks: Mapping[str, Array], target: Array, n_independent: float
) -> list[str]:
    """The names of the blocks of columns that a linear model of `target` should have, best first.

    Each block has shape (n_rows, k). The rows count as `n_independent` observations.
    """
    sizes = np.array([block.shape[1] for block in blocks.values()])
    spans = dict(zip(blocks, np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1]), strict=True))
    x = np.column_stack([*blocks.values(), target])
    x -= x.mean(axis=0)
    x /= np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    # The products of what the chosen blocks leave unexplained, with the target's last.
    products, chosen = x.T @ x, list[str]()

    def inverse(span: Array) -> Array:
        return np.linalg.inv(products[np.ix_(span, span)] + 1e-6 * np.eye(len(span)))

    def gain(span: Array) -> float:
        explained = products[-1, span] @ inverse(span) @ products[span, -1] / products[-1, -1]
        return -n_independent * np.log(max(1 - explained, 1e-12)) - _PENALTY * len(span)

    while spans and len(chosen) < min(_MAX_CHOSEN, n_independent / 4) and products[-1, -1] > 1e-9:
        gains = {name: gain(span) for name, span in spans.items()}
        if gains[best := max(gains, key=gains.__getitem__)] <= 0:
            break
        span = spans.pop(best)
        products = products - products[:, span] @ inverse(span) @ products[span]
        chosen.append(best)
    return chosen


def as_block(values: Array | pd.Categorical) -> Array:
    """Numbers standardised and softly clipped, or a flag for each common level but the first."""
    if isinstance(values, pd.Categorical):
        codes = pd.Series(values.codes)
        common = codes.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
        flags = codes.to_numpy()[:, None] == common[1:_MAX_LEVELS].to_numpy()
        return flags * 1.0 if flags.size else np.zeros((len(values), 1))
    numbers = values.reshape(len(values), -1)
    if not len(known := numbers[~np.isnan(numbers[:, 0])]):
        return np.zeros_like(numbers)
    spread = known.std(axis=0)
    spread[spread <= 1e-9 * np.abs(known).max(axis=0)] = np.inf  # All it varies by is rounding.
    return soft_clip(np.nan_to_num((numbers - known.mean(axis=0)) / spread), 5)
