"""The work that workers do. A job's outcome depends on its fields and on nothing else."""

import functools
import itertools
import json
import tempfile
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.intervals import Resampled, bootstrap
from mlp_research.analysis.metrics import Array, Predictions
from mlp_research.analysis.significance import Test
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Fold, Pair, Rows
from mlp_research.errors import DivergedError, is_out_of_memory
from mlp_research.identity import derive_seed, digest
from mlp_research.models.base import Fitted, Kind
from mlp_research.protocol.outcome import FOR_MODEL, FOR_RUN_FOLDER, Outcome
from mlp_research.protocol.sharing import Shared
from mlp_research.protocol.task import Assessment, Files, HeldOut, Task, prediction_columns
from mlp_research.study.space import Params


@dataclass(frozen=True)
class Part:
    """An outer training part of a task. With no `index`, all its rows, for the final model."""

    task: Shared[Task]
    task_name: str
    index: int | None
    seed: int
    n_inner: int


@dataclass(frozen=True)
class Opened:
    task: Task
    fold: Fold
    data: Dataset
    inner: list[Pair]


@functools.lru_cache(maxsize=8)
def _open(part: Part) -> Opened:
    task = part.task.get()
    if part.index is None:
        task = task.for_final
        fold = Fold(0, 0, np.arange(len(task.splitter.units)), np.arange(0))
    else:
        fold = task.splitter.outer(part.seed)[part.index]
    inner = task.splitter.inner(fold.train, part.n_inner, derive_seed(part.seed, part.index))
    return Opened(task, fold, task.problem.dataset(fold.train), inner)


@dataclass(frozen=True)
class Job(ABC):
    part: Part
    kind_name: str
    kind: Kind
    params: Params
    ignored: tuple[str, ...] = field(default=(), kw_only=True)  # The user's columns to leave out.

    @property
    def subject(self) -> tuple[Part, str, Kind, Params]:
        """The first arguments of another job about the same model."""
        return self.part, self.kind_name, self.kind, self.params

    @property
    def key(self) -> str:
        """Tells this job from every other of the same study."""
        own = {name: value for name, value in vars(self).items() if name not in {"part", "kind"}}
        return digest(type(self).__name__, self.part.task_name, self.part.index, own)

    def __call__(self) -> Outcome:
        opened, started = _open(self.part), time.process_time()
        try:
            with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
                outcome = self._run(opened, self.kind.settings.parse(self.params))
        except DivergedError:
            outcome = Outcome(diverged=True)
        except Exception as error:
            if is_out_of_memory(error):
                # As a plain one, since the coordinator would import a backend to read its own.
                raise MemoryError(f"{self.kind_name} on {self.part.task_name}") from None
            raise
        return replace(outcome, seconds=time.process_time() - started)

    @abstractmethod
    def _run(self, opened: Opened, settings: Any) -> Outcome: ...

    def _sample(self, opened: Opened, rows: Rows, *identity: object) -> Sample:
        # Trials share their seeds, so that they differ by their settings alone.
        seed = derive_seed(self.part.seed, self.part.index, *identity)
        columns, origin = opened.data.features if self.ignored else (), opened.task.problem.origin
        ignored = frozenset(column for column in columns if origin(column) in self.ignored)
        return Sample(opened.data, rows, opened.task.splitter, seed, ignored)

    def _predict(self, opened: Opened, fitted: Fitted, rows: Rows) -> Predictions:
        return _finite(opened.task.problem.predict(fitted, opened.data, rows))

    def _held_out(self, opened: Opened, settings: Any) -> HeldOut:
        for i, (train, rows) in reversed(list(enumerate(opened.inner))):
            [fitted] = self.kind.fit([self._sample(opened, train, "inner", i)], settings)
            yield rows, self._predict(opened, fitted, rows)

    def _final_files(
        self, opened: Opened, fitted: Fitted, held_out: HeldOut, seed: int
    ) -> dict[str, bytes]:
        # A few of its outputs, by which `reproduce` knows the model again.
        outputs = self._predict(opened, fitted, opened.fold.train[-100:]).predicted.ravel()
        mark = Outcome.of_tables({"final_outputs": pd.DataFrame({"value": outputs})}).files
        with tempfile.TemporaryDirectory() as folder:
            fitted.save(Path(folder))
            if calibration := opened.task.problem.calibrate(held_out):
                Path(folder, "calibration.json").write_text(json.dumps(calibration))
            files = {FOR_MODEL + path.name: path.read_bytes() for path in Path(folder).iterdir()}
        return mark | files | _for_run_folder(opened.task.problem.outputs(fitted, seed))


def _for_run_folder(files: Files) -> dict[str, bytes]:
    return {FOR_RUN_FOLDER + name: content for name, content in files.items()}


def _finite(predictions: Predictions) -> Predictions:
    if not np.isfinite(predictions.predicted).all():
        raise DivergedError
    return predictions


@dataclass(frozen=True)
class Validate(Job):
    """Score a trial on inner folds, and any `others` that are stacked with it."""

    others: tuple[Params, ...]
    folds: tuple[int, ...]
    with_training: bool  # Also score on the rows trained on.

    def _run(self, opened: Opened, settings: Any) -> Outcome:
        pairs = {i: opened.inner[i] for i in self.folds if i < len(opened.inner)}
        if not pairs:
            return Outcome.of_trials([Outcome()] * (1 + len(self.others)))
        samples = [self._sample(opened, train, "inner", i) for i, (train, _) in pairs.items()]
        trials = [s.for_trial() for s in (settings, *map(self.kind.settings.parse, self.others))]
        fits = self.kind.fit_trials(samples, trials)
        return Outcome.of_trials([self._judge(opened, own, list(pairs.values())) for own in fits])

    def _judge(self, opened: Opened, fits: list[Fitted] | None, pairs: list[Pair]) -> Outcome:
        if fits is None:
            return Outcome(diverged=True)
        metric = opened.task.metric
        sides = {metric.name: 1} | ({"training": 0} if self.with_training else {})
        try:
            scores = {
                name: [
                    metric.compute(self._predict(opened, fitted, pair[side]))
                    for fitted, pair in zip(fits, pairs, strict=True)
                ]
                for name, side in sides.items()
            }
        except DivergedError:
            return Outcome(diverged=True)
        return Outcome(diverged=True) if np.isinf(scores[metric.name]).any() else Outcome(scores)


@dataclass(frozen=True)
class Trace(Job):
    """Record a learning curve on the last inner fold. No scored row takes part."""

    def _run(self, opened: Opened, settings: Any) -> Outcome:
        train, validation = opened.inner[-1]
        sample = self._sample(opened, train, "inner", len(opened.inner) - 1)
        return Outcome(self.kind.learning_curve(sample, validation, settings).to_dict("list"))


@dataclass(frozen=True)
class Score(Job):
    """Fit on the whole training part `n_seeds` times and score on the test rows.

    Gives the tables `predictions` and `evidence`. The latter is what `test` needs: the summed loss
    of each row or time step, or the score on each resample. With `is_kept`, the first
    training is also the final model.
    """

    n_seeds: int
    with_interval: bool
    test: Test | None
    is_kept: bool = False

    def _run(self, opened: Opened, settings: Any) -> Outcome:
        task, fold = opened.task, opened.fold
        samples = [self._sample(opened, fold.train, "outer", i) for i in range(self.n_seeds)]
        fits = self.kind.fit(samples, settings)
        wholes = map(task.problem.assess_whole, fits, (sample.seed for sample in samples))
        if assessments := list(filter(None, wholes)):
            return self._whole(task, assessments)
        *held_out, for_final = itertools.tee(self._held_out(opened, settings), self.n_seeds + 1)
        trainings = [
            _finite(task.problem.assess(fitted, opened.data, fold.test, own))
            for fitted, own in zip(fits, held_out, strict=True)
        ]
        scores = {m.name: [m.score(t) for t in trainings] for m in task.problem.metrics}
        frames = [self._frame(opened, training, seed) for seed, training in enumerate(trainings)]
        tables, facts = {"predictions": pd.concat(frames)}, {}
        if self.with_interval and not task.splitter.is_truth_table:
            units = task.splitter.independent_units(fold.test)
            resampled = bootstrap(trainings, task.headline, units)
            tables["evidence"], facts = _evidence(resampled.scores), _facts(resampled)
        if self.test in {"diebold_mariano", "mcnemar"} and (loss := task.headline.loss):
            _, unit = np.unique(task.splitter.units[fold.test], return_inverse=True)
            losses = np.mean([loss(training) for training in trainings], axis=0)
            tables["evidence"] = _evidence(np.bincount(unit, losses))
        if fits[0].is_calibrated:
            facts["is_calibrated"] = 1
        files = Outcome.of_tables(tables).files
        if self.is_kept:
            files |= self._final_files(opened, fits[0], for_final, samples[0].seed)
        return Outcome(scores, files, facts=facts)

    def _whole(self, task: Task, assessments: list[Assessment]) -> Outcome:
        """Every training's scores, and the files of the first."""
        scores = {m.name: [a.scores[m.name] for a in assessments] for m in task.problem.metrics}
        means = np.mean([a.resampled.scores for a in assessments], axis=0)
        files = Outcome.of_tables({"evidence": _evidence(means)}).files
        facts = _facts(replace(assessments[0].resampled, scores=means))
        return Outcome(scores, files | _for_run_folder(assessments[0].files), facts=facts)

    def _frame(self, opened: Opened, predictions: Predictions, seed: int) -> pd.DataFrame:
        problem, observed = opened.task.problem, predictions.observed
        frame = prediction_columns(predictions, problem.classes)
        labels = pd.Index(problem.classes).take(observed) if problem.classes else observed
        frame.insert(0, "observed", labels)
        frame.insert(0, "row", problem.source_rows(opened.fold.test))
        return frame.assign(**predictions.extra, **({"seed": seed} if self.n_seeds > 1 else {}))


def _evidence(values: Array) -> pd.DataFrame:
    return pd.DataFrame({"value": values})


def _facts(resampled: Resampled) -> dict[str, float]:
    low, high = resampled.interval
    return {"low": low, "high": high, "n_units": resampled.n_units}


@dataclass(frozen=True)
class Keep(Job):
    """Fit the final model and return its files."""

    def _run(self, opened: Opened, settings: Any) -> Outcome:
        sample = self._sample(opened, opened.fold.train, "final")
        [fitted] = self.kind.fit([sample], settings)
        held_out = self._held_out(opened, settings)
        return Outcome(files=self._final_files(opened, fitted, held_out, sample.seed))
