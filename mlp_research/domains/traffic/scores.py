"""A detector's scores: precision, and what it catches at a set rate of false alarms."""

import functools
import math

import numpy as np

from mlp_research.analysis.metrics import Array, Metric, Predictions, class_mean, precisions

# Under the names that columns and metrics end with.
FALSE_ALARM_RATES = {"1pct": 0.01, "0.1pct": 0.001}


def threshold(scores: Array, is_positive: Array, rate: float) -> float:
    """The score that a new negative like these exceeds with a chance of at most `rate`.

    It exceeds the k-th highest of n with a chance of k / (n + 1), so too few give NaN.
    """
    negatives = np.sort(scores[~is_positive])
    if not (k := math.floor(rate * (len(negatives) + 1))):
        return np.nan
    limit = float(negatives[-k])
    if (scores == limit).sum() == 1:
        return limit
    # Votes tie, and a refit on more rows shifts them a little, which would let the whole tie pass.
    higher = scores[scores > limit]
    return float(limit + higher.min()) / 2 if len(higher) else 1.0


def alarm_share(p: Predictions, level: str, among_positives: bool) -> float:
    rows = p.extra["is_positive"] == among_positives
    scores, limits = p.extra["score"][rows], p.extra[f"threshold_{level}"][rows]
    return float(np.mean(scores > limits)) if rows.any() and not np.isnan(limits).any() else np.nan


PRECISION = class_mean("precision", "Macro precision", precisions)
DETECTION = tuple(
    Metric(
        f"{name}_{level}",
        f"{label} at {100 * rate:g}%",
        functools.partial(alarm_share, level=level, among_positives=is_detection),
        higher_is_better=is_detection,
        bounds=(0.0, 1.0),
        is_tunable=False,
    )
    for level, rate in FALSE_ALARM_RATES.items()
    for name, label, is_detection in [
        ("detection_rate", "Detected", True),
        ("false_alarm_rate", "False alarms", False),
    ]
)
