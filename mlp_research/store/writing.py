"""From evaluations to the result files of a run folder."""

import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array, Metric, over_folds
from mlp_research.protocol.nested import Evaluation
from mlp_research.protocol.outcome import FOR_RUN_FOLDER
from mlp_research.store.integrity import checksums, inside
from mlp_research.store.results import PLACE, PLACE_TYPES, own_file


def write_results(folder: Path, evaluations: Sequence[Evaluation]) -> dict[str, str]:
    """Gives the checksum of each file."""
    shutil.rmtree(folder / "details", ignore_errors=True)
    scored = [e for e in evaluations if e.entry.fold]
    tables = {
        "results.csv": _scores(scored),
        "trials.csv": _trials(evaluations),
        "fits.csv": _fits(evaluations),
        "curves.csv": _curves(scored),
    }
    for name, frame in tables.items():
        frame.astype(PLACE_TYPES).to_csv(folder / name, index=False)
    _predictions(scored).to_parquet(folder / "predictions.parquet", index=False)
    written = [folder / name for name in [*tables, "predictions.parquet"]]
    written += _write_own_files(folder, evaluations)
    for name in {name for e in evaluations for name in e.tables} - {"predictions"}:
        parts = [e.tables[name].assign(**e.entry.place) for e in evaluations if name in e.tables]
        (folder / "details").mkdir(exist_ok=True)
        joined = pd.concat(parts, ignore_index=True).astype(PLACE_TYPES)
        written.append(inside(folder, "details", f"{name}.parquet"))
        joined.to_parquet(written[-1], index=False)
    return checksums(folder, written)


def _write_own_files(folder: Path, evaluations: Sequence[Evaluation]) -> Iterator[Path]:
    problems = {e.entry.task.name: e.entry.task.problem for e in evaluations}
    files = {task: dict(problem.findings()) for task, problem in problems.items()}
    for e in evaluations:
        for name, content in e.outcome.files_for(FOR_RUN_FOLDER).items():
            files[e.entry.task.name][name.format(model=e.entry.model.name)] = content
    for task, named in files.items():
        for name, content in named.items():
            path = own_file(folder, name, task, list(problems))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            yield path


def _scores(scored: Sequence[Evaluation]) -> pd.DataFrame:
    rows = []
    for _, group in itertools.groupby(scored, lambda e: list(e.entry.place.values())[:3]):
        folds = list(group)  # Of one task, model and repeat.
        metrics = folds[0].entry.task.problem.metrics
        values = {metric.name: _fold_scores(metric, folds) for metric in metrics}
        rows += [
            e.entry.place | {"metric": name, "value": own[i]}
            for i, e in enumerate(folds)
            for name, own in values.items()
        ]
    return pd.DataFrame(rows, columns=[*PLACE, "metric", "value"])


def _fold_scores(metric: Metric, folds: Sequence[Evaluation]) -> Array:
    """Means over the seeds."""
    values = np.array([np.mean(e.outcome.scores[metric.name]) for e in folds])
    if not (metric.by_class and np.isnan(values).any()):
        return values
    by_seed = np.stack([_confusions(e) for e in folds], axis=1)
    return np.mean([over_folds(metric.by_class, counts) for counts in by_seed], axis=0)


def _confusions(evaluation: Evaluation) -> Array:
    """With shape (n_seeds, n_classes, n_classes)."""
    rows, classes = (
        evaluation.tables["predictions"],
        pd.Index(evaluation.entry.task.problem.classes),
    )
    seeds = rows["seed"].to_numpy() if "seed" in rows else np.zeros(len(rows), int)
    counts = np.zeros((seeds.max() + 1, len(classes), len(classes)), int)
    pairs = (classes.get_indexer(rows[side]) for side in ("observed", "predicted"))
    np.add.at(counts, (seeds, *pairs), 1)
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


def _fits(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    rows = []
    for e in evaluations:
        fold = e.entry.fold
        facts = {
            "n_train": len(fold.train if fold else e.entry.task.splitter.units),
            "n_test": len(fold.test) if fold else 0,
            "n_units": 0,
            "low": np.nan,
            "high": np.nan,
            "trials": len(e.trials),
            "seconds": e.outcome.seconds + sum(trial.seconds for trial in e.trials),
            "settings": json.dumps(e.params),
        }
        rows.append(e.entry.place | facts | e.outcome.facts)
    return pd.DataFrame(rows)


def _curves(scored: Sequence[Evaluation]) -> pd.DataFrame:
    curves = [pd.DataFrame(e.entry.place | e.curve) for e in scored if e.curve]
    empty = pd.DataFrame(columns=[*PLACE, "epoch", "training", "validation"])
    return pd.concat(curves) if curves else empty


def _predictions(scored: Sequence[Evaluation]) -> pd.DataFrame:
    frames = [
        e.tables["predictions"].assign(**e.entry.place) for e in scored if "predictions" in e.tables
    ]
    if not frames:
        return pd.DataFrame(columns=[*PLACE, "row", "observed", "predicted"])
    # A Parquet column has one type, so where tasks have labels of several types all become text.
    if len({frame["observed"].dtype for frame in frames}) > 1:
        frames = [frame.astype({"observed": "str", "predicted": "str"}) for frame in frames]
    joined = pd.concat(frames, ignore_index=True)
    return joined[[*PLACE, *joined.columns.drop(PLACE)]]
