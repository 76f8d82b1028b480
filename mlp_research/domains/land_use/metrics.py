"""The metrics. Tuning estimates them from held-out blocks of the sample; the map gives the rest.

A sample's `Predictions` have each cell's `start` class and `weight` among their extras.
"""

import functools
from dataclasses import replace

import numpy as np

from mlp_research.analysis.metrics import Array, Metric, Predictions

from . import agreement
from .allocation import STAYS, allocate
from .calibration import without_diagonal
from .change import tally

GIVEN_AMOUNTS = "figure_of_merit_true_amounts"
_MAX_CELLS = 300_000


def bounded_log_loss(chance: Array) -> Array:
    """Bounded, since a transition that calibration never saw has no chance at all."""
    return -np.log(np.maximum(chance, 1e-7))


def _log_loss(p: Predictions) -> float:
    chance = p.predicted[np.arange(len(p.observed)), p.observed]
    return float(np.average(bounded_log_loss(chance), weights=p.extra["weight"]))


def _roc_auc(p: Predictions) -> float:
    start = p.extra["start"]
    leaving = 1 - p.predicted[np.arange(len(start)), start]
    counts = agreement.by_threshold(leaving, p.observed != start, p.extra["weight"])
    return agreement.area_under(agreement.operating_curve(counts))


def _allocated(name: str, p: Predictions) -> float:
    """A map's score, with each row repeated by its weight and the true quantities allocated."""
    ends = np.cumsum(p.extra["weight"])
    p = p.take(np.searchsorted(ends, np.arange(0.5, ends[-1], max(1, ends[-1] / _MAX_CELLS))))
    start, n_classes = p.extra["start"], p.predicted.shape[1]
    simulated, rng = start.copy(), np.random.default_rng(0)
    for source, quotas in enumerate(without_diagonal(tally([start, p.observed], n_classes))):
        chances = p.predicted[start == source]
        choice = allocate(chances.T.__getitem__, quotas, len(chances), rng)
        simulated[start == source] = np.where(choice == STAYS, source, choice)
    return agreement.map_scores(tally([start, p.observed, simulated], n_classes))[name]


def _of_map(name: str, label: str, higher_is_better: bool, lowest: float = 0.0) -> Metric:
    compute = functools.partial(_allocated, name)
    # With the quantities given, the others add nothing to the figure of merit for tuning.
    is_tuned = name == "figure_of_merit"
    return Metric(
        name, label, compute, higher_is_better, (lowest, 1.0), needs_calibrator=not is_tuned
    )


FIGURE_OF_MERIT = _of_map("figure_of_merit", "Figure of merit", True)
METRICS = (
    Metric("log_loss", "Log loss", _log_loss),
    FIGURE_OF_MERIT,
    replace(FIGURE_OF_MERIT, name=GIVEN_AMOUNTS, label="With true amounts", needs_calibrator=True),
    Metric("roc_auc", "ROC AUC", _roc_auc, True, (0.0, 1.0)),
    _of_map("quantity_disagreement", "Quantity", False),
    _of_map("allocation_disagreement", "Allocation", False),
    _of_map("accuracy", "Agreement", True),
    _of_map("kappa_standard", "Kstandard", True, -np.inf),
    _of_map("kappa_location", "Klocation", True, -np.inf),
    _of_map("kappa_no", "Kno", True, -np.inf),
)
