"""Diebold-Mariano tests between forecasts, from stored predictions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.reporting.comparisons import Side
from mlp_research.store.manifest import TaskInfo


def forecast_sides(
    task: TaskInfo, metric: str, horizon: int, losses: Mapping[str, tuple[Array, Array]]
) -> dict[str, Side]:
    """From each model's times and its loss at each, of which `metric` is the mean or its root.

    Rows of one time, from several seeds or places, count as one observation. So the test allows
    for places that move together, however many there are.
    """
    [tested] = [info for info in task.metrics if info.name == metric]
    changes = {"metrics": [tested], "test": "diebold_mariano", "horizon": horizon}
    task, sides = task.model_copy(update=changes), {}
    for name, (times, loss) in losses.items():
        sums = np.bincount(pd.factorize(times, sort=True)[0], loss)
        score = loss.mean() ** (0.5 if tested.is_root else 1)
        sides[name] = Side(name, task, np.array([score]), sums * len(sums) / len(loss), len(sums))
    return sides
