"""Several runs side by side: paired where that is valid, and ranked over their data sets."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from mlp_research.analysis.ranks import Ranking
from mlp_research.reporting.comparisons import Side, comparisons_table, sides, subject, tested
from mlp_research.reporting.exhibits import (
    Exhibit,
    ReportTable,
    figure_style,
    interval,
    rounded,
)
from mlp_research.reporting.leaderboard import caveats, spread
from mlp_research.reporting.page import save_exhibits, write_page
from mlp_research.reporting.ranking import rank_exhibits, rank_verdict
from mlp_research.reporting.report import Report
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
        return None if self.task.test else "no test suits their rows and metric"


def write_comparison(runs: Mapping[str, Report], folder: Path) -> Comparison:
    scored = [one for name, report in runs.items() for one in _scored(name, report.results)]
    boards = [report.board.iloc[:, :8].assign(run=name) for name, report in runs.items()]
    scores = pd.concat(boards, ignore_index=True)[["run", *boards[0].columns[:-1]]]
    notes = [
        f"{name}: {text}" for name, report in runs.items() for text in caveats(report.manifest)
    ]
    tests, verdicts = _paired(scored, {name: report.untested for name, report in runs.items()})
    parts: list[Exhibit] = [_scores_table(scores, scored)]
    parts += [comparisons_table(tests)] if len(tests) else []
    merits, ranks = _merits(scored), pd.DataFrame()
    with figure_style():
        if len(merits) >= _LEAST_DATA_SETS and merits.shape[1] > 1:
            ranking = Ranking.of(merits)
            ranks = ranking.mean_ranks.rename_axis("model").reset_index(name="mean_rank")
            parts += rank_exhibits(ranking, ranks, len(merits))
            verdicts.append(rank_verdict(ranking, len(merits)))
        elif len(merits) > 1:
            verdicts.append(
                f"No ranks: they need {_LEAST_DATA_SETS} data sets and two models that all share."
            )
        sections = save_exhibits(parts, folder, notes)
    content = {"title": "Comparison", "description": ", ".join(runs), "sections": sections}
    page = write_page(
        "page.html", folder / PAGE, content | {"verdicts": verdicts, "caveats": notes}
    )
    return Comparison(page, verdicts, scores, tests, ranks)


def _scored(run: str, results: Results) -> Iterator[_Scored]:
    first, predictions = subject(results.manifest), results.predictions
    rows = predictions[predictions["model"] == first].drop_duplicates(["task", "repeat", "row"])
    positions = rows.groupby("task").indices
    for name, by_model in sides(results).items():
        observed = rows["observed"].take(positions.get(name, [])).astype("str")
        observed = observed.reset_index(drop=True)
        yield _Scored(run, by_model[first].task, by_model, first, observed)


def _paired(
    scored: Sequence[_Scored], untested: Mapping[str, Sequence[str]]
) -> tuple[pd.DataFrame, list[str]]:
    """On each problem that runs share, the earlier run's subject against the later's models."""
    problems: dict[object, list[_Scored]] = {}
    for one in scored:
        problems.setdefault((one.sources, *one.task.key.problem.items()), []).append(one)
    tables, apart = [tested([])], Counter[tuple[str, str, str]]()
    for alike in problems.values():
        pairs = []
        obstacles: dict[tuple[str, str], list[str | None]] = {}
        for a, b in ((a, b) for a, b in itertools.combinations(alike, 2) if a.run != b.run):
            obstacles.setdefault((a.run, b.run), []).append(obstacle := a.obstacle(b))
            if not obstacle:
                rivals = [model for model in b.sides if model not in untested[b.run]]
                pairs += [(_named(a, a.subject), _named(b, model)) for model in rivals]
        if pairs:
            tables.append(tested(pairs))
        apart.update((*runs, str(why[0])) for runs, why in obstacles.items() if all(why))
    tests = pd.concat(tables[1:] or tables, ignore_index=True)
    lines = [f"{a} and {b} are not paired or tested: {why}." for a, b, why in apart]
    for model, verdicts in tests.groupby("model", sort=False)["verdict"]:
        lines.append(
            f"In paired tests on the same data and folds ({len(verdicts)}), {model} is "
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
        is_alike = one.task.folds == first.folds and one.task.metrics[0] == first.metrics[0]
        if is_alike and one.task.key.problem == first.key.problem:
            runs.setdefault(one.run, one)
    rows = []
    for runs in by_data.values():
        counts = Counter(model for one in runs.values() for model in one.sides)
        row = {}
        for one in runs.values():
            sign = 1 if one.task.metrics[0].higher_is_better else -1
            for model, side in one.sides.items():
                name = f"{one.run}: {model}" if counts[model] > 1 else model
                row[name] = sign * pd.Series(side.scores).mean()
        rows.append(row)
    return pd.DataFrame(rows).dropna(axis=1)


def _scores_table(scores: pd.DataFrame, scored: Sequence[_Scored]) -> ReportTable:
    labels = {one.task.metrics[0].name: one.task.metrics[0].label for one in scored}
    shown = [
        {"Run": row.run, "Task": row.task, "Model": row.model, "Metric": labels[row.metric]}
        | {"Score": rounded(row.mean, spread(board))}
        | {"95% interval": interval(row.low, row.high, spread(board)), "Trials": str(row.trials)}
        for _, board in scores.groupby(["run", "task"], sort=False)
        for row in board.itertuples()
    ]
    caption = "Each run's own leaderboard, on its own folds."
    return ReportTable("scores", "Scores", caption, scores, pd.DataFrame(shown))
