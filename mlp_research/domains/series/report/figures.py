"""The figures of a report on series."""

import matplotlib.dates
import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlp_research.reporting.exhibits import PAGE_WIDTH, Figure
from mlp_research.reporting.figures import MAX_PANELS, colours, only_first, panels, shared_legend
from mlp_research.store.manifest import TaskInfo
from mlp_research.wording import shortened

from ..design import NAIVE
from .stored import BEST_NAIVE, SeriesResults, error_metric, losses

_MAX_STRIPS = 6
_STEPS_SHOWN = 200
_LOWEST_SKILL = -25  # In percent, unless the subject itself is lower.


def skill_figure(stored: SeriesResults, tests: pd.DataFrame) -> Figure:
    colour, targets = colours(stored.manifest), list(stored.targets.items())[:MAX_PANELS]
    drawing, axes = panels(len(targets))
    tests = tests[tests["against"] == BEST_NAIVE].set_index(["model", "task"])
    is_cut = False
    for ax, (target, tasks) in zip(axes, targets, strict=True):
        places, ends = np.arange(len(tasks)), [0.0]
        ax.axhline(0, color="0.3", linewidth=0.8)
        for model in stored.contenders:
            found = tests.loc[model].loc[[task.name for task in tasks]]
            skills = 100 * found["relative_gain"]
            is_subject = model == stored.subject
            width, layer = (1.6, 3) if is_subject else (0.9, 2)
            ax.plot(
                places, skills, "o-", ms=3, color=colour[model], label=model, lw=width, zorder=layer
            )
            ends += skills.dropna().clip(lower=None if is_subject else _LOWEST_SKILL).tolist()
            if is_subject:
                low, high = (skills / found["gain"] * found[end] for end in ("low", "high"))
                ax.vlines(places, low, high, colour[model], linewidth=4, alpha=0.25)
                ends += [*low.dropna().clip(lower=_LOWEST_SKILL), *high.dropna().clip(upper=100)]
            else:
                is_cut |= bool((skills < _LOWEST_SKILL).any())
        margin = 0.06 * np.ptp(ends) or 1
        ticks = places[:: -(-len(tasks) // 8)]
        ax.set_xticks(ticks, [str(tasks[i].key.problem["horizon"]) for i in ticks])
        ax.set(xlim=(-0.4, len(tasks) - 0.6), ylim=(min(ends) - margin, max(ends) + margin))
        ax.set(xlabel="Horizon (steps)", title=_title(tasks[0], target))
        ax.set_ylabel(f"{error_metric(tasks[0]).label} below the best naive (%)")
        ax.grid(axis="y", alpha=0.3)
    shared_legend(drawing, axes)
    caption = (
        "Above 0 is better than the best naive forecast. The bars are 95% intervals for "
        f"{stored.subject}."
    )
    caption += f" The axis leaves out skills below {_LOWEST_SKILL}%." if is_cut else ""
    caption += only_first(MAX_PANELS, len(stored.targets), "targets")
    return Figure("skill", "Skill against the horizon", caption, drawing)


def forecast_figure(stored: SeriesResults) -> Figure:
    """The first, a middle and the last horizon of each target, as far as there is room."""
    strips = []
    for target, tasks in stored.targets.items():
        n_each = min(3, len(tasks), max(1, _MAX_STRIPS // len(stored.targets)))
        strips += [(target, tasks[i]) for i in np.linspace(0, len(tasks) - 1, n_each).astype(int)]
    strips, colour = strips[:_MAX_STRIPS], colours(stored.manifest)[stored.subject]
    drawing, axes = _strips(len(strips))
    for ax, (target, task) in zip(axes, strips, strict=True):
        rows = _first_seed(stored.rows(task))
        if "series" in rows and rows["series"].notna().any():
            name = rows["series"].astype("str").min()
            rows, target = rows[rows["series"] == name], f"{target} of {shortened(name, 40)}"
        # Every step has a place, so that lines break at gaps.
        steps = range(
            max(rows["step"].min(), rows["step"].max() - _STEPS_SHOWN), rows["step"].max() + 1
        )
        late = rows.set_index("step").reindex(steps)
        times, band = _times(late["time"]).ffill().bfill(), f"{stored.level} interval"
        ax.fill_between(times, late["low"], late["high"], color=colour, alpha=0.2, lw=0, label=band)
        ax.plot(times, late["observed"], ".-", ms=1.5, color="black", lw=0.8, label="Observed")
        ax.plot(times, late["predicted"], color=colour, linewidth=1, label=stored.subject)
        _label(ax, times, _title(task, f"{target}, {stored.ahead(task)} ahead"))
        ax.set_ylabel(task.label(task.target, 24))
    shared_legend(drawing, axes)
    caption = (
        f"The last {_STEPS_SHOWN} steps of the test period at most. Each forecast stands at the "
        "time that it is for, so one that only repeats the last value trails the series."
    )
    caption += " The first series is drawn." if stored.has_groups else ""
    return Figure("forecast_observed", "Forecast against observed", caption, drawing)


def errors_figure(stored: SeriesResults) -> Figure:
    """Shows whether the skill is earned throughout the test period, or in a few events."""
    tasks = [(name, of[0]) for name, of in stored.targets.items()][:_MAX_STRIPS]
    colour = colours(stored.manifest)
    drawing, axes = _strips(len(tasks), 2.0)
    for ax, (target, task) in zip(axes, tasks, strict=True):
        naive, lines = stored.best_naive(task), []
        for model in stored.contenders or stored.manifest.models:
            rows = stored.rows(task, model)
            reference = losses(task, rows, naive)
            saved = (reference - losses(task, rows)).groupby(rows["step"]).sum().cumsum()
            saved *= 100 / (reference.sum() or np.nan)
            times, stride = _times(rows.groupby("step")["time"].first()), -(-len(saved) // 2000)
            width = 1.4 if model == stored.subject else 0.8
            ax.plot(times[::stride], saved[::stride], color=colour[model], lw=width, label=model)
            lines.append(saved)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set_ylim(bottom=max(ax.get_ylim()[0], np.nan_to_num(lines[0].min()) + _LOWEST_SKILL))
        _label(
            ax, times, _title(task, f"{target}, {stored.ahead(task)} ahead, against {NAIVE[naive]}")
        )
        ax.set_ylabel("Error saved so far (%)")
    shared_legend(drawing, axes)
    kind = "squared" if error_metric(tasks[0][1]).is_root else "absolute"
    caption = (
        f"The {kind} error that a model has saved over the best naive forecast, as a share of "
        "that forecast's whole error. A line that climbs steadily shows skill throughout, and one "
        "that climbs in jumps owes it to a few events."
    )
    return Figure("skill_in_time", "Skill through the test period", caption, drawing)


def _strips(count: int, height: float = 1.6) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    drawing = matplotlib.figure.Figure((PAGE_WIDTH, 0.1 + height * count), layout="constrained")
    return drawing, list(drawing.subplots(count, squeeze=False)[:, 0])


def _first_seed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["seed"] == 0] if "seed" in rows else rows


def _times(times: pd.Series) -> pd.Series:
    """They are stored as text where some of a study's tables have dates and others numbers."""
    if times.dtype.kind != "O":
        return times
    numbers = pd.to_numeric(times, errors="coerce")
    return numbers if numbers.notna().any() else pd.to_datetime(times, format="ISO8601")


def _label(ax: Axes, times: pd.Series, title: str) -> None:
    ax.set_title(title, loc="left")
    ax.margins(x=0.01)
    if times.dtype.kind == "M":
        # The usual note at the axis's end would name the last tick's year, which may be the next.
        formatter = matplotlib.dates.ConciseDateFormatter(
            ax.xaxis.get_major_locator(),
            formats=["%Y", "%b\n%Y", "%d %b\n%Y", "%H:%M", "%H:%M", "%M:%S"],
            zero_formats=["", "%b\n%Y", "%d %b\n%Y", "%d %b\n%Y", "%H:%M", "%H:%M"],
            show_offset=False,
        )
        ax.xaxis.set_major_formatter(formatter)


def _title(task: TaskInfo, text: str) -> str:
    return f"{text} (development data)" if task.is_development else text
