"""A table of labelled flows, as the protocol sees it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlp_research.analysis.metrics import Array, Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.splits import Rows, Splitter
from mlp_research.domains.table.problem import Loaded, TableProblem
from mlp_research.domains.table.target import Target
from mlp_research.domains.traffic.meter.timeouts import Timeouts
from mlp_research.domains.traffic.published import published_for
from mlp_research.domains.traffic.scores import DETECTION, FALSE_ALARM_RATES, PRECISION, threshold
from mlp_research.domains.traffic.splitting import as_applied, keeping_twins
from mlp_research.models.base import Fitted
from mlp_research.protocol.task import HeldOut
from mlp_research.study.schema import SplitSpec

# Each inner fold costs a fit, so no more are taken than the lowest rate of false alarms needs.
_ENOUGH_NEGATIVES = round(1 / min(FALSE_ALARM_RATES.values()))


class TrafficProblem(TableProblem):
    def __init__(
        self,
        loaded: Loaded,
        target: Target,
        values: Array,
        positive: Sequence[str],
        capture: str | None,
        timeouts: Timeouts | None,
    ) -> None:
        super().__init__(loaded, target, values)
        self._positive = [target.labels.index(label) for label in positive]
        self._capture, self._timeouts = capture, timeouts
        self.metrics = (*self.metrics, PRECISION, *(DETECTION if positive else ()))
        self.published = published_for(self.sources[0])

    def splitter(self, spec: SplitSpec) -> Splitter:
        spec = as_applied(spec, self._capture, self._n_training_rows)
        if not spec.group_duplicates or spec.method not in {"blocks", "group"}:
            return super().splitter(spec)
        plain = super().splitter(spec.model_copy(update={"group_duplicates": False}))
        return keeping_twins(plain, self._data.features)

    def assess(self, fitted: Fitted, data: Dataset, rows: Rows, held_out: HeldOut) -> Predictions:
        predictions = self.predict(fitted, data, rows)
        if not self._positive:
            return predictions
        is_positive, score = self._scored(predictions)
        limits = {
            f"threshold_{k}": np.full(len(rows), v) for k, v in self._limits(held_out).items()
        }
        # As numbers, which can have gaps beside a task that has no alarms.
        return replace(
            predictions, extra={"is_positive": 1.0 * is_positive, "score": score} | limits
        )

    def calibrate(self, held_out: HeldOut) -> dict[str, Any]:
        limits = self._limits(held_out) if self._positive else {}
        return {"thresholds": {k: v for k, v in limits.items() if not math.isnan(v)}}

    def describe(self, train: Rows) -> dict[str, Any]:
        meter = self._timeouts and self._timeouts.signature
        return super().describe(train) | {"meter": meter, "positive": self._positive}

    def _scored(self, p: Predictions) -> tuple[Array, Array]:
        return np.isin(p.observed, self._positive), p.predicted[:, self._positive].sum(axis=1)

    def _limits(self, held_out: HeldOut) -> dict[str, float]:
        is_positive, scores = np.empty(0, bool), np.empty(0)
        for _, predictions in held_out:
            truth, score = self._scored(predictions)
            is_positive, scores = np.append(is_positive, truth), np.append(scores, score)
            if (~is_positive).sum() >= _ENOUGH_NEGATIVES:
                break
        return {k: threshold(scores, is_positive, rate) for k, rate in FALSE_ALARM_RATES.items()}
