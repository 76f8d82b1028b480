"""A traffic report: it leads with the first split, and sets the others beside it."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from mlp_research.reporting.comparisons import subject
from mlp_research.reporting.conclusion import conclusion
from mlp_research.reporting.exhibits import Exhibit, ReportTable
from mlp_research.reporting.layout import FOLDED, Layout, usual_exhibits, usual_headline
from mlp_research.reporting.report import Report
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import Results

from ..metrics import DETECTION, FALSE_ALARM_RATES
from ..splitting import PURGED
from . import levels, tables


def _headline(report: Report) -> ReportTable:
    has_several = len(report.manifest.study.splits) > 1
    return tables.protocols_table(report) if has_several else usual_headline(report)


def _conclusion(report: Report) -> Iterator[str]:
    yield from conclusion(replace(report, results=_under_headline(report.results)))
    yield from _detected(report)
    (_, headline), *others = tables.by_split(report).items()
    for name, board in others:
        yield _beside(report.manifest, name, board.reset_index(), headline.reset_index())
    if not report.results.fits["trials"].any():
        yield "No model was tuned here: each ran once a fold, with set values."


def _detected(report: Report) -> Iterator[str]:
    """What the study's subject catches under the headline split, and the false alarms it raises."""
    model, board = subject(report.manifest), next(iter(tables.by_split(report).values()))
    level, rate = next(iter(FALSE_ALARM_RATES.items()))
    scores = board.xs(model, level="model").reindex(
        columns=[f"detection_rate_{level}", f"false_alarm_rate_{level}"]
    )
    for data, detected, false_alarms in scores.dropna().itertuples():
        yield (
            f"On {data}, with a threshold set for {rate:.0%} false alarms, {model} detects "
            f"{detected:.1%} of the positive flows and raises an alarm for {false_alarms:.1%} of "
            "the others."
        )


def _methods(report: Report) -> Iterator[str]:
    tasks = report.manifest.tasks
    yield "A row is one network flow."
    if any(PURGED in task.notes for task in tasks):
        yield PURGED
    if any(metric.name == DETECTION[0].name for task in tasks for metric in task.metrics):
        yield (
            "Each threshold for an alarm was set for its rate of false alarms on flows held "
            "out within the training part."
        )


def _exhibits(report: Report) -> Iterator[Exhibit]:
    yield from tables.detection_table(report)
    yield from levels.levels_table(report)
    yield from levels.captures_table(report)
    yield from usual_exhibits(report, low_rates=True)


def _under_headline(results: Results) -> Results:
    tasks = results.manifest.tasks
    return results.of_tasks(task for task in tasks if task.key.split == tasks[0].key.split)


def _beside(manifest: Manifest, split: str, board: pd.DataFrame, headline: pd.DataFrame) -> str:
    """How the study's subject fares under another split, and which model scores best there."""
    model, label = subject(manifest), manifest.tasks[0].metrics[0].label
    here, there = (b[b["model"] == model].set_index("data")["mean"] for b in (board, headline))
    changes = ", ".join(f"{there[data]:.3f} to {here[data]:.3f} on {data}" for data in here.index)
    best = board.drop_duplicates("data").groupby("model", sort=False)["data"].agg(", ".join)
    winners = "; ".join(f"{name} on {data}" for name, data in best.items())
    return (
        f"Under the split {split!r}, the score of {model} ({label}) goes from {changes}. "
        f"The best score there: {winners}."
    )


LAYOUT = Layout(
    conclusion=_conclusion,
    headline=_headline,
    exhibits=_exhibits,
    methods=_methods,
    folded=FOLDED - {"classes"} | {"decision_curve", "descriptives", "tables/calibration"},
)
