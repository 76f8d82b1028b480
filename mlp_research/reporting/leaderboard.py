"""The leaderboard, and what must be said beside it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.intervals import nadeau_bengio
from mlp_research.reporting.exhibits import ReportTable, interval, rounded
from mlp_research.store.manifest import Manifest, TaskInfo
from mlp_research.store.results import Results
from mlp_research.wording import listed

DEVELOPMENT = (
    "Development data: this package's default settings were developed on these data, "
    "which flatters their scores."
)
QUICK = "A quick run on a shrunken budget: not for publication."
_COLUMNS = ["task", "model", "metric", "mean", "low", "high", "trials", "seconds"]
_MAX_SHOWN_TASKS = 200


def leaderboard(results: Results) -> pd.DataFrame:
    """One row a task and model, best first by the leading metric, whose interval is low to high.

    A task that was not scored has no rows.
    """
    keys = ["task", "model"]
    means = results.scores.groupby([*keys, "metric"], sort=False)["value"].mean().to_dict()
    folds = results.scores.groupby([*keys, "metric"]).indices
    values = results.scores["value"].to_numpy()
    totals = dict.fromkeys(["n_test", "n_train", "seconds"], "sum")
    fits = results.fits.dropna(subset="fold").groupby(keys)
    facts = fits.agg(totals | {"trials": "max", "low": "first", "high": "first"}).to_dict("index")
    rows, n_parts = [], Counter(task.pool for task in results.manifest.tasks)
    for task in results.manifest.tasks:
        metric, of_task = task.metrics[0], []
        for model in (model for model in results.manifest.models if (task.name, model) in facts):
            fit, scores = facts[task.name, model], values[folds[task.name, model, metric.name]]
            low, high = fit["low"], fit["high"]
            if task.test and len(scores := scores[~np.isnan(scores)]) > 1:
                ends = nadeau_bengio(scores, fit["n_test"] / fit["n_train"])
                low, high = np.clip(ends, metric.lowest, metric.highest)
            every = {other.name: means[task.name, model, other.name] for other in task.metrics}
            if task.pool:
                whole = facts[task.pool, model]
                fit = whole | {"seconds": whole["seconds"] / n_parts[task.pool]}
            leading = (metric.name, every[metric.name], low, high, fit["trials"], fit["seconds"])
            of_task.append(dict(zip(_COLUMNS, (task.name, model, *leading), strict=True)) | every)
        merits = np.array([row["mean"] for row in of_task]) * (1 if metric.higher_is_better else -1)
        rows += [of_task[i] for i in np.argsort(-merits, kind="stable")]
    return pd.DataFrame(rows, columns=None if rows else _COLUMNS)


def leaderboard_table(results: Results, board: pd.DataFrame) -> ReportTable:
    """With any published figures below the measured ones of their task."""
    manifest = results.manifest
    quoted = {figure.metric for task in manifest.tasks for figure in task.published}
    every = (metric for task in manifest.tasks for metric in task.metrics)
    labels = {m.name: m.label for m in every if not m.is_further or m.name in quoted}
    is_one_metric, has_intervals = board["metric"].nunique() == 1, board["low"].notna().any()
    errors = results.scores.groupby(["task", "metric", "model"])["value"].std()
    errors = errors.groupby(["task", "metric"]).median().to_dict()
    records: dict[str, list[dict[str, Any]]] = {}
    for row in board.to_dict("records"):
        records.setdefault(row["task"], []).append(row)
    sources = _sources(manifest)
    rows, shown = [], []
    scored = [task for task in manifest.tasks if task.name in records]
    for position, task in enumerate(scored):
        every_row, leading = [*records[task.name], *_quoted(task)], task.metrics[0].name
        rows += [row | ({"quoted": "citation" in row} if sources else {}) for row in every_row]
        if position >= _MAX_SHOWN_TASKS:
            continue
        of_task = pd.DataFrame(records[task.name])
        spreads = dict.fromkeys(labels, np.nan) | _spreads(task, of_task, errors)
        for row in every_row:
            is_quoted = "citation" in row
            cells = {"Task": task.name} if len(manifest.tasks) > 1 else {}
            cells["Model"] = row["model"]
            texts = {name: rounded(row.get(name, np.nan), spreads[name]) for name in labels}
            if is_quoted:
                cells["Model"] += (
                    f" (quoted, {sources.index((row['citation'], row['protocol'])) + 1})"
                )
                texts = {name: f"{row[name]:.12g}" if name in row else "" for name in labels}
            if is_one_metric:
                cells[labels[leading]] = texts[leading]
            else:
                cells |= {"Metric": labels[leading], "Score": texts[leading]}
            if has_intervals:
                cells["95% interval"] = interval(row["low"], row["high"], spreads[leading])
            cells |= {label: texts[name] for name, label in labels.items() if label not in cells}
            if not is_quoted and row["model"] not in manifest.imported:
                cells |= {"Trials": str(row["trials"]), "CPU s": f"{row['seconds']:.1f}"}
            shown.append(cells)
    has_own_rows = any(task.is_truth_table for task in manifest.tasks)
    caption = (
        f"Mean scores{'' if has_own_rows else ' on rows that took no part in fitting or tuning'}. "
        "Intervals are Nadeau and Bengio's over several folds, and a bootstrap on a single test "
        "set. Trials are for each outer fold; CPU time covers tuning and refitting on all of them."
    )
    if len(scored) > _MAX_SHOWN_TASKS:
        caption += f" The first {_MAX_SHOWN_TASKS} tasks are shown, and the CSV file has all."
    if manifest.pools:
        caption += " Tasks that share a model share its trials, and divide its time between them."
    caption = " ".join([caption, *quotations(manifest)])
    data = pd.DataFrame(rows).astype({"trials": "Int64"}) if rows else board
    return ReportTable("leaderboard", "Leaderboard", caption, data, pd.DataFrame(shown).fillna(""))


def quotations(manifest: Manifest) -> list[str]:
    """Where the leaderboard's quoted rows are from."""
    if not (sources := _sources(manifest)):
        return []
    return ["Quoted figures were not measured here, and are not tested against ours."] + [
        f"Quoted {i}: {citation.rstrip('.')}. Protocol: {protocol.rstrip('.')}."
        for i, (citation, protocol) in enumerate(sources, start=1)
    ]


def caveats(manifest: Manifest) -> list[str]:
    """What must be said wherever this run's scores appear."""
    lines = [QUICK] if manifest.study.quick else []
    developed = [task for task in manifest.tasks if task.is_development]
    if len(developed) == len(manifest.tasks):
        lines.append(DEVELOPMENT)
    elif developed:
        # Of many tasks, the data or the first part of their key is enough to tell which.
        names = (task.name if len(developed) <= 6 else _data_name(task) for task in developed)
        lines.append(f"{DEVELOPMENT} This covers {', '.join(dict.fromkeys(names))}.")
    if whole := [task.name for task in manifest.tasks if task.is_truth_table]:
        lines.append(
            f"Truth tables are scored on the rows that were trained on: {', '.join(whole)}."
        )
    if manifest.imported:
        lines.append(
            f"The predictions of {listed(manifest.imported)} were imported. This report cannot "
            "vouch for how they were made, or that the test rows were kept out of it."
        )
    if deaf := [name for name, model in manifest.models.items() if model.ignores_weights]:
        lines.append(f"The rows' weights count in every score, but not in fitting {listed(deaf)}.")
    return lines + partial_grids(manifest)


def _data_name(task: TaskInfo) -> str:
    parts = (str(part) for name, part in task.key.problem.items() if name != "target")
    return task.key.data or next(parts, task.name)


def partial_grids(manifest: Manifest) -> list[str]:
    parts = [
        f"{manifest.study.budget(name)} of the {model.grid_size:,} settings of {name}"
        for name, model in manifest.models.items()
        if 0 < manifest.study.budget(name) < model.grid_size and not manifest.study.quick
    ]
    if not parts:
        return []
    return [f"The grid has more points than trials, so only a random {listed(parts)} are tried."]


def spread(board: pd.DataFrame) -> float:
    """The uncertainty to which one task's leading scores are rounded."""
    halves = (board["high"] - board["low"]) / 2
    # Without intervals, about four digits of the largest score.
    return float(halves[halves > 0].median() if (halves > 0).any() else board["mean"].max() / 100)


def _spreads(
    task: TaskInfo, board: pd.DataFrame, deviations: Mapping[tuple[str, str], float]
) -> dict[str, float]:
    """One precision for each metric of a task, so that its scores line up."""
    spreads = {task.metrics[0].name: spread(board)}
    for metric in task.metrics[1:]:
        # Twice the folds' deviation is about half an interval. One test set gets three digits.
        usual = 0.03 if metric.highest == 1 else board[metric.name].abs().max() / 30
        deviation = deviations.get((task.name, metric.name), 0)
        spreads[metric.name] = 2 * deviation if deviation > 0 else usual
    return spreads


def _sources(manifest: Manifest) -> list[tuple[str, str]]:
    figures = (figure for task in manifest.tasks for figure in task.published)
    return list(dict.fromkeys((figure.citation, figure.protocol) for figure in figures))


def _quoted(task: TaskInfo) -> Iterator[dict[str, Any]]:
    leading = task.metrics[0].name
    for figure in task.published:
        metric = figure.metric or leading
        yield {
            "task": task.name,
            "model": figure.model,
            "metric": leading,
            "mean": figure.value if metric == leading else np.nan,
            "low": np.nan,
            "high": np.nan,
            metric: figure.value,
            "citation": figure.citation,
            "protocol": figure.protocol,
        }
