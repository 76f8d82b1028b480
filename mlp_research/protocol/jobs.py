"""The work that workers do. A job's result depends on its fields and on nothing else."""

import contextlib
import functools
import itertools
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import RMSE, RMSE_LOG, Array, pooled
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Fold, Pair, Rows
from mlp_research.errors import DivergedError, is_out_of_memory
from mlp_research.identity import derive_seed, digest
from mlp_research.models.bagging import Lookup
from mlp_research.models.base import Fitted, Stacking
from mlp_research.models.compiled import NetworkKind
from mlp_research.models.facts import NetworkFacts
from mlp_research.models.imported import Imported
from mlp_research.models.model import Blend, Configuration
from mlp_research.models.storing import files_of, from_files
from mlp_research.protocol.evaluation import Fit, HeldOut, RowEvaluator, predict_rows
from mlp_research.protocol.outcome import Bagged, FinalFit, Frame, Outcome, Scores, TrialScores
from mlp_research.protocol.sharing import Shared
from mlp_research.protocol.task import MAX_BLENDED_ROWS, FoldData, Task
from mlp_research.typed_json import to_json

R = TypeVar("R")
CALIBRATION = "calibration.json"
N_CALIBRATION_FOLDS = 5
_LEAST_CALIBRATION_ROWS = 20


@dataclass(frozen=True)
class TrainingPart:
    """The training rows of one outer fold. With no `index`, all rows, for the final model."""

    task: Shared[Task]
    task_name: str
    index: int | None
    seed: int
    n_inner: int
    is_pool: bool = False  # Whether its problem has parts.


@functools.lru_cache(maxsize=8)
def _fold_data(part: TrainingPart) -> FoldData:
    task = part.task.get()
    if part.index is None:
        task = task.for_final or task
        fold = Fold(0, 0, np.arange(len(task.splitter.units)), np.arange(0))
    else:
        fold = task.folds(part.seed)[part.index]
    inner = task.splitter.inner(fold.train, part.n_inner, derive_seed(part.seed, part.index))
    data = task.problem.dataset(fold.train)
    if task.imported and part.index is not None:
        data = replace(data, imported={name: of[part.index] for name, of in task.imported.items()})
    return FoldData(task, fold, data, inner)


@dataclass(frozen=True)
class Job(ABC, Generic[R]):
    """Some work on one configuration of a model and one training part."""

    result_type: ClassVar[Any]
    part: TrainingPart
    model: Configuration
    ignored: tuple[str, ...] = field(default=(), kw_only=True)  # The user's columns to leave out.
    # The fits of some configurations, or of a blend's members, which need not be made again.
    bagged: tuple[Bagged, ...] = field(default=(), kw_only=True)

    @property
    def key(self) -> str:
        """Tells this job from every other of the same study."""
        fields = vars(self) | {"part": [self.part.task_name, self.part.index], "bagged": None}
        text = json.dumps(fields, sort_keys=True, default=lambda model: model.identity)
        return digest(type(self).__name__, text)

    def __call__(self) -> Outcome[R]:
        fold, started = _fold_data(self.part), time.process_time()
        if self.model.settings.is_bagged:
            fold = replace(fold, max_training_rows=MAX_BLENDED_ROWS)
        try:
            with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
                result = self._run(fold)
        except DivergedError:
            result = None
        except Exception as error:
            if is_out_of_memory(error):
                # As a plain one, since the coordinator would import a backend to read its own.
                raise MemoryError(f"{self.model.kind_name} on {self.part.task_name}") from None
            raise
        return replace(Outcome.of(self.result_type, result), seconds=time.process_time() - started)

    @abstractmethod
    def _run(self, fold: FoldData) -> R: ...

    def _sample(self, fold: FoldData, rows: Rows, *identity: object) -> Sample:
        # Trials share their seeds, so that they differ by their settings alone.
        seed = derive_seed(self.part.seed, self.part.index, *identity)
        columns = fold.data.features if self.ignored else ()
        ignored = frozenset(name for name in columns if fold.data.origin(name) in self.ignored)
        return Sample(self._joint(fold) or fold.data, rows, fold.task.splitter, seed, ignored)

    def _joint(self, fold: FoldData) -> Dataset | None:
        """The data with all the targets, if this model learns several together."""
        return fold.data.joint if self.model.is_network else None

    def _trial_score(self, fold: FoldData, fitted: Fitted, rows: Rows) -> float:
        """The tuned metric. That of a joint network is over all its targets, standardised."""
        metric, own = fold.task.metric, predict_rows(fold, fitted, rows)
        if not (joint := self._joint(fold)):
            return metric.compute(own)
        every = replace(
            own, observed=joint.target[rows], predicted=fitted.predict(joint.features, rows)
        )
        metric = RMSE if metric.name == RMSE_LOG.name else metric  # The targets are logs already.
        return metric.compute(pooled(every, joint.target[fold.fold.train]))

    def _networks(self, fitted: Fitted) -> list[NetworkFacts]:
        return [facts for bag in self.bagged for facts in bag.networks] or fitted.networks()

    def _first_sample(self, fold: FoldData) -> Sample:
        """Of the whole training part, for the first seed or for the final model."""
        identity = ["final"] if self.part.index is None else ["outer", 0]
        return self._sample(fold, fold.fold.train, *identity)

    def _first_fit(self, fold: FoldData, is_for_scores: bool) -> Fitted:
        """The blend of the `bagged` fits. For scores their stored predictions are enough."""
        blend = self.model
        assert isinstance(blend, Blend)
        if not is_for_scores:
            return blend.of([from_files(bag.files, blend.kind.load) for bag in self.bagged])
        rows = np.append(fold.scored_training_rows, fold.fold.test)
        known = (np.concatenate([bag.fitted, bag.test]) for bag in self.bagged)
        return blend.of([lookup(fold, rows, predictions) for predictions in known])

    def _held_out(self, fold: FoldData, is_wanted: bool = True) -> HeldOut:
        """Nothing if it is not wanted and the problem's calibrator can do without."""
        calibrator = fold.task.problem.evaluator.calibrator
        if self.bagged and isinstance(blend := self.model, Blend):
            known = blend.of([lookup(fold, fold.fold.train, bag.held_out) for bag in self.bagged])
            for _, rows in reversed(self._first_sample(fold).bags):
                with contextlib.suppress(DivergedError):  # No member held this bag out.
                    yield rows, predict_rows(fold, known, rows)
        elif not calibrator or calibrator.n_rows is None:
            for i, (train, rows) in reversed(list(enumerate(fold.inner))):
                [fitted] = self.model.fit([self._sample(fold, train, "inner", i)])
                yield rows, predict_rows(fold, fitted, rows)
        elif is_wanted and not isinstance(self.model.kind, Imported):
            pairs = _calibration_folds(self._first_sample(fold), calibrator.n_rows)
            samples = [self._sample(fold, train, "held", i) for i, (train, _) in enumerate(pairs)]
            with contextlib.suppress(DivergedError):
                fits = self.model.fit(samples, is_trial=True) if samples else []
                for (_, rows), fitted in zip(pairs, fits, strict=True):
                    yield rows, predict_rows(fold, fitted, rows)


def _calibration_folds(sample: Sample, n_units: int) -> list[Pair]:
    """As many as hold out `n_units` independent rows or groups, last first.

    There are more than a tuning has, since a model of two thirds of the rows errs too much.
    """
    if len(sample.rows) < _LEAST_CALIBRATION_ROWS:
        return []
    splitter, pairs, n_held = sample.splitter, list[Pair](), 0
    for train, held in reversed(splitter.inner(sample.rows, N_CALIBRATION_FOLDS, sample.seed)):
        # The first folds in time train on far too little.
        if not pairs or (n_held < n_units and 2 * len(train) >= len(sample.rows)):
            pairs.append((train, held))
            n_held += len(np.unique(splitter.independent_units(held)))
    return pairs


def lookup(fold: FoldData, rows: Rows, predictions: Array) -> Lookup:
    """Stands in for a model that gave these `predictions` for `rows`."""
    table = np.full((len(fold.data.target), *predictions.shape[1:]), np.nan)
    table[rows] = predictions
    return Lookup(table)


Submit = Callable[[Job[Any]], Future[Outcome[Any]]]


@dataclass(frozen=True)
class Validate(Job[list[TrialScores | None]]):
    """Score a trial and any `others` on inner folds. One that diverges gives None."""

    result_type = list[TrialScores | None]
    others: tuple[Configuration, ...]
    folds: tuple[int, ...]
    with_training: bool  # Also score on the rows trained on.

    def _run(self, fold: FoldData) -> list[TrialScores | None]:
        trials = [self.model, *self.others]
        pairs = {i: fold.inner[i] for i in self.folds if i < len(fold.inner)}
        if not pairs:
            return [TrialScores([])] * len(trials)
        samples = [self._sample(fold, train, "inner", i) for i, (train, _) in pairs.items()]
        by_trial = _fit_trials(trials, samples)
        return [self._judge(fold, fits, [*pairs.values()]) if fits else None for fits in by_trial]

    def _judge(self, fold: FoldData, fits: list[Fitted], pairs: list[Pair]) -> TrialScores | None:
        def scores(by_fold: Sequence[Rows]) -> list[float]:
            sides = zip(fits, by_fold, strict=True)
            return [self._trial_score(fold, *side) for side in sides]

        train, held = zip(*pairs, strict=True)
        try:
            found = TrialScores(scores(held), scores(train) if self.with_training else [])
        except DivergedError:
            return None
        return None if np.isinf(found.validation).any() else found


def _fit_trials(trials: list[Configuration], samples: list[Sample]) -> list[list[Fitted] | None]:
    """Each trial's models, as one stack where the kind can do that. None where one diverges."""
    kind, form = trials[0].kind, trials[0].form
    if len(trials) > 1 and isinstance(kind, Stacking) and all(t.form == form for t in trials):
        settings = [trial.settings.for_trial() for trial in trials]
        stacked = kind.fit_trials([form.recast(sample) for sample in samples], settings)
        return [fits and [form.restore(fitted) for fitted in fits] for fits in stacked]
    by_trial: list[list[Fitted] | None] = []
    for trial in trials:
        try:
            by_trial.append(trial.fit(samples, is_trial=True))
        except DivergedError:
            by_trial.append(None)
    return by_trial


@dataclass(frozen=True)
class RecordCurve(Job[pd.DataFrame]):
    """Record a network's learning curve on the last inner fold. No scored row takes part."""

    result_type = Frame

    def _run(self, fold: FoldData) -> pd.DataFrame:
        (train, validation), model = fold.inner[-1], self.model
        assert isinstance(model.kind, NetworkKind)
        sample = model.form.recast(self._sample(fold, train, "inner", len(fold.inner) - 1))
        return model.kind.learning_curve(sample, validation, model.settings)


@dataclass(frozen=True)
class Score(Job[Scores]):
    """Fit on the whole training part `n_seeds` times, and score on what was held out."""

    result_type = Scores
    n_seeds: int
    is_final: bool = False  # If so, the first training is also the final model.
    calibrates: bool = True  # False where no one will look at intervals or thresholds.

    def _run(self, fold: FoldData) -> Scores:
        samples = [self._sample(fold, fold.fold.train, "outer", i) for i in range(self.n_seeds)]
        *held_out, for_final = itertools.tee(
            self._held_out(fold, self.calibrates), self.n_seeds + 1
        )
        evaluator = fold.task.problem.evaluator
        if self.bagged:
            first = self._first_fit(fold, isinstance(evaluator, RowEvaluator))
            models = [first, *self.model.fit(samples[1:])]
        else:
            models = self.model.fit(samples)
        scores = evaluator.score(fold, list(map(Fit, models, (s.seed for s in samples), held_out)))
        scores = replace(scores, networks=self._networks(models[0]))
        if not self.is_final:
            return scores
        kept = self._first_fit(fold, False) if self.bagged else models[0]
        return replace(scores, final=_final_fit(fold, Fit(kept, samples[0].seed, for_final)))


@dataclass(frozen=True)
class FitFinal(Job[FinalFit]):
    """Fit the final model on all rows."""

    result_type = FinalFit

    def _run(self, fold: FoldData) -> FinalFit:
        sample = self._first_sample(fold)
        fitted = self._first_fit(fold, False) if self.bagged else self.model.fit([sample])[0]
        final = _final_fit(fold, Fit(fitted, sample.seed, self._held_out(fold)))
        return replace(final, networks=self._networks(fitted))


def _final_fit(fold: FoldData, fit: Fit) -> FinalFit:
    outputs = predict_rows(fold, fit.fitted, fold.fold.train[-100:]).predicted
    model_files = files_of(fit.fitted)
    calibration, run_files = fold.task.problem.evaluator.finish(fold, fit)
    if calibration is not None:
        model_files[CALIBRATION] = to_json(calibration)
    return FinalFit(model_files, run_files, outputs.ravel().tolist())
