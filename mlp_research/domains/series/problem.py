"""One target at one horizon, as the protocol sees it. A row is a value that is forecast."""

import functools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array, Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.shift import Profile
from mlp_research.data.sources import Source
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.data.table import Usual
from mlp_research.errors import UserError
from mlp_research.forecasting.intervals import ERROR_SCALE, LOWEST, ForecastIntervals
from mlp_research.forecasting.origins import first_tested_step, rolling_origins
from mlp_research.models.base import Fitted, prepared
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.outcome import Details
from mlp_research.protocol.problem import Problem, ProblemInfo
from mlp_research.study.schema import SplitSpec
from mlp_research.wording import counted, first_few

from . import audit
from .design import NAIVE, Design
from .history import History
from .metrics import METRICS
from .reading.placing import SeriesFormat
from .reading.times import step_from
from .rules import Past
from .smoothing import FittedSmoothing, Following, SeriesData

_TEST_SHARE = 0.2  # Where a split does not say when testing begins.
_LEAST_ROWS = 20  # To train on.
LEAST_AGE = 3  # The steps that a series must have run before a forecast is made from it.
_N_ERRORS = 5000  # Neighbouring errors are alike, so intervals need many.


@dataclass(frozen=True)
class TrainingSeries:
    """What is stored with a final model."""

    reading: SeriesFormat
    usual: Usual
    design: Design
    names: list[str]  # Of the series.
    n_steps: int  # That the shortest of them had.
    profiles: list[Profile]  # Of the other columns that the model uses.


@dataclass(frozen=True)
class SeriesFile:
    """A file, read once for all its targets and horizons."""

    reading: SeriesFormat
    usual: Usual
    history: History
    source: Source
    notes: Sequence[str]
    remarks: Sequence[str]


class SeriesProblem(Problem):
    def __init__(self, loaded: SeriesFile, target: str, horizon: int) -> None:
        history, spec = loaded.history, loaded.reading.spec
        self._loaded, self._target, self._horizon = loaded, target, horizon
        self._identity = uuid.uuid4()  # Keys a worker's cache, however often this is unpickled.
        self._designs: dict[int, Design] = {}  # By the last step trained on.
        self._inputs: dict[str, Design] = {}
        is_seen = history.values[target].notna().to_numpy()
        # Each series ends in at least a horizon of gaps, so no pair spans two of them.
        origins = np.flatnonzero(is_seen[:-horizon] & is_seen[horizon:])
        origins = origins[origins - history.starts[origins] >= LEAST_AGE]
        self._origins = origins[np.argsort(history.steps[origins], kind="stable")]
        self._steps = history.steps[self._origins] + horizon
        if len(origins) <= _LEAST_ROWS:
            raise UserError(
                f"{loaded.source.label} has only {counted(len(origins), 'value')} of {target!r} "
                f"with another {history.clock.words(horizon)} before it, and a study needs over "
                f"{_LEAST_ROWS}. Use a longer series or a shorter horizon."
            )
        self.evaluator = RowEvaluator(ForecastIntervals(spec.interval, _N_ERRORS))
        self.info = ProblemInfo(
            target=target,
            metrics=METRICS,
            sources=[loaded.source],
            source_rows=history.rows[self._origins + horizon],
            labels=spec.labels,
            key={"horizon": horizon},
            name=f"{target}/horizon_{horizon}",
            is_name_complete=True,
            notes=loaded.notes,
            remarks=loaded.remarks,
        )

    def splitter(self, spec: SplitSpec) -> Splitter:
        history, clock = self._loaded.history, self._loaded.history.clock
        # From the series itself, so that every horizon is tested on the same period.
        seen = history.steps[history.values[self._target].notna()]
        first = first_tested_step(spec, seen, _TEST_SHARE, functools.partial(step_from, clock))
        gap = max(spec.gap or 0, self._horizon - 1)
        n_train, n_test = int(np.sum(self._steps < first - gap)), np.sum(self._steps >= first)
        if n_train < _LEAST_ROWS or not n_test:
            raise UserError(
                f"{self.info.name}: testing from {clock.text(first)} leaves "
                f"{counted(n_train, 'forecast')} to train on and {n_test:,} to test, in a series "
                f"from {clock.text(seen.min())} to {clock.text(seen.max())}. Training needs "
                f"{_LEAST_ROWS}. Change split.test_from, or use a shorter horizon."
            )
        splitter = rolling_origins(spec, self._steps, self._horizon, first)
        fold = splitter.outer(0)[0]
        design, start = self._design(fold.train), clock.text(self._steps[fold.test[0]])
        self._inputs.setdefault(start, design)
        sources = first_few(dict.fromkeys(design.inputs.values()), 6)
        season = design.seasons.naive
        note = (
            f"Forecasts {clock.words(self._horizon)} ahead, tested from {start}. Chosen before "
            f"then: {counted(len(design.inputs), 'input')} (from {sources}), and "
            + (f"a season of {clock.words(season)}." if season > 1 else "no season.")
        )
        return replace(splitter, notes=[note])

    def dataset(self, train: Rows) -> Dataset:
        history, last = self._loaded.history, int(self._steps[train].max())

        def make() -> tuple[SeriesData, int]:
            design, past = self._design(train), self._past()
            features, sources = design.features(history, self._origins)
            # A series that had not moved by the end of training has only its own errors to go by.
            scales = past.scales(last)[history.series[self._origins]]
            features["scale"] = np.where(np.isnan(scales), features["usual_unit"], scales)
            data = SeriesData(
                features,
                past.observed[self._origins + self._horizon],
                origins=sources | {"scale": self._target},
                output_names=["Correction, in recent errors"],
                past=past,
                design=design,
            )
            return data, 8 * features.size

        return prepared([], (self._identity, last), make)

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        assert isinstance(data, SeriesData)
        history, origins = self._loaded.history, self._origins[rows]
        extra = {
            "time": history.clock.times(self._steps[rows]).to_numpy(),
            "step": self._steps[rows],
        }
        if history.names != [""]:
            extra["series"] = pd.Categorical.from_codes(history.series[origins], history.names)
        extra |= {
            name: data.features[name].to_numpy()[rows] for name in [*NAIVE, "scale", ERROR_SCALE]
        }
        extra[LOWEST] = np.full(len(rows), data.design.lowest)
        predicted = forecast(fitted, data.design, data.past, data.features, rows)
        return Predictions(data.target[rows], predicted, extra)

    def outputs(self, fitted: Fitted, features: pd.DataFrame) -> Array:
        return _along(fitted, self._past()).predict(features, np.arange(len(features)))

    def describe(self) -> TrainingSeries:
        loaded, design = self._loaded, self._design(np.arange(len(self._steps)))
        history = loaded.history
        values = history.values[history.rows >= 0].drop(columns=self._target)
        used = [name for name in values if name in design.inputs.values()]
        n_steps = int(pd.Series(history.series[history.rows >= 0]).value_counts().min())
        profiles = [Profile.of(name, values[name]) for name in used]
        return TrainingSeries(
            loaded.reading, loaded.usual, design, history.names, n_steps, profiles
        )

    def tables(self) -> Details:
        clock = self._loaded.history.clock
        rows = [
            {"tested_from": start, "ahead": clock.words(self._horizon), "rule": design.rule.words}
            | {"season": design.seasons.naive, "input": name, "source": source}
            for start, design in self._inputs.items()
            for name, source in design.inputs.items()
        ]
        return {"inputs": pd.DataFrame(rows)}

    def audit(self, splitter: Splitter, folds: list[Fold]) -> list[str]:
        return list(audit.findings(self._past(), self._origins, self._loaded.reading.spec.known))

    def _past(self) -> Past:
        return Past(self._loaded.history, self._target, self._horizon)

    def _design(self, train: Rows) -> Design:
        spec, last = self._loaded.reading.spec, int(self._steps[train].max())
        if last not in self._designs:
            self._designs[last] = Design.fit(
                self._past(), self._origins[train], spec.known, spec.season
            )
        return self._designs[last]


def forecast(
    fitted: Fitted, design: Design, past: Past, features: pd.DataFrame, rows: Rows
) -> Array:
    return np.maximum(_along(fitted, past).predict(features, rows), design.lowest)


def _along(fitted: Fitted, past: Past) -> Fitted | Following:
    return fitted.following(past) if isinstance(fitted, FittedSmoothing) else fitted
