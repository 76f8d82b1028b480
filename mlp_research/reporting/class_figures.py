"""The figures of a classification: curves of the event's risk, and confusion matrices."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlp_research.analysis.classification import net_benefit
from mlp_research.analysis.intervals import share
from mlp_research.analysis.metrics import Array, confusion
from mlp_research.reporting.class_tables import event_words
from mlp_research.reporting.exhibits import Figure
from mlp_research.reporting.figures import (
    GUIDE_LAYER,
    MAX_PANELS,
    colours,
    guides_last,
    only_first,
    panels,
    shared_legend,
    task_title,
)
from mlp_research.reporting.pooled import Pooled
from mlp_research.reporting.regression_figures import panel_cases
from mlp_research.reporting.report import Report
from mlp_research.store.manifest import TaskInfo

_MAX_DECISIONS = 300_000
_MAX_CLASSES = 30
_FEW_PANELS = 2  # That have room for a legend of their own, with each model's score.
_N_GROUPS = 10
_MANY_DECISIONS = 10_000
_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "zorder": GUIDE_LAYER}


class _Decisions(NamedTuple):
    """For each yes-or-no decision, the truth and the probability that was given to yes."""

    is_event: Array
    risk: Array
    weights: Array
    units: Array


# Draws one model in a style. The first of a panel also draws the guides and the labels.
_Draw = Callable[[Axes, _Decisions, bool, dict[str, Any]], None]


def class_figures(report: Report, low_rates: bool = False) -> Iterator[Figure]:
    """With `low_rates`, false alarms are on a log scale, where a detector is run."""
    every = [task for task in report.manifest.tasks if task.classes and report.pooled(task)]
    tasks = [task for task in every if not task.is_truth_table][:MAX_PANELS]
    by_task = {
        t.name: {c.model: d for c in report.pooled(t) if (d := _decisions(c))} for t in tasks
    }
    tasks = [task for task in tasks if by_task[task.name]]
    notes = event_words(tasks) + only_first(MAX_PANELS, len(every), "tasks")
    if not all(task.positive for task in tasks):
        notes += " Where no class is the event, each class's probability for each row counts."

    def curves(name: str, title: str, caption: str, draw: _Draw, chosen: list[TaskInfo]) -> Figure:
        metric = {"roc": "roc_auc", "precision_recall": "pr_auc"}.get(name)
        drawing, axes = panels(len(chosen), 3.1 if len(chosen) in (1, 2, 4) else 2.3)
        has_scores = metric and len(chosen) <= _FEW_PANELS and all(t.positive for t in chosen)
        for ax, task in zip(axes, chosen, strict=True):
            cases = (case for case in report.pooled(task) if case.model in by_task[task.name])
            for i, case in enumerate(cases):
                score = report.score(case, metric) if metric and has_scores else np.nan
                label = case.model + (f" ({score:.3f})" if np.isfinite(score) else "")
                style: dict[str, Any] = {
                    "color": colours(report.manifest)[case.model],
                    "label": label,
                }
                style |= {"linewidth": 1.0 if i else 1.4, "zorder": 2 if i else 3}
                draw(ax, by_task[task.name][case.model], not i, style)
            ax.set_title(task_title(task))
            if has_scores:
                lines = guides_last(ax.get_legend_handles_labels()[0])
                ax.legend(handles=lines, loc="lower right" if name == "roc" else "best")
        if has_scores:
            caption += " In brackets is the area under the curve, as a mean over the folds."
        else:
            shared_legend(drawing, axes)
        return Figure(name, title, caption + notes, drawing, has_scores=True)

    pooled = "The test rows of all folds are pooled."
    if tasks:
        yield curves("roc", "ROC curves", pooled, functools.partial(_roc, in_logs=low_rates), tasks)
        caption = f"{pooled} Precision holds only at this prevalence."
        yield curves("precision_recall", "Precision and recall", caption, _precision_recall, tasks)
        caption = (
            f"Test rows in {_N_GROUPS} equal groups by their predicted risk, or more if there are "
            "very many. Bars are 95% intervals for the first model."
        )
        yield curves("calibration", "Calibration curves", caption, _calibration, tasks)
    if with_event := [task for task in tasks if task.positive]:
        caption = (
            "The net benefit of acting on every row whose risk reaches a threshold, in true "
            "positives for each row. A model is of use where it lies above both grey lines."
        )
        yield curves("decision_curve", "Decision curves", caption, _decision_curve, with_event)
    if every:
        yield _confusions(report, every)


def _decisions(case: Pooled) -> _Decisions | None:
    if case.task.positive:
        some = case.at_most(_MAX_DECISIONS)
        found = _Decisions(some.p.is_event, some.p.risk.clip(0, 1), some.weights, some.units)
        return found if some.has_risks else None
    n_classes = len(case.task.classes)
    some = case.at_most(_MAX_DECISIONS // n_classes)
    is_event = (some.p.observed[:, None] == np.arange(n_classes)).ravel()
    by_row = (values.repeat(n_classes) for values in (some.weights, some.units))
    found = _Decisions(is_event, some.p.predicted.ravel(), *by_row)
    return None if np.isnan(found.risk).any() else found


def _roc(ax: Axes, d: _Decisions, is_first: bool, style: dict[str, Any], in_logs: bool) -> None:
    from sklearn.metrics import roc_curve

    false_alarms, hits, _ = roc_curve(d.is_event, d.risk, sample_weight=d.weights)
    # Tied risks make a straight line, which is a curve on a log scale.
    rates = np.geomspace(1e-4, 1, 400) if in_logs else false_alarms
    ax.plot(rates, np.interp(rates, false_alarms, hits) if in_logs else hits, **style)
    if not is_first:
        return
    ax.plot(rates, rates, "--", label="Chance", **_GUIDE)
    ax.set(
        xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", ylim=(0, 1.01), xlim=(-0.01, 1)
    )
    if in_logs:
        ax.set(xlim=(1e-4, 1), xscale="log", xlabel="False alarm rate", ylabel="Detection rate")
        ax.set_xticks([1e-4, 1e-3, 0.01, 0.1, 1], ["0.01%", "0.1%", "1%", "10%", "100%"])
        ax.minorticks_off()


def _precision_recall(ax: Axes, d: _Decisions, is_first: bool, style: dict[str, Any]) -> None:
    from sklearn.metrics import precision_recall_curve

    precision, recall, _ = precision_recall_curve(
        d.is_event, d.risk, sample_weight=d.weights, drop_intermediate=True
    )
    # The last point, of precision 1 at recall 0, has no threshold.
    ax.step(recall, np.append(precision[:-1], precision[-2]), where="post", **style)
    if is_first:
        prevalence = np.average(d.is_event, weights=d.weights)
        ax.axhline(prevalence, linestyle="--", label="Chance", **_GUIDE)
        ax.set(xlim=(0, 1), ylim=(0, 1.01), xlabel="Recall (sensitivity)", ylabel="Precision (PPV)")


def _calibration(ax: Axes, d: _Decisions, is_first: bool, style: dict[str, Any]) -> None:
    edges = np.quantile(d.risk, np.arange(1, _N_GROUPS) / _N_GROUPS)
    if len(d.risk) >= _MANY_DECISIONS:  # Most risks may lie near 0 or 1.
        edges = np.union1d(edges, np.arange(1, _N_GROUPS) / _N_GROUPS)
    groups = pd.Series(d.risk).groupby(np.searchsorted(edges, d.risk)).indices.values()
    groups = [rows for rows in groups if len(rows) >= min(30, len(d.risk) // (2 * _N_GROUPS))]
    risks = [np.average(d.risk[rows], weights=d.weights[rows]) for rows in groups]
    observed, low, high = np.array(
        [share(d.is_event[r], d.weights[r], d.units[r]) for r in groups]
    ).T
    ax.plot(risks, observed, marker=".", ms=4, **style)
    reach = min(1.0, 1.1 * max(*risks, *(high if is_first else observed)))
    if is_first:
        ax.vlines(risks, low, high, style["color"], linewidth=0.7, alpha=0.6)
        ax.plot([0, 1], [0, 1], "--", label="Perfect calibration", **_GUIDE)
    else:
        reach = max(reach, ax.get_xlim()[1] / 1.01)
    limits = (-0.01 * reach, 1.01 * reach)
    ax.set(xlim=limits, ylim=limits, xlabel="Predicted risk", ylabel="Observed share")


def _decision_curve(ax: Axes, d: _Decisions, is_first: bool, style: dict[str, Any]) -> None:
    if is_first:
        prevalence = np.average(d.is_event, weights=d.weights)
        last = np.clip(np.quantile(d.risk, 0.99), min(0.5, 4 * prevalence), 0.95)
        ax.set(xlim=(0, last), ylim=(-0.15 * prevalence, 1.05 * prevalence))
        ax.set(xlabel="Threshold probability", ylabel="Net benefit")
    x = np.linspace(*ax.get_xlim(), 100)
    ax.plot(x, net_benefit(d.is_event, d.risk, d.weights, x), **style)
    if is_first:
        of_all = net_benefit(d.is_event, np.ones(len(d.risk)), d.weights, x)
        ax.plot(x, of_all, "--", label="Act on all", **_GUIDE)
        ax.axhline(0, label="Act on none", **_GUIDE)


def _confusions(report: Report, tasks: list[TaskInfo]) -> Figure:
    # Those of the headline split, since a matrix of many classes needs its room.
    tasks = [task for task in tasks if task.key.split == tasks[0].key.split]
    cases = panel_cases(report, tasks)
    is_large = max(len(task.classes) for task in tasks) > 8
    drawing, axes = panels(len(cases), 3.4 if len(cases) in (1, 2, 4) and is_large else 2.4)
    for ax, (case, title) in zip(axes, cases, strict=True):
        _confusion(ax, case)
        ax.set_title(title)
    caption = (
        "The shares of each observed class by their predicted class, with the counts of test rows "
        "below. Each row counts once, by its first repeat and seed, and without any weight."
    )
    caption += only_first(_MAX_CLASSES, max(len(t.classes) for t in tasks), "classes by size")
    return Figure("confusion", "Confusion matrices", caption, drawing)


def _confusion(ax: Axes, case: Pooled) -> None:
    first = np.unique(case.rows, return_index=True)[1]
    every = confusion(replace(case.p.take(first), weights=None))
    sizes = every.sum(axis=1)
    codes = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CLASSES])
    counts = every[np.ix_(codes, codes)]
    shares = counts / sizes[codes, None].clip(1)
    ax.pcolormesh(*[np.arange(len(codes))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    ax.set(aspect="equal", ylim=(len(codes) - 0.5, -0.5))
    names, size = [str(case.task.classes[code])[:16] for code in codes], min(7, 100 / len(codes))
    ax.set_xticks(range(len(names)), names, size=size, rotation=90 if len(names) > 3 else 0)
    ax.set_yticks(range(len(names)), names, size=size)
    ax.set(xlabel="Predicted", ylabel="Observed")
    if len(codes) <= 8:
        for (i, j), count in np.ndenumerate(counts):
            ink = "white" if shares[i, j] > 0.55 else "black"
            text, size = f"{shares[i, j]:.0%}\n{count:,}", min(7, 32 / len(codes))
            ax.text(j, i, text, ha="center", va="center", color=ink, size=size)
