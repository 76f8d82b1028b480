"""Metrics.

They are plain NumPy, because a bootstrap calls one hundreds of times and scikit-learn's checks of
its arguments would then take most of the time. The tests hold each against scikit-learn's.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mlp_research.plugins import Registry

Array = NDArray[Any]


@dataclass(frozen=True)
class Predictions:
    """A model's output beside the truth, in the user's units."""

    observed: Array  # (n,): numbers or class codes.
    predicted: Array  # (n,) numbers, or (n, n_classes) probabilities.
    extra: Mapping[str, Array] = field(default_factory=dict)  # Each (n,), for a domain's metrics.
    decided: Array | None = None  # (n,) class codes, from a model with a rule of its own.
    weights: Array | None = None  # (n,): how much each row counts, if not all alike.
    positive: Sequence[int] = ()  # The codes of the classes that count as the event, if any do.

    @property
    def is_event(self) -> Array:
        return np.isin(self.observed, self.positive)

    @property
    def risk(self) -> Array:
        """The predicted probability of the event."""
        return self.predicted[:, list(self.positive)].sum(axis=1)

    def mean(self, values: Array) -> float:
        """Of a value for each row, by the weights."""
        return float(np.average(values, weights=self.weights))

    @property
    def classes(self) -> Array:
        """The predicted class of each row: the most probable, unless the model decided."""
        return self.predicted.argmax(axis=1) if self.decided is None else self.decided

    def take(self, rows: Array) -> Self:
        extra = {name: values[rows] for name, values in self.extra.items()}
        decided, weights = (None if a is None else a[rows] for a in (self.decided, self.weights))
        sides = self.observed[rows], self.predicted[rows]
        return type(self)(*sides, extra, decided, weights, self.positive)


def pooled(p: Predictions, known: Array) -> Predictions:
    """Several targets as one, each standardised as it is in `known`. All are (n, n_targets)."""
    centre, spread = known.mean(axis=0), np.where(known.std(axis=0), known.std(axis=0), 1)
    observed, predicted = (((side - centre) / spread).ravel() for side in (p.observed, p.predicted))
    weights = None if p.weights is None else p.weights.repeat(known.shape[1])
    return Predictions(observed, predicted, weights=weights)


@dataclass(frozen=True)
class Metric:
    """A score of predictions. It is NaN where it is undefined."""

    name: str
    label: str
    compute: Callable[[Predictions], float]
    higher_is_better: bool = False
    bounds: tuple[float, float] = (0.0, np.inf)
    needs_calibrator: bool = False  # Whether it scores the intervals or thresholds that one adds.
    needs_classes: bool = False  # Whether it is for classification, or else for regression.
    # Each row's loss, if the metric is their mean, 1 less that, or with `is_root` its root.
    loss: Callable[[Predictions], Array] | None = None
    is_root: bool = False
    # Each class's value from a confusion matrix, if the metric is their mean.
    by_class: Callable[[Array], Array] | None = None
    takes_weights: bool = False  # Whether it heeds the weights. A weighted study has no other.
    is_absolute: bool = False  # Whether it weighs errors by their size, not by their square.
    is_signed: bool = False  # Whether it is best at 0, as a bias is.
    is_further: bool = False  # If so, the leaderboard shows it only where the study names it.

    @property
    def is_tunable(self) -> bool:
        return not (self.needs_calibrator or self.is_signed)

    def score(self, p: Predictions) -> float:
        """As `compute`, but a mean over the classes is NaN unless every class was observed.

        A mean over fewer classes will do to choose a setting, but is too high to report.
        """
        if self.by_class and not confusion(p).any(axis=1).all():
            return np.nan
        return self.compute(p)


_Weighted = functools.partial(Metric, takes_weights=True)
further_metric = functools.partial(_Weighted, is_further=True)


def class_mean(name: str, label: str, by_class: Callable[[Array], Array]) -> Metric:
    compute = functools.partial(_mean_over_classes, by_class)
    return _Weighted(name, label, compute, True, (0, 1), needs_classes=True, by_class=by_class)


def _mean_over_classes(by_class: Callable[[Array], Array], p: Predictions) -> float:
    return float(np.nanmean(by_class(confusion(p))))


def over_folds(by_class: Callable[[Array], Array], counts: Array) -> Array:
    """Each fold's mean over the classes, from confusion matrices of shape (n_folds, k, k).

    A class that some fold lacks is scored on all the folds together, and counts so in each.
    """
    values = np.array([by_class(fold) for fold in counts])
    is_in_fold = counts.any(axis=2)
    pooled = np.where(is_in_fold.any(axis=0), by_class(counts.sum(axis=0)), np.nan)
    return np.where(is_in_fold.all(axis=0), values, pooled).mean(axis=1)


def squared_errors(p: Predictions) -> Array:
    return np.square(p.predicted - p.observed)


def squared_log_errors(p: Predictions) -> Array:
    return np.square(np.log(p.predicted) - np.log(p.observed))


def absolute_errors(p: Predictions) -> Array:
    return np.abs(p.predicted - p.observed)


def mistakes(p: Predictions) -> Array:
    return p.classes != p.observed


def log_losses(p: Predictions) -> Array:
    chances = p.predicted[np.arange(len(p.observed)), p.observed]
    return -np.log(np.maximum(chances, np.finfo(float).eps))  # As scikit-learn bounds it.


def rmse(p: Predictions) -> float:
    return float(np.sqrt(p.mean(squared_errors(p))))


def rmse_log(p: Predictions) -> float:
    return float(np.sqrt(p.mean(squared_log_errors(p))))


def mae(p: Predictions) -> float:
    return p.mean(absolute_errors(p))


def r2(p: Predictions) -> float:
    variance = p.mean(np.square(p.observed - p.mean(p.observed)))
    return 1 - rmse(p) ** 2 / variance if np.ptp(p.observed) else np.nan


def confusion(p: Predictions) -> Array:
    """Counts, or sums of weights, with shape (observed class, predicted class)."""
    n_classes = p.predicted.shape[1]
    pairs = p.observed * n_classes + p.classes
    return np.bincount(pairs, p.weights, n_classes**2).reshape(n_classes, n_classes)


def accuracy(p: Predictions) -> float:
    return p.mean(~mistakes(p))


def recalls(counts: Array) -> Array:
    """For each class; NaN for one that was not observed."""
    n_observed = counts.sum(axis=1)
    return counts.diagonal() / np.where(n_observed, n_observed, np.nan)


def precisions(counts: Array) -> Array:
    """For each class; 0 if it was never predicted, and NaN if it was not observed either."""
    values = counts.diagonal() / counts.sum(axis=0).clip(1e-300)
    return np.where(counts.any(axis=0) | counts.any(axis=1), values, np.nan)


def f1_scores(counts: Array) -> Array:
    """For each class; NaN for one that was neither observed nor predicted."""
    totals = counts.sum(axis=0) + counts.sum(axis=1)
    return 2 * counts.diagonal() / np.where(totals, totals, np.nan)


def log_loss(p: Predictions) -> float:
    return p.mean(log_losses(p))


def roc_auc(p: Predictions) -> float:
    """Each observed class against the rest by Mann and Whitney's U, averaged."""
    present = np.unique(p.observed)
    if len(present) < 2 or np.isnan(p.predicted).any():
        return np.nan
    areas = []
    for code in present[1:] if p.predicted.shape[1] == 2 else present:
        rank = np.unique(p.predicted[:, code], return_inverse=True)[1]
        of_class, others = (
            np.bincount(rank, side if p.weights is None else side * p.weights)
            for side in (p.observed == code, p.observed != code)
        )
        u = of_class @ (np.cumsum(others) - others / 2)
        areas.append(u / of_class.sum() / others.sum())
    return float(np.mean(areas))


RMSE_LOG = _Weighted("rmse_log", "RMSE of log", rmse_log, loss=squared_log_errors, is_root=True)
RMSE = _Weighted("rmse", "RMSE", rmse, loss=squared_errors, is_root=True)
MAE = _Weighted("mae", "MAE", mae, loss=absolute_errors, is_absolute=True)
R2 = _Weighted("r2", "R\N{SUPERSCRIPT TWO}", r2, True, (-np.inf, 1.0))
LOG_LOSS = _Weighted("log_loss", "Log loss", log_loss, needs_classes=True, loss=log_losses)
ACCURACY = _Weighted(
    "accuracy", "Accuracy", accuracy, True, (0, 1), needs_classes=True, loss=mistakes
)
BALANCED_ACCURACY = class_mean("balanced_accuracy", "Balanced accuracy", recalls)
F1 = class_mean("f1", "Macro F1", f1_scores)
PRECISION = class_mean("precision", "Macro precision", precisions)
ROC_AUC = _Weighted("roc_auc", "ROC AUC", roc_auc, True, (0.0, 1.0), needs_classes=True)

REGISTERED_METRICS = Registry[Metric]("metrics", Metric)
