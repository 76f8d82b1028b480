"""Metrics. One that is undefined on the rows it is given, such as AUC on one class, is NaN."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Predictions:
    """A model's output beside the truth, in the user's units."""

    observed: Array  # (n,): numbers or class codes.
    predicted: Array  # (n,) numbers, or (n, n_classes) probabilities.
    extra: Mapping[str, Array] = field(default_factory=dict)  # Each (n,), for a domain's metrics.

    def take(self, rows: Array) -> Self:
        extra = {name: values[rows] for name, values in self.extra.items()}
        return type(self)(self.observed[rows], self.predicted[rows], extra)


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    compute: Callable[[Predictions], float]
    higher_is_better: bool = False
    bounds: tuple[float, float] = (0.0, np.inf)
    is_tunable: bool = True  # False if it needs what only `Problem.assess` adds.
    # Each row's loss, if the metric is their mean, 1 less that, or with `is_root` its root.
    loss: Callable[[Predictions], Array] | None = None
    is_root: bool = False


def squared_errors(p: Predictions) -> Array:
    return np.square(p.predicted - p.observed)


def squared_log_errors(p: Predictions) -> Array:
    return np.square(np.log(p.predicted) - np.log(p.observed))


def absolute_errors(p: Predictions) -> Array:
    return np.abs(p.predicted - p.observed)


def mistakes(p: Predictions) -> Array:
    return p.predicted.argmax(axis=1) != p.observed


def surprises(p: Predictions) -> Array:
    return -np.log(np.maximum(p.predicted[np.arange(len(p.observed)), p.observed], 1e-15))


def rmse(p: Predictions) -> float:
    return float(np.sqrt(np.mean(squared_errors(p))))


def rmse_log(p: Predictions) -> float:
    return float(np.sqrt(np.mean(squared_log_errors(p))))


def mae(p: Predictions) -> float:
    return float(np.mean(absolute_errors(p)))


def r2(p: Predictions) -> float:
    return float(1 - rmse(p) ** 2 / np.var(p.observed)) if np.ptp(p.observed) else np.nan


def confusion(p: Predictions) -> Array:
    """Counts with shape (observed class, predicted class)."""
    n_classes = p.predicted.shape[1]
    pairs = p.observed * n_classes + p.predicted.argmax(axis=1)
    return np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes)


def accuracy(p: Predictions) -> float:
    return float(np.mean(~mistakes(p)))


def balanced_accuracy(p: Predictions) -> float:
    """Mean recall over the classes that were observed."""
    counts = confusion(p)
    present = counts.any(axis=1)
    return float(np.mean(counts.diagonal()[present] / counts.sum(axis=1)[present]))


def f1(p: Predictions) -> float:
    """Mean F1 over the classes that were observed or predicted."""
    counts = confusion(p)
    totals = counts.sum(axis=0) + counts.sum(axis=1)
    return float(np.mean(2 * counts.diagonal()[totals > 0] / totals[totals > 0]))


def log_loss(p: Predictions) -> float:
    return float(np.mean(surprises(p)))


def roc_auc(p: Predictions) -> float:
    """Each observed class against the rest by Mann and Whitney's U, averaged."""
    from scipy.stats import rankdata  # Slow to import.

    present = np.unique(p.observed)
    if len(present) < 2:
        return np.nan
    areas = []
    for code in present[1:] if p.predicted.shape[1] == 2 else present:
        positive = p.observed == code
        n = positive.sum()
        u = rankdata(p.predicted[:, code])[positive].sum() - n * (n + 1) / 2
        areas.append(u / n / (len(positive) - n))
    return float(np.mean(areas))


RMSE_LOG = Metric("rmse_log", "RMSE of log", rmse_log, loss=squared_log_errors, is_root=True)
RMSE = Metric("rmse", "RMSE", rmse, loss=squared_errors, is_root=True)
MAE = Metric("mae", "MAE", mae, loss=absolute_errors)
REGRESSION = (
    RMSE,
    MAE,
    Metric("r2", "R\N{SUPERSCRIPT TWO}", r2, True, (-np.inf, 1.0)),
)
CLASSIFICATION = (
    Metric("log_loss", "Log loss", log_loss, loss=surprises),
    Metric("accuracy", "Accuracy", accuracy, True, (0.0, 1.0), loss=mistakes),
    Metric("balanced_accuracy", "Balanced accuracy", balanced_accuracy, True, (0.0, 1.0)),
    Metric("f1", "Macro F1", f1, True, (0.0, 1.0)),
    Metric("roc_auc", "ROC AUC", roc_auc, True, (0.0, 1.0)),
)
