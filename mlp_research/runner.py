"""Carries out a plan: workers, searches, the run folder, the report and tracking."""

import contextlib
import itertools
import shutil
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mlp_research.errors import UserError
from mlp_research.plan import Plan
from mlp_research.protocol.cluster import Cluster, Needs
from mlp_research.protocol.nested import Evaluation, ModelOnFold, evaluate, models_on_folds
from mlp_research.protocol.outcome import Files
from mlp_research.protocol.scheduler import Routine, run_all
from mlp_research.protocol.search import Trial, n_trials
from mlp_research.protocol.workers import Workers, default_count, start_resource_trackers
from mlp_research.provenance import make_manifest
from mlp_research.reporting.page import write_report
from mlp_research.store.cache import FitCache, discard_if_damaged
from mlp_research.store.final import MODELS, FinalModel, final_models, write_final_models
from mlp_research.store.folder import CACHE, claim, read_manifest, write_manifest
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import Results
from mlp_research.store.sweep import write_journal
from mlp_research.store.tracking import Tracker
from mlp_research.store.writing import write_results
from mlp_research.terminal import Terminal

Where = Cluster | int | None  # A number of local workers, or None for the usual one.
_FOLDS_A_WORKER = 3


def carry_out(plan: Plan, folder: Path, where: Where, terminal: Terminal) -> Results:
    if not plan.is_stack_given:
        # A default depends on a GPU's free memory, so a folder keeps the one that it began with.
        with contextlib.suppress(UserError):
            plan = plan.with_stack(read_manifest(folder).study.tuning.stack)
    with claim(folder, make_manifest(plan)) as manifest:
        terminal.introduce(manifest)
        start_resource_trackers()
        with Tracker(folder, manifest) as tracker:
            results = compute(plan, folder, manifest, where, terminal, tracker.log_trial)
            is_servable = bool(plan.study.final_models) and callable(plan.domain.predict)
            tracker.log_results(results, is_servable)
            report = plan.domain.layout.report(results)
            write_report(report, plan.domain.layout)
            tracker.log_files()
    if tracker.failure:
        cause = str(tracker.failure).partition("\n")[0] or type(tracker.failure).__name__
        terminal.warn(
            f"The results are saved, but MLflow failed: {cause}\n"
            "Once that is mended, run the same command again to log them."
        )
    terminal.conclude(report, plan.domain.layout)
    return results


def compute(
    plan: Plan,
    folder: Path,
    manifest: Manifest,
    where: Where,
    terminal: Terminal,
    on_trial: Callable[[ModelOnFold, Trial], None] = lambda entry, trial: None,
) -> Results:
    """Fit whatever the folder's cache lacks, and write the results."""
    with _pool(plan, manifest, where) as pool, _scratch(folder / ".shared") as scratch:
        todo: list[ModelOnFold] = []
        for _, group in itertools.groupby(plan.tasks, lambda task: task.key.data):
            shared = pool.share(tasks := list(group), scratch / uuid.uuid4().hex)
            todo += models_on_folds(plan.study, plan.models, tasks, shared)
        if discard_if_damaged(folder / CACHE):
            terminal.warn(f"{folder / CACHE} is damaged, so its fits are made again.")
        with contextlib.closing(FitCache(folder / CACHE, pool.submit)) as cache:
            evaluations = _evaluate(plan, todo, cache, terminal, on_trial, _at_once(plan, where))
    write_manifest(folder, manifest.model_copy(update={"complete": False}))
    write_journal(folder, evaluations)
    write_final_models(folder / MODELS, manifest, evaluations)
    checksums = write_results(Results(folder, manifest), evaluations, _domain_files(plan, folder))
    results = Results(
        folder, manifest.model_copy(update={"complete": True, "checksums": checksums})
    )
    write_manifest(folder, results.manifest)
    return results


def _pool(
    plan: Plan, manifest: Manifest, where: Where
) -> contextlib.AbstractContextManager[Cluster | Workers]:
    backend = plan.study.backend if manifest.networks else None
    if not isinstance(where, Cluster):
        return Workers(where or default_count(), backend, plan.gpus)
    unused = {"python", "optuna", "mlflow"}  # The coordinator's alone, or checked by Dask.
    versions = {name: number for name, number in manifest.versions.items() if name not in unused}
    needs = Needs(versions, backend, sorted({gpu.name for gpu in plan.gpus}))
    return contextlib.nullcontext(where.requiring(needs))


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Within the run folder, so that what a killed run leaves is found again."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield folder.resolve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _evaluate(
    plan: Plan,
    todo: list[ModelOnFold],
    cache: FitCache,
    terminal: Terminal,
    on_trial: Callable[[ModelOnFold, Trial], None],
    at_once: int | None,
) -> list[Evaluation]:
    def report(entry: ModelOnFold, trial: Trial) -> None:
        on_trial(entry, trial)
        advance(entry.model.name)

    def routine(entry: ModelOnFold) -> Routine[Evaluation]:
        evaluation = yield from evaluate(plan.study, entry, cache.submit, partial(report, entry))
        advance(entry.model.name)
        return evaluation

    steps = ((e.model.name, n_trials(e.model, plan.study.tuning) + 1) for e in todo)
    with terminal.progress(steps) as advance:
        return run_all(map(routine, todo), at_once)


def _at_once(plan: Plan, where: Where) -> int | None:
    """How many searches run together. Pools take turns, as a worker can keep few of their data."""
    if isinstance(where, Cluster) or not any(task.parts for task in plan.tasks):
        return None
    return _FOLDS_A_WORKER * (where or default_count()) * len(plan.models)


def _domain_files(plan: Plan, folder: Path) -> dict[str, Files]:
    """By task, for the headline split of each problem."""
    domain, finals = plan.domain, {}
    if not domain.files:
        return {}
    for name in plan.study.final_models[:1]:
        models: list[FinalModel] = final_models(
            folder / MODELS, name, domain.kinds, domain.description
        )
        finals = {model.task: model for model in models}
    leading = (task for task in plan.tasks if task.key.split == plan.tasks[0].key.split)
    return {task.name: domain.files(task.problem, finals.get(task.name)) for task in leading}
