"""Several runs side by side: paired where that is valid, and ranked over their data sets."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd

from mlp_research.analysis.ranks import Ranking
from mlp_research.analysis.significance import LEVEL
from mlp_research.reporting.comparisons import Side, comparisons_table, sides, subject, tested
from mlp_research.reporting.exhibits import (
    Exhibit,
    Figure,
    Table,
    figure_style,
    interval,
    listed,
    p_value,
    rounded,
)
from mlp_research.reporting.figures import COLOURS
from mlp_research.reporting.leaderboard import caveats, leaderboard, spread
from mlp_research.reporting.page import save_exhibits, write_page
from mlp_research.store.manifest import TaskInfo
from mlp_research.store.results import Results

PAGE = "comparison.html"
_LEAST_DATA_SETS = 3


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. A table that the runs do not allow is empty."""

    page: Path
    verdicts: list[str]
    scores: pd.DataFrame
    tests: pd.DataFrame
    ranks: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([*self.verdicts, f"Comparison: {self.page}"])


@dataclass(frozen=True)
class _Scored:
    """One task of one run."""

    run: str
    task: TaskInfo
    sides: dict[str, Side]
    subject: str
    observed: pd.Series

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(source.sha256 for source in self.task.sources)

    def obstacle(self, other: "_Scored") -> str | None:
        """Why scores on the same problem cannot be paired."""
        if self.task.folds != other.task.folds:
            return "their folds differ"
        if not self.observed.equals(other.observed):
            return "their observed values differ"
        if (self.task.metrics[0], self.task.test) != (other.task.metrics[0], other.task.test):
            return "their leading metrics or numbers of seeds differ"
        return None if self.task.test else "a truth table has no sampling error"


def write_comparison(runs: Mapping[str, Results], folder: Path) -> Comparison:
    scored = [one for name, results in runs.items() for one in _scored(name, results)]
    boards = [leaderboard(results).iloc[:, :8].assign(run=name) for name, results in runs.items()]
    scores = pd.concat(boards, ignore_index=True)[["run", *boards[0].columns[:-1]]]
    notes = [f"{name}: {text}" for name, own in runs.items() for text in caveats(own.manifest)]
    tests, verdicts = _paired(scored)
    parts: list[Exhibit] = [_scores_table(scores, scored, notes)]
    parts += [comparisons_table(tests, notes)] if len(tests) else []
    merits, ranks = _merits(scored), pd.DataFrame()
    with figure_style():
        if len(merits) >= _LEAST_DATA_SETS and merits.shape[1] > 1:
            ranking = Ranking.of(merits)
            ranks = ranking.mean_ranks.rename_axis("model").reset_index(name="mean_rank")
            parts += _rank_exhibits(ranking, ranks, len(merits), notes)
            verdicts.append(_rank_verdict(ranking, len(merits)))
        elif len(merits) > 1:
            verdicts.append(
                f"No ranks: they need {_LEAST_DATA_SETS} data sets and two models that all share."
            )
        sections = save_exhibits(parts, folder)
    content = {"title": "Comparison", "description": ", ".join(runs), "sections": sections}
    page = write_page(
        "page.html", folder / PAGE, content | {"verdicts": verdicts, "caveats": notes}
    )
    return Comparison(page, verdicts, scores, tests, ranks)


def _scored(run: str, results: Results) -> Iterator[_Scored]:
    first, predictions = subject(results.manifest), results.predictions
    rows = predictions[predictions["model"] == first].drop_duplicates(["task", "repeat", "row"])
    for name, own in sides(results).items():
        observed = rows.loc[rows["task"] == name, "observed"].astype("str").reset_index(drop=True)
        yield _Scored(run, own[first].task, own, first, observed)


def _paired(scored: Sequence[_Scored]) -> tuple[pd.DataFrame, list[str]]:
    """On each problem that runs share, the earlier run's subject against the later's models."""
    problems: dict[tuple[object, ...], list[_Scored]] = {}
    for one in scored:
        problems.setdefault((one.sources, one.task.target, one.task.problem), []).append(one)
    tables, apart = [tested("", [])], Counter[tuple[str, str, str]]()
    for own in problems.values():
        families: dict[str, list[tuple[Side, Side]]] = {}
        obstacles: dict[tuple[str, str], list[str | None]] = {}
        for a, b in ((a, b) for a, b in itertools.combinations(own, 2) if a.run != b.run):
            obstacles.setdefault((a.run, b.run), []).append(obstacle := a.obstacle(b))
            if not obstacle:
                pairs = [(_named(a, a.subject), _named(b, model)) for model in b.sides]
                families.setdefault(a.task.name, []).extend(pairs)
        tables += [tested(task, pairs) for task, pairs in families.items()]
        apart.update((*runs, str(why[0])) for runs, why in obstacles.items() if all(why))
    tests = pd.concat(tables[1:] or tables, ignore_index=True)
    lines = [f"{a} and {b} are not paired or tested: {why}." for a, b, why in apart]
    for model, verdicts in tests.groupby("model", sort=False)["verdict"]:
        lines.append(
            f"In {len(verdicts)} paired test(s) on the same data and folds, {model} is "
            f"significantly better in {(verdicts == 'better').sum()} "
            f"and worse in {(verdicts == 'worse').sum()}."
        )
    if not lines and len({one.run for one in scored}) > 1:
        lines.append("The runs' data differ, so no scores are paired.")
    return tests, lines


def _named(scored: _Scored, model: str) -> Side:
    return replace(scored.sides[model], name=f"{scored.run}: {model}")


def _merits(scored: Sequence[_Scored]) -> pd.DataFrame:
    """A row for each data set, from its first task: others on the same files are no new evidence.

    A name that several runs have on one data set goes with its run's.
    """
    by_data: dict[tuple[str, ...], dict[str, _Scored]] = {}
    for one in scored:
        runs = by_data.setdefault(one.sources, {})
        first = next(iter(runs.values()), one).task
        if (one.task.folds, one.task.metrics[0], one.task.target, one.task.problem) == (
            first.folds, first.metrics[0], first.target, first.problem
        ):  # fmt: skip
            runs.setdefault(one.run, one)
    rows = []
    for runs in by_data.values():
        counts = Counter(model for one in runs.values() for model in one.sides)
        rows.append(
            {
                f"{one.run}: " * (counts[model] > 1) + model: pd.Series(side.scores).mean()
                * (1 if one.task.metrics[0].higher_is_better else -1)
                for one in runs.values()
                for model, side in one.sides.items()
            }
        )
    return pd.DataFrame(rows).dropna(axis=1)


def _scores_table(scores: pd.DataFrame, scored: Sequence[_Scored], notes: list[str]) -> Table:
    labels = {one.task.metrics[0].name: one.task.metrics[0].label for one in scored}
    shown = [
        {"Run": row.run, "Task": row.task, "Model": row.model, "Metric": labels[row.metric]}
        | {"Score": rounded(row.mean, spread(own))}
        | {"95% interval": interval(row.low, row.high, spread(own)), "Trials": str(row.trials)}
        for _, own in scores.groupby(["run", "task"], sort=False)
        for row in own.itertuples()
    ]
    caption = " ".join(["Each run's own leaderboard, on its own folds.", *notes])
    return Table("scores", "Scores", caption, scores, pd.DataFrame(shown))


def _rank_verdict(ranking: Ranking, n_data: int) -> str:
    best, pairs = ranking.mean_ranks.index[0], ranking.pairs
    beaten = pairs.loc[pairs["differs"] & (pairs["model"] == best), "against"].tolist()
    whole = (
        "" if np.isnan(ranking.friedman_p) else f" (Friedman's p: {p_value(ranking.friedman_p)})"
    )
    text = (
        f"Over {n_data} data sets, {best} has the best mean rank, {ranking.mean_ranks.iloc[0]:.2f}"
        f"{whole}. It differs significantly from {listed(beaten) or 'no other model'}."
    )
    if 2.0 ** (1 - n_data) * len(pairs) >= LEVEL:
        text += " With this many models, so few data sets could show no difference between two."
    return text


def _rank_exhibits(
    ranking: Ranking, ranks: pd.DataFrame, n_data: int, notes: list[str]
) -> list[Exhibit]:
    def caption(text: str) -> str:
        return " ".join([text, *notes])

    shown = pd.DataFrame(
        {"Model": ranks["model"], "Mean rank": ranks["mean_rank"].map("{:.2f}".format)}
    )
    pairs = ranking.pairs
    tests = pairs[["model", "against", "wins", "losses"]].astype("str").rename(columns=str.title)
    tests = tests.assign(**{"p": pairs["p"].map(p_value), "p (Holm)": pairs["p_holm"].map(p_value)})
    return [
        Figure(
            "critical_difference",
            "Critical-difference diagram",
            caption(
                f"Mean ranks over {n_data} data sets, best on the left. A bar joins models of "
                "which no two differ at 5%, by Friedman's test and then Wilcoxon's with Holm's "
                "correction."
            ),
            _diagram(ranking),
        ),
        Table(
            "ranks",
            "Ranks",
            caption("On the first task of each data set, among the models that all of them have."),
            ranks.assign(friedman_p=ranking.friedman_p),
            shown,
        ),
        Table(
            "wilcoxon",
            "Tests over the data sets",
            caption("Wilcoxon's signed ranks of the relative differences in score."),
            pairs,
            tests,
        ),
    ]


def _diagram(ranking: Ranking) -> matplotlib.figure.Figure:
    ranks, cliques = ranking.mean_ranks, ranking.cliques()
    n, n_left = len(ranks), -(-len(ranks) // 2)
    top = 0.6 + 0.45 * len(cliques)
    drawing = matplotlib.figure.Figure((7, 0.7 + 0.26 * (top + n_left)), layout="constrained")
    ax = drawing.add_subplot()
    for i, (model, rank) in enumerate(ranks.items()):
        is_left = i < n_left
        depth, edge = (top + i, 0.85) if is_left else (top + n - 1 - i, n + 0.15)
        ax.plot([rank, rank, edge], [0, depth, depth], color="0.3", linewidth=0.9, clip_on=False)
        label = f"{model} ({rank:.2f}) " if is_left else f" ({rank:.2f}) {model}"
        ax.text(edge, depth, label, ha="right" if is_left else "left", va="center")
    for i, (first, last) in enumerate(cliques):
        ends = ranks.iloc[first] - 0.03, ranks.iloc[last] + 0.03
        ax.plot(ends, [0.45 * (i + 1)] * 2, color=COLOURS[0], linewidth=3.5, clip_on=False)
    ax.set(xlim=(1, n), ylim=(top + n_left - 0.5, 0), xticks=range(1, n + 1), yticks=[])
    ax.set_xlabel("Mean rank")
    ax.xaxis.set_ticks_position("top")
    ax.xaxis.set_label_position("top")
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    return drawing
