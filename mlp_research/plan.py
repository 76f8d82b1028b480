"""From a study's tables to a plan: all validated, the data read, and nothing yet trained."""

import copy
import importlib.util
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from mlp_research.domains import find_domain
from mlp_research.domains.base import Domain
from mlp_research.errors import UserError, suggest
from mlp_research.models.base import Kind, Model
from mlp_research.networks.devices import Gpu, find_gpus
from mlp_research.protocol.nested import Protocol
from mlp_research.protocol.placing import FindGpus, choose_gpus, default_stack
from mlp_research.protocol.task import Problem, Task
from mlp_research.study.defaults import apply_overrides, filled_split
from mlp_research.study.files import named_tables, override
from mlp_research.study.paths import relative_to
from mlp_research.study.schema import (
    Published,
    Saliency,
    SplitSpec,
    StudyFile,
    Tuning,
    check_name,
    matches,
)
from mlp_research.study.section import Section
from mlp_research.study.space import Space

_MAX_GRID = 1000  # Settings that are run without a budget being named.
_QUICK = {"trials": 2, "inner folds": 2, "outer folds": 3, "saliency runs": 5}


@dataclass(frozen=True)
class Data:
    """One `[data]` table and the tasks that it gives."""

    name: str
    spec: Section
    tasks: list[Task]


@dataclass(frozen=True)
class Plan:
    study: dict[str, Any]  # With every default filled in.
    domain_name: str
    domain: Domain
    data: list[Data]
    protocol: Protocol
    gpus: list[Gpu]  # On which its networks train; none for the CPU.
    published: list[Published]
    is_stack_given: bool

    def with_stack(self, stack: int) -> "Plan":
        tuning = self.protocol.tuning.model_copy(update={"stack": stack})
        study = self.study | {"tuning": tuning.to_table()}
        return replace(self, study=study, protocol=replace(self.protocol, tuning=tuning))

    @property
    def tasks(self) -> list[Task]:
        return [task for data in self.data for task in data.tasks]


def make_plan(table: Mapping[str, Any], base: Path, find: FindGpus = find_gpus) -> Plan:
    """`base` is the folder to which the study's paths are relative."""
    study = StudyFile.parse(dict(table))
    data_tables, domain_name = _named(study.data, "data"), _domain_name(study.data)
    domain = find_domain(domain_name)
    specs = {name: domain.spec.parse(t, _key("data", name)) for name, t in data_tables.items()}
    split_tables = _named(filled_split(study.split, domain.default_split), "split")
    splits = {name: _split(t, _key("split", name), study) for name, t in split_tables.items()}
    protocol = _protocol(study, domain, base)
    if importlib.util.find_spec(study.backend) is None:
        raise UserError(f"backend = {study.backend!r} is not installed. Install the extra 'jax'.")
    gpus = choose_gpus(study, protocol.models, find)

    data = []
    for name, spec in specs.items():
        filled, problems = domain.load(spec, base, list(splits.values()))
        tasks = [
            _task(name, split_name, problem, split, study, protocol.tuning)
            for problem in problems
            for split_name, split in splits.items()
        ]
        data.append(Data(name, filled, tasks))

    tasks = [task for one in data for task in one.tasks]
    _check_suited(protocol, tasks)
    published = [_published(own, tasks) for own in study.published or []]
    metrics = {task.metric.name for task in tasks}
    filled_study = study.to_table() | {
        "seeds": protocol.n_seeds,
        "final": list(protocol.final),
        "data": _unnamed({one.name: one.spec.to_table() for one in data}),
        "split": _unnamed({name: split.to_table() for name, split in splits.items()}),
        "tuning": protocol.tuning.to_table(),
        "models": {model.name: model.to_table(protocol.tuning.trials) for model in protocol.models},
        **({"metric": metrics.pop()} if len(metrics) == 1 else {}),
        **({"saliency": protocol.saliency.to_table()} if protocol.saliency else {}),
    }
    stack = protocol.tuning.stack
    plan = Plan(filled_study, domain_name, domain, data, protocol, gpus, published, bool(stack))
    return plan.with_stack(stack or default_stack(protocol, tasks, gpus))


def set_keys(table: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Apply `--set` to a study's tables. The defaults that a key belongs to stay as they are."""
    of_data = {key: value for key, value in overrides.items() if key.split(".")[0] == "data"}
    override(table, copy.deepcopy(of_data))
    data = table.get("data")
    domain = find_domain(_domain_name(data if isinstance(data, dict) else {}))
    others = {key: value for key, value in overrides.items() if key not in of_data}
    apply_overrides(table, others, domain.default_split, dict(domain.default_models))


def editable_study(table: Mapping[str, Any], plan: Plan, folder: Path) -> str:
    """What the user gave and what was inferred, as a file in `folder`. The rest are defaults."""
    inferred = {
        one.name: one.spec.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        for one in plan.data
    }
    for name, data in inferred.items():
        given = named_tables(table["data"])[name]
        types = data.pop("types", {})
        data["types"] = {k: v for k, v in types.items() if v != "number"} | given.get("types", {})
        inferred[name] = {"kind": plan.domain_name} | data
    models = table.get("models") or plan.domain.default_models
    name = f"{plan.study['name'][:70]}-edited"
    study = {**table, "name": name, "data": _unnamed(inferred), "models": models}
    text = tomli_w.dumps(relative_to(study, folder))
    return f"# A column that [data.types] does not list was read as a number.\n{text}"


def _domain_name(data: Mapping[str, Any]) -> str:
    kinds = sorted({str(table.get("kind", "table")) for table in named_tables(data).values()})
    if len(kinds) > 1:
        raise UserError(f"data.kind must be the same throughout, not {' and '.join(kinds)}.")
    return kinds[0]


def _protocol(study: StudyFile, domain: Domain, base: Path) -> Protocol:
    tuning = Tuning.parse(domain.default_tuning | study.tuning, "tuning")
    if study.quick:
        shrunk = {"trials": min(tuning.trials, _QUICK["trials"]), "folds": _QUICK["inner folds"]}
        tuning = tuning.model_copy(update=shrunk)
    tables = study.models or domain.default_models

    def make_models() -> list[Model]:
        return [_model(name, t, domain, tuning, study.quick, base) for name, t in tables.items()]

    models = make_models()
    if tuning.sampler == "grid" and "trials" not in study.tuning and not study.quick:
        unlimited = [model for model in models if "trials" not in tables[model.name]]
        tuning = tuning.model_copy(update={"trials": max(map(_whole_grid, unlimited), default=1)})
        models = make_models()
    final = [models[0].name] if study.final is None else study.final
    for name in final:
        if name not in tables:
            raise UserError(
                f"final names {name!r}, which is no model here. {suggest(name, tables)}"
            )
    n_seeds, saliency = 1 if study.quick else study.seeds, _saliency(study, models)
    return Protocol(models, final, tuning, study.seed, n_seeds, saliency, study.diagnostics)


def _saliency(study: StudyFile, models: list[Model]) -> Saliency | None:
    if study.saliency is None:
        return None
    saliency = Saliency.parse(study.saliency, "saliency")
    networks = [model.name for model in models if model.kind.is_network]
    if not networks and saliency.models is None:
        return None  # As when `--set` has left a built-in study only its baselines.
    chosen = networks[:1] if saliency.models is None else saliency.models
    for name in chosen:
        if name not in networks:
            raise UserError(
                f"saliency.models names {name!r}, which is no network here. "
                f"{suggest(name, networks)}"
            )
    runs = _QUICK["saliency runs"] if study.quick else saliency.runs
    return saliency.model_copy(update={"models": chosen, "runs": runs})


def _published(table: dict[str, Any], tasks: list[Task]) -> Published:
    figure, names = Published.parse(table, "published"), [task.name for task in tasks]
    if not (chosen := [task for task in tasks if matches(task.name, figure.task)]):
        raise UserError(f"published.task matches no task. {suggest(figure.task, names)}")
    if any(task.problem is not chosen[0].problem for task in chosen) and figure.task == "*":
        raise UserError(
            f"published.task must say where {figure.model} belongs. {suggest('', names)}"
        )
    for metrics in ([metric.name for metric in task.problem.metrics] for task in chosen):
        if figure.metric and figure.metric not in metrics:
            raise UserError(
                f"published.metric {figure.metric!r} is unknown. {suggest(figure.metric, metrics)}"
            )
    return figure


def _check_suited(protocol: Protocol, tasks: list[Task]) -> None:
    for model, task in itertools.product(protocol.models, tasks):
        if (n_classes := len(task.problem.classes)) not in model.kind.classes:
            what = f"{n_classes} classes" if n_classes else "a number"
            raise UserError(
                f"models.{model.name}: a {model.kind_name} cannot predict {what}, as "
                f"{task.name} asks. Remove the model."
            )
    names = [task.name for task in tasks]
    if protocol.saliency and not any(map(protocol.saliency.covers, names)):
        raise UserError(
            f"saliency.tasks matches no task. {suggest(protocol.saliency.tasks[0], names)}"
        )


def _model(
    name: str, table: object, domain: Domain, tuning: Tuning, quick: bool, base: Path
) -> Model:
    where = f"models.{name}"
    if not isinstance(table, dict):
        raise UserError(f"{where} must be a table, such as [{where}], not {table!r}.")
    given = dict(table)
    kind_name = str(given.pop("kind", name))
    if kind_name not in domain.kinds:
        raise UserError(
            f"{where}.kind: there is no {kind_name!r}. {suggest(kind_name, domain.kinds)}"
        )
    trials = Tuning.parse({"trials": given.pop("trials", tuning.trials)}, where).trials
    if quick or not tuning.trials:
        trials = min(trials, tuning.trials)
    try:
        kind, given = domain.kinds[kind_name].bind(given, base)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    space = Space.parse(kind.defaults(given) | given, kind.settings, where)
    _check_recipe(kind, given, where)
    return Model(name, kind_name, kind, space, trials)


def _whole_grid(model: Model) -> int:
    if (n_points := model.space.grid_size) > _MAX_GRID:
        raise UserError(
            f"models.{model.name} has a grid of {n_points:,} settings. Set tuning.trials to that "
            "to run them all, or to fewer for a random part."
        )
    return n_points


def _check_recipe(kind: Kind, given: Mapping[str, Any], where: str) -> None:
    """A run folder's study gives every key, so changing its `recipe` alone would do nothing."""

    def table(recipe: str) -> dict[str, Any]:
        chosen = {"recipe": recipe}
        return Space.parse(kind.defaults(chosen) | chosen, kind.settings, where).to_table()

    if not kind.is_network or given.get("recipe") not in ("tuned", "plain"):
        return
    other = "plain" if given["recipe"] == "tuned" else "tuned"
    asked, pinned = table(given["recipe"]), table(other)
    keys = [key for key in asked if key != "recipe" and asked[key] != pinned[key]]
    if keys and sum(given.get(key) == pinned[key] for key in keys) >= 0.85 * len(keys):
        raise UserError(
            f"{where}.recipe = {given['recipe']!r} would change next to nothing, since the table "
            f"gives the keys as the recipe {other!r} has them. Remove those that it should decide."
        )


def _split(table: dict[str, Any], where: str, study: StudyFile) -> SplitSpec:
    split = SplitSpec.parse(table, where)
    if not study.quick:
        return split
    folds = split.folds and min(split.folds, _QUICK["outer folds"])
    return split.model_copy(update={"folds": folds, "repeats": split.repeats and 1})


def _task(
    data_name: str,
    split_name: str,
    problem: Problem,
    split: SplitSpec,
    study: StudyFile,
    tuning: Tuning,
) -> Task:
    metrics = {metric.name: metric for metric in problem.metrics if metric.is_tunable}
    wanted = study.metric or next(iter(metrics))
    if wanted not in metrics:
        raise UserError(
            f"metric = {wanted!r} does not suit the target {problem.target!r}. "
            f"Choose from: {', '.join(metrics)}."
        )
    splitter = problem.splitter(split)
    # A split that cannot be made is refused now. The first fold has the least to train on.
    if folds := splitter.outer(study.seed):
        splitter.inner(folds[0].train, tuning.folds, study.seed)
        if metrics[wanted].by_class and not splitter.is_truth_table:
            for code in np.flatnonzero(~splitter.class_counts(folds).any(axis=0)).tolist():
                raise UserError(
                    f"metric = {wanted!r} is a mean over the classes, and no scored row is of the "
                    f"class {problem.classes[code]!r}. Choose another metric or another split."
                )
    elif study.final == []:
        raise UserError("these data leave nothing to score, so final = [] leaves nothing to do.")
    prefix = data_name or ("" if problem.name_stands_alone else study.name)
    return Task(
        "/".join(filter(None, [prefix, problem.name, split_name])),
        problem,
        splitter,
        metrics[wanted],
    )


def _named(table: Mapping[str, Any], where: str) -> dict[str, Any]:
    tables = named_tables(table)
    try:
        return {name and check_name(name): value for name, value in tables.items()}
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None


def _unnamed(tables: dict[str, Any]) -> dict[str, Any]:
    return tables.get("", tables)


def _key(table: str, name: str) -> str:
    return f"{table}.{name}" if name else table
