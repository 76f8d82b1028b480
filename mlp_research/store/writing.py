"""From evaluations to the result files of a run folder."""

import functools
import itertools
import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array, Metric, over_folds
from mlp_research.files import inside
from mlp_research.protocol.nested import Evaluation
from mlp_research.protocol.outcome import Details, Files, Scores
from mlp_research.protocol.parts import PART
from mlp_research.protocol.task import Task
from mlp_research.store.integrity import checksums
from mlp_research.store.results import PLACE, PLACE_TYPES, POOL_SCORES, Results, task_file
from mlp_research.store.spreadsheet import write_csv

Place = Mapping[str, object]  # The values of `PLACE`.


def write_results(
    results: Results, evaluations: Sequence[Evaluation], files: Mapping[str, Files]
) -> dict[str, str]:
    """Write the result files and each task's further `files`. Gives the checksum of each."""
    folder, scored = results.folder, [e for e in evaluations if e.scores]
    shutil.rmtree(folder / "details", ignore_errors=True)
    tables = {
        "results.csv": _scores(scored),
        "trials.csv": _trials(evaluations),
        "fits.csv": pd.DataFrame(row for e in evaluations for row in _fits(e)),
        "curves.csv": _joined(
            ((e.entry.place, e.curve) for e in scored), ["epoch", "training", "validation"]
        ),
    }
    for name, frame in tables.items():
        frame.astype(PLACE_TYPES).to_csv(folder / name, index=False)
    write_csv(results.tasks, folder / "tasks.csv")
    _predictions(scored).to_parquet(folder / "predictions.parquet", index=False)
    written = [folder / name for name in [*tables, "tasks.csv", "predictions.parquet"]]
    details: list[tuple[Place, Details]] = [
        (_place_of(table, e.entry.place, e.entry.task), {name: table})
        for e in evaluations
        for name, table in _details(e).items()
    ]
    details += _task_details(scored)
    contents = dict(_task_files(results, evaluations, files))
    for name in {name for _, named in details for name in named}:
        joined = _joined((place, named.get(name)) for place, named in details).astype(PLACE_TYPES)
        contents[inside(folder, "details", f"{name}.parquet")] = joined.to_parquet(index=False)
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return checksums(folder, [*written, *contents])


def _details(e: Evaluation) -> Details:
    tables = dict(e.details)
    if e.scores and e.scores.evidence is not None:
        tables["evidence"] = e.scores.evidence
    if e.scores and e.scores.training:
        tables["training"] = pd.DataFrame(e.scores.training.items(), columns=["metric", "value"])
    if e.scores and e.scores.parts:
        tables[POOL_SCORES] = e.scores.means()
    if e.final:
        tables["final_outputs"] = pd.DataFrame({"value": e.final.outputs})
    return tables


def _task_details(scored: Sequence[Evaluation]) -> Iterator[tuple[Place, Details]]:
    """What is of a task and of no model: its problem's tables, and which rows belong together."""
    tables_of = functools.cache(lambda problem: problem.tables())
    for name, group in itertools.groupby(scored, lambda e: e.entry.task.name):
        entries = [e.entry for e in group]
        task, tables = entries[0].task, dict(tables_of(entries[0].task.problem))
        tests = [e.fold.test for e in entries if e.fold and e.model is entries[0].model]
        rows = np.unique(np.concatenate(tests))
        info, place = task.problem.info, dict.fromkeys(PLACE) | {"task": name}
        units = task.splitter.independent_units(rows)
        if len(np.unique(units)) < len(rows):
            tables["units"] = pd.DataFrame({"row": info.source_rows[rows], "unit": units})
            if task.parts:
                tables["units"][PART] = info.part_of_row[rows]
        for title, table in tables.items():
            yield _place_of(table, place, task), {title: table}


def _place_of(table: pd.DataFrame, place: Place, task: Task) -> Place:
    """Where the table's rows are of several parts, `task` has a name for each row."""
    if not task.parts or PART not in table:
        return place
    return {**place, "task": pd.array(list(task.parts), "str").take(table[PART].to_numpy())}


def _task_files(
    results: Results, evaluations: Sequence[Evaluation], files: Mapping[str, Files]
) -> Iterator[tuple[Path, bytes]]:
    locate = functools.partial(task_file, results.folder, results.manifest)
    for task, named in files.items():
        yield from ((locate(task, name), content) for name, content in named.items())
    for e in evaluations:
        for result in filter(None, [e.scores, e.final]):
            for name, content in result.run_files.items():
                yield locate(e.entry.task.name, name.format(model=e.entry.model.name)), content


def _joined(
    tables: Iterable[tuple[Place, pd.DataFrame | None]], columns: Sequence[str] = ()
) -> pd.DataFrame:
    """The tables as one, under the columns that say whose each row is. `columns` are for none."""
    parts = [table.assign(**place) for place, table in tables if table is not None]
    if not parts:
        return pd.DataFrame(columns=[*PLACE, *columns])
    joined = pd.concat(parts, ignore_index=True)
    return joined[[*PLACE, *joined.columns.drop([*PLACE, PART], errors="ignore")]]


def _scores(scored: Sequence[Evaluation]) -> pd.DataFrame:
    rows = []
    for _, group in itertools.groupby(scored, lambda e: list(e.entry.place.values())[:3]):
        folds = list(group)  # Of one task, model and repeat.
        task = folds[0].entry.task
        classes = pd.Index(task.problem.info.classes)
        for of_task in _by_task(folds).values():
            places, scores = zip(*of_task, strict=True)
            values = {metric.name: _fold_scores(metric, scores, classes) for metric in task.metrics}
            rows += [
                {**place, "metric": name, "value": by_fold[i]}
                for i, place in enumerate(places)
                for name, by_fold in values.items()
            ]
    return pd.DataFrame(rows, columns=[*PLACE, "metric", "value"])


def _by_task(evaluations: Sequence[Evaluation]) -> dict[str, list[tuple[Place, Scores]]]:
    """Their scores, under the names by which they are reported: for a pool, those of its parts."""
    found: dict[str, list[tuple[Place, Scores]]] = {}
    for e in evaluations:
        names = list(e.entry.task.parts) or [e.entry.task.name]
        every = e.scores.parts if e.scores and e.scores.parts else [e.scores]
        for name, scores in zip(names, every, strict=True):
            if scores:
                found.setdefault(name, []).append((e.entry.place | {"task": name}, scores))
    return found


def _fold_scores(metric: Metric, folds: Sequence[Scores], classes: pd.Index) -> Array:
    """Means over the seeds."""
    values = np.array([np.mean(fold.by_metric[metric.name]) for fold in folds])
    if not (metric.by_class and np.isnan(values).any()) or folds[0].predictions is None:
        return values
    by_seed = np.stack([_confusions(fold.predictions, classes) for fold in folds], axis=1)
    return np.mean([over_folds(metric.by_class, counts) for counts in by_seed], axis=0)


def _confusions(rows: pd.DataFrame, classes: pd.Index) -> Array:
    """With shape (n_seeds, n_classes, n_classes)."""
    seeds = rows["seed"].to_numpy() if "seed" in rows else np.zeros(len(rows), int)
    counts = np.zeros((seeds.max() + 1, len(classes), len(classes)))
    pairs = (classes.get_indexer(rows[side]) for side in ("observed", "predicted"))
    np.add.at(counts, (seeds, *pairs), rows.get("weight", 1))
    return counts


def _trials(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    rows = [
        e.entry.place | {"trial": t.number, "state": t.state, "value": t.value} | t.params
        for e in evaluations
        for t in e.trials
    ]
    columns = dict.fromkeys([*PLACE, "trial", "state", "value", *(k for r in rows for k in r)])
    # As objects, so that a width stays 64 and does not become 64.0 beside another model's gap.
    return pd.DataFrame(rows, columns=list(columns), dtype=object)


def _fits(e: Evaluation) -> Iterator[dict[str, object]]:
    """A row for the fit, then one for each part that it was scored on, with no cost of its own."""
    yield (whole := _fit(e))
    fold, task = e.entry.fold, e.entry.task
    if not (fold and e.scores and e.scores.parts):
        return
    n_train, n_test = (
        np.bincount(task.problem.info.part_of_row[side], minlength=len(task.parts))
        for side in (fold.train, fold.test)
    )
    for i, (name, scores) in enumerate(zip(task.parts, e.scores.parts, strict=True)):
        if scores:
            sizes = {"n_train": n_train[i], "n_test": n_test[i], "n_units": scores.n_units}
            interval = {"low": scores.interval[0], "high": scores.interval[1]}
            cost = {"trials": 0, "seconds": 0.0, "settings": "{}"}
            yield whole | {"task": name} | sizes | interval | cost


def _fit(e: Evaluation) -> dict[str, object]:
    fold, scores = e.entry.fold, e.scores or Scores({})
    return e.entry.place | {
        "n_train": len(fold.train if fold else e.entry.task.splitter.units),
        "n_test": len(fold.test) if fold else 0,
        "n_units": scores.n_units,
        "low": scores.interval[0],
        "high": scores.interval[1],
        "trials": len(e.trials),
        "seconds": e.seconds,
        "settings": json.dumps(e.params),
        "is_calibrated": int(scores.is_calibrated),
    }


def _predictions(scored: Sequence[Evaluation]) -> pd.DataFrame:
    every = ((e.entry, e.scores.predictions) for e in scored if e.scores)
    frames = [(_place_of(rows, e.place, e.task), rows) for e, rows in every if rows is not None]
    # A Parquet column has one type, so where tasks have labels or ids of several, all become text.
    types = {pair for _, rows in frames for pair in rows.dtypes.items()}
    mixed = [name for name, count in Counter(name for name, _ in types).items() if count > 1]
    frames = [
        (place, rows.astype({n: "str" for n in mixed if n in rows})) for place, rows in frames
    ]
    return _joined(frames, ["row", "observed", "predicted"])
