"""What the core does for problems with parts."""

from concurrent.futures import Future

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlp_research.analysis.intervals import bootstrap
from mlp_research.analysis.metrics import ACCURACY, MAE, RMSE, Predictions
from mlp_research.protocol.parts import positions_by_part, quick_bootstrap
from mlp_research.protocol.scheduler import run_all


@pytest.mark.parametrize("metric", [RMSE, MAE, ACCURACY], ids=lambda metric: metric.name)
def test_the_quick_bootstrap_gives_the_plain_one_s_scores(metric):
    rng = np.random.default_rng(0)
    units, observed = rng.integers(17, size=90), rng.integers(2, size=90)
    shape = (90, 2) if metric.needs_classes else 90
    trainings = [Predictions(observed, rng.random(shape)) for _ in range(2)]
    quick, plain = quick_bootstrap(trainings, metric, units), bootstrap(trainings, metric, units)
    np.testing.assert_allclose(quick.scores, plain.scores)
    assert quick.n_units == plain.n_units


@given(st.lists(st.integers(0, 4)))
def test_each_part_gets_its_rows_in_order(parts):
    found = positions_by_part(np.array(parts, np.intp), 5)
    assert [list(at) for at in found] == [
        [i for i, part in enumerate(parts) if part == wanted] for wanted in range(5)
    ]


def test_only_so_many_routines_run_at_once():
    running, most = set(), []

    def routine(number):
        running.add(number)
        (done := Future()).set_result(number)
        result = yield done
        most.append(len(running))
        running.remove(number)
        return result

    assert run_all(map(routine, range(7)), 3) == list(range(7))
    assert max(most) == 3
