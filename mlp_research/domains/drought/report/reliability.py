"""Whether a drought that is given a chance of 30% comes three times in ten."""

import matplotlib.figure
import numpy as np
import pandas as pd

from mlp_research.reporting.exhibits import PAGE_WIDTH, Figure, ReportTable
from mlp_research.reporting.figures import COLOURS, only_first, shared_legend

from ..uncertainty import CLASSES
from .stored import DroughtResults
from .tables import shown_table

_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_LEAST_FORECASTS = 20


def reliability(forecasts: pd.DataFrame) -> pd.DataFrame:
    """For each class or worse, model, lead and bin, the mean chance and the observed frequency."""
    tables, chance = [], 1 - forecasts["p_none"]
    for name, limit in CLASSES.items():
        rows = forecasts[["model", "lead"]].assign(
            bin_from=_EDGES[np.digitize(chance, _EDGES[1:])],
            chance=chance,
            came=forecasts["observed"] <= limit,
        )
        bins = rows.groupby(["model", "lead", "bin_from"]).agg(
            forecasts=("came", "size"), probability=("chance", "mean"), frequency=("came", "mean")
        )
        tables.append(bins.reset_index().assign(**{"class": name}))
        chance = chance - forecasts[f"p_{name}"]
    table = pd.concat(tables, ignore_index=True)
    return table[["class", *table.columns.drop("class")]]


def reliability_exhibits(stored: DroughtResults) -> tuple[Figure, ReportTable]:
    data = reliability(stored.forecasts)
    bins = data[data["model"] == stored.subject].drop(columns="model")
    caption = (
        f"The points of the reliability diagram of {stored.subject}. The CSV file has every model."
    )
    table = ReportTable("reliability", "Reliability by bin", caption, data, shown_table(bins), 12)
    return _diagram(bins, stored.subject), table


def _diagram(bins: pd.DataFrame, model: str) -> Figure:
    drawing = matplotlib.figure.Figure((PAGE_WIDTH, 3.2), layout="constrained")
    grid = drawing.subplots(2, len(CLASSES), sharex=True, sharey="row", height_ratios=[3, 1])
    leads = sorted(set(bins["lead"]))
    for (ax, counts), name in zip(grid.T, CLASSES, strict=True):
        ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        for lead, colour in zip(leads, COLOURS, strict=False):
            rows = bins[(bins["class"] == name) & (bins["lead"] == lead)]
            sure = rows[rows["forecasts"] >= _LEAST_FORECASTS]
            ax.plot(sure["probability"], sure["frequency"], ".-", c=colour, label=f"Lead {lead}")
            counts.plot(rows["probability"], rows["forecasts"], ".-", c=colour, ms=3, lw=0.7)
        title = name.capitalize() if name == list(CLASSES)[-1] else f"{name.capitalize()} or worse"
        ax.set(title=title, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        counts.set(xlabel="Forecast probability", yscale="log")
    counts.yaxis.set_major_formatter("{x:,.0f}")
    counts.minorticks_off()
    grid[0, 0].set_ylabel("Observed frequency")
    grid[1, 0].set_ylabel("Forecasts")
    shared_legend(drawing, list(grid[0]))
    caption = (
        f"How often a drought came, against the probability that {model} gave it, over all "
        "stations and scales. A point above the diagonal is a drought that came more often than "
        f"forecast. A bin needs {_LEAST_FORECASTS} forecasts to be drawn, and those of one month "
        f"are not independent.{only_first(len(COLOURS), len(leads), 'leads')}"
    )
    return Figure("reliability", "Reliability of the drought classes", caption, drawing, True)
