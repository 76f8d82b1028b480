"""Scores on connections and captures, and each capture's own, under the headline split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mlp_research.analysis.intervals import share
from mlp_research.analysis.metrics import ROC_AUC, Predictions
from mlp_research.reporting.comparisons import subject
from mlp_research.reporting.exhibits import ReportTable, formatted, varying
from mlp_research.reporting.pooled import Pooled
from mlp_research.reporting.report import Report

from ..levels import LEVELS, mean_chances

_ONCE = "The test flows of all folds count together, each by its first repeat and seed."


def _cases(report: Report) -> Iterator[tuple[Pooled, pd.DataFrame]]:
    """Each model's predictions with every flow once, and what those flows belong to."""
    stored, tasks = report.results.details("levels"), report.manifest.tasks
    for task in tasks:
        if stored.empty or task.key.split != tasks[0].key.split:
            continue
        own = stored[stored["task"] == task.name].set_index("row").filter(LEVELS)
        for case in report.pooled(task) if len(own) else []:
            once = case.take(np.unique(case.rows, return_index=True)[1])
            yield once, own.loc[once.rows].dropna(axis="columns")


def _at_level(case: Pooled, members: pd.Series) -> Pooled | None:
    """One prediction for each connection or capture; none if any of them has several classes."""
    codes, p = pd.factorize(members)[0], case.p
    first = np.unique(codes, return_index=True)[1]
    if (p.observed != p.observed[first][codes]).any():
        return None
    # A model without probabilities has its flows vote.
    votes = np.eye(p.predicted.shape[1])[p.classes]
    chances = mean_chances(votes if np.isnan(p.predicted).any() else p.predicted, codes)
    return replace(case, p=Predictions(p.observed, chances, positive=p.positive)).take(first)


def levels_table(report: Report) -> Iterator[ReportTable]:
    rows = []
    for flows, members in _cases(report):
        cases = {"flow": flows} | {name: _at_level(flows, members[name]) for name in members}
        for level, case in cases.items():
            if case is None:
                continue
            p, auc = case.p, np.nan
            accuracy, low, high = share(p.classes == p.observed, None, case.units)
            if case.has_risks:
                sides = np.column_stack([1 - p.risk, p.risk])
                auc = ROC_AUC.score(Predictions(p.is_event.astype(int), sides, positive=[1]))
            place = {"task": case.task.name, "model": case.model, "level": level}
            scores = {"accuracy": accuracy, "low": low, "high": high, "roc_auc": auc}
            rows.append(place | {"count": case.n_rows} | scores)
    if all(row["level"] == "flow" for row in rows):
        return
    data = pd.DataFrame(rows)
    shown = formatted(data, headings={"low": "95% interval", "roc_auc": "ROC AUC"})
    shown["95% interval"] += " to " + shown.pop("High")
    caption = (
        "A connection or a capture gets the mean of its flows' probabilities. A level is left out "
        f"if any of its members holds several classes. {_ONCE} The accuracy has Wilson's interval, "
        "which allows for the groups of the split. ROC AUC is for the positive classes together."
    )
    yield ReportTable("levels", "Flows, connections and captures", caption, data, varying(shown))


def captures_table(report: Report) -> Iterator[ReportTable]:
    parts = []
    for case, members in _cases(report):
        if "capture" not in members:
            continue
        p, names = case.p, np.array(list(map(str, case.task.classes)))
        flows = pd.DataFrame(
            {"task": case.task.name, "model": case.model, "capture": members["capture"].to_numpy()}
            | {"class": names[p.observed], "is_right": p.classes == p.observed}
            | {"chance": p.predicted[np.arange(len(members)), p.observed]}
        )
        scores = flows.groupby(["task", "model", "capture", "class"]).agg(
            flows=("is_right", "size"),
            accuracy=("is_right", "mean"),
            mean_probability=("chance", "mean"),
        )
        parts.append(scores.sort_values("accuracy", kind="stable").reset_index())
    if not parts:
        return
    data, first = pd.concat(parts), subject(report.manifest)
    shown = formatted(data[data["model"] == first], headings={"mean_probability": "Probability"})
    caption = (
        f"The share of each capture's flows that {first} classed rightly, worst first, and the "
        f"mean probability that it gave their true class. {_ONCE} The CSV file has every model."
    )
    yield ReportTable("captures", "Scores by capture", caption, data, varying(shown), max_rows=15)
