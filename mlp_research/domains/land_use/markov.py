"""Markov demand: how many cells go from each class to each other. Rows are "from"."""

import warnings

import numpy as np
from scipy.linalg import fractional_matrix_power

from mlp_research.analysis.metrics import Array

_MAX_ROOT_ERROR = 0.02
_N_BALANCINGS = 2000


def transition_matrix(counts: Array) -> Array:
    """Each row as shares. A class that had no cells stays as it is."""
    filled = counts + np.diag(~counts.any(axis=1))
    return filled / filled.sum(axis=1, keepdims=True)


def restricted(matrix: Array, allowed: Array | None) -> Array:
    """With the cells that would make a transition that is not `allowed` staying as they are."""
    if allowed is None:
        return matrix
    return matrix * allowed + np.diag((matrix * ~allowed).sum(axis=1))


def power(matrix: Array, exponent: float) -> Array:
    """The matrix for `exponent` intervals: never negative, and with rows that sum to 1."""
    whole, fraction = divmod(round(exponent, 9), 1)
    # Classes that take no part are kept out, so that they cannot even touch the last bits.
    moves = (matrix > 0) & ~np.eye(len(matrix), dtype=bool)
    active = np.ix_(*[moves.any(axis=0) | moves.any(axis=1)] * 2)
    result = np.eye(len(matrix))
    if moves.any():
        part = matrix[active]
        result[active] = np.linalg.matrix_power(part, int(whole)) @ _root(part, fraction)
    return result


def _root(matrix: Array, fraction: float) -> Array:
    """The principal root can be negative or complex (Eastman and He 2020).

    A slight fault is clipped away. Otherwise no such chain exists, and change is made linear.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About singular matrices, whose roots are judged below.
        root = fractional_matrix_power(matrix, fraction)
        valid = np.maximum(root.real, 0)
        valid /= valid.sum(axis=1, keepdims=True)
    # A class that empties in one interval has a root that empties it at once.
    is_regular = np.abs(np.linalg.eigvals(matrix)).min() > 1e-9
    if is_regular and np.abs(valid - root).max() < _MAX_ROOT_ERROR:
        return valid
    return (1 - fraction) * np.eye(len(matrix)) + fraction * matrix


def apportion(shares: Array, total: int) -> Array:
    """Whole numbers in proportion to `shares` that sum to `total`, by largest remainder."""
    if not total:
        return np.zeros(len(shares), np.int64)
    ideal = shares / shares.sum() * total
    counts = np.floor(ideal).astype(np.int64)
    counts[np.argsort(counts - ideal, kind="stable")[: total - counts.sum()]] += 1
    return counts


def flows(matrix: Array, cells: Array) -> Array:
    """Whole cells for each transition, from `cells` in each class."""
    return np.array([apportion(row, total) for row, total in zip(matrix, cells, strict=True)])


def completed(matrix: Array, cells: Array, wanted: Array) -> Array:
    """Whole cells for each class: those `wanted`, and for a NaN what the matrix then leads to."""
    if (is_open := np.isnan(wanted)).any():
        given = np.nan_to_num(wanted).round().astype(np.int64)
        left = _balanced(matrix, cells, wanted).sum(axis=0) * is_open
        return given + apportion(left + 1e-9 * is_open, max(0, cells.sum() - given.sum()))
    return apportion(wanted, cells.sum())


def _balanced(matrix: Array, cells: Array, wanted: Array) -> Array:
    """Iterative proportional fitting of the flows to the totals that are not NaN."""
    ideal = (matrix + 1e-9) * cells[:, None]  # The trace of each transition makes any reachable.
    for _ in range(_N_BALANCINGS):
        ideal *= np.nan_to_num(wanted / np.maximum(ideal.sum(axis=0), 1e-300), nan=1.0)
        ideal *= (cells / np.maximum(ideal.sum(axis=1), 1e-300))[:, None]
        if not (np.abs(ideal.sum(axis=0) - wanted) >= 0.01).any():
            break
    return ideal


def flows_to(matrix: Array, cells: Array, wanted: Array) -> Array:
    """The flows most like the matrix's that end with exactly `wanted` cells in each class."""
    ideal = _balanced(matrix, cells, wanted)
    counts = flows(ideal, cells)
    while (surplus := counts.sum(axis=0) - wanted).any():
        over, under = surplus.argmax(), surplus.argmin()
        # The row that already makes the wanted transition most, so that none is invented.
        row = np.where(
            counts[:, over] > 0, np.minimum(ideal[:, over], ideal[:, under]), -1
        ).argmax()
        moved = min(surplus[over], -surplus[under], counts[row, over])
        counts[row, over] -= moved
        counts[row, under] += moved
    return counts
