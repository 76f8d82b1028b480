"""What the results say, in plain words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlp_research.reporting.comparisons import subject
from mlp_research.reporting.exhibits import interval, listed, p_value, rounded
from mlp_research.reporting.leaderboard import spread
from mlp_research.store.manifest import Manifest, TaskInfo

_FEW_TASKS = 4


def verdicts(manifest: Manifest, board: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
    """Who won and how surely: some sentences for each of a few tasks, or counts over many."""
    boards = dict(iter(board.groupby("task")))
    scored = [task for task in manifest.tasks if task.name in boards]
    tests = tests[(tests["model"] == subject(manifest)) & tests["task"].isin(boards)]
    if len(scored) > _FEW_TASKS:
        return [_winners(manifest, board, len(scored)), *_counts(manifest, tests)]
    return [
        f"{task.name}: " * (len(manifest.tasks) > 1)
        + _winner(manifest, task, boards[task.name])
        + _how_surely(manifest, boards[task.name], tests[tests["task"] == task.name])
        for task in scored
    ]


def _winner(manifest: Manifest, task: TaskInfo, board: pd.DataFrame) -> str:
    def score(row: pd.Series) -> str:
        return rounded(row["mean"], spread(board))

    best, label = board.iloc[0], task.metrics[0].label
    if len(board) == 1:
        return f"{best['model']} scores {score(best)} ({label}), with no model to compare."
    is_network = board["model"].isin(manifest.networks)
    rivals = board[is_network != is_network.iloc[0]]
    rival = rivals.iloc[0] if len(rivals) else board.iloc[1]
    if rival["mean"] == best["mean"]:
        return f"{best['model']} and {rival['model']} tie at {score(best)} ({label})."
    text = f"{best['model']} scores best, {score(best)} ({label}); "
    if not len(rivals):
        text += "next"
    elif is_network.iloc[0]:
        text += "the best baseline"
    else:
        text = f"A baseline wins: {text}the best network"
    return f"{text} is {rival['model']}, at {score(rival)}."


def _how_surely(manifest: Manifest, board: pd.DataFrame, tests: pd.DataFrame) -> str:
    tests = tests[tests["verdict"] != "untested"].set_index("against")
    ranked = [name for name in board["model"] if name in tests.index]
    if not ranked:
        return ""
    rival = next((name for name in ranked if name not in manifest.networks), ranked[0])
    row, others = tests.loc[rival], tests.loc[ranked, "verdict"].drop(rival)
    half, sign = (row["high"] - row["low"]) / 2, np.sign(row["gain"]) or 1
    low, high = sorted([sign * row["low"], sign * row["high"]])
    p, pooled = p_value(row["p_holm"]), "Over all test rows, " * (row["test"] == "diebold_mariano")
    corrected = " after correcting for several tests" * int(row["p_holm"] > row["p"])
    gap = rounded(abs(row["gain"]), half)
    lead = f"{'ahead of' if sign > 0 else 'behind'} {rival} by {gap}"
    text = (
        f" {pooled}{row['model']} is {lead if float(gap) else f'level with {rival}'} "
        f"(95% interval {interval(low, high, half)}), which is "
        f"{'no' if row['verdict'] == 'unclear' else 'a'} significant difference "
        f"(p {p if p.startswith('<') else f'= {p}'}{corrected})."
    )
    phrases = {
        "better": "significantly better than",
        "worse": "significantly worse than",
        "unclear": "not clearly different from",
    }
    parts = [
        f"{phrase} {listed(list(names))}"
        for verdict, phrase in phrases.items()
        if len(names := others.index[others == verdict])
    ]
    return text + f" It is {'; '.join(parts)}." * bool(parts)


def _winners(manifest: Manifest, board: pd.DataFrame, n_tasks: int) -> str:
    best = board[board["mean"] == board.groupby("task")["mean"].transform("first")]
    wins = best.drop_duplicates("task", keep=False)["model"].value_counts()
    counts = ", ".join(f"{model} on {count}" for model, count in wins.items())
    n_lost = wins[~wins.index.isin(manifest.networks)].sum() if manifest.networks else 0
    lost = f" A baseline wins {n_lost} of them." if n_lost else ""
    n_ties = n_tasks - wins.sum()
    parts = [f"by {counts}"] * len(wins.head(1)) + [f"tied on {n_ties}"] * bool(n_ties)
    return f"Of {n_tasks} tasks, the best score is {', and '.join(parts)}.{lost}"


def _counts(manifest: Manifest, tests: pd.DataFrame) -> Sequence[str]:
    counts = tests["verdict"].value_counts()
    if not (n_tested := len(tests) - counts.get("untested", 0)):
        return []
    return [
        f"In {n_tested} paired tests, {subject(manifest)} is significantly better than its rival "
        f"in {counts.get('better', 0)} and worse in {counts.get('worse', 0)}."
    ]
