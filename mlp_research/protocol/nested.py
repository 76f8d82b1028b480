"""Nested evaluation: tune inside each outer training part, refit on it, and score once."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlp_research.data.splits import Fold
from mlp_research.errors import UserError
from mlp_research.identity import derive_seed
from mlp_research.models.baselines import CONSTANT
from mlp_research.models.facts import NetworkFacts
from mlp_research.models.model import Configuration, Form, Model
from mlp_research.protocol.ablation import Ablate
from mlp_research.protocol.blending import ChooseBlend, FitBag
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.inspecting import Inspect
from mlp_research.protocol.jobs import (
    FitFinal,
    Job,
    RecordCurve,
    Score,
    Submit,
    TrainingPart,
    Validate,
)
from mlp_research.protocol.outcome import Bagged, Details, FinalFit, Outcome, Scores
from mlp_research.protocol.saliency_jobs import explain, explain_rows, screen
from mlp_research.protocol.scheduler import Routine
from mlp_research.protocol.search import Trial, best_first, is_sweep, search
from mlp_research.protocol.sharing import Shared
from mlp_research.protocol.task import Task
from mlp_research.study.schema import Study
from mlp_research.study.space import Params

OnTrial = Callable[[Trial], None]


@dataclass(frozen=True)
class ModelOnFold:
    """One model on one outer fold of one task; with no fold, on all its rows."""

    task: Task
    model: Model
    part: TrainingPart
    fold: Fold | None
    is_final: bool  # Whether its fit is kept for `predict`.
    search_part: TrainingPart  # The tasks of a joint network share the first one's trials.

    @property
    def fold_name(self) -> str:
        return f"fold {self.fold.repeat}.{self.fold.fold}" if self.fold else "final"

    @property
    def search_seed(self) -> int:
        return derive_seed(self.part.seed, self.part.index, "search")

    @property
    def place(self) -> dict[str, str | int | None]:
        """The columns that say, in every result file, whose result a row is."""
        repeat, fold = (self.fold.repeat, self.fold.fold) if self.fold else (None, None)
        return {"task": self.task.name, "model": self.model.name, "repeat": repeat, "fold": fold}


@dataclass(frozen=True)
class Evaluation:
    """All that came of one model on one fold."""

    entry: ModelOnFold
    trials: list[Trial]
    params: Params  # All the chosen settings.
    seconds: float  # Of processor time, for the trials and the last fit.
    scores: Scores | None  # None for a final model that was fitted on all rows.
    final: FinalFit | None
    curve: pd.DataFrame | None
    details: Details  # Of sweeps, saliency, screening and diagnostics.


def models_on_folds(
    study: Study, models: Sequence[Model], tasks: Sequence[Task], shared: Sequence[Shared[Task]]
) -> Iterator[ModelOnFold]:
    """For the tasks of one `[data]` table."""
    first_parts: dict[str, TrainingPart] = {}  # By split.
    for task, reference in zip(tasks, shared, strict=True):
        n_inner, is_pool = study.tuning.folds, bool(task.parts)
        part = TrainingPart(reference, task.name, None, study.seed, n_inner, is_pool)
        first, folds = first_parts.setdefault(task.key.split, part), task.folds(study.seed)
        for model in models:
            is_kept = model.name in study.final_models and task.problem.info.has_final
            final_task = task.for_final if is_kept else None
            search_part = first if model.is_network and task.problem.info.joint else part
            for index, fold in enumerate(folds):
                is_final = is_kept and not final_task and fold is folds[-1]
                own, searched = (replace(p, index=index) for p in (part, search_part))
                yield ModelOnFold(task, model, own, fold, is_final, searched)
            if final_task:
                yield ModelOnFold(final_task, model, part, None, True, search_part)


def evaluate(
    study: Study, entry: ModelOnFold, submit: Submit, on_trial: OnTrial
) -> Routine[Evaluation]:
    """Search the model's settings, fit the best, and score it or keep it."""
    model, part, metric = entry.model, entry.part, entry.task.metric
    choose = _blend if model.is_bagged else _rank
    choice = yield from choose(study, entry, submit, on_trial)
    # A setting that was stable on the inner folds can still diverge on the whole part.
    for chosen in choice.best_first:
        has_curve = model.is_network and part.index == 0
        recording = submit(RecordCurve(part, chosen)) if has_curve else None
        job: Job = FitFinal(part, chosen, bagged=choice.bagged)
        if entry.fold:
            job = Score(part, chosen, study.seeds, entry.is_final, bagged=choice.bagged)
        outcome = yield submit(job)
        if outcome.result is None:
            continue
        scores = outcome.result if entry.fold else None
        final = scores.final if scores else outcome.result
        curve = (yield recording).result if recording else None
        details = yield from _details(study, entry, job, scores, submit)
        trials, seconds = choice.trials, outcome.seconds + choice.seconds
        details |= choice.details | _architecture(entry, (scores or final).networks, choice)
        return Evaluation(entry, trials, chosen.params, seconds, scores, final, curve, details)
    raise UserError(
        f"models.{model.name} gave no finite {metric.name} on {entry.task.name} with any setting. "
        "If training diverged, lower its learning rate; if the inner folds are too small for "
        "this metric, choose another."
    )


@dataclass(frozen=True)
class _Choice:
    """What a search found."""

    trials: list[Trial]
    seconds: float
    best_first: list[Configuration]
    details: Details
    bagged: tuple[Bagged, ...] = ()  # The fits of a blend's members.


def _rank(study: Study, entry: ModelOnFold, submit: Submit, on_trial: OnTrial) -> Routine[_Choice]:
    model, sweeps = entry.model, is_sweep(entry.model, study.tuning)

    def validate(stack: list[Params], folds: tuple[int, ...]) -> Future[Outcome]:
        first, *others = map(model.configured, stack)
        return submit(Validate(entry.search_part, first, tuple(others), folds, sweeps))

    metric = entry.task.metric
    trials = yield from search(model, study.tuning, metric, entry.search_seed, validate, on_trial)
    ranked = [t.params for t in best_first(trials, metric)] if trials else [model.space.defaults]
    details = {"sweep": _sweep(trials)} if sweeps and trials and entry.fold else {}
    seconds = sum(trial.seconds for trial in trials)
    return _Choice(trials, seconds, list(map(model.configured, ranked)), details)


def _blend(study: Study, entry: ModelOnFold, submit: Submit, on_trial: OnTrial) -> Routine[_Choice]:
    model, metric = entry.model, entry.task.metric
    with_files = entry.is_final or not isinstance(entry.task.problem.evaluator, RowEvaluator)
    with_files |= bool(study.saliency and study.saliency.has_shap and _is_explained(study, entry))

    def fit(stack: list[Params], folds: tuple[int, ...] = ()) -> Future[Outcome]:
        return submit(FitBag(entry.search_part, model.configured(stack[0]), with_files))

    trials = yield from search(model, study.tuning, metric, entry.search_seed, fit, on_trial)
    fits = {t.number: (t.params, t.bagged) for t in trials if t.bagged}
    seconds = sum(trial.seconds for trial in trials)
    if not trials:
        outcome = yield fit([model.space.defaults])
        seconds = outcome.seconds
        if outcome.result:
            fits[0] = model.space.defaults, outcome.result[0]
    if not fits:
        return _Choice(trials, seconds, [], {})
    settings = tuple(model.configured(params) for params, _ in fits.values())
    bagged = [bag for _, bag in fits.values()]
    without_files = tuple(replace(bag, files={}) for bag in bagged)
    outcome = yield submit(
        ChooseBlend(entry.part, settings[0], settings, tuple(fits), bagged=without_files)
    )
    if (found := outcome.result) is None:
        return _Choice(trials, seconds, [], {})
    members = pd.DataFrame({"trial": list(fits), "weight": found.weights})
    details = {"members": members.assign(temperature=found.temperature), "budget": found.by_budget}
    chosen = tuple(itertools.compress(bagged, found.weights))
    trials = [replace(trial, bagged=None) for trial in trials]  # Their arrays are done with.
    return _Choice(trials, seconds + outcome.seconds, [found.blend(settings)], details, chosen)


def _details(
    study: Study, entry: ModelOnFold, job: Job, scores: Scores | None, submit: Submit
) -> Routine[Details]:
    """What is done with the chosen settings besides scoring them."""
    tables: Details = {}
    saliency, name, task = study.saliency, entry.model.name, entry.task
    if scores and (ignored := tuple(task.problem.ablated(job.model))):
        without = (yield submit(Ablate(job.part, job.model, study.seeds, ignored=ignored))).result
        if without is not None:
            tables["ablated"] = without
    if saliency and name in (saliency.models or []) and saliency.covers(*task.names):
        has_methods = entry.model.is_network and saliency.network_methods
        if has_methods and _is_explained(study, entry):
            tables |= yield from explain(job, saliency, submit)
        if saliency.has_shap and _is_explained(study, entry):
            tables |= yield from explain_rows(job, saliency, submit)
        if has_methods and saliency.screen and scores and isinstance(job, Score):
            tables |= yield from screen(job, scores, saliency, submit)
    if study.diagnostics and entry.part.index == 0:
        inspect = Inspect(job.part, job.model, tuple(study.diagnostics), study.seeds)
        tables |= (yield submit(inspect)).result or {}
    has_classes = scores and scores.predictions is not None and task.problem.info.classes
    lacks_constant = "constant" not in map(study.kind_of, study.models)
    if has_classes and task.test and lacks_constant and name == next(iter(study.models)):
        # Scored all the same, so that the report can say if no model beats it.
        constant = Configuration("constant", CONSTANT, {}, Form())
        guess = (yield submit(Score(job.part, constant, study.seeds, calibrates=False))).result
        tables["constant_scores"] = guess.means()
        if guess.evidence is not None:
            tables["constant_evidence"] = guess.evidence
    return tables


def _is_explained(study: Study, entry: ModelOnFold) -> bool:
    """Saliency is of the final model, or else of the last outer fold's."""
    saliency, name, task = study.saliency, entry.model.name, entry.task
    if not (saliency and name in (saliency.models or []) and saliency.covers(*task.names)):
        return False
    is_last = entry.part.index == task.n_folds - 1 and task.problem.info.has_final
    return entry.is_final or (is_last and name not in study.final_models)


def _architecture(entry: ModelOnFold, networks: list[NetworkFacts], choice: _Choice) -> Details:
    """A row for each ensemble, and the weights of a small network on its last fold."""
    if not networks:
        return {}
    table = pd.DataFrame(map(vars, networks)).drop(columns="wiring")
    table["hidden"] = [None if f.hidden is None else json.dumps(f.hidden) for f in networks]
    optional = ["loss_parameter", "learning_rate", "momentum", "effective_weights"]
    types = dict.fromkeys(optional, "float") | {"batch_size": "Int64", "patience": "Int64"}
    if (members := choice.details.get("members")) is not None:
        table[["trial", "share"]] = members[members["weight"] > 0].iloc[:, :2].to_numpy()
    details, wiring = {"architecture": table.astype(types)}, networks[0].wiring
    is_last = entry.is_final or entry.part.index == entry.task.n_folds - 1
    if wiring and is_last and len(networks) == 1:
        details["wiring"] = pd.DataFrame(
            {"layer": i, "input": j, "unit": k, "weight": w, "name": "" if i else wiring.inputs[j]}
            for i, kernel in enumerate(wiring.kernels)
            for (j, k), w in np.ndenumerate(np.array(kernel))
        )
    return details


def _sweep(trials: list[Trial]) -> pd.DataFrame:
    return pd.DataFrame(
        {"setting": setting, "value": f"{value:.4g}" if isinstance(value, float) else str(value)}
        | {"training": trial.training_value, "validation": trial.value}
        for trial in trials
        for setting, value in trial.params.items()
    )
