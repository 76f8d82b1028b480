"""The figure of every model's skill. Its axis is for those that are close to the best."""

import math

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlp_research.reporting.exhibits import COLUMN_WIDTH, PAGE_WIDTH, Figure
from mlp_research.reporting.figures import colours, only_first

from .stored import CASE, DroughtResults
from .tables import case_name

_MAX_PANELS = 24
_FAR_BEHIND = -3.0  # In percent. A model below this gets a number in place of a mark.
_FEW_STATIONS = 10


def skill_figure(stored: DroughtResults) -> Figure:
    scores, models = stored.scores.assign(skill=100 * stored.scores["skill"]), stored.contenders
    scores = scores[(scores["case"] < _MAX_PANELS) & scores["model"].isin(models)]
    n_stations, n_leads = scores["station"].nunique(), scores["lead"].nunique()
    tail = 0.1 if n_stations > _FEW_STATIONS else 0.0
    skill = scores.groupby([*CASE, "model"], sort=False)["skill"]
    ends = {"low": skill.quantile(tail), "mean": skill.mean(), "high": skill.quantile(1 - tail)}
    table = pd.DataFrame(ends).reset_index()
    table["is_near"] = (table["mean"] >= _FAR_BEHIND) | (table["model"] == stored.subject)
    limits = _limits(table)

    cases = table.groupby(CASE, sort=False)
    n_columns = min(n_leads if n_leads > 1 else len(cases), 4)
    n_rows = math.ceil(len(cases) / n_columns)
    width = COLUMN_WIDTH if n_columns == 1 else PAGE_WIDTH
    size = width, 0.4 + n_rows * (0.45 + 0.135 * len(models))
    drawing = matplotlib.figure.Figure(size, layout="constrained")
    grid = drawing.subplots(n_rows, n_columns, squeeze=False, sharey=True)
    for ax, ((index, lead), rows) in zip(grid.flat, cases, strict=False):
        rows = rows.set_index("model").loc[models]
        _draw(ax, rows.assign(colour=colours(stored.results.manifest)), limits)
        ax.set_title(case_name(index, lead))
    for ax in grid.flat[len(cases) :]:
        ax.set_axis_off()
    grid[0, 0].set_yticks(range(len(models)), models)
    grid[0, 0].set_ylim(len(models) - 0.4, -0.6)
    label = "RMSE below the known window's (%)"
    is_development = any(task.is_development for task in stored.results.manifest.tasks)
    drawing.supxlabel(f"{label}, with development data" if is_development else label, size=8)

    caption = "Right of 0 is better than the known window."
    if n_stations > 1:
        span = "the 10th to the 90th percentile" if tail else "the worst to the best"
        caption += f" A dot is the mean over stations, and its line runs from {span}."
    if not table["is_near"].all():
        caption += " A model that is far behind has its mean written at the left."
    caption += only_first(_MAX_PANELS, stored.tasks["case"].nunique(), "panels")
    return Figure("skill", "Skill by scale and lead", caption, drawing, True)


def _limits(table: pd.DataFrame) -> tuple[float, float]:
    """Room for 0, the near models' means and their best stations. Their worst may run off."""
    near = table[table["is_near"]]
    left = np.nanmin([0, near["mean"].min(), max(near["low"].min(), 2 * _FAR_BEHIND)])
    right = np.nanmax([1, near["high"].max(), near["mean"].max()])
    margin = 0.04 * (right - left)
    room_for_numbers = 0 if table["is_near"].all() else 0.35 * right
    return min(left - margin, -room_for_numbers), right + margin


def _draw(ax: Axes, rows: pd.DataFrame, limits: tuple[float, float]) -> None:
    ax.axvline(0, color="0.3", linewidth=0.8)
    for place, row in enumerate(rows.itertuples()):
        if row.is_near:
            ax.plot([row.low, row.high], [place, place], color=row.colour, linewidth=1)
            ax.plot(row.mean, place, "o", ms=4, color=row.colour)
        elif np.isfinite(row.mean):
            text = f"\N{LEFTWARDS ARROW} \N{MINUS SIGN}{-row.mean:.0f}%"
            where = ax.get_yaxis_transform()
            ax.text(0.01, place, text, transform=where, va="center", size=6.5, color="0.35")
    ax.set_xlim(limits)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", alpha=0.3)
