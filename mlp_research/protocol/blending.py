"""The search of a bagged model: every trial's fits are kept, and the best blend of them chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlp_research.analysis.blending import greedy_weights, temperature
from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Sample
from mlp_research.data.splits import Rows
from mlp_research.models.bagging import Bagging, Lookup, blended
from mlp_research.models.model import Blend, Configuration
from mlp_research.models.storing import files_of
from mlp_research.protocol.evaluation import predict_rows
from mlp_research.protocol.jobs import Job, lookup
from mlp_research.protocol.outcome import Bagged, Frame
from mlp_research.protocol.task import FoldData

_N_BUDGETS = 40  # Up to about 15 trials, that is each of them.


@dataclass(frozen=True)
class FitBag(Job[list[Bagged]]):
    """Fit a trial on each bag of the training part, and score it on the rows that each held out."""

    result_type = list[Bagged]
    with_files: bool

    def _run(self, fold: FoldData) -> list[Bagged]:
        kind, form, test = self.model.kind, self.model.form, fold.fold.test
        assert isinstance(kind, Bagging)
        sample = form.recast(self._first_sample(fold))
        fitted, held_out = kind.fit_bag(sample, self.model.settings)
        known = form.restore(Lookup(held_out))
        bags = (rows for _, rows in sample.bags if not np.isnan(held_out[rows]).any())
        scores = [self._trial_score(fold, known, rows) for rows in bags]
        rows = np.append(test, fold.scored_training_rows)  # One call costs less than two.
        predicted = fitted.predict(sample.data.features, rows) if len(test) else held_out[:0]
        found = Bagged(
            scores,
            held_out=held_out[sample.rows],
            test=predicted[: len(test)],
            fitted=predicted[len(test) :],
            files=files_of(fitted) if self.with_files else {},
            networks=fitted.networks(),
        )
        return [found]


@dataclass(frozen=True)
class Weighting:
    weights: list[float]  # For each trial.
    temperature: float
    by_budget: Frame | None = None  # The scores that fewer trials would have given.

    def blend(self, trials: Sequence[Configuration]) -> Blend:
        heaviest, chosen = (
            trials[int(np.argmax(self.weights))],
            np.flatnonzero(self.weights).tolist(),
        )
        members = tuple(trials[i] for i in chosen)
        weights = tuple(self.weights[i] for i in chosen)
        return Blend(
            **vars(heaviest), members=members, weights=weights, temperature=self.temperature
        )


def choose_weights(sample: Sample, held_out: Sequence[Array], power: int = 2) -> Weighting:
    """From each trial's predictions out of fold for the sample's rows, by errors to `power`."""
    is_held = np.all([is_known(p) for p in held_out], axis=0)
    predictions, target = [p[is_held] for p in held_out], sample.target[is_held]
    of_rows = sample.weights_of(sample.rows[is_held])
    weights = greedy_weights(predictions, target, of_rows, power).tolist()
    if not sample.data.n_classes:
        return Weighting(weights, 1.0)
    return Weighting(weights, temperature(blended(predictions, weights), target, of_rows))


@dataclass(frozen=True)
class ChooseBlend(Job[Weighting]):
    """Weight the `bagged` fits of `trials`. The test rows are scored, but decide nothing."""

    result_type = Weighting
    trials: tuple[Configuration, ...]
    numbers: tuple[int, ...]  # Of the trials in their search, in which some may have failed.

    def _run(self, fold: FoldData) -> Weighting:
        sample, scores = self.model.form.recast(self._first_sample(fold)), []
        power = 1 if fold.task.metric.is_absolute else 2
        sizes = np.geomspace(1, len(self.bagged), _N_BUDGETS).round().astype(int)
        for size in np.unique(sizes).tolist():
            bagged = self.bagged[:size]
            found = choose_weights(sample, [bag.held_out for bag in bagged], power)
            validation = self._score(fold, found, sample.rows, [bag.held_out for bag in bagged])
            test = self._score(fold, found, fold.fold.test, [bag.test for bag in bagged])
            scores.append((self.numbers[size - 1] + 1, validation, test))
        by_budget = pd.DataFrame(scores, columns=["trials", "validation", "test"])
        return Weighting(found.weights, found.temperature, by_budget)

    def _score(self, fold: FoldData, found: Weighting, rows: Rows, by_trial: list[Array]) -> float:
        if not len(rows):
            return np.nan
        mean = blended(by_trial, found.weights, found.temperature)
        fitted = self.model.form.restore(lookup(fold, rows, mean))
        return fold.task.metric.compute(predict_rows(fold, fitted, rows[is_known(mean)]))


def is_known(predictions: Array) -> Array:
    return ~np.isnan(predictions if predictions.ndim == 1 else predictions[:, 0])
