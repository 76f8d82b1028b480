"""From a study's tables to a plan: all validated, the data read, and nothing yet trained."""

import contextlib
import copy
import importlib.util
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from mlp_research.analysis.metrics import REGISTERED_METRICS, Metric
from mlp_research.data.cells import Cells
from mlp_research.data.sources import locate
from mlp_research.domain import Domain, find_domain
from mlp_research.errors import UserError, suggest
from mlp_research.models.bagging import Bagging
from mlp_research.models.compiled import NetworkKind
from mlp_research.models.model import Model
from mlp_research.networks.devices import Gpu, find_gpus
from mlp_research.protocol.evaluation import RowEvaluator
from mlp_research.protocol.exchange import check_exchangeable, read_imported
from mlp_research.protocol.gpu_placement import FindGpus, choose_gpus, default_stack
from mlp_research.protocol.problem import Problem, ProblemInfo
from mlp_research.protocol.task import Task, TaskKey
from mlp_research.study.files import named_tables, override
from mlp_research.study.paths import relative_to
from mlp_research.study.schema import Published, Saliency, SplitSpec, Study, Tuning, matches
from mlp_research.study.section import Section, Toml
from mlp_research.study.space import Space

_MAX_GRID = 1000  # Settings that are run without a budget being named.
_MAX_SHAP_FEATURES = 1000
_QUICK_TRIALS, _QUICK_INNER_FOLDS, _QUICK_OUTER_FOLDS = 2, 2, 3
_QUICK_SALIENCY = {"runs": 5, "shap_rows": 50}


@dataclass(frozen=True)
class Plan:
    """A study that is ready to run."""

    study: Study  # With every default filled in.
    domain_name: str
    domain: Domain
    models: list[Model]
    tasks: list[Task]
    gpus: list[Gpu]  # On which its networks train; none for the CPU.
    is_stack_given: bool

    def with_stack(self, stack: int | None) -> "Plan":
        tuning = self.study.tuning.model_copy(update={"stack": stack})
        return replace(self, study=self.study.model_copy(update={"tuning": tuning}))


def make_plan(table: Mapping[str, Any], base: Path, find: FindGpus = find_gpus) -> Plan:
    """`base` is the folder to which the study's paths are relative."""
    domain_name = _domain_name(table)
    domain = _domain(table)
    study = Study.parse(domain.defaults.under(table))
    study = _shrunk(study) if study.quick else study
    specs, splits = study.data_specs(domain.spec), study.splits
    study, models = _with_models(study, domain, base, "trials" in table.get("tuning", {}))
    if importlib.util.find_spec(study.backend) is None:
        raise UserError(f"backend = {study.backend!r} is not installed. Install the extra 'jax'.")
    gpus = choose_gpus(study, models, find)

    tasks = []
    for name, spec in specs.items():
        specs[name], problems = domain.load(spec, base, list(splits.values()))
        for problem, (split_name, split) in itertools.product(problems, splits.items()):
            tasks.append(_task(_key(name, problem.info, split_name), problem, split, study))
    _check_suited(study, models, tasks)
    tasks = _with_imported(study, models, tasks)
    for figure in study.published or []:
        _check_published(figure, tasks)

    metrics = {task.metric.name for task in tasks}
    filled = {"data": _as_tables(specs), "split": _as_tables(splits)}
    study = study.model_copy(update=filled | {"metric": None if len(metrics) > 1 else min(metrics)})
    plan = Plan(study, domain_name, domain, models, tasks, gpus, bool(study.tuning.stack))
    return plan.with_stack(study.tuning.stack or default_stack(study, models, tasks, gpus))


def set_keys(table: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Apply `--set` to a study's tables. The defaults that a key belongs to stay as they are."""
    of_data = {key: value for key, value in overrides.items() if key.split(".")[0] == "data"}
    override(table, copy.deepcopy(of_data))
    others = {key: value for key, value in overrides.items() if key not in of_data}
    _domain(table).defaults.override(table, others)


def editable_study(table: Mapping[str, Any], plan: Plan, folder: Path) -> str:
    """What the user gave and what was inferred, as a file in `folder`. The rest are defaults."""
    inferred, given = {}, named_tables(table["data"])
    for name, spec in plan.study.data_specs(plan.domain.spec).items():
        data = spec.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        types = {column: kind for column, kind in data.pop("types", {}).items() if kind != "number"}
        data["types"] = types | given[name].get("types", {})
        inferred[name] = {"kind": plan.domain_name} | data
    models = table.get("models") or plan.domain.defaults.models
    changes = {"name": f"{plan.study.name[:70]}-edited", "data": inferred.get("", inferred)}
    text = tomli_w.dumps(relative_to({**table, **changes, "models": models}, folder))
    return f"# A column that [data.types] does not list was read as a number.\n{text}"


def _domain(study: Mapping[str, Any]) -> Domain:
    """With the defaults that suit the study's data."""
    domain = find_domain(_domain_name(study))
    return replace(domain, defaults=domain.defaults.for_data(_data(study)))


def _data(study: Mapping[str, Any]) -> Toml:
    return study["data"] if isinstance(study.get("data"), dict) else {}


def _domain_name(study: Mapping[str, Any]) -> str:
    tables = named_tables(_data(study))
    kinds = sorted({str(table.get("kind", "table")) for table in tables.values()})
    if len(kinds) > 1:
        raise UserError(f"data.kind must be the same throughout, not {' and '.join(kinds)}.")
    return kinds[0]


def _shrunk(study: Study) -> Study:
    """With the budget of `--quick`."""
    tuning = {"trials": min(study.tuning.trials, _QUICK_TRIALS), "folds": _QUICK_INNER_FOLDS}
    splits = {}
    for name, split in study.splits.items():
        folds = split.folds and min(split.folds, _QUICK_OUTER_FOLDS)
        splits[name] = split.model_copy(update={"folds": folds, "repeats": split.repeats and 1})
    changes = {
        "seeds": 1,
        "split": _as_tables(splits),
        "tuning": study.tuning.model_copy(update=tuning),
        "saliency": study.saliency and study.saliency.model_copy(update=_QUICK_SALIENCY),
    }
    return study.model_copy(update=changes)


def _with_models(
    study: Study, domain: Domain, base: Path, has_budget: bool
) -> tuple[Study, list[Model]]:
    """The study's models, and the study with all their settings filled in."""
    models, tuning = [_model(name, study, domain, base) for name in study.models], study.tuning
    if tuning.sampler == "grid" and not has_budget and not study.quick:
        unlimited = [model for model in models if "trials" not in study.models[model.name]]
        tuning = tuning.model_copy(update={"trials": max(map(_whole_grid, unlimited), default=1)})
        return _with_models(study.model_copy(update={"tuning": tuning}), domain, base, True)
    trained = [model.name for model in models if not model.is_imported]
    final = trained[:1] if study.final is None else study.final
    for name in final:
        if name not in trained:
            raise UserError(
                f"final names {name!r}, which is no model that is trained here. "
                f"{suggest(name, trained)}"
            )
    filled = {
        "models": {model.name: model.to_table(tuning.trials) for model in models},
        "final": final,
        "saliency": study.saliency and _saliency(study.saliency, models),
    }
    return study.model_copy(update=filled), models


def _saliency(saliency: Saliency, models: list[Model]) -> Saliency | None:
    suited = [model.name for model in models if model.is_network]
    if saliency.has_shap:
        suited += [m.name for m in models if not (m.is_network or m.is_imported)]
    if not suited and saliency.models is None:
        return None  # As when `--set` has left a built-in study only its baselines.
    chosen = suited[:1] if saliency.models is None else saliency.models
    for name in (name for name in chosen if name not in suited):
        what = "model that is trained here" if saliency.has_shap else "network here"
        hint = "" if saliency.has_shap else " Only the method 'shap' can explain a baseline."
        raise UserError(
            f"saliency.models names {name!r}, which is no {what}. {suggest(name, suited)}{hint}"
        )
    return saliency.model_copy(update={"models": chosen})


def _check_published(figure: Published, tasks: list[Task]) -> None:
    reported = {name: task for task in tasks for name in task.parts or [task.name]}
    names = list(reported)
    if not (chosen := [task for name, task in reported.items() if matches(name, figure.task)]):
        raise UserError(f"published.task matches no task. {suggest(figure.task, names)}")
    is_ambiguous = any(task.problem is not chosen[0].problem or task.parts for task in chosen)
    if is_ambiguous and figure.task == "*":
        raise UserError(
            f"published.task must say where {figure.model} belongs. {suggest('', names)}"
        )
    for metrics in ([metric.name for metric in task.metrics] for task in chosen):
        if figure.metric and figure.metric not in metrics:
            raise UserError(
                f"published.metric {figure.metric!r} is unknown. {suggest(figure.metric, metrics)}"
            )


def _check_suited(study: Study, models: list[Model], tasks: list[Task]) -> None:
    for model, task in itertools.product(models, tasks):
        if (n_classes := len(task.problem.info.classes)) not in model.kind.classes:
            what = f"{n_classes} classes" if n_classes else "a number"
            raise UserError(
                f"models.{model.name}: a {model.kind_name} cannot predict {what}, as "
                f"{task.name} asks. Remove the model."
            )
    for model, task in itertools.product(models, tasks):
        try:
            task.problem.check(model.configured())
            for params in model.space.extremes()[: None if model.trials else 1]:
                settings = model.configured(params).settings
                model.kind.check(settings, lambda task=task: task.whole_sample)  # type: ignore[misc]
        except UserError as error:
            raise UserError(f"models.{model.name}, on {task.name}: {error}") from None
    names = [name for task in tasks for name in task.names]
    if study.saliency and not study.saliency.covers(*names):
        raise UserError(
            f"saliency.tasks matches no task. {suggest(study.saliency.tasks[0], names)}"
        )
    if study.saliency and study.saliency.has_shap:
        for task in (task for task in tasks if study.saliency.covers(*task.names)):
            if (n_features := task.whole_sample.features.shape[1]) > _MAX_SHAP_FEATURES:
                raise UserError(
                    f"shap takes at most {_MAX_SHAP_FEATURES:,} features, and {task.name} has "
                    f"{n_features:,}. Use the method 'permutation'."
                )


def _with_imported(study: Study, models: list[Model], tasks: list[Task]) -> list[Task]:
    for model in (model for model in models if model.is_imported):
        source = str(model.space.fixed["source"])
        try:
            cells = Cells(locate(source, Path()).read(), False)
            for i, task in enumerate(tasks):
                check_exchangeable(task)
                given = read_imported(cells, task, study.seed, len(tasks) > 1)
                tasks[i] = replace(task, imported={**task.imported, source: given})
        except UserError as error:
            raise UserError(f"models.{model.name}: {error}") from None
    return tasks


def _model(name: str, study: Study, domain: Domain, base: Path) -> Model:
    where, table, kinds = f"models.{name}", study.models[name], domain.kinds.by_name
    if not isinstance(table, dict):
        raise UserError(f"{where} must be a table, such as [{where}], not {table!r}.")
    if (kind_name := study.kind_of(name)) not in kinds:
        raise UserError(f"{where}.kind: there is no {kind_name!r}. {suggest(kind_name, kinds)}")
    trials = Tuning.parse({"trials": table.get("trials", study.tuning.trials)}, where).trials
    if study.quick or not study.tuning.trials:
        trials = min(trials, study.tuning.trials)
    given = {key: value for key, value in table.items() if key not in {"kind", "trials"}}
    try:
        kind, given = kinds[kind_name].bind(given, base)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None

    def space(keys: Toml) -> Space:
        settings = domain.defaults.settings(kind_name, kind.defaults, keys)
        return Space.parse(settings, kind.settings, where)

    if isinstance(kind, NetworkKind) and "recipe" in given:
        _check_recipe(given, space, where)
    model = Model(name, kind_name, kind, space(given), trials, domain.kinds.form)
    if study.tuning.sampler == "grid" and isinstance(kind, Bagging) and model.is_bagged:
        return replace(model, space=space(kind.unbagged | given))  # A grid compares settings.
    return model


def _whole_grid(model: Model) -> int:
    if (n_points := model.space.grid_size) > _MAX_GRID:
        raise UserError(
            f"models.{model.name} has a grid of {n_points:,} settings. Set tuning.trials to that "
            "to run them all, or to fewer for a random part."
        )
    return n_points


def _check_recipe(given: Toml, space: Callable[[Toml], Space], where: str) -> None:
    """A run folder's study gives every key, so changing its `recipe` alone would do nothing."""
    asked = space({"recipe": given["recipe"]}).to_table()
    for other in {"portfolio", "tuned", "plain"} - {given["recipe"]}:
        with contextlib.suppress(UserError):  # Not every kind has every recipe.
            pinned = space({"recipe": other}).to_table()
            shared = asked.keys() & pinned.keys() - {"recipe"}
            keys = [key for key in shared if asked[key] != pinned[key]]
            if keys and sum(given.get(key) == pinned[key] for key in keys) >= 0.85 * len(keys):
                break
    else:
        return
    raise UserError(
        f"{where}.recipe = {given['recipe']!r} would change next to nothing, since the table "
        f"gives the keys as the recipe {other!r} has them. Remove those that it should decide."
    )


def _task(key: TaskKey, problem: Problem, split: SplitSpec, study: Study) -> Task:
    info, splitter = problem.info, problem.splitter(split)
    metrics, folds = _metrics(problem, study), problem.evaluator.folds(splitter, study.seed)
    metric = metrics[study.metric or info.metrics[0].name]
    if not folds and not study.final_models:
        raise UserError("these data leave nothing to score, so final = [] leaves nothing to do.")
    test = None
    if folds:
        # A split that cannot be made is refused now. The first fold has the least to train on.
        splitter.inner(folds[0].train, study.tuning.folds, study.seed)
        test = problem.evaluator.test(splitter, folds, info.headline or metric, study.seeds)
        test = "bootstrap" if test == "mcnemar" and info.weight else test  # McNemar's counts rows.
    if folds and metric.by_class and not splitter.is_truth_table:
        for code in np.flatnonzero(~splitter.class_counts(folds).any(axis=0)).tolist():
            raise UserError(
                f"metric = {metric.name!r} is a mean over the classes, and no scored row is of the "
                f"class {info.classes[code]!r}. Choose another metric or another split."
            )
    name, reported = _name(key, info, study), list(metrics.values())
    parts = {_name(key, part, study): _key(key.data, part, key.split) for part in info.parts}
    return Task(key, name, problem, splitter, reported, metric, len(folds), test, parts=parts)


def _key(data: str, info: ProblemInfo, split: str) -> TaskKey:
    return TaskKey(data, {"target": info.target, **info.key}, split)


def _name(key: TaskKey, info: ProblemInfo, study: Study) -> str:
    prefix = key.data or ("" if info.is_name_complete else study.name)
    return "/".join(filter(None, [prefix, info.name, key.split]))


def _metrics(problem: Problem, study: Study) -> dict[str, Metric]:
    """The problem's own, then any registered ones that the study names."""
    info, metrics = problem.info, {metric.name: metric for metric in problem.info.metrics}
    if isinstance(problem.evaluator, RowEvaluator):
        for name in filter(REGISTERED_METRICS.__contains__, [study.metric, *(study.metrics or [])]):
            if (metric := REGISTERED_METRICS[str(name)]).needs_classes == bool(info.classes):
                metrics.setdefault(metric.name, metric)
    if info.weight and (deaf := [name for name, m in metrics.items() if not m.takes_weights]):
        raise UserError(f"the metric {deaf[0]!r} would ignore data.weight. Remove one of them.")
    tunable = [name for name, metric in metrics.items() if metric.is_tunable]
    unsuited = [f"metrics = {name!r}" for name in study.metrics or [] if name not in metrics]
    if study.metric and study.metric not in tunable:
        unsuited.insert(0, f"metric = {study.metric!r}")
    if unsuited:
        raise UserError(
            f"{unsuited[0]} does not suit the target {info.target!r}. "
            f"Choose from: {', '.join(tunable)}."
        )
    return metrics


def _as_tables(sections: Mapping[str, Section]) -> Toml:
    tables = {name: section.to_table() for name, section in sections.items()}
    return tables.get("", tables)
