"""The figures of a regression: scatter plots, residuals, intervals and a Taylor diagram."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Arc
from matplotlib.ticker import MaxNLocator

from mlp_research.analysis.regression import correlation, deviations, is_covered
from mlp_research.reporting.comparisons import subject
from mlp_research.reporting.exhibits import Figure
from mlp_research.reporting.figures import (
    MAX_PANELS,
    colours,
    key,
    only_first,
    panels,
    shared_legend,
    target_label,
    task_title,
)
from mlp_research.reporting.pooled import Pooled
from mlp_research.reporting.report import Report
from mlp_research.reporting.score_tables import has_intervals
from mlp_research.store.manifest import TaskInfo

_MAX_POINTS = 3000
_MAX_INTERVALS = 120
_CORRELATIONS = np.array([0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99])
_MARKERS = "os^vDPX<>hd"  # Not a multiple of the colours, so that many models stay distinct.


def panel_cases(report: Report, tasks: list[TaskInfo]) -> list[tuple[Pooled, str]]:
    """With their titles: for a study of one task every model, and of several the first."""
    if len(report.manifest.tasks) == 1:
        return [(case, case.model) for task in tasks for case in report.pooled(task)][:MAX_PANELS]
    cases = (_first(report, task) for task in tasks[:MAX_PANELS])
    return [(case, f"{case.model}, {task_title(case.task)}") for case in cases]


def _first(report: Report, task: TaskInfo) -> Pooled:
    return min(report.pooled(task), key=lambda case: case.model != subject(report.manifest))


def regression_figures(report: Report) -> Iterator[Figure]:
    tasks = [task for task in report.manifest.tasks if not task.classes and report.pooled(task)]
    if not tasks:
        return
    cut = only_first(MAX_PANELS, len(tasks), "tasks")
    cases, tasks = panel_cases(report, tasks), tasks[:MAX_PANELS]
    yield _scatter(report, cases, cut)
    yield _residuals(report, cases, cut)
    if chosen := [case for task in tasks if has_intervals(case := _first(report, task))]:
        yield _intervals(report, chosen, cut)
    yield _taylor(report, tasks, cut)


def _points(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    alpha, size = (0.45, 3) if len(x) > 500 else (0.7, 5)
    ax.plot(x, y, ".", ms=size, mew=0, color=colour, alpha=alpha)
    ax.locator_params(nbins=4)


def _scatter(report: Report, cases: list[tuple[Pooled, str]], cut: str) -> Figure:
    drawing, axes = panels(len(cases), 3.2 if len(cases) in (1, 2, 4) else 2.4)
    for ax, (case, title) in zip(axes, cases, strict=True):
        p = case.at_most(_MAX_POINTS).p
        low, high = (
            min(p.observed.min(), p.predicted.min()),
            max(p.observed.max(), p.predicted.max()),
        )
        ax.plot([low, high], [low, high], color="0.3", linewidth=0.7, label="Predicted = observed")
        _points(ax, p.observed, p.predicted, colours(report.manifest)[case.model])
        score = np.nan_to_num(report.score(case, "r2"), nan=report.score(case, "nse"))
        if np.isfinite(score):
            ax.text(0.04, 0.92, f"R\N{SUPERSCRIPT TWO} = {score:z.3f}", transform=ax.transAxes)
        labels = (target_label(case.task, word) for word in ("Observed", "Predicted"))
        ax.set(xlabel=next(labels), ylabel=next(labels), title=title)
    shared_legend(drawing, axes)
    caption = (
        f"Predictions for test rows, at most {_MAX_POINTS:,} a panel. R\N{SUPERSCRIPT TWO} is the "
        f"leaderboard's, about the line of equality and not about a fitted line.{cut}"
    )
    return Figure("predicted_observed", "Predicted against observed", caption, drawing, True)


def _residuals(report: Report, cases: list[tuple[Pooled, str]], cut: str) -> Figure:
    drawing, axes = panels(len(cases), 2.1)
    for ax, (case, title) in zip(axes, cases, strict=True):
        p = case.at_most(_MAX_POINTS).p
        ax.axhline(0, color="0.3", linewidth=0.7, label="No error")
        _points(ax, p.predicted, p.observed - p.predicted, colours(report.manifest)[case.model])
        if len(report.manifest.tasks) == 1:
            ax.sharey(axes[0])
        ax.set(xlabel=target_label(case.task, "Predicted"), title=title)
        ax.set_ylabel("Observed \N{MINUS SIGN} predicted")
    shared_legend(drawing, axes)
    caption = f"The errors on test rows. A bend shows a bias, and a fan an uneven spread.{cut}"
    return Figure("residuals", "Residuals", caption, drawing)


def _intervals(report: Report, cases: list[Pooled], cut: str) -> Figure:
    drawing, axes = panels(len(cases), 2.6)
    for ax, case in zip(axes, cases, strict=True):
        p = case.at_most(_MAX_INTERVALS).p
        p, colour = p.take(np.argsort(p.predicted)), colours(report.manifest)[case.model]
        x, held = np.arange(1, len(p.observed) + 1), is_covered(p)
        band = f"{100 * (case.task.interval or 0):g}% interval"
        ax.vlines(x, p.extra["low"], p.extra["high"], colour, alpha=0.3, linewidth=1.1, label=band)
        ax.plot(x, p.predicted, color=colour, label=f"Predicted by {case.model}")
        ax.plot(x[held], p.observed[held], ".", color="0.15", ms=3, label="Observed, inside")
        ax.plot(
            x[~held], p.observed[~held], "x", color="#D55E00", ms=3.5, label="Observed, outside"
        )
        ax.set(xlabel="Test rows, in order of their predictions", title=task_title(case.task))
        ax.set_ylabel(target_label(case.task, "").strip())
    shared_legend(drawing, axes)
    caption = f"Up to {_MAX_INTERVALS} test rows, drawn at random.{cut}"
    return Figure("intervals", "Predictions with their intervals", caption, drawing)


def _taylor(report: Report, tasks: list[TaskInfo], cut: str) -> Figure:
    drawing, axes = panels(len(tasks), 3.2 if len(tasks) in (1, 2, 4) else 2.4)
    names = list(report.manifest.models)
    for ax, task in zip(axes, tasks, strict=True):
        cases = report.pooled(task)
        observed = deviations(cases[0].p)[0] or 1.0
        # A constant has no correlation, and lies at the origin whatever the angle.
        points = {c.model: (deviations(c.p)[1], np.nan_to_num(correlation(c.p))) for c in cases}
        reach = 1.2 * max(observed, *(size for size, _ in points.values()))
        _taylor_grid(
            ax, observed, reach, any(size * r < -0.02 * reach for size, r in points.values())
        )
        for model, (size, r) in points.items():
            marker, colour = (
                _MARKERS[names.index(model) % len(_MARKERS)],
                colours(report.manifest)[model],
            )
            place = size * r, size * np.sqrt(1 - r**2)
            ax.plot(*place, marker, color=colour, ms=4.5, label=model, clip_on=False)
        ax.set(xlabel=target_label(task, "Standard deviation"))
        ax.set_title(task_title(task), loc="left")
    keys = [
        key("Observed", marker="*", linestyle="", color="black", ms=7),
        key("Centred RMSE", linestyle="--", linewidth=0.6, color="#009E73"),
        key("Correlation", linestyle=":", linewidth=0.6, color="0.5"),
        key("Observed deviation", linewidth=0.6, color="black"),
    ]
    shared_legend(drawing, axes, *keys)
    caption = (
        "A model's distance from the origin is the standard deviation of its predictions, and its "
        "angle gives their correlation with the observed values. Its distance from the star is "
        f"its RMSE without the bias. All test rows are pooled.{cut}"
    )
    return Figure(
        "taylor", "Taylor diagram", f"After Taylor (2001). {caption}", drawing, has_scores=True
    )


def _taylor_grid(ax: Axes, observed: float, reach: float, has_negative: bool) -> None:
    angle, ticks = 180 if has_negative else 90, _CORRELATIONS
    for radius, shade in [(observed, "black"), (reach, "0.75")]:
        ax.add_patch(Arc((0, 0), 2 * radius, 2 * radius, theta2=angle, linewidth=0.6, color=shade))
    for r in np.union1d(ticks, -ticks[:-2]) if has_negative else ticks:
        x, y = reach * r, reach * np.sqrt(1 - r**2)
        ax.plot([0, x], [0, y], ":", color="0.5", linewidth=0.6)
        ax.text(1.07 * x, 1.05 * y, f"{r:zg}", size=6, ha="center" if r else "left", va="center")
    turn = np.linspace(0, np.pi, 200)
    for error in MaxNLocator(4).tick_values(0, observed)[1:]:
        x, y = observed + error * np.cos(turn), error * np.sin(turn)
        is_inside = (np.hypot(x, y) <= reach) & (has_negative | (x >= 0))
        ax.plot(np.where(is_inside, x, np.nan), y, "--", color="#009E73", linewidth=0.6)
        if is_inside[150]:
            ax.text(
                x[150], y[150], f"{error:.10g}", size=6, color="#007A59", ha="right", va="bottom"
            )
    ax.plot(observed, 0, "*", color="black", ms=7, clip_on=False)
    ax.set(xlim=(-1.15 * reach if has_negative else 0, 1.15 * reach), ylim=(0, 1.1 * reach))
    steps = [tick for tick in MaxNLocator(5).tick_values(0, reach) if tick <= reach]
    ax.set(aspect="equal", xticks=steps, yticks=[] if has_negative else steps)
    ax.spines["left"].set_visible(not has_negative)
