"""Rolling origins: the splits on which forecasts are scored."""

from collections.abc import Callable

import numpy as np

from mlp_research.data.splits import Rows, Splitter
from mlp_research.errors import UserError
from mlp_research.study.schema import SplitSpec


def first_tested_step(
    spec: SplitSpec, steps: Rows, usual_share: float, step_of: Callable[[str], int]
) -> int:
    """The step of `test_from`, or else where the last share of the distinct `steps` begins."""
    if spec.method not in {"time", "holdout"} or (spec.repeats or 1) > 1:
        raise UserError(
            "a forecast is scored on later times than it was trained on, so split.method must be "
            '"time", or "holdout" without repeats.'
        )
    if spec.test_from is not None:
        return step_of(str(spec.test_from))
    distinct = np.unique(steps)
    return int(distinct[int((len(distinct) - 1) * (1 - (spec.test_size or usual_share))) + 1])


def rolling_origins(spec: SplitSpec, steps: Rows, horizon: int, first_tested: int) -> Splitter:
    """`steps` has, for each row, the time that it forecasts from `horizon` steps before."""
    # No training target may lie after the origin of a period's first forecast.
    gap = max(spec.gap or 0, horizon - 1)
    in_time = SplitSpec.parse({"method": "time", "folds": spec.folds or 1, "gap": gap})
    return Splitter(in_time, steps, first_test_unit=first_tested)
