"""Trends of an index. They are tested on its yearly means, since months share their sums."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.analysis.trends import benjamini_hochberg, mann_kendall

from .index import by_calendar_month
from .reading.months import month_numbers

LEAST_MONTHS = 9  # That a year's mean needs.


def trends(index: Array, months: Array) -> pd.DataFrame:
    """A row for each site of `index`, which is (n_months, n_sites). Slopes are for ten years."""
    table = by_calendar_month(index, months, np.ones(len(months), bool))
    n_months = np.count_nonzero(~np.isnan(table), axis=1)
    means = np.nansum(table, axis=1) / np.where(n_months >= LEAST_MONTHS, n_months, np.nan)
    tests = mann_kendall(means).rename(columns={"n": "years"})
    tests[["slope", "low", "high"]] *= 10
    return tests


def station_trends(series: Mapping[tuple[str, str], pd.Series]) -> pd.DataFrame:
    """A row for each station and index, from monthly values by date."""
    frame = pd.concat(series, axis=1, names=["station", "index"], sort=True)
    tests = trends(frame.to_numpy(float), month_numbers(pd.DatetimeIndex(frame.index)))
    return adjusted(tests.set_axis(frame.columns).reset_index())


def adjusted(tests: pd.DataFrame) -> pd.DataFrame:
    """With `p_adjusted`, which allows for all the sites that were tested for an `index`."""
    return tests.assign(p_adjusted=tests.groupby("index")["p"].transform(benjamini_hochberg))
