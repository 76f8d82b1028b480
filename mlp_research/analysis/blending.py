"""The weights of a blend, by Caruana's greedy selection on predictions out of fold."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from mlp_research.analysis.metrics import Array

N_STEPS = 25
_MAX_ROWS = 50_000
_TEMPERATURES = np.geomspace(0.5, 2, 41)


def greedy_weights(
    predictions: Sequence[Array], target: Array, weights: Array | None = None, power: int = 2
) -> Array:
    """Each step adds the model, with replacement, that lowers the squared error or log loss most.

    Each of `predictions` is (n_rows, n_classes), or else in the shape of `target`. `weights` are
    the rows'. The models' weights sum to 1. With a `power` of 1 the error is the absolute one.
    """
    rows = np.arange(0, len(target), -(-len(target) // _MAX_ROWS))
    has_classes = predictions[0].ndim > target.ndim
    # Both losses need only one number for each model and row.
    if has_classes:
        values = np.array([p[rows, target[rows]] for p in predictions]) + 1e-12
    else:
        spread = np.where(target.std(axis=0), target.std(axis=0), 1)  # So targets count alike.
        values = np.array([((p[rows] - target[rows]) / spread).ravel() for p in predictions])
    counts, total = np.zeros(len(values)), np.zeros(values.shape[1])
    factors = 1 if weights is None else weights[rows].repeat(len(total) // len(rows))
    for _ in range(N_STEPS):
        losses = -np.log(total + values) if has_classes else np.abs(total + values) ** power
        best = (losses * factors).sum(axis=1).argmin()
        counts[best] += 1
        total += values[best]
    return counts / N_STEPS


def temperature(probabilities: Array, target: Array, weights: Array | None = None) -> float:
    """The divisor of the log probabilities that gives the lowest log loss (Guo et al. 2017).

    A weak prior draws it towards 1, where a class has too few rows to tell.
    """
    rows = np.arange(0, len(target), -(-len(target) // _MAX_ROWS))
    logs = np.log(np.maximum(probabilities[rows], 1e-15))
    factors = np.ones(len(rows)) if weights is None else weights[rows]
    losses = [
        -log_softmax(logs / t, axis=1)[np.arange(len(rows)), target[rows]] @ factors
        + 0.5 * (np.log(t) / 0.2) ** 2
        for t in _TEMPERATURES
    ]
    return round(float(_TEMPERATURES[np.argmin(losses)]), 6)
