import uuid

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from mlp_research.plan import make_plan
from mlp_research.protocol.jobs import Score, TrainingPart
from mlp_research.protocol.sharing import share


@pytest.fixture(scope="session")
def river():
    """Daily flow that follows the rain by a day, with a weekly release and a dam's closures."""
    rng, n = np.random.default_rng(0), 700
    rain, is_closed = rng.gamma(0.5, 6, n), rng.random(n) < 0.1
    stored = np.zeros(n)
    for day in range(1, n):
        stored[day] = 0.7 * stored[day - 1] + rain[day - 1]
    flow = 20 + stored + 4 * (np.arange(n) % 7 == 0) - 8 * is_closed + rng.normal(0, 0.5, n)
    return pd.DataFrame(
        {
            "date": pd.date_range("2014-01-01", periods=n),
            "flow": flow.round(2),
            "rain": rain.round(1),
            "closed": np.where(is_closed, "yes", "no"),
        }
    )


@pytest.fixture
def plan(tmp_path):
    """The plan of a study of a DataFrame, which is saved as CSV, or of a file's text."""

    def make(source, split=None, models=("persistence",), **data):
        text = source if isinstance(source, str) else source.to_csv(index=False)
        (path := tmp_path / f"{uuid.uuid4().hex}.csv").write_text(text)
        study = {
            "name": "test",
            "data": {"kind": "series", "source": path.name, "target": "flow"} | data,
            "split": split or {},
            "models": {name: {} for name in models},
        }
        return make_plan(study, tmp_path)

    return make


@pytest.fixture
def scores(plan, tmp_path):
    """By model, the `Scores` of a study's first task and a fold, at the default settings."""

    def run(*arguments, fold=0, **keys):
        made = plan(*arguments, **keys)
        [shared] = share(made.tasks[:1], tmp_path / uuid.uuid4().hex)
        part = TrainingPart(shared, made.tasks[0].name, fold, 0, 3)
        with threadpool_limits(1):  # As a worker has.
            return {
                model.name: Score(part, model.configured(), 1)().result for model in made.models
            }

    return run
