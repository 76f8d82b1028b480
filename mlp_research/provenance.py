"""The manifest of a plan."""

import datetime
import hashlib
import math
import platform
import uuid
from collections import Counter
from collections.abc import Mapping

import numpy as np

from mlp_research.data.splits import Fold, Splitter
from mlp_research.plan import Plan
from mlp_research.protocol.task import Task
from mlp_research.store.manifest import (
    Manifest,
    MetricInfo,
    ModelInfo,
    SourceInfo,
    TaskInfo,
    versions,
)
from mlp_research.study.schema import matches


def make_manifest(plan: Plan) -> Manifest:
    names = _source_names(plan)
    packages = [name for model in plan.protocol.models for name in model.kind.packages()]
    return Manifest(
        run_id=uuid.uuid4().hex,
        started=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        domain=plan.domain_name,
        seed=plan.protocol.seed,
        platform=f"{platform.system()} {platform.machine()}",
        versions=versions(plan.study["backend"], packages),
        device=" and ".join(sorted({gpu.name for gpu in plan.gpus})) or "cpu",
        tasks=[_task_info(task, plan, names) for task in plan.tasks],
        models={
            model.name: ModelInfo(
                words=model.words,
                is_network=model.kind.is_network,
                grid_size=model.space.grid_size if plan.protocol.tuning.sampler == "grid" else 0,
            )
            for model in plan.protocol.models
        },
        study=plan.study,
    )


def _source_names(plan: Plan) -> dict[str, str]:
    """By reference. Files of the same name are numbered, so that each keeps its hash."""
    labels = {s.reference: s.label for task in plan.tasks for s in task.problem.sources}
    names, counts = {}, Counter[str]()
    for reference, label in labels.items():
        counts[label] += 1
        names[reference] = label + f" ({counts[label]})" * (counts[label] > 1)
    return names


def _task_info(task: Task, plan: Plan, names: Mapping[str, str]) -> TaskInfo:
    problem, first, folds = task.problem, task.headline, task.splitter.outer(plan.protocol.seed)
    # A problem's own figures stand once, under its last split.
    is_last = task is [own for own in plan.tasks if own.problem is problem][-1]
    rows = hashlib.sha256()
    for fold in folds:
        for side in (fold.train, fold.test):
            rows.update(np.append(problem.source_rows(side), -1).astype("<i8").tobytes())
    return TaskInfo(
        name=task.name,
        problem=problem.name if problem.name_stands_alone else "",
        target=problem.target,
        classes=list(problem.classes),
        n_rows=len(task.splitter.units),
        split=problem.split_in_words or _in_words(task.splitter, folds),
        folds=rows.hexdigest(),
        test=task.test(folds, plan.protocol.n_seeds),
        horizon=1 + (task.splitter.spec.gap or 0),
        audit=problem.audit(task.splitter, folds),
        published=[
            *(problem.published if is_last else []),
            *(figure for figure in plan.published if matches(task.name, figure.task)),
        ],
        metrics=[
            MetricInfo(
                name=metric.name,
                label=metric.label,
                higher_is_better=metric.higher_is_better,
                lowest=metric.bounds[0] if math.isfinite(metric.bounds[0]) else None,
                highest=metric.bounds[1] if math.isfinite(metric.bounds[1]) else None,
                is_root=metric.is_root,
            )
            for metric in sorted(problem.metrics, key=lambda metric: metric.name != first.name)
        ],
        tuned=None if first.name == task.metric.name else task.metric.name,
        is_truth_table=task.splitter.is_truth_table,
        sources=[
            SourceInfo(
                name=names[source.reference],
                sha256=source.sha256,
                citation=source.card.citation if source.card else None,
                development=bool(source.card and source.card.development),
            )
            for source in problem.sources
        ],
        notes=[*problem.notes, *problem.remarks],
        remarks=list(problem.remarks),
    )


def _in_words(splitter: Splitter, folds: list[Fold]) -> str:
    spec = splitter.spec
    if splitter.is_truth_table:
        return "Scored on the rows that were trained on, which are all the cases there are."
    if splitter.fixed_test is not None:
        return f"Scored on a fixed test set of {len(folds[0].test):,} rows."
    n_folds, n_repeats = folds[-1].fold + 1, folds[-1].repeat + 1
    periods = f"{n_folds} consecutive periods, each" if n_folds > 1 else "a period"
    periods += " after the rows that were trained on"
    text = {
        "kfold": f"{n_folds} random folds",
        "holdout": f"a random holdout of {len(folds[0].test):,} rows",
        "group": f"{n_folds} folds of whole groups of {spec.column}",
        "blocks": f"{n_folds} folds of blocks of {spec.size} rows",
        "spatial": f"{n_folds} folds of square cells of side {spec.size}",
        "time": periods
        + f", with a gap of {spec.gap} step{'s' * (spec.gap != 1)}" * bool(spec.gap),
        "column": f"the {n_folds} folds in column {spec.column}",
    }[spec.method]
    text += ", stratified by class" * bool(spec.stratify and splitter.classes is not None)
    text += ", with identical rows kept together" * bool(spec.group_duplicates)
    return f"Scored on {text}{f', repeated {n_repeats} times' * (n_repeats > 1)}."
