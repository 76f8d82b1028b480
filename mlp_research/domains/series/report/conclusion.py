"""What the results of a study of series say, in plain words."""

from collections.abc import Iterator, Sequence

import pandas as pd

from mlp_research.reporting.report import Report
from mlp_research.store.manifest import TaskInfo
from mlp_research.wording import listed

from ..design import NAIVE
from .stored import BEST_NAIVE, SeriesResults, error_metric, skill
from .tables import coverage

_FEW = 4  # Horizons that are each named.
_NO_SKILL = 0.02
_HARDLY_MOVES = 1 / 3  # A forecast's mean step from the last value, as a share of the series'.
_POOR_COVERAGE = 0.07


def conclusion(report: Report) -> Iterator[str]:
    stored = SeriesResults(report.results)
    if not stored.contenders:
        yield "All the models are naive forecasts, so there is no skill to measure."
        return
    for target, tasks in stored.targets.items():
        tests = report.tests[report.tests["model"] == stored.subject].set_index("task")
        tests = tests.loc[[task.name for task in tasks]]
        paragraphs = [
            [*_skill(stored, tasks, tests), *_repeats(stored, tasks)],
            [*_rivals(stored, tasks, tests), _intervals(stored, tasks)],
        ]
        start = f"{target}: " if len(stored.targets) > 1 else ""
        yield from (start + " ".join(sentences) for sentences in paragraphs)


def _skill(stored: SeriesResults, tasks: Sequence[TaskInfo], tests: pd.DataFrame) -> Iterator[str]:
    model, label = stored.subject, error_metric(tasks[0]).label
    named = tasks if len(tasks) <= _FEW else [tasks[0], tasks[len(tasks) // 2], tasks[-1]]
    parts = [
        f"{stored.skill(task):z.1%} at {stored.ahead(task)} ({NAIVE[stored.best_naive(task)]})"
        for task in named
        if pd.notna(stored.skill(task))
    ]
    if not parts:
        yield "A naive forecast makes no error at all, so there is no skill to measure."
        return
    yield f"The skill of {model} over the best naive forecast, by {label}, is {listed(parts)}."
    verdicts = tests.loc[tests["against"] == BEST_NAIVE, "verdict"]
    phrases = {
        "better": "It is significantly better",
        "worse": "It is significantly worse",
        "unclear": "It shows no significant skill",
        "untested": "There are too few test rows for a test",
    }
    for verdict, phrase in phrases.items():
        if chosen := [task for task in tasks if verdicts[task.name] == verdict]:
            yield f"{phrase}{_where(stored, chosen, tasks)}."


def _repeats(stored: SeriesResults, tasks: Sequence[TaskInfo]) -> Iterator[str]:
    """A forecast that trails the series by its horizon looks good in a plot, and knows nothing."""
    by_place: dict[str, list[str]] = {}
    for model in stored.contenders:
        chosen = [task for task in tasks if only_repeats(task, stored.rows(task, model))]
        if chosen:
            by_place.setdefault(_where(stored, chosen, tasks), []).append(model)
    for where, models in by_place.items():
        verb = "repeats" if len(models) == 1 else "repeat"
        yield f"{listed(models)} only {verb} the last value{where}, or nearly so."


def only_repeats(task: TaskInfo, rows: pd.DataFrame) -> bool:
    moved, moves = (
        ((rows[side] - rows["persistence"]).abs() / rows["scale"]).mean()
        for side in ("predicted", "observed")
    )
    return bool(moved < _HARDLY_MOVES * moves and skill(task, rows, "persistence") < _NO_SKILL)


def _rivals(stored: SeriesResults, tasks: Sequence[TaskInfo], tests: pd.DataFrame) -> Iterator[str]:
    model, manifest = stored.subject, stored.manifest
    others = stored.contenders[1:]
    if not (rivals := [name for name in others if name not in manifest.networks] or others):
        return
    gains = tests[tests["against"].isin(rivals)].groupby("against", sort=False)["relative_gain"]
    rival = gains.mean().fillna(0).idxmin()
    gain = gains.mean().fillna(0)[rival]
    is_baseline = model in manifest.networks and rival not in manifest.networks
    role = "baseline" if is_baseline else "other model"
    average = " on average" if len(tasks) > 1 else ""
    yield (
        f"The best {role} is {rival}. Against it, the {error_metric(tasks[0]).label} of {model} is "
        f"{abs(gain):.1%} {'higher' if gain < 0 else 'lower'}{average}."
    )

    def having(verdict: str, name: str) -> list[TaskInfo]:
        is_so = (tests["against"] == name) & (tests["verdict"] == verdict)
        return [task for task in tasks if task.name in tests.index[is_so]]

    if better := having("better", rival):
        yield f"{model} is significantly better than it{_where(stored, better, tasks)}."
    elif not having("worse", rival):
        yield "The difference is not significant."
    for name in rivals:
        if worse := having("worse", name):
            start = "A baseline wins: " if is_baseline else ""
            where = _where(stored, worse, tasks)
            yield f"{start}{name} is significantly better than {model}{where}."


def _intervals(stored: SeriesResults, tasks: Sequence[TaskInfo]) -> str:
    shares = [coverage(stored.rows(task)) for task in tasks]
    held = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
    text = f"The {stored.level} intervals of {stored.subject} hold {held} of the test values"
    if min(shares) < min(stored.levels) - _POOR_COVERAGE:
        text += ", which is too few to rely on them"
    return f"{text}."


def _where(stored: SeriesResults, chosen: Sequence[TaskInfo], tasks: Sequence[TaskInfo]) -> str:
    if len(chosen) == len(tasks):
        return " at every horizon" if len(tasks) > 1 else ""
    if len(chosen) > _FEW:
        return f" at {len(chosen)} of the {len(tasks)} horizons"
    return f" at {listed([stored.ahead(task) for task in chosen])}"
