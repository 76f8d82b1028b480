"""Whether simulated change looks like real change, and lies near it. Maps are of one grid."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mlp_research.analysis.metrics import Array

from .reading.legend import NODATA

_WIDEST = 11  # The side of the last window, in cells.


@dataclass(frozen=True)
class Patches:
    """Of changed cells that touch by a side or a corner. Sizes are in cells."""

    count: int
    mean_size: float
    largest: int


@dataclass(frozen=True)
class Realism:
    observed: Patches
    simulated: Patches
    similarity: dict[int, float]  # By the window's side.


def realism(start: Array, observed: Array, simulated: Array, n_classes: int) -> Realism:
    """On the cells that all three maps have."""
    flags = np.zeros(NODATA + 1, np.min_scalar_type(2 ** (n_classes - 1)))
    flags[:n_classes] = [2**position for position in range(n_classes)]
    is_mapped = (start != NODATA) & (observed != NODATA)
    # A changed cell has the bit of its new class set, so one pass widens every class's gains.
    real, made = (flags[end] * (is_mapped & (end != start)) for end in (observed, simulated))
    similarity = np.minimum(_shares_near(real, made), _shares_near(made, real))
    by_side = dict(zip(range(1, _WIDEST + 1, 2), similarity.tolist(), strict=True))
    return Realism(_patches(real != 0), _patches(made != 0), by_side)


def _shares_near(gains: Array, others: Array) -> list[float]:
    """For each window, the share of `gains` that have one of `others` of their class within it."""
    reach, shares, n_gains = others.copy(), [], int(np.count_nonzero(gains)) or 1
    for _ in range(1, _WIDEST + 1, 2):
        shares.append(int(np.count_nonzero(gains & reach)) / n_gains)
        for view in (reach, reach.T):
            before = view.copy(order="K")
            view[1:] |= before[:-1]
            view[:-1] |= before[1:]
    return shares


def _patches(is_changed: Array) -> Patches:
    labels, count = ndimage.label(is_changed, np.ones((3, 3)))
    sizes = np.bincount(labels[is_changed], minlength=1)
    return Patches(int(count), float(sizes.sum() / max(1, count)), int(sizes.max()))
