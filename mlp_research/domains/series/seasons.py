"""The seasons that a training part is long enough to show."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.splits import Rows

from .rules import Past

_CLEARLY_BETTER = 0.95  # A longer season must bring the error down to this share of a shorter's.
_LEAST_CORRELATION = 0.2
_MAX_FOUND = 400
_LEVEL = 0.001


@dataclass(frozen=True)
class Seasons:
    """Their lengths are in steps. A length of 1 stands for no season."""

    cycles: list[str]  # Those of the calendar that pass at least twice: day, week and year.
    lengths: list[int]  # That inputs may look back by.
    naive: int  # Of the seasonal naive forecast.
    climate: int  # Of the climatology.

    @classmethod
    def fit(cls, past: Past, origins: Rows, scale: Array, given: int | None) -> Self:
        """From the forecasts at `origins`, whose errors count in units of `scale`."""
        history, targets = past.history, origins + past.horizon
        n_steps = np.quantile(targets - history.starts[origins], 0.95)
        cycles = {name: n for name, n in history.clock.cycles.items() if 2 * n <= n_steps}
        if "week" in cycles and not given and not _has_week(past, targets, scale):
            del cycles["week"]
        exact = {name: round(n) for name, n in cycles.items()}
        if "week" in cycles and "year" in cycles:
            exact_year, exact["year"] = exact["year"], 52 * exact["week"]  # On the same weekday.
        else:
            exact_year = exact.get("year", 1)
        lengths = {*exact.values(), *filter(None, [given])}
        if history.clock.unit == "number" and not given:
            lengths |= _by_correlation(past, int(history.steps[targets].max()))

        def error(forecasts: Array) -> float:
            return float(np.mean(np.abs(past.observed[targets] - forecasts[origins]) / scale))

        def change(lag: int) -> float:
            sizes = np.abs(past.observed - past.before(past.observed, lag))[targets] / scale
            return float(np.nanmean(sizes)) if not np.isnan(sizes).all() else np.inf

        # A series that merely moves slowly is no nearer to its last season than to half a season.
        recurring = [m for m in sorted(lengths) if change(m) < change(m // 2)] or sorted(lengths)
        naive = given or _shortest_best({m: error(past.seasonal(m)) for m in recurring})
        choices = sorted({1, *(exact_year if m == exact.get("year") else m for m in lengths)})
        climate = _shortest_best({m: error(past.climatology(m, "mean")) for m in choices})
        return cls(list(cycles), sorted(lengths), naive, climate)


def _has_week(past: Past, targets: Rows, scale: Array) -> bool:
    """Whether the change from the day before depends on the weekday, by Kruskal and Wallis."""
    from scipy.stats import kruskal

    cycles = past.history.clock.cycles
    day, week = round(cycles.get("day", 1)), round(cycles["week"])
    changes = pd.Series((past.observed - past.before(past.observed, day))[targets] / scale)
    by_day = changes.groupby(past.history.steps[targets] % week // day)
    groups = [values.dropna() for _, values in by_day if values.notna().any()]
    if by_day.ngroups < week // day:
        return True  # Some weekday has no values at all.
    return len(groups) > 1 and changes.nunique() > 1 and kruskal(*groups).pvalue < _LEVEL


def _shortest_best(errors: dict[int, float]) -> int:
    best = min(errors, default=1)
    for length, error in errors.items():
        if error < _CLEARLY_BETTER * errors[best]:
            best = length
    return best


def _by_correlation(past: Past, last_step: int) -> set[int]:
    """Where steps have no calendar, the lag at which the changes are most alike, if any is."""
    from statsmodels.tsa.stattools import acf

    is_used = past.history.steps <= last_step
    changes = np.nan_to_num(past.observed - past.before(past.observed, 1))[is_used]
    if (most := min(_MAX_FOUND, len(changes) // 3)) < 3 or not np.ptp(changes):
        return set()
    found = acf(changes, nlags=most)
    is_peak = (found[2:-1] > found[1:-2]) & (found[2:-1] >= found[3:])
    peaks = np.where(is_peak, found[2:-1], 0)
    is_clear = (peaks > max(_LEAST_CORRELATION, 3 / np.sqrt(len(changes)))) & (
        peaks > 0.8 * peaks.max()
    )
    return set((2 + np.flatnonzero(is_clear)[:1]).tolist())
