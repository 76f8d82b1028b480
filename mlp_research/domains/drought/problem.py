"""One scale and lead, at a station or at a pool of them. A row is a month that is forecast."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.sources import Source
from mlp_research.data.splits import Rows, Splitter
from mlp_research.errors import UserError
from mlp_research.forecasting.intervals import ERROR_SCALE
from mlp_research.forecasting.origins import first_tested_step, rolling_origins
from mlp_research.models.base import Fitted, prepared
from mlp_research.models.model import Configuration
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.outcome import Details
from mlp_research.protocol.parts import PART
from mlp_research.protocol.problem import Problem, ProblemInfo
from mlp_research.study.schema import SplitSpec
from mlp_research.wording import counted, first_few

from .arima import Sarima
from .features import FeatureMaker, Forecasts, calibrated_index, origin
from .forms import WindowCorrection
from .index import CLIP, MIN_YEARS, is_complete
from .metrics import METRICS
from .reading.months import as_dates, as_text
from .reading.records import PREDICTOR, Record
from .spec import DroughtSpec
from .training_record import TrainingRecord, packed
from .uncertainty import error_scale, window_intervals

POOL = "pooled"  # Stands for the station in the name of a pool.
_TEST_SHARE = 1 / 3  # Where a split does not say when testing begins.
_USUAL_YEARS = 30


class StationRows:
    """The months that can be forecast at one station, scale and lead."""

    def __init__(
        self,
        record: Record,
        spec: DroughtSpec,
        scale: int,
        lead: int,
        sources: Sequence[Source],
        remarks: Sequence[str],
    ) -> None:
        self.record, self.scale, self.lead = record, scale, lead
        has_index = is_complete(record, scale)
        self.issues = np.flatnonzero(has_index[:-lead] & has_index[lead:])  # Within the record.
        self.months = record.months[self.issues] + lead
        if len(self.months) < 6 * MIN_YEARS:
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
        self.info = ProblemInfo(
            target=target,
            metrics=METRICS,
            sources=sources,
            source_rows=record.values["row"].to_numpy()[self.issues + lead].astype(np.intp),
            key={"station": record.station, "scale": scale, "lead": lead},
            name=f"{record.station}/{spec.index}_{scale}/lead_{lead}",
            is_name_complete=True,
            notes=notes,
            remarks=remarks,
        )


class DroughtProblem(Problem):
    """With `spec.pool`, the rows of all `stations` end to end. Otherwise there is one station."""

    def __init__(self, stations: Sequence[StationRows], spec: DroughtSpec) -> None:
        self._stations, self._spec = stations, spec
        self._scale, self._lead = stations[0].scale, stations[0].lead
        self._identity = uuid.uuid4()  # Keys a worker's cache, however often this is unpickled.
        self._months = np.concatenate([station.months for station in stations])
        self.evaluator = RowEvaluator(window_intervals(spec, len(stations)))
        self.info = self._pool_info() if spec.pool else stations[0].info

    def _pool_info(self) -> ProblemInfo:
        parts = [station.info for station in self._stations]
        first, n_stations = parts[0], counted(len(parts), "station")
        return replace(
            first,
            sources=list({s.reference: s for part in parts for s in part.sources}.values()),
            source_rows=np.concatenate([part.source_rows for part in parts]),
            key={**first.key, "station": POOL},
            name=f"{POOL}/{self._spec.index}_{self._scale}/lead_{self._lead}",
            notes=[f"{first.target} at lead {self._lead}, by one model for {n_stations}."],
            remarks=(),
            parts=parts,
        )

    def splitter(self, spec: SplitSpec) -> Splitter:
        """A pool's stations share their origins, so that none learns from another's future."""
        months, stations = self._months, self._stations
        first = max(first_tested_step(spec, s.months, _TEST_SHARE, _month) for s in stations)
        if not months.min() + self._lead <= first <= months.max():
            place = "the pool" if self._spec.pool else stations[0].record.place
            raise UserError(
                f"split.test_from = {spec.test_from!r} is outside the months that can be forecast "
                f"in {place}, {as_text(months.min())} to {as_text(months.max())}."
            )
        splitter = rolling_origins(spec, months, self._lead, first)
        fold = splitter.outer(0)[0]
        first, last = months[fold.test].min(), months[fold.train].max()
        self._check_reference_period(first - self._lead)
        for station in stations:
            calibrated_index(
                station.record, self._spec, self._scale, last
            )  # Refuses too few years.
        return replace(splitter, notes=self._split_notes(first, last))

    def _check_reference_period(self, first_origin: int) -> None:
        until = self._spec.calibrate_until
        if until is not None and 12 * until + 11 > first_origin:
            raise UserError(
                f"data.calibrate_until = {until} ends after {as_text(first_origin)}, when the "
                f"first forecast at lead {self._lead} is issued, so the index would know the "
                f"tested months. End it in {(first_origin - 11) // 12} or earlier, or set "
                f'split.test_from = "{as_text(12 * until + 11 + max(self._spec.leads))}" or later.'
            )

    def _split_notes(self, first_tested: int, last_trained: int) -> list[str]:
        since, until = self._spec.calibrate_from, self._spec.calibrate_until
        start, end = 12 * (since or 0), last_trained if until is None else 12 * until + 11
        period = f"{'' if since is None else f'from {since} '}until {as_text(end)}"
        when = "first calibrated" if until is None else "calibrated"
        note = f"Tested from {as_text(first_tested)}, and {when} {period}."
        n_years = min(((s.months >= start) & (s.months <= end)).sum() for s in self._stations) // 12
        if n_years < _USUAL_YEARS - 2:
            where = "At some stations, " if len(self._stations) > 1 else ""
            note += f" {where}{n_years} years calibrate an index only roughly."
        if ended := [s.record.station for s in self._stations if s.months[-1] < first_tested]:
            note += f" Only trained on, as their records end before that: {first_few(ended, 5)}."
        return [note]

    def dataset(self, train: Rows) -> Dataset:
        last = int(self._months[train].max())

        def make() -> tuple[Forecasts, int]:
            target, start = np.empty(len(self._months)), 0
            for station in self._stations:
                record, rows = station.record, slice(start, start + len(station.issues))
                maker = FeatureMaker.fit(record, self._spec, self._scale, self._lead, last)
                columns = maker.columns(record, station.issues, self._spec.pool)
                if not start:  # Filled in place, since a large pool has no room for a second copy.
                    table = np.empty((len(columns), len(target)))
                table[:, rows], start = list(columns.values()), rows.stop
                target[rows] = maker.index.series(record)[station.issues + self._lead]
            features = pd.DataFrame(table.T, columns=list(columns), copy=False)
            data = Forecasts(
                features,
                target,
                origins={name: origin(name) for name in features},
                output_names=["Correction (from lags: index)"],
                scale=self._scale,
                lead=self._lead,
            )
            return data, 8 * features.size

        return prepared([], (self._identity, last), make)

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        predicted = np.clip(fitted.predict(data.features, rows), -CLIP, CLIP)
        extra = {
            "date": as_dates(self._months[rows]),
            "known_window": data.features["known_window"].to_numpy()[rows],
            ERROR_SCALE: error_scale(predicted, data.features, rows),
        }
        return Predictions(data.target[rows], predicted, extra)

    def check(self, model: Configuration) -> None:
        if self._spec.pool and isinstance(model.kind, Sarima):
            raise UserError(
                "sarima follows a single series, so it cannot be pooled. Remove the model, or run "
                "it without data.pool and compare the two runs. The kind 'ar' can be pooled."
            )

    def ablated(self, model: Configuration) -> Sequence[str]:
        has_inputs = isinstance(model.form, WindowCorrection)
        return [PREDICTOR + name for name in self._spec.predictors] if has_inputs else []

    def tables(self) -> Details:
        """`sites`, for the report's maps."""
        records = [station.record for station in self._stations]
        places = [(record.latitude, record.longitude) for record in records]
        sites = pd.DataFrame(places, columns=["latitude", "longitude"], dtype=float).dropna()
        if sites.empty:
            return {}
        return {"sites": sites.assign(**{PART: sites.index}) if self._spec.pool else sites}

    def describe(self) -> TrainingRecord:
        records = tuple(station.record for station in self._stations)
        return TrainingRecord(
            self._spec,
            self._scale,
            self._lead,
            int(self._months.max()),
            record=None if self._spec.pool else records[0].stored(),
            pool=packed(records) if self._spec.pool else "",
            mixes_climatology=True,
        )


def _month(test_from: str) -> int:
    found = re.fullmatch(r"(\d{4})(?:-(0?[1-9]|1[0-2])(?:-\d\d?)?)?", test_from)
    if not found:
        raise UserError(f'split.test_from = {test_from!r} must be a month such as "1991-01".')
    return 12 * int(found[1]) + int(found[2] or 1) - 1
