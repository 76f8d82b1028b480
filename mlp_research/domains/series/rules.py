"""Forecasts that need no fitting. Each draws on nothing after its origin."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.forecasting.lags import lagged
from mlp_research.wording import counted

from .history import History

WINDOWS = (3, 7, 20, 60, 180)  # Of means, in steps.
_N_SEASONS = (1, 3, 10)  # That are averaged.
_MAX_RATIO = 3.0


@dataclass(frozen=True, eq=False)
class Past:
    """One column of a history, as it is seen from `horizon` steps before each position.

    Every array has a value for each position, taken as the origin of a forecast.
    """

    history: History
    column: str
    horizon: int

    @functools.cached_property
    def observed(self) -> Array:
        return self.history.values[self.column].to_numpy()

    @functools.cached_property
    def latest(self) -> Array:
        return self.history.filled(self.column).to_numpy()

    def before(self, values: Array, lag: int) -> Array:
        return lagged(values, np.arange(len(values)), [lag], self.history.starts)[:, 0]

    def lag(self, steps: int) -> Array:
        return self._or_latest(self.before(self.latest, steps))

    def mean(self, window: int) -> Array:
        return self._or_latest(self.history.mean(self.observed, window))

    def seasonal(self, season: int, n_seasons: int = 1) -> Array:
        """The mean of the last seasons' values at the target's time of season."""
        if n_seasons > 1:
            values = self.history.mean(self.observed, n_seasons, season)
        else:  # Across a gap, the last season that has a value.
            values = (
                pd.Series(self.observed).groupby(self.history.phases(season)).ffill().to_numpy()
            )
        return self._or_latest(self.before(values, self.seasonal_lag(season)))

    def adjusted(self, season: int, n_seasons: int, window: int, by_ratio: bool = False) -> Array:
        """The seasonal forecast, moved by how far the last `window` values lay from theirs."""
        forecasts = self.seasonal(season, n_seasons)
        expected = self.before(forecasts, self.horizon)
        excess = np.nan_to_num(self.history.mean(self.observed - expected, window))
        if not by_ratio:
            return forecasts + excess
        level = self.history.mean(np.where(np.isnan(self.observed), np.nan, expected), window)
        ratio = 1 + excess / np.where(level > 0, level, np.inf)
        return forecasts * ratio.clip(1 / _MAX_RATIO, _MAX_RATIO)

    def seasonal_lag(self, season: int) -> int:
        """How far before the origin the target's time of season last came."""
        return -self.horizon % season

    def errors(self, forecasts: Array) -> Array:
        """Each observed value less the forecast that was made for it."""
        return self.observed - self.before(forecasts, self.horizon)

    def climatology(self, season: int, statistic: str) -> Array:
        """The mean or the median of all earlier values at the target's time of season."""
        by_phase = pd.Series(self.observed).groupby(self.history.phases(season))
        values = by_phase.expanding().agg(statistic).droplevel(0).sort_index().to_numpy()
        return self._or_latest(self.before(values, self.seasonal_lag(season)))

    def scales(self, last_step: int) -> Array:
        """For each series, the mean absolute change in a step up to `last_step`, or NaN if none.

        That is the scale of Hyndman and Koehler's MASE.
        """
        history, sizes = self.history, np.abs(self.observed - self.before(self.observed, 1))
        is_used = (history.steps <= last_step) & ~np.isnan(sizes)
        sums, counts = (
            np.bincount(history.series[is_used], weights, len(history.names))
            for weights in (sizes[is_used], None)
        )
        return np.where(sums > 0, sums, np.nan) / np.maximum(counts, 1)

    def _or_latest(self, values: Array) -> Array:
        return np.where(np.isnan(values), self.latest, values)


@dataclass(frozen=True)
class Rule:
    """The mean of the last `window` values, or else a seasonal forecast adjusted to meet them."""

    window: int
    season: int = 1
    n_seasons: int = 1
    by_ratio: bool = False

    def __call__(self, past: Past) -> Array:
        if self.season == 1:
            return past.mean(self.window) if self.window > 1 else past.latest
        if not self.window:
            return past.seasonal(self.season, self.n_seasons)
        return past.adjusted(self.season, self.n_seasons, self.window, self.by_ratio)

    @property
    def label(self) -> str:
        """For an input's name."""
        if self.season == 1:
            return f"mean of {self.window}"
        how = (
            f", {'scaled' if self.by_ratio else 'shifted'} by {self.window}" if self.window else ""
        )
        return f"{self.n_seasons} x season of {self.season}{how}"

    @property
    def words(self) -> str:
        last = f"the last {self.window} values" if self.window > 1 else "the last value"
        if self.season == 1:
            return f"the mean of {last}" if self.window > 1 else last
        seasons = "season" if self.n_seasons == 1 else counted(self.n_seasons, "season")
        how = f", {'scaled' if self.by_ratio else 'shifted'} to meet {last}" if self.window else ""
        return f"the same time in the last {seasons} of {self.season} steps{how}"


def rules_for(seasons: Sequence[int], horizon: int, is_positive: bool) -> list[Rule]:
    rules = [Rule(window) for window in sorted({1, *WINDOWS, *seasons})]
    for season, n in itertools.product(seasons, _N_SEASONS):
        windows = sorted({1, 3, min(season, WINDOWS[-1])})
        # Over a whole season, a ratio would compound the last growth.
        ratios = [False, True] if is_positive and horizon < season else [False]
        ways = itertools.product(windows, ratios)
        rules += [Rule(0, season, n), *(Rule(window, season, n, way) for window, way in ways)]
    return rules
