"""Problems with parts: one model is fitted to all their rows, and each part is scored by itself."""

import functools
from collections.abc import Sequence

import numpy as np

from mlp_research.analysis.intervals import N_RESAMPLES, Resampled, bootstrap
from mlp_research.analysis.metrics import Metric, Predictions
from mlp_research.data.splits import Rows

# In a job's table, the position of each row's part. The result files name that part's task instead.
PART = "_part"


def positions_by_part(part_of_row: Rows, n_parts: int) -> list[Rows]:
    """For each part, where its rows stand in `part_of_row`. It may have none."""
    ends = np.cumsum(np.bincount(part_of_row, minlength=n_parts))
    return np.split(np.argsort(part_of_row, kind="stable"), ends[:-1])


def quick_bootstrap(trainings: Sequence[Predictions], metric: Metric, units: Rows) -> Resampled:
    """What `bootstrap` gives, but from each unit's summed loss if the metric is a mean of losses.

    That is a hundred times quicker, which counts when there are thousands of parts.
    """
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if metric.loss is None or trainings[0].weights is not None or len(sizes) < 2:
        return bootstrap(list(trainings), metric, units)
    drawn = _draws(len(sizes))
    sums = np.array([np.bincount(unit, metric.loss(p)) for p in trainings])
    means = sums[:, drawn].sum(axis=2) / sizes[drawn].sum(axis=1)
    scores = np.sqrt(means) if metric.is_root else 1 - means if metric.higher_is_better else means
    return Resampled(scores.mean(axis=0), len(sizes))


@functools.lru_cache(maxsize=8)
def _draws(n_units: int) -> Rows:
    return np.random.default_rng(0).integers(n_units, size=(N_RESAMPLES, n_units))
