from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from mlp_research.data.dataset import Sample
from mlp_research.domains.drought.domain import DOMAIN
from mlp_research.models.model import Model
from mlp_research.protocol.task import FoldData
from mlp_research.study.schema import SplitSpec
from mlp_research.study.space import Space


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As in a worker. More threads make the Kalman filter's tiny products many times slower."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def weather():
    """Makes a station whose months are independent, from April 1951 to August 2010."""

    def make(seed=0):
        rng = np.random.default_rng(seed)
        dates = pd.date_range("1951-04", "2010-08", freq="MS")
        season = np.cos(2 * np.pi * (dates.month.to_numpy() - 7) / 12)
        return pd.DataFrame(
            {
                "year": dates.year,
                "month": dates.month,
                "rain": rng.gamma(3, 20 + 6 * season).round(1),
                "tmean": (10 + 7 * season + rng.normal(0, 1.3, len(dates))).round(1),
            }
        )

    return make


@pytest.fixture
def problems(tmp_path):
    """Loads the problems of a DataFrame or of files."""

    def load(source, **data):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "site.csv", index=False)
            source, data = "site.csv", {"latitude": 50} | data
        return DOMAIN.load(DOMAIN.spec.parse({"source": source} | data), tmp_path, [])[1]

    return load


@pytest.fixture(scope="session")
def forecast():
    """A kind's test forecasts for each fold, at its default settings and with intervals."""

    def run(problem, name, split=None, **given):
        kind = DOMAIN.kinds.by_name[name]
        defaults = DOMAIN.defaults.for_data({"pool": bool(problem.info.parts)})
        table = defaults.settings(name, kind.defaults, given)
        space = Space.parse(table, kind.settings, name)
        model = Model(name, name, kind, space, 0, DOMAIN.kinds.form).configured()
        splitter = problem.splitter(
            SplitSpec.parse({"method": "time", "test_from": "1991-01"} | (split or {}))
        )

        def assess(fold):
            data = problem.dataset(fold.train)

            def fit(rows):
                return model.fit([Sample(data, rows, splitter, 0)])[0]

            inner = reversed(splitter.inner(fold.train, 3, 0))
            held_out = ((rows, problem.predict(fit(train), data, rows)) for train, rows in inner)
            intervals = problem.evaluator.calibrator
            part = FoldData(SimpleNamespace(splitter=splitter), fold, data, [])
            forecasts = problem.predict(fit(fold.train), data, fold.test)
            return intervals.apply(
                intervals.fit(held_out, part), forecasts, data.features, fold.test
            )

        return [assess(fold) for fold in splitter.outer(0)]

    return run
