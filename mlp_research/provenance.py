"""The manifest of a plan."""

import datetime
import hashlib
import itertools
import math
import platform
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from mlp_research.analysis.metrics import REGISTERED_METRICS
from mlp_research.data.splits import Rows
from mlp_research.domain import REGISTERED_DOMAINS
from mlp_research.models.model import REGISTERED_KINDS, Model
from mlp_research.plan import Plan
from mlp_research.protocol.parts import positions_by_part
from mlp_research.protocol.problem import ProblemInfo
from mlp_research.protocol.task import Task
from mlp_research.store.manifest import (
    Manifest,
    MetricInfo,
    ModelInfo,
    SourceInfo,
    TaskInfo,
    versions,
)
from mlp_research.study.schema import Published, matches


def make_manifest(plan: Plan) -> Manifest:
    names = _source_names(plan)
    fitted = [_task_info(task, plan, names) for task in plan.tasks]
    return Manifest(
        run_id=uuid.uuid4().hex,
        started=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        domain=plan.domain_name,
        seed=plan.study.seed,
        platform=f"{platform.system()} {platform.machine()}",
        versions=versions(plan.study.backend, _packages(plan)),
        device=" and ".join(sorted({gpu.name for gpu in plan.gpus})) or "cpu",
        tasks=list(_reported(plan, fitted, names)),
        pools=[info for task, info in zip(plan.tasks, fitted, strict=True) if task.parts],
        models={
            model.name: ModelInfo(
                words=model.words(bool(task.problem.info.classes) for task in plan.tasks),
                is_network=model.is_network,
                is_bagged=model.is_bagged,
                is_imported=model.is_imported,
                ignores_weights=_ignores_weights(model, plan),
                grid_size=model.space.grid_size if plan.study.tuning.sampler == "grid" else 0,
            )
            for model in plan.models
        },
        study=plan.study,
    )


def _ignores_weights(model: Model, plan: Plan) -> bool:
    weighted = (task for task in plan.tasks if task.problem.info.weight and not model.is_imported)
    settings = model.configured().settings
    return not all(model.kind.takes_weights(settings, task.whole_sample) for task in weighted)


def _source_names(plan: Plan) -> dict[str, str]:
    """By reference. Files of the same name are numbered, so that each keeps its hash."""
    labels = {s.reference: s.label for task in plan.tasks for s in task.problem.info.sources}
    names, counts = {}, Counter[str]()
    for reference, label in labels.items():
        counts[label] += 1
        names[reference] = f"{label} ({counts[label]})" if counts[label] > 1 else label
    return names


def folds_hash(task: Task, seed: int) -> str:
    return _hash(task.problem.info.source_rows[side] for side in _sides(task, seed))


def _sides(task: Task, seed: int) -> list[Rows]:
    return [side for fold in task.folds(seed) for side in (fold.train, fold.test)]


def _hash(sides: Iterable[Rows]) -> str:
    rows = hashlib.sha256()
    for side in sides:
        rows.update(np.append(side, -1).astype("<i8").tobytes())
    return rows.hexdigest()


def _reported(plan: Plan, fitted: list[TaskInfo], names: Mapping[str, str]) -> Iterator[TaskInfo]:
    """With each pool's parts in its place, in the order that they would have without a pool."""
    pairs = zip(plan.tasks, fitted, strict=True)
    for _, of_data in itertools.groupby(pairs, lambda pair: pair[0].key.data):
        by_task = [_parts(t, info, plan, names) if t.parts else [info] for t, info in of_data]
        yield from filter(None, itertools.chain(*itertools.zip_longest(*by_task)))


def _parts(task: Task, pool: TaskInfo, plan: Plan, names: Mapping[str, str]) -> Iterator[TaskInfo]:
    info, n_parts = task.problem.info, len(task.parts)
    sides = [
        [info.source_rows[side[at]] for at in positions_by_part(info.part_of_row[side], n_parts)]
        for side in _sides(task, plan.study.seed)
    ]
    for i, ((name, key), part) in enumerate(zip(task.parts.items(), info.parts, strict=True)):
        changes = {
            "name": name,
            "key": key,
            "pool": pool.name,
            "n_rows": len(part.source_rows),
            "folds": _hash(side[i] for side in sides),
            "published": [*part.published, *_published(name, plan)],
            "sources": _sources(part, names),
            "notes": [*part.notes, *task.splitter.notes],
            "remarks": list(part.remarks),
        }
        yield pool.model_copy(update=changes)


def _published(task: str, plan: Plan) -> list[Published]:
    return [figure for figure in plan.study.published or [] if matches(task, figure.task)]


def _sources(info: ProblemInfo, names: Mapping[str, str]) -> list[SourceInfo]:
    return [
        SourceInfo(
            name=names[source.reference],
            sha256=source.sha256,
            citation=source.card.citation if source.card else None,
            development=bool(source.card and source.card.development),
            preparation=source.preparation.words if source.preparation else None,
        )
        for source in info.sources
    ]


def _task_info(task: Task, plan: Plan, names: Mapping[str, str]) -> TaskInfo:
    problem, info, first = task.problem, task.problem.info, task.headline
    folds = task.folds(plan.study.seed)
    named = {first.name, task.metric.name, *(plan.study.metrics or [])}
    # A problem's own figures stand once, under its last split.
    is_last = task is [other for other in plan.tasks if other.problem is problem][-1]
    return TaskInfo(
        name=task.name,
        key=task.key,
        classes=list(info.classes),
        positive=list(info.positive),
        labels=dict(info.labels),
        interval=info.interval,
        threshold=info.threshold,
        weight=info.weight,
        joint=list(info.joint),
        n_rows=len(task.splitter.units),
        split=problem.evaluator.in_words(task.splitter, folds),
        folds=folds_hash(task, plan.study.seed),
        test=task.test,
        horizon=1 + (task.splitter.spec.gap or 0),
        audit=problem.audit(task.splitter, folds),
        published=[*(info.published if is_last else []), *_published(task.name, plan)],
        metrics=[
            MetricInfo(
                name=metric.name,
                label=metric.label,
                higher_is_better=metric.higher_is_better,
                lowest=metric.bounds[0] if math.isfinite(metric.bounds[0]) else None,
                highest=metric.bounds[1] if math.isfinite(metric.bounds[1]) else None,
                is_root=metric.is_root,
                is_absolute=metric.is_absolute,
                is_further=metric.is_further and metric.name not in named,
            )
            for metric in sorted(task.metrics, key=lambda metric: metric.name != first.name)
        ],
        tuned=None if first.name == task.metric.name else task.metric.name,
        is_truth_table=task.splitter.is_truth_table,
        sources=_sources(info, names),
        notes=[*info.notes, *task.splitter.notes],
        remarks=list(info.remarks),
    )


def _packages(plan: Plan) -> Iterator[str]:
    """Those that the domain, the models and the metrics come from or depend on."""
    yield from [*REGISTERED_DOMAINS.packages(plan.domain_name), *plan.domain.requires]
    for model in plan.models:
        yield from [*REGISTERED_KINDS.packages(model.kind_name), *model.kind.packages()]
    for name in filter(None, [plan.study.metric, *(plan.study.metrics or [])]):
        yield from REGISTERED_METRICS.packages(name)
