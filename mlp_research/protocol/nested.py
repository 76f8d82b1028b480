"""Nested evaluation: tune inside each outer training part, refit on it, and score once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import pandas as pd

from mlp_research.analysis.significance import Test
from mlp_research.data.splits import Fold
from mlp_research.errors import UserError
from mlp_research.identity import derive_seed
from mlp_research.models.base import Model
from mlp_research.protocol import follow_up
from mlp_research.protocol.jobs import Job, Keep, Part, Score, Trace, Validate
from mlp_research.protocol.outcome import Outcome
from mlp_research.protocol.scheduler import Routine
from mlp_research.protocol.search import Trial, best_first, is_sweep, n_trials, search
from mlp_research.protocol.sharing import Shared
from mlp_research.protocol.task import Task
from mlp_research.study.schema import Saliency, Tuning
from mlp_research.study.space import Params


@dataclass(frozen=True)
class Protocol:
    """How models are compared: all of a study but its data."""

    models: Sequence[Model]
    final: Sequence[str]
    tuning: Tuning
    seed: int
    n_seeds: int
    saliency: Saliency | None = None
    diagnostics: Sequence[str] = ()


@dataclass(frozen=True)
class Entry:
    """One model on one outer fold of one task; with no fold, on all its rows."""

    task: Task
    model: Model
    part: Part
    fold: Fold | None
    n_folds: int
    test: Test | None
    is_final: bool  # Whether its fit is kept for `predict`.

    @property
    def fold_name(self) -> str:
        return f"fold {self.fold.repeat}.{self.fold.fold}" if self.fold else "final"

    @property
    def place(self) -> dict[str, str | int | None]:
        """The columns that say, in every result file, whose result a row is."""
        return {
            "task": self.task.name,
            "model": self.model.name,
            "repeat": self.fold.repeat if self.fold else None,
            "fold": self.fold.fold if self.fold else None,
        }


@dataclass(frozen=True)
class Evaluation:
    entry: Entry
    trials: list[Trial]
    params: Params  # All the chosen settings.
    outcome: Outcome
    curve: dict[str, list[float]]
    tables: follow_up.Tables  # The outcome's, and of sweeps, saliency, screening and diagnostics.


def entries(protocol: Protocol, task: Task, shared: Shared[Task]) -> Iterator[Entry]:
    folds = task.splitter.outer(protocol.seed)
    test = task.test(folds, protocol.n_seeds)
    for model in protocol.models:
        is_named, indices = model.name in protocol.final, list[int | None](range(len(folds)))
        if is_named and not task.problem.keeps_validated:
            indices.append(None)
        for index in indices:
            part = Part(shared, task.name, index, protocol.seed, protocol.tuning.folds)
            fold = None if index is None else folds[index]
            own, is_final = task if fold else task.for_final, is_named and index == indices[-1]
            yield Entry(own, model, part, fold, len(folds), test, is_final)


def n_steps(protocol: Protocol, entry: Entry) -> int:
    """The entry's trials and its last fit, for a progress bar."""
    return n_trials(entry.model, protocol.tuning) + 1


def evaluate(
    protocol: Protocol,
    entry: Entry,
    submit: Callable[[Job], Future[Outcome]],
    on_trial: Callable[[Entry, Trial], None],
) -> Routine[Evaluation]:
    model, part, metric = entry.model, entry.part, entry.task.metric
    who, sweeps = (part, model.kind_name, model.kind), is_sweep(model, protocol.tuning)

    def validate(stack: list[Params], folds: tuple[int, ...]) -> Future[Outcome]:
        first, *others = (model.space.fixed | params for params in stack)
        return submit(Validate(*who, first, tuple(others), folds, sweeps))

    trials = yield from search(
        model,
        protocol.tuning,
        metric,
        derive_seed(protocol.seed, part.index, "search"),
        validate,
        lambda trial: on_trial(entry, trial),
    )
    ranked = [t.params for t in best_first(trials, metric)] if trials else [model.space.defaults]
    # A setting that was stable on the inner folds can still diverge on the whole part.
    for params in (model.space.fixed | searched for searched in ranked):
        is_traced = model.kind.is_network and part.index == 0
        trace = submit(Trace(*who, params)) if is_traced else None
        job = (
            Score(*who, params, protocol.n_seeds, entry.n_folds == 1, entry.test, entry.is_final)
            if entry.fold
            else Keep(*who, params)
        )
        outcome = yield submit(job)
        if not outcome.diverged:
            curve = (yield trace).scores if trace else {}
            tables = outcome.tables() | (
                yield from _follow_up(protocol, entry, job, outcome, submit)
            )
            tables |= {"sweep": _sweep(trials)} if sweeps and trials and entry.fold else {}
            return Evaluation(entry, trials, params, outcome, curve, tables)
    raise UserError(
        f"models.{model.name} gave no finite {metric.name} on {entry.task.name} with any setting. "
        "If training diverged, lower its learning rate; if the inner folds are too small for "
        "this metric, choose another."
    )


def _follow_up(
    protocol: Protocol, entry: Entry, job: Job, outcome: Outcome, submit: follow_up.Submit
) -> Routine[follow_up.Tables]:
    tables: follow_up.Tables = {}
    saliency, name = protocol.saliency, entry.model.name
    if saliency and name in (saliency.models or []) and saliency.covers(entry.task.name):
        # On the final model's rows, or else on the last outer training part.
        is_last = entry.part.index == entry.n_folds - 1
        if entry.is_final or (is_last and name not in protocol.final):
            tables |= yield from follow_up.explain(job, saliency, submit)
        if saliency.screen and isinstance(job, Score):
            tables |= yield from follow_up.screen(job, outcome, saliency, submit)
    if protocol.diagnostics and entry.part.index == 0 and isinstance(job, Score):
        tables |= yield from follow_up.inspect(job, protocol.diagnostics, submit)
    is_listed = any(model.kind_name == "constant" for model in protocol.models)
    is_wanted = entry.task.problem.needs_constant and entry.test and not is_listed
    if is_wanted and entry.model is protocol.models[0] and isinstance(job, Score):
        tables |= yield from follow_up.score_constant(job, submit)
    return tables


def _sweep(trials: list[Trial]) -> pd.DataFrame:
    return pd.DataFrame(
        {"setting": setting, "value": f"{value:.4g}" if isinstance(value, float) else str(value)}
        | {"training": trial.training_value, "validation": trial.value}
        for trial in trials
        for setting, value in trial.params.items()
    )
