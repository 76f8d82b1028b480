"""One station, scale and lead, as the protocol sees it. A row is a month that is forecast."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlp_research.analysis.metrics import Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.sources import Source
from mlp_research.data.splits import Rows, Splitter
from mlp_research.errors import UserError
from mlp_research.forecasting.intervals import ERROR_SCALE
from mlp_research.forecasting.origins import first_tested_step, rolling_origins
from mlp_research.models.base import Fitted, prepared
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.problem import Problem, ProblemInfo
from mlp_research.study.schema import SplitSpec

from .features import SMOOTHED, FeatureMaker, Forecasts
from .index import CLIP, MIN_YEARS, is_complete
from .metrics import METRICS
from .reading.months import as_dates, as_text
from .reading.records import Record, StoredRecord
from .spec import DroughtSpec
from .uncertainty import WindowIntervals, error_scale

_TEST_SHARE = 1 / 3  # Where a split does not say when testing begins.
_USUAL_YEARS = 30


@dataclass(frozen=True)
class TrainingRecord:
    """What is stored with a final model: all that its features were fitted on."""

    spec: DroughtSpec
    scale: int
    lead: int
    last_month: int
    record: StoredRecord

    def feature_maker(self) -> FeatureMaker:
        record = self.record.restored()
        return FeatureMaker.fit(record, self.spec, self.scale, self.lead, self.last_month)


class DroughtProblem(Problem):
    def __init__(
        self,
        record: Record,
        spec: DroughtSpec,
        scale: int,
        lead: int,
        sources: Sequence[Source],
        remarks: Sequence[str],
    ) -> None:
        self._record, self._spec, self._scale, self._lead = record, spec, scale, lead
        self._identity = uuid.uuid4()  # Keys a worker's cache, however often this is unpickled.
        has_index = is_complete(record, scale)
        self._issues = np.flatnonzero(has_index[:-lead] & has_index[lead:])  # Within the record.
        self._months = record.months[self._issues] + lead
        self._feature_maker(record.months[-1])  # Refuses a record that is too short.
        if len(self._months) < 6 * MIN_YEARS:
            raise UserError(
                f"{record.place} is too short, or has too many gaps, to forecast {lead} months "
                "ahead. Use a longer record or a shorter lead."
            )
        target = f"{spec.index.upper()}-{scale}"
        span = " to ".join(map(as_text, record.months[[0, -1]]))
        notes = [
            f"{target} at lead {lead}, from a record of {span}. "
            f"Missing months: {record.is_gap.sum()}."
        ]
        if spec.index == "spei":
            site = f", at latitude {record.latitude}" if record.needs_latitude else ""
            notes.append(f"PET: {spec.pet}{site}.")
        self.evaluator = RowEvaluator(WindowIntervals(spec.interval))
        self.info = ProblemInfo(
            target=target,
            metrics=METRICS,
            sources=sources,
            source_rows=record.values["row"].to_numpy()[self._issues + lead].astype(np.intp),
            key={"station": record.station, "scale": scale, "lead": lead},
            name=f"{record.station}/{spec.index}_{scale}/lead_{lead}",
            is_name_complete=True,
            notes=notes,
            remarks=remarks,
        )

    def splitter(self, spec: SplitSpec) -> Splitter:
        months = self._months
        first = first_tested_step(spec, months, _TEST_SHARE, _month)
        if not months[0] + self._lead <= first <= months[-1]:
            raise UserError(
                f"split.test_from = {spec.test_from!r} is outside the months that can be forecast "
                f"in {self._record.place}, {as_text(months[0])} to {as_text(months[-1])}."
            )
        splitter = rolling_origins(spec, months, self._lead, first)
        fold = splitter.outer(0)[0]
        last = months[fold.train[-1]]
        self._feature_maker(last)
        note = (
            f"Tested from {as_text(months[fold.test[0]])}, and first calibrated until "
            f"{as_text(last)}."
        )
        if (n_years := len(fold.train) // 12) < _USUAL_YEARS - 2:
            note += f" {n_years} years calibrate an index only roughly."
        return replace(splitter, notes=[note])

    def dataset(self, train: Rows) -> Dataset:
        last = int(self._months[train].max())

        def make() -> tuple[Forecasts, int]:
            maker = self._feature_maker(last)
            features = maker.features(self._record).iloc[self._issues].reset_index(drop=True)
            target = maker.index.series(self._record)[self._issues + self._lead]
            data = Forecasts(
                features,
                target,
                origins={name: _origin(name) for name in features},
                output_names=["Correction (from lags: index)"],
                scale=self._scale,
                lead=self._lead,
            )
            return data, 8 * features.size

        return prepared([], (self._identity, last), make)

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        predicted = np.clip(fitted.predict(data.features, rows), -CLIP, CLIP)
        features = data.features.iloc[rows]
        extra = {
            "date": as_dates(self._months[rows]),
            "known_window": features["known_window"].to_numpy(),
            ERROR_SCALE: error_scale(predicted, features),
        }
        return Predictions(data.target[rows], predicted, extra)

    def describe(self) -> TrainingRecord:
        last = int(self._months.max())
        return TrainingRecord(self._spec, self._scale, self._lead, last, self._record.stored())

    def _feature_maker(self, last: int) -> FeatureMaker:
        return FeatureMaker.fit(self._record, self._spec, self._scale, self._lead, last)


def _origin(feature: str) -> str:
    return "season" if feature.startswith("season_") else feature.removesuffix(SMOOTHED)


def _month(test_from: str) -> int:
    found = re.fullmatch(r"(\d{4})(?:-(0?[1-9]|1[0-2])(?:-\d\d?)?)?", test_from)
    if not found:
        raise UserError(f'split.test_from = {test_from!r} must be a month such as "1991-01".')
    return 12 * int(found[1]) + int(found[2] or 1) - 1
