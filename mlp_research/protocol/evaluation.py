"""How fitted models are scored: row by row, unless a domain has an `Evaluator` of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from mlp_research.analysis.intervals import Resampled, bootstrap
from mlp_research.analysis.metrics import Metric, Predictions
from mlp_research.analysis.significance import Test, placements
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.errors import DivergedError
from mlp_research.models.base import Fitted
from mlp_research.protocol.outcome import Files, Scores
from mlp_research.protocol.parts import PART, positions_by_part, quick_bootstrap

if TYPE_CHECKING:
    from mlp_research.protocol.task import FoldData, Task

C = TypeVar("C")
# The columns that `predictions.parquet` can have, whichever task they come from.
_RESERVED = {
    "task", "model", "repeat", "fold", "seed", "weight", "low", "high", "threshold", "flagged",
    "score",
}  # fmt: skip
Label = bool | int | float | str
# The chosen setting's predictions on folds of the training part, last fold first, with that fold's
# rows. Each may cost a fit, which is made only when it is asked for.
HeldOut = Iterator[tuple[Rows, Predictions]]


@dataclass(frozen=True)
class Fit:
    """One training of the chosen settings on a whole training part."""

    fitted: Fitted
    seed: int
    held_out: HeldOut


class Calibrator(ABC, Generic[C]):
    """Adds intervals or thresholds to predictions, from errors within the training part."""

    # With None, it gets the tuning's inner folds, and no model can be scored without them.
    # With a number, it gets that many independent rows from quicker fits, but no imported ones.
    n_rows: ClassVar[int | None] = None

    @abstractmethod
    def fit(self, held_out: HeldOut, fold: "FoldData") -> C:
        """A dataclass, which is also stored with a final model."""

    @abstractmethod
    def apply(
        self, calibration: C, p: Predictions, features: pd.DataFrame, rows: Rows
    ) -> Predictions:
        """The predictions for `rows` of `features`, with further `extra` columns."""


class Evaluator(ABC):
    """Says what is held out of a problem, and scores models on it."""

    calibrator: Calibrator[Any] | None = None

    def folds(self, splitter: Splitter, seed: int) -> list[Fold]:
        """The outer folds. There are none if nothing can be scored."""
        return splitter.outer(seed)

    def in_words(self, splitter: Splitter, folds: list[Fold]) -> str:
        """A sentence that says what is scored."""
        return splitter.in_words(folds)

    @abstractmethod
    def test(
        self, splitter: Splitter, folds: list[Fold], metric: Metric, n_seeds: int
    ) -> Test | None:
        """The paired test that suits, if any does."""

    @abstractmethod
    def score(self, fold: "FoldData", fits: Sequence[Fit]) -> Scores:
        """Score a model that was trained once for each seed."""

    @abstractmethod
    def finish(self, fold: "FoldData", fit: Fit) -> tuple[object | None, Files]:
        """For a final model, any calibration to store with it, and files for the run folder."""


@dataclass(frozen=True)
class RowEvaluator(Evaluator):
    """Scores the predictions for each fold's test rows."""

    calibrator: Calibrator[Any] | None = None

    def test(
        self, splitter: Splitter, folds: list[Fold], metric: Metric, n_seeds: int
    ) -> Test | None:
        if splitter.is_truth_table:
            return None
        if metric.by_class and not splitter.class_counts(folds).all():
            return None  # A class that is pooled over the folds has no spread between them.
        if splitter.spec.method == "time" and metric.loss:
            return "diebold_mariano"
        if len(folds) > 1:
            return "corrected_t"
        n_units, n_rows = (
            len(np.unique(splitter.independent_units(folds[0].test))),
            len(folds[0].test),
        )
        are_independent = len(np.unique(splitter.units[folds[0].test])) == n_rows
        # DeLong's test allows for some rows that belong together, but needs many units.
        if metric.name == "roc_auc" and 2 * n_units > n_rows and splitter.classes is not None:
            counts = splitter.class_counts(folds)[0]
            if len(counts) == 2 and counts.min() > 1:
                return "delong"
        is_a_count = metric.name == "accuracy" and n_seeds == 1
        return "mcnemar" if is_a_count and are_independent else "bootstrap"

    def score(self, fold: "FoldData", fits: Sequence[Fit]) -> Scores:
        by_seed = [self._predictions(fold, fit) for fit in fits]
        if fold.task.parts:
            scores = _scores_by_part(fold, by_seed)
        else:
            scores = _scores(fold.task, fold.fold.test, by_seed, bootstrap)
        return replace(
            scores,
            predictions=prediction_frame(fold, by_seed),
            is_calibrated=fits[0].fitted.is_calibrated,
            training=_training_scores(fold, fits),
        )

    def finish(self, fold: "FoldData", fit: Fit) -> tuple[object | None, Files]:
        return self.calibrator.fit(fit.held_out, fold) if self.calibrator else None, {}

    def _predictions(self, fold: "FoldData", fit: Fit) -> Predictions:
        predictions = predict_rows(fold, fit.fitted, fold.fold.test)
        if not self.calibrator:
            return predictions
        calibration = self.calibrator.fit(fit.held_out, fold)
        return self.calibrator.apply(calibration, predictions, fold.data.features, fold.fold.test)


def _by_metric(task: "Task", by_seed: list[Predictions]) -> dict[str, list[float]]:
    return {metric.name: [metric.score(p) for p in by_seed] for metric in task.metrics}


def _scores(
    task: "Task",
    rows: Rows,
    by_seed: list[Predictions],
    resample: Callable[[list[Predictions], Metric, Rows], Resampled],
) -> Scores:
    """Of the predictions for `rows`, with the interval and the evidence for the task's test."""
    scores = Scores(_by_metric(task, by_seed))
    if task.n_folds == 1 and not task.splitter.is_truth_table:
        units = task.splitter.independent_units(rows)
        scores = scores.with_bootstrap(resample(by_seed, task.headline, units))
    if task.test == "delong":
        units = task.splitter.independent_units(rows)
        terms = [placements(replace(p, positive=[1]), units)[1] for p in by_seed]
        scores = replace(scores, evidence=pd.DataFrame({"value": np.mean(terms, axis=0)}))
    if task.test in {"diebold_mariano", "mcnemar"} and (loss := task.headline.loss):
        _, unit = np.unique(task.splitter.units[rows], return_inverse=True)
        losses, weights = np.mean([loss(p) for p in by_seed], axis=0), by_seed[0].weights
        sums = np.bincount(unit, losses if weights is None else losses * weights / weights.mean())
        scores = replace(scores, evidence=pd.DataFrame({"value": sums}))
    return scores


def _scores_by_part(fold: "FoldData", by_seed: list[Predictions]) -> Scores:
    """Over all the rows and for each part, with the parts' evidence in one table."""
    task, rows = fold.task, fold.fold.test
    parts: list[Scores | None] = [None] * len(task.parts)
    evidence = {}
    for i, at in enumerate(positions_by_part(task.problem.info.part_of_row[rows], len(parts))):
        if len(at):
            scores = _scores(task, rows[at], [p.take(at) for p in by_seed], quick_bootstrap)
            parts[i] = replace(scores, evidence=None)
            if scores.evidence is not None:
                evidence[i] = scores.evidence
    joined = pd.concat(evidence, names=[PART, None]).reset_index(PART) if evidence else None
    return Scores(_by_metric(task, by_seed), evidence=joined, parts=parts)


def _training_scores(fold: "FoldData", fits: Sequence[Fit]) -> dict[str, float]:
    """Means over the seeds. Another tool's predictions are of the test rows alone."""
    if not fits[0].fitted.predicts_any_row:
        return {}
    rows, metrics = fold.scored_training_rows, fold.task.metrics
    by_seed = [fold.task.problem.predict(fit.fitted, fold.data, rows) for fit in fits]
    return {
        metric.name: float(np.mean([metric.score(p) for p in by_seed]))
        for metric in metrics
        if not metric.needs_calibrator
    }


def predict_rows(fold: "FoldData", fitted: Fitted, rows: Rows) -> Predictions:
    """Raises `DivergedError` unless every prediction is finite."""
    predictions = fold.task.problem.predict(fitted, fold.data, rows)
    if fitted.gives_probabilities and not np.isfinite(predictions.predicted).all():
        raise DivergedError
    return predictions


def prediction_columns(p: Predictions, classes: Sequence[Label]) -> pd.DataFrame:
    """`predicted` in the user's labels, then a probability column for each class."""
    if not classes:
        return pd.DataFrame({"predicted": p.predicted})
    frame = pd.DataFrame(p.predicted, columns=[f"p_{label}" for label in classes])
    frame.insert(0, "predicted", pd.Index(classes).take(p.classes))
    return frame


def prediction_frame(fold: "FoldData", by_seed: Sequence[Predictions]) -> pd.DataFrame:
    """The predictions for the fold's test rows, as they are stored."""
    frame = pd.concat(_frame(fold, p).assign(seed=seed) for seed, p in enumerate(by_seed))
    return frame if len(by_seed) > 1 else frame.drop(columns="seed")


def _frame(fold: "FoldData", p: Predictions) -> pd.DataFrame:
    info = fold.task.problem.info
    frame = prediction_columns(p, info.classes)
    frame.insert(0, "observed", pd.Index(info.classes)[p.observed] if info.classes else p.observed)
    frame.insert(0, "row", info.source_rows[fold.fold.test])
    frame = frame.assign(**p.extra, **({} if p.weights is None else {"weight": p.weights}))
    if info.ids is not None:
        is_taken = info.ids.name in {*frame, *_RESERVED} or str(info.ids.name).startswith("p_")
        frame.insert(1, "id" if is_taken else info.ids.name, info.ids.array[fold.fold.test])
    if info.parts:
        frame[PART] = info.part_of_row[fold.fold.test]
    return frame
