"""Is a network better than each other model, by how much, and how sure is that?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlp_research.analysis import significance
from mlp_research.analysis.metrics import Array
from mlp_research.analysis.significance import LEVEL, Difference, holm
from mlp_research.reporting.exhibits import Table, interval, p_value, rounded, varying
from mlp_research.store.manifest import Manifest, TaskInfo
from mlp_research.store.results import Results

TESTS = {
    "corrected_t": "Nadeau and Bengio's corrected t test over the folds",
    "diebold_mariano": "a modified Diebold-Mariano test, as the methods describe",
    "mcnemar": "McNemar's exact test",
    "bootstrap": "a t test whose standard error comes from a paired bootstrap of the test set",
}
COLUMNS = [
    "task", "model", "against", "metric", "test",
    "gain", "low", "high", "relative_gain", "statistic", "p",
]  # fmt: skip


@dataclass(frozen=True)
class Side:
    """What one model's results on one task give to a test."""

    name: str
    task: TaskInfo
    scores: Array  # (n_folds,)
    evidence: Array  # See `Score`.
    n_test: int  # Over all folds.
    n_train: int
    n_units: int


def sides(results: Results) -> dict[str, dict[str, Side]]:
    """By task, then by model, for the tasks that were scored."""
    keys, evidence = ["task", "model"], results.details("evidence")
    held = dict(iter(evidence.groupby(keys)["value"])) if len(evidence) else {}
    counts = (
        results.fits.dropna(subset="fold").groupby(keys)[["n_test", "n_train", "n_units"]].sum()
    )
    tasks = {task.name: task for task in results.manifest.tasks}
    leading = results.scores["task"].map({name: t.metrics[0].name for name, t in tasks.items()})
    scores = results.scores[results.scores["metric"] == leading]
    found: dict[str, dict[str, Side]] = {}
    for key, values in scores.groupby(keys, sort=False)["value"]:
        own = np.asarray(held.get(key, []), float)
        side = Side(key[1], tasks[key[0]], values.to_numpy(), own, *counts.loc[key])
        found.setdefault(key[0], {})[key[1]] = side
    return found


def difference(own: Side, rival: Side) -> Difference:
    """By the test that suits the split, which both sides must share."""
    task, metric = own.task, own.task.metrics[0]
    sign = 1 if metric.higher_is_better else -1
    gains = sign * (own.scores - rival.scores)
    match task.test:
        case "mcnemar":
            return significance.mcnemar(rival.evidence - own.evidence)
        case "bootstrap":
            resampled = sign * (own.evidence - rival.evidence)
            return significance.paired_bootstrap(gains[0], resampled, own.n_units)
        case "diebold_mariano":
            a_row = len(own.evidence) / own.n_test
            losses = own.evidence * a_row, rival.evidence * a_row
            return forecast_difference(*losses, task.horizon, metric.is_root)
    return significance.corrected_t(gains[np.isfinite(gains)], own.n_test / own.n_train)


def forecast_difference(own: Array, rival: Array, horizon: int, is_root: bool) -> Difference:
    """From the loss at each step, in the units of its mean or of the root of that."""
    roots = np.sqrt(own.mean()) + np.sqrt(rival.mean())
    # a - b = (a² - b²) / (a + b)
    factor = 1 / roots if is_root and roots else 1.0
    return significance.diebold_mariano(rival - own, horizon).scaled(factor)


def tested(task: str, pairs: Sequence[tuple[Side, Side]]) -> pd.DataFrame:
    """A row for each pair. They are one family for Holm's correction."""
    rows = []
    for own, rival in pairs:
        found, size = difference(own, rival), abs(pd.Series(rival.scores).mean()) or np.nan
        place = {"task": task, "model": own.name, "against": rival.name, "test": own.task.test}
        facts = {"metric": own.task.metrics[0].name, "relative_gain": found.gain / size}
        rows.append(place | facts | vars(found))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return judged(table.assign(p_holm=holm(table["p"].to_numpy())))


def judged(table: pd.DataFrame) -> pd.DataFrame:
    """With a `verdict` from `gain` and `p_holm`."""
    is_clear = table["p_holm"] < LEVEL
    cases = [table["p_holm"].isna(), is_clear & (table["gain"] > 0), is_clear]
    return table.assign(verdict=np.select(cases, ["untested", "better", "worse"], "unclear"))


def comparisons(results: Results, untested: Collection[str] = ()) -> pd.DataFrame:
    """The subject against every other model, and each other network against every baseline."""
    manifest = results.manifest
    first, baselines = subject(manifest), [m for m in manifest.models if m not in manifest.networks]
    pairs = [(first, other) for other in manifest.models if other != first]
    pairs += [(network, baseline) for network in manifest.networks[1:] for baseline in baselines]
    pairs = [pair for pair in pairs if not set(pair) & set(untested)]
    tables = [
        tested(task, [(own[a], own[b]) for a, b in pairs])
        for task, own in sides(results).items()
        if own[first].task.test and pairs
    ]
    return pd.concat(tables, ignore_index=True) if tables else tested("", [])


def beats_constant(results: Results, board: pd.DataFrame, kind: str) -> dict[str, bool]:
    """By task, whether any model of `board` is significantly better than the one of that kind.

    Where no test suits, any better score counts. A task without such a model is left out.
    """
    models, found = results.manifest.study["models"], {}
    constants = [name for name, table in models.items() if table["kind"] == kind]
    for task, own in sides(results).items():
        names = [m for m in board.loc[board["task"] == task, "model"] if m not in constants]
        if not names:
            continue
        constant = own[constants[0]] if constants else _unlisted_constant(results, own[names[0]])
        if constant is None:
            continue
        tests = tested(task, [(own[name], constant) for name in names])
        is_judged = constant.task.test and tests["p"].notna().any()
        found[task] = bool((tests["verdict"] == "better" if is_judged else tests["gain"] > 0).any())
    return found


def _unlisted_constant(results: Results, like: Side) -> Side | None:
    """As it was scored for a classification whose study does not list it."""
    scores, evidence = results.details("constant_scores"), results.details("constant_evidence")
    if scores.empty or like.task.name not in set(scores["task"]):
        return None
    is_leading = (scores["task"] == like.task.name) & (
        scores["metric"] == like.task.metrics[0].name
    )
    held = evidence.loc[evidence["task"] == like.task.name, "value"] if len(evidence) else []
    values = scores.loc[is_leading, "value"].to_numpy()
    return replace(like, name="constant", scores=values, evidence=np.asarray(held, float))


def subject(manifest: Manifest) -> str:
    """The model that the conclusion is about. The study's order decides, never the scores."""
    return next(iter(manifest.networks or manifest.models))


def comparisons_table(tests: pd.DataFrame, notes: Sequence[str]) -> Table:
    rows = []
    for row in tests.itertuples():
        half = (row.high - row.low) / 2
        rows.append(
            {"Task": row.task, "Model": row.model, "Against": row.against}
            | {"Gain": rounded(row.gain, half), "95% interval": interval(row.low, row.high, half)}
            | {"Relative": "" if np.isnan(row.relative_gain) else f"{row.relative_gain:z.1%}"}
            | {"p": p_value(row.p), "p (Holm)": p_value(row.p_holm), "Verdict": row.verdict}
        )
    shown = varying(pd.DataFrame(rows))
    whose = "the model" if "Model" in shown else tests["model"].iloc[0]
    caption = (
        f"The gain is by how much {whose} scores better than its rival, in the leading metric's "
        f"units and relative to the rival's score. Tested by "
        f"{', or by '.join(TESTS[name] for name in tests['test'].unique())}. The verdict is at 5% "
        "after Holm's correction over the rows of a task; the intervals are not corrected. "
        "Unclear does not mean equal."
    )
    if (tests["test"] == "diebold_mariano").any():
        caption += " A gain in time is over all periods' rows together, not a mean of the periods."
    return Table("comparisons", "Paired tests", " ".join([caption, *notes]), tests, shown)
