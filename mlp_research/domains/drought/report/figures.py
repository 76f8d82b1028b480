"""A drought report's figures."""

from collections.abc import Iterator
from dataclasses import replace

import matplotlib.figure
import pandas as pd

from mlp_research.reporting.exhibits import PAGE_WIDTH, Figure
from mlp_research.reporting.figures import colours, only_first, training_figures
from mlp_research.reporting.regression_figures import regression_figures
from mlp_research.reporting.report import Report
from mlp_research.wording import counted, shortened

from ..index import CLIP
from .events import drought_events
from .stored import DroughtResults
from .tables import calibration_words, interval_name, reference_period

_MAX_STRIPS = 8
_MAX_FORECASTS = 6
_MONTHS_SHOWN = 120
_SHADES = {"moderate": "#F3D08A", "severe": "#E69F00", "extreme": "#A63603"}
_LIMITS = (-CLIP - 0.2, CLIP + 0.2)


def forecast_figure(stored: DroughtResults) -> Figure:
    model, tasks = stored.subject, _first_tasks(stored)
    colour = colours(stored.results.manifest)[model]
    drawing = matplotlib.figure.Figure((PAGE_WIDTH, 0.6 + 1.3 * len(tasks)), layout="constrained")
    grid = drawing.subplots(len(tasks), 2, squeeze=False, sharey=True, width_ratios=[4.5, 1])
    forecasts, scores = stored.forecasts, stored.scores.set_index(["task", "model"])
    forecasts = forecasts[forecasts["task"].isin(tasks["task"]) & (forecasts["model"] == model)]
    for (strip, square), task in zip(grid, tasks.itertuples(), strict=True):
        rows = forecasts[forecasts["task"] == task.task]
        late = rows.set_index("date").asfreq("MS").tail(_MONTHS_SHOWN)
        band = f"{interval_name(stored)} interval"
        strip.fill_between(
            late.index, late["low"], late["high"], color=colour, alpha=0.2, lw=0, label=band
        )
        strip.plot(late.index, late["observed"], color="black", linewidth=0.9, label="Observed")
        strip.plot(
            late.index, late["predicted"], color=colour, lw=1.1, label=f"Forecast by {model}"
        )
        strip.set(ylabel=task.target, ylim=_LIMITS, xmargin=0.01)
        ahead = f"lead {task.lead} ({counted(task.lead, 'month')} ahead)"
        strip.set_title(f"{shortened(task.station, 40)}: {task.index}, {ahead}", loc="left")
        square.plot(_LIMITS, _LIMITS, color="0.5", linewidth=0.8)
        square.plot(rows["predicted"], rows["observed"], ".", ms=3, mew=0, color=colour, alpha=0.5)
        skill = scores.loc[(task.task, model), "skill"]
        square.set(xlim=_LIMITS, ylabel="Observed", title=f"Skill {skill:z.1%}")
    grid[-1, 1].set_xlabel("Forecast")
    drawing.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = (
        f"{tasks['station'].iloc[0]}, the study's first station: up to the last "
        f"{_MONTHS_SHOWN // 12} years of the test period, and all its months on the right. Each "
        "forecast stands at the month that it is for. The index is calibrated on "
        f"{reference_period(stored, 'the training period')}."
    )
    return Figure("forecast_observed", "Forecast against observed", caption, drawing, True)


def _first_tasks(stored: DroughtResults) -> pd.DataFrame:
    """The first station's. If they are many, those at the shortest and the longest lead."""
    tasks = stored.tasks[stored.tasks["station"] == stored.tasks["station"].iloc[0]]
    if len(tasks) > _MAX_FORECASTS:
        tasks = tasks[tasks["lead"].isin(tasks["lead"].agg(["min", "max"]))]
    # Of too many scales, the shortest goes first: its forecast is all but a flat line.
    return tasks.tail(_MAX_FORECASTS)


def index_figure(stored: DroughtResults) -> Figure:
    """Every scale if there is room, else the longest."""
    keys, longest = list(stored.series), stored.tasks["target"].iloc[-1]
    wanted = keys if len(keys) <= _MAX_STRIPS else [key for key in keys if key[1] == longest]
    shown = wanted[:_MAX_STRIPS]
    drawing = matplotlib.figure.Figure((PAGE_WIDTH, 0.6 + 1.1 * len(shown)), layout="constrained")
    axes = drawing.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for ax, (station, name) in zip(axes, shown, strict=True):
        series = stored.series[station, name]
        dates, events = series.index, drought_events(series)
        for label, shade in _SHADES.items():
            of_class = events[events["class"] == label]
            n_begun = of_class["start"].searchsorted(dates, side="right")
            during = n_begun > of_class["end"].searchsorted(dates)
            ax.fill_between(
                dates, series, where=during, interpolate=True, color=shade, lw=0, label=label
            )
        ax.plot(dates, series, color="0.25", linewidth=0.35)
        ax.axhline(0, color="0.25", linewidth=0.5)
        ax.set(ylabel=name, ylim=_LIMITS, xmargin=0.01)
        ax.set_title(station, loc="left")
    drawing.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    caption = f"Each event is shaded by the class of its worst month. {calibration_words(stored)}"
    caption += only_first(_MAX_STRIPS, len(wanted), "stations")
    return Figure("index", "The index and its droughts", caption, drawing)


def usual_figures(report: Report, stored: DroughtResults) -> Iterator[Figure]:
    """For the tasks of the forecast figure, and for the models that they have."""
    results, names = stored.results, set(_first_tasks(stored)["task"])
    tasks = [task for task in results.manifest.tasks if task.name in names]
    figures = regression_figures(replace(report, results=results.of_tasks(tasks)))
    names = {task.pool or task.name for task in tasks}
    few = results.of_tasks(task for task in results.manifest.fitted_tasks if task.name in names)
    yield from (figure for figure in figures if figure.name != "predicted_observed")
    unlike = " A network on lags learns the index and others a correction: do not compare them."
    for figure in training_figures(few):
        is_curves = figure.name == "learning_curves"
        yield replace(figure, caption=figure.caption + unlike) if is_curves else figure
