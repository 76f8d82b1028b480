"""Patches and fuzzy similarity, against distances and flood fills worked out otherwise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from mlp_research.domains.land_use.reading.legend import NODATA
from mlp_research.domains.land_use.realism import Patches, realism


@given(st.integers(0, 10**6), st.sampled_from([2, 8, 9, 64]))
def test_it_follows_from_the_distances_between_changed_cells(seed, n_classes):
    rng, shape = np.random.default_rng(seed), (19, 26)
    start = rng.integers(n_classes, size=shape, dtype="uint8")
    new = rng.choice([0, n_classes - 1], (2, *shape)).astype("uint8")
    observed, simulated = np.where(rng.random(new.shape) < 0.15, new, start)
    start[:2] = simulated[:2] = observed[:, -3:] = NODATA
    is_mapped = (start != NODATA) & (observed != NODATA)
    real, made = (np.argwhere(is_mapped & (end != start)) for end in (observed, simulated))
    found = realism(start, observed, simulated, n_classes)

    is_alike = observed[tuple(real.T)][:, None] == simulated[tuple(made.T)]
    for side, similarity in found.similarity.items():
        is_near = is_alike & (cdist(real, made, "chebyshev") <= side // 2)
        assert similarity == pytest.approx(min(is_near.any(0).mean(), is_near.any(1).mean()))
    for cells, patches in [(real, found.observed), (made, found.simulated)]:
        count, labels = connected_components(cdist(cells, cells, "chebyshev") == 1)
        assert patches == Patches(count, len(cells) / count, np.bincount(labels).max())


def test_no_change_has_no_patch_and_no_similarity():
    start = np.zeros((5, 5), "uint8")
    found = realism(start, np.eye(5, dtype="uint8"), start, 2)
    assert (found.observed, found.simulated) == (Patches(1, 5, 5), Patches(0, 0, 0))
    assert set(found.similarity.values()) == {0}
