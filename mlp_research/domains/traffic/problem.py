"""A table of labelled flows, as the protocol sees it."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from mlp_research.analysis.metrics import PRECISION, Array
from mlp_research.data.splits import Fold, Splitter
from mlp_research.domains.table.loaded import Loaded
from mlp_research.domains.table.problem import TableProblem, TrainingTable
from mlp_research.domains.table.reading.target import Target
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.outcome import Details
from mlp_research.study.schema import SplitSpec

from .meter.settings import Meter
from .metrics import DETECTION, Alarms
from .published import published_for
from .splitting import as_applied, keeping_twins


class TrainingFlows(TrainingTable):
    meter: str | None = None  # Its signature, if our own meter made the flows.
    positive: list[int]


class TrafficProblem(TableProblem):
    def __init__(
        self,
        loaded: Loaded,
        target: Target,
        values: Array,
        positive: Sequence[str],
        capture: str | None,
        meter: Meter | None,
        headline: SplitSpec,
        levels: pd.DataFrame,
    ) -> None:
        """`levels` has the `membership` of each row of the table that is scored."""
        self._levels = levels
        self._is_grouped = headline.method in {"blocks", "group"}
        codes = [target.labels.index(label) for label in positive]
        super().__init__(loaded, target, values, positive=codes)
        self._capture, self._meter, self._n_flows = capture, meter, loaded.n_training_rows
        metrics = [*self.info.metrics, PRECISION, *(DETECTION if positive else ())]
        self.info = replace(
            self.info, metrics=metrics, published=[*published_for(loaded.sources[0])]
        )
        if positive:
            self.evaluator = RowEvaluator(Alarms.beside(loaded.spec.threshold_rule))

    def splitter(self, spec: SplitSpec) -> Splitter:
        spec = as_applied(spec, self._capture, self._n_flows)
        if not spec.group_duplicates or spec.method not in {"blocks", "group"}:
            return super().splitter(spec)
        plain = super().splitter(spec.model_copy(update={"group_duplicates": False}))
        return keeping_twins(plain, self._data.features)

    def _split_findings(self, splitter: Splitter, folds: list[Fold]) -> list[str]:
        """Random folds beside a grouped headline are there to show how much they flatter."""
        is_for_contrast = self._is_grouped and splitter.spec.method == "kfold"
        return [] if is_for_contrast else super()._split_findings(splitter, folds)

    def tables(self) -> Details:
        levels = {} if self._levels.empty else {"levels": self._levels.reset_index(names="row")}
        return {**super().tables(), **levels}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_levels"}

    def describe(self) -> TrainingFlows:
        meter = self._meter.signature if self._meter else None
        return TrainingFlows(
            **dict(super().describe()), meter=meter, positive=list(self.info.positive)
        )
