"""One station, scale and lead, as the protocol sees it. A row is a month that is forecast."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlp_research.analysis.metrics import Array, Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.sources import Source
from mlp_research.data.splits import Rows, Splitter
from mlp_research.domains.drought.features import SMOOTHED, Calibration, Forecasts
from mlp_research.domains.drought.index import CLIP, MIN_YEARS, describe_record, is_complete
from mlp_research.domains.drought.months import as_dates, as_text
from mlp_research.domains.drought.records import Record
from mlp_research.domains.drought.scores import METRICS
from mlp_research.domains.drought.spec import DroughtSpec
from mlp_research.domains.drought.uncertainty import error_scale, new_year_inflation, uncertainty
from mlp_research.errors import UserError
from mlp_research.models.base import Fitted, prepared
from mlp_research.protocol.task import HeldOut, Problem
from mlp_research.study.schema import SplitSpec

_TEST_SHARE = 1 / 3  # Where a split does not say when testing begins.
_ENOUGH_ERRORS = 600  # To place a 90% interval's coverage within about a point.
_USUAL_YEARS = 30


class DroughtProblem(Problem):
    name_stands_alone = True

    def __init__(
        self, record: Record, spec: DroughtSpec, scale: int, lead: int, sources: Sequence[Source]
    ) -> None:
        self._record, self._spec, self._scale, self._lead = record, spec, scale, lead
        self._identity = uuid.uuid4()  # Keys a worker's cache, however often this is unpickled.
        has_index = is_complete(record, scale)
        self._issues = np.flatnonzero(has_index[:-lead] & has_index[lead:])  # Within the record.
        self._months = record.months[self._issues] + lead
        self._calibration(record.months[-1])  # Refuses a record that is too short.
        if len(self._months) < 6 * MIN_YEARS:
            raise UserError(
                f"{record.place} is too short, or has too many gaps, to forecast {lead} months "
                "ahead. Use a longer record or a shorter lead."
            )
        self.name = f"{record.station}/{spec.index}_{scale}/lead_{lead}"
        self.target = f"{spec.index.upper()}-{scale}"
        self.classes, self.metrics, self.sources = (), METRICS, sources
        span = " to ".join(map(as_text, record.months[[0, -1]]))
        self.notes = [
            f"{self.target} at lead {lead}, from a record of {span}. "
            f"Missing months: {record.is_gap.sum()}."
        ]
        if spec.index == "spei":
            site = f", at latitude {record.latitude}" * record.needs_latitude
            self.notes.append(f"PET: {spec.pet}{site}.")
        self.remarks = describe_record(record)

    def splitter(self, spec: SplitSpec) -> Splitter:
        if spec.method not in {"time", "holdout"} or (spec.repeats or 1) > 1:
            raise UserError(
                "a forecast is scored on later months than it was trained on, so split.method "
                'must be "time", or "holdout" without repeats.'
            )
        months = self._months
        if spec.test_from is None:
            first = months[int((len(months) - 1) * (1 - (spec.test_size or _TEST_SHARE))) + 1]
        else:
            first = _month(spec.test_from)
        if not months[0] + self._lead <= first <= months[-1]:
            raise UserError(
                f"split.test_from = {spec.test_from!r} is outside the months that can be forecast "
                f"in {self._record.place}, {as_text(months[0])} to {as_text(months[-1])}."
            )
        # No training target may lie after the month in which the first forecast is issued.
        gap = max(spec.gap or 0, self._lead - 1)
        in_time = SplitSpec.parse({"method": "time", "folds": spec.folds or 1, "gap": gap})
        splitter = Splitter(in_time, months, first_test_unit=int(first))
        fold = splitter.outer(0)[0]
        last = months[fold.train[-1]]
        self._calibration(last)
        n_years = len(fold.train) // 12
        self.notes = [
            *self.notes,
            f"Tested from {as_text(months[fold.test[0]])}, and first calibrated until "
            f"{as_text(last)}."
            + f" {n_years} years calibrate an index only roughly."
            * (n_years < _USUAL_YEARS - 2),
        ]
        return splitter

    def dataset(self, train: Rows) -> Dataset:
        last = int(self._months[train].max())

        def make() -> tuple[Forecasts, int]:
            calibration = self._calibration(last)
            features = calibration.features(self._record).iloc[self._issues].reset_index(drop=True)
            target = calibration.index.series(self._record)[self._issues + self._lead]
            data = Forecasts(features, target, scale=self._scale, lead=self._lead)
            return data, 8 * features.size

        return prepared([], (self._identity, last), make)

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        predicted = np.clip(fitted.predict(data.features, rows), -CLIP, CLIP)
        own = data.features.iloc[rows]
        extra = {
            "date": as_dates(self._months[rows]),
            "known_window": own["known_window"].to_numpy(),
            "error_scale": error_scale(predicted, own),
        }
        return Predictions(data.target[rows], predicted, extra)

    def assess(self, fitted: Fitted, data: Dataset, rows: Rows, held_out: HeldOut) -> Predictions:
        p = self.predict(fitted, data, rows)
        extra = dict(p.extra)
        scale, level = extra.pop("error_scale"), self._spec.interval
        extra |= uncertainty(p.predicted, scale, _errors(held_out), level)
        return Predictions(p.observed, p.predicted, extra)

    def calibrate(self, held_out: HeldOut) -> dict[str, Any]:
        return {"errors": _errors(held_out).tolist()}

    def origin(self, column: str) -> str:
        return "season" if column.startswith("season_") else column.removesuffix(SMOOTHED)

    def output_names(self) -> list[str]:
        return ["Correction (from lags: index)"]

    def source_rows(self, rows: Rows) -> Rows:
        in_file = self._record.values["row"].to_numpy()
        return in_file[self._issues[rows] + self._lead].astype(np.intp)

    def describe(self, train: Rows) -> dict[str, Any]:
        return {
            "spec": self._spec.to_table(),
            "scale": self._scale,
            "lead": self._lead,
            "last_month": int(self._months[train].max()),
            "record": self._record.to_json(),
        }

    def _calibration(self, last: int) -> Calibration:
        return Calibration.fit(self._record, self._spec.index, self._scale, self._lead, last)


def _errors(held_out: HeldOut) -> Array:
    """Scaled and sorted, from the latest inner folds, whose models are most like the last."""
    errors, n_months = np.empty(0), 12 * MIN_YEARS
    for rows, p in held_out:
        n_months = max(n_months, rows[-1] + 1)
        errors = np.append(errors, (p.observed - p.predicted) / p.extra["error_scale"])
        if len(errors) >= _ENOUGH_ERRORS:
            break
    return np.sort(errors) * new_year_inflation(n_months / 12)


def _month(test_from: object) -> int:
    found = re.fullmatch(r"(\d{4})(?:-(0?[1-9]|1[0-2])(?:-\d\d?)?)?", str(test_from))
    if not found:
        raise UserError(f'split.test_from = {test_from!r} must be a month such as "1991-01".')
    return 12 * int(found[1]) + int(found[2] or 1) - 1
