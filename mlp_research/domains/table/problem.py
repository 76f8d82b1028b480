"""One target of a table, as the protocol sees it."""

import functools
import uuid
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from mlp_research.analysis.classification import CLASSIFICATION, OF_THRESHOLD
from mlp_research.analysis.metrics import RMSE_LOG, Array, Metric, Predictions
from mlp_research.analysis.regression import MAPE, OF_INTERVALS, REGRESSION
from mlp_research.data.columns import DATE_PARTS, Column, date_column
from mlp_research.data.dataset import Dataset
from mlp_research.data.shift import Profile, find_shifts
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.data.table import Spelling, Usual
from mlp_research.errors import UserError
from mlp_research.models.base import Fitted, prepared
from mlp_research.protocol.calibrators import DECISION, Conformal, Thresholding
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.outcome import Details
from mlp_research.protocol.problem import Problem, ProblemInfo
from mlp_research.study.schema import SplitSpec

from . import audit
from .describing import described
from .loaded import Loaded
from .reading.target import Target
from .splitting import make_splitter, truth_table_splitter
from .survival import WEIGHT, Survival


class TrainingTable(Spelling):
    """What is stored with a final model: its table's columns, and how that was written."""

    model_config = ConfigDict(strict=False, allow_inf_nan=True)

    source: str  # Its checksum.
    target: Target
    columns: list[Column]
    profiles: list[Profile] = Field(default_factory=list)
    id: str | None = None
    output: int | None = None  # Its place among the targets of a joint network.
    event: int | None = None  # The code of the class that `data.positive` named.

    @property
    def usual(self) -> Usual:
        keys = self.model_dump(include=set(Spelling.model_fields))
        return Usual(**keys, features=[column.name for column in self.columns])


class TableProblem(Problem):
    def __init__(
        self,
        loaded: Loaded,
        target: Target,
        values: Array,
        joint: Dataset | None = None,
        positive: list[int] | None = None,
    ) -> None:
        """`values` has one entry for each loaded row. Rows where it is NaN are left out.

        `joint` holds the same rows with all the targets, if a network learns them together.
        `positive` has the codes of the event's classes, if they are not for the target to say.
        """
        spec, notes = loaded.spec, [*target.notes(), *loaded.notes]
        if positive is None:
            positive = target.positive(spec, values[: loaded.n_training_rows])
            if positive and spec.positive is None:
                event = target.labels[positive[0]]
                notes.append(f"The event is {event!r}. To change it, set data.positive.")
        self._survival = None if loaded.times is None else Survival(loaded, values, positive)
        n_without = np.isnan(values).sum()
        values = self._survival.values if self._survival else values
        known, self._identity = ~np.isnan(values), uuid.uuid4()
        is_censored = self._survival.is_censored if self._survival else np.zeros(len(known), bool)
        self._describe = functools.partial(described, loaded, target, values, is_censored)
        self._stored_tests = None if loaded.stored_tests is None else loaded.stored_tests[:, known]
        self._spec, self._columns, self._target = loaded.spec, loaded.columns, target
        self._dates = [column.name for column in loaded.columns if column.kind == "date"]
        self._aside, self._findings = loaded.aside[known[: len(loaded.aside)]], loaded.findings
        self._split_columns = loaded.split_columns[known].reset_index(drop=True)
        self._observed: Array = values[known].astype(np.intp if target.labels else np.float64)
        self._data = Dataset(
            loaded.features if known.all() else loaded.features[known].reset_index(drop=True),
            np.log(self._observed) if target.log else self._observed,
            len(target.labels),
            labels=target.classes,
            origins={date_column(name, part): name for name in self._dates for part in DATE_PARTS},
            output_names=[f"log {target.name}"] if target.log else (),
            weights=None if loaded.weights is None else loaded.weights[known],
            joint=joint,
            output=loaded.spec.target.index(target.name) if joint else 0,
        )
        self.submission, self._usual = loaded.submission, loaded.usual
        self._keeps_validated = bool(loaded.spec.test_source) and not loaded.spec.train_on_test
        positions = np.flatnonzero(known)
        self._in_source = positions < loaded.n_training_rows  # And not in the test set.

        notes.insert(0, f"{target.summary()}, on {known.sum():,} rows.")
        notes += self._survival.notes() if self._survival else []
        if n_without:
            why = "lacking any of the targets" if joint else "having no target"
            why += ", or a weight of 0" if loaded.spec.weight else ""
            notes.append(f"Rows left out for {why}: {n_without:,}.")
        weight = " and ".join(filter(None, [spec.weight, WEIGHT if self._survival else None]))
        level = None if target.labels or spec.truth_table else spec.interval or None
        has_threshold = bool(positive) and not spec.truth_table
        metrics = _metrics(target, self._observed)
        if level:
            self.evaluator = RowEvaluator(Conformal(level, target.log))
            metrics += OF_INTERVALS
        elif has_threshold:
            self.evaluator = RowEvaluator(Thresholding({DECISION: spec.threshold_rule}))
            metrics += OF_THRESHOLD
        cohort = ("external" if spec.test_source else "internal") if spec.cross_validate else ""
        self.info = ProblemInfo(
            target=target.name,
            metrics=metrics,
            sources=loaded.sources,
            source_rows=np.where(self._in_source, positions, positions - loaded.n_training_rows),
            ids=None if loaded.ids is None else loaded.ids[known].reset_index(drop=True),
            classes=target.classes,
            positive=positive,
            labels=spec.labels,
            interval=level,
            threshold=spec.threshold_words if has_threshold else None,
            has_final=cohort != "internal",
            key={"cohort": cohort} if cohort else {},
            weight=weight or None,
            joint=loaded.spec.target if joint else (),
            name="/".join(filter(None, [target.name if len(spec.target) > 1 else "", cohort])),
            is_name_complete=bool(cohort),
            notes=notes,
            remarks=loaded.remarks,
        )

    def splitter(self, spec: SplitSpec) -> Splitter:
        if self._spec.truth_table:
            return truth_table_splitter(spec, self._data)
        is_test = ~self._in_source if self._spec.test_source else None
        if is_test is not None and self._spec.cross_validate and spec.repeats:
            spec = spec.model_copy(update={"repeats": 1})  # They are for the internal folds.
        columns = self._split_columns.set_axis(self.info.source_rows)
        splitter = make_splitter(spec, self._data, columns, is_test)
        if self._stored_tests is None:
            return splitter
        if not (self._stored_tests.any(axis=1) & ~self._stored_tests.all(axis=1)).all():
            raise UserError("Each column of data.stored_splits needs both training and test rows.")
        return replace(splitter, stored_tests=self._stored_tests)

    def audit(self, splitter: Splitter, folds: list[Fold]) -> list[str]:
        if splitter.is_truth_table:
            return []
        return [
            *audit.target_copies(self._data, self._dates),
            *self._findings,
            *self._shifts(),
            *audit.rare_classes(splitter, folds, self._target.labels),
            *self._split_findings(splitter, folds),
        ]

    def _split_findings(self, splitter: Splitter, folds: list[Fold]) -> list[str]:
        """What the split lets through from the scored rows to the training rows."""
        return [
            *audit.repeated_rows(self._data.features, folds),
            *audit.ignored_time(self._data, splitter, self._dates, self._aside),
            *audit.ignored_groups(self._data, splitter, self._aside),
        ]

    def dataset(self, train: Rows) -> Dataset:
        if not (survival := self._survival):
            return self._data

        def weighted() -> tuple[Dataset, int]:
            weights = survival.weights(train)
            return replace(self._data, weights=weights), weights.nbytes

        return prepared([], (self._identity, train.tobytes()), weighted)

    def tables(self) -> Details:
        return self._describe()

    def __getstate__(self) -> dict[str, object]:
        """Workers describe nothing, so they are not sent the loaded table."""
        return {name: value for name, value in vars(self).items() if name != "_describe"}

    def outputs(self, fitted: Fitted, features: pd.DataFrame) -> Array:
        return self._own(fitted.predict(features, np.arange(len(features))))

    def _own(self, output: Array) -> Array:
        """This target's part of a model's output, in the user's units."""
        is_joint = self._data.joint and output.ndim > 1
        return self._target.to_user_units(output[:, self._data.output] if is_joint else output)

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        return Predictions(
            self._observed[rows],
            self._own(fitted.predict(data.features, rows)),
            decided=fitted.decide(data.features, rows),
            weights=None if data.weights is None else data.weights[rows],
            positive=self.info.positive,
        )

    def from_user_units(self, values: Array) -> Array:
        return np.log(np.where(values > 0, values, np.nan)) if self._target.log else values

    def for_final(self) -> Problem | None:
        return None if self._keeps_validated else self

    def describe(self) -> TrainingTable:
        return TrainingTable(
            source=self.info.sources[0].sha256,
            target=self._target,
            columns=list(self._columns),
            profiles=self._profiles(self._final_rows),
            id=self._spec.id,
            output=self._data.output if self._data.joint else None,
            event=None if self._spec.positive is None else self.info.positive[0],
            **self._usual.model_dump(exclude={"features"}),
        )

    @property
    def _final_rows(self) -> Array:
        return self._in_source | (not self._keeps_validated)

    def _profiles(self, rows: Array) -> list[Profile]:
        profiles = []
        for column in self._columns:
            if column.kind == "date":
                # Later dates are what a model is for, so only gaps count.
                part = date_column(column.name, "days")
                gap_share = float(self._data.features[part][rows].isna().mean())
                profiles.append(Profile(part, column.name, gap_share))
            else:
                profiles.append(Profile.of(column.name, self._data.features[column.name][rows]))
        return profiles

    def _shifts(self) -> Iterator[str]:
        in_source = self._in_source
        if self._spec.test_source:
            target = pd.Series(self._observed)
            if self.info.classes:
                target = pd.Series(pd.Categorical.from_codes(target, self._target.labels))
            of_target = Profile.of(self.info.target, target[in_source]).shifts(target[~in_source])
            of_features = find_shifts(self._profiles(in_source), self._data.features[~in_source])
            yield from audit.shifted("data.test_source", [*of_target, *of_features])
        if self.submission:
            shifts = find_shifts(self._profiles(self._final_rows), self.submission.features)
            yield from audit.shifted("data.submission", shifts)


def _metrics(target: Target, observed: Array) -> list[Metric]:
    if target.labels:
        return list(CLASSIFICATION)
    # A percentage of 0 is undefined.
    defined = [metric for metric in REGRESSION if metric is not MAPE or observed.all()]
    return [RMSE_LOG, *defined] if target.log else defined
