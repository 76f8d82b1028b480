"""One target of a table, as the protocol sees it."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import CLASSIFICATION, REGRESSION, RMSE_LOG, Array, Predictions
from mlp_research.data.columns import DATE_PARTS, Column, date_column
from mlp_research.data.dataset import Dataset
from mlp_research.data.shift import Profile, find_shifts
from mlp_research.data.sources import Source
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.data.table import Usual
from mlp_research.domains.table import audit
from mlp_research.domains.table.spec import TableSpec
from mlp_research.domains.table.target import Target
from mlp_research.domains.table.units import make_splitter, truth_table_splitter
from mlp_research.models.base import Fitted
from mlp_research.protocol.task import Problem
from mlp_research.study.schema import SplitSpec


@dataclass(frozen=True)
class Loaded:
    """A table's rows, followed by those of its fixed test set if it has one."""

    spec: TableSpec  # With what was inferred filled in.
    usual: Usual
    sources: Sequence[Source]
    columns: Sequence[Column]
    features: pd.DataFrame
    split_columns: pd.DataFrame  # Under the names that the splits give them.
    n_training_rows: int
    notes: Sequence[str]
    aside: pd.DataFrame  # The training table's other columns, for the audit.
    findings: Sequence[str]  # Of the audit, about those and the columns that look like ids.
    submission: pd.DataFrame | None = None  # Its features.
    remarks: Sequence[str] = ()  # On what was unusual in its files.


class TableProblem(Problem):
    def __init__(self, loaded: Loaded, target: Target, values: Array) -> None:
        """`values` has one entry for each loaded row. Rows where it is NaN are left out."""
        known = ~np.isnan(values)
        self._spec, self._columns, self._target = loaded.spec, loaded.columns, target
        self._dates = [column.name for column in loaded.columns if column.kind == "date"]
        self._origins = {date_column(n, part): n for n in self._dates for part in DATE_PARTS}
        self._aside, self._findings = loaded.aside[known[: len(loaded.aside)]], loaded.findings
        self._positions = np.flatnonzero(known)
        self._n_training_rows = loaded.n_training_rows
        self._split_columns = loaded.split_columns[known].reset_index(drop=True)
        self._observed: Array = values[known].astype(np.intp if target.labels else np.float64)
        self._data = Dataset(
            loaded.features if known.all() else loaded.features[known].reset_index(drop=True),
            np.log(self._observed) if target.log else self._observed,
            len(target.labels),
            labels=target.classes,
        )
        self._submission, self._usual = loaded.submission, loaded.usual
        self.remarks = loaded.remarks
        self.keeps_validated = bool(loaded.spec.test_source) and not loaded.spec.train_on_test
        self.needs_constant = bool(target.labels)
        self.name = target.name if len(loaded.spec.target) > 1 else ""
        self.target = target.name
        self.classes = target.classes
        self.metrics = CLASSIFICATION if self.classes else (RMSE_LOG,) * target.log + REGRESSION
        self.sources = loaded.sources
        self.notes = [
            f"{target.summary()}, on {known.sum():,} rows.",
            *target.notes(),
            *loaded.notes,
        ]
        if not known.all():
            self.notes.append(f"Rows left out for having no target: {(~known).sum():,}.")

    def splitter(self, spec: SplitSpec) -> Splitter:
        if self._spec.truth_table:
            return truth_table_splitter(spec, self._data)
        is_test = ~self._in_source if self._spec.test_source else None
        row_numbers = self.source_rows(np.arange(len(self._positions)))
        return make_splitter(spec, self._data, self._split_columns.set_axis(row_numbers), is_test)

    def audit(self, splitter: Splitter, folds: list[Fold]) -> list[str]:
        if splitter.is_truth_table:
            return []
        return [
            *audit.target_copies(self._data, self._dates),
            *self._findings,
            *self._shifts(),
            *audit.rare_classes(splitter, folds, self._target.labels),
            *audit.repeated_rows(self._data.features, folds),
            *audit.ignored_time(self._data, splitter, self._dates, self._aside),
            *audit.ignored_groups(self._data, splitter, self._aside),
        ]

    def dataset(self, train: Rows) -> Dataset:
        return self._data

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        output = fitted.predict(data.features, rows)
        decided = fitted.decide(data.features, rows)
        return Predictions(self._observed[rows], self._target.to_user_units(output), {}, decided)

    def origin(self, column: str) -> str:
        return self._origins.get(column, column)

    def output_names(self) -> list[str]:
        return [f"log {self.target}"] if self._target.log else super().output_names()

    def source_rows(self, rows: Rows) -> Rows:
        positions = self._positions[rows]
        return np.where(
            positions < self._n_training_rows, positions, positions - self._n_training_rows
        )

    def describe(self, train: Rows) -> dict[str, Any]:
        return {
            "source": self.sources[0].sha256,
            "target": dataclasses.asdict(self._target),
            "columns": [dataclasses.asdict(column) for column in self._columns],
            "profiles": [dataclasses.asdict(own) for own in self._profiles(self._final_rows)],
            "id": self._spec.id,
            **self._usual.model_dump(exclude={"features"}),
        }

    @property
    def _in_source(self) -> Array:
        """For each row, whether it is of `data.source` and not of the test set."""
        return self._positions < self._n_training_rows

    @property
    def _final_rows(self) -> Array:
        return self._in_source | (not self.keeps_validated)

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
            if self.classes:
                target = pd.Series(pd.Categorical.from_codes(target, self._target.labels))
            of_target = Profile.of(self.target, target[in_source]).shifts(target[~in_source])
            of_features = find_shifts(self._profiles(in_source), self._data.features[~in_source])
            yield from audit.shifted("data.test_source", [*of_target, *of_features])
        if self._submission is not None:
            shifts = find_shifts(self._profiles(self._final_rows), self._submission)
            yield from audit.shifted("data.submission", shifts)
