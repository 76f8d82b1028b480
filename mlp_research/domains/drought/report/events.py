"""Drought events, and how well each class of drought is forecast."""

import numpy as np
import pandas as pd

from ..uncertainty import CLASSES


def drought_events(index: pd.Series) -> pd.DataFrame:
    """McKee's events: runs of negative months that reach -1. Severity is minus their sum.

    `index` has a value for every month, by date. A gap ends a run.
    """
    values = index.to_numpy()
    is_dry = values < 0
    edges = np.diff(is_dry.astype(int), prepend=0, append=0)
    starts, stops = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    deficits = np.where(is_dry, -values, 0)  # So the months between two runs add nothing.
    peaks = -np.maximum.reduceat(deficits, starts)
    n_reached = np.sum([peaks <= limit for limit in CLASSES.values()], axis=0, dtype=int)
    runs = {
        "start": index.index[starts],
        "end": index.index[stops - 1],
        "months": stops - starts,
        "peak": peaks,
        "class": np.array(list(CLASSES))[n_reached - 1],
        "severity": np.add.reduceat(deficits, starts),
    }
    return pd.DataFrame({name: column[n_reached > 0] for name, column in runs.items()})


def detections(forecasts: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each group and each class or worse, the outcomes of warning when `predicted` is in it."""
    counts = []
    for name, limit in CLASSES.items():
        came, warned = forecasts["observed"] <= limit, forecasts["predicted"] <= limit
        outcomes = {"hits": came & warned, "misses": came & ~warned, "false_alarms": ~came & warned}
        labelled = forecasts[by].assign(**{"class": name}, **outcomes)
        counts.append(labelled.groupby([*by, "class"], sort=False).sum())
    table = pd.concat(counts).reset_index()
    hits, misses, false_alarms = table["hits"], table["misses"], table["false_alarms"]
    return table.assign(
        hit_rate=hits / (hits + misses),
        false_alarm_ratio=false_alarms / (hits + false_alarms),
        critical_success=hits / (hits + misses + false_alarms),
    )
