"""The report's maps and charts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.patches import Polygon
from matplotlib.ticker import EngFormatter

from mlp_research.reporting.exhibits import Figure
from mlp_research.reporting.figures import colours, panels

from ..calibration import without_diagonal
from ..validation import ERRORS
from .cartography import class_maps, potential_maps
from .stored import LandUseResults


def validation_figures(stored: LandUseResults) -> Iterator[Figure]:
    *_, start, year = stored.years
    errors = {model: stored.path(f"maps/errors/{model}_{year}.tif") for model in stored.validations}
    yield Figure(
        "errors",
        "Where each model was right and wrong",
        f"Simulated against observed change from {start} to {year}.",
        class_maps(errors, ERRORS),
    )
    maps = {"observed map": stored.path(f"maps/observed/{year}.tif")}
    maps |= {model: stored.path(f"maps/{model}_{year}.tif") for model in stored.validations}
    caption = f"Each simulation starts from the map of {start}, and never saw that of {year}."
    yield Figure("simulated", f"Maps of {year}", caption, class_maps(maps, stored.findings.legend))
    yield _curves(stored)


def projection_figures(stored: LandUseResults) -> Iterator[Figure]:
    *_, before, now = stored.years
    legend = stored.findings.legend
    first, last = stored.findings.stages["projection"].calibrated or (before, now)
    present = stored.path(f"maps/observed/{now}.tif")
    for model, by_year in stored.projections.items():
        suffix = f"_{model}" if len(stored.projections) > 1 else ""
        maps = {f"{now}, observed": present}
        maps |= {str(year): stored.path(f"maps/{model}_{year}.tif") for year in by_year}
        caption = (
            f"Recalibrated on {first} to {last}. It shows what follows if the demand and the "
            "pattern of that interval go on."
        )
        title = f"Projection by {model}"
        yield Figure(f"projection{suffix}", title, caption, class_maps(maps, legend))
        paths = {
            f"To {name}": stored.results.file(stored.task, f"maps/potentials/{model}_to_{code}.tif")
            for code, name in zip(legend.codes, legend.names, strict=True)
        }
        yield Figure(
            f"potentials{suffix}",
            f"Transition potentials by {model}",
            f"Each cell's chance to become the class within {last - first} years of "
            f"{now}, before any incentive. Cells already of that class are grey, and those outside "
            "the map are white.",
            potential_maps(
                {title: path for title, path in paths.items() if path.exists()}, present
            ),
        )


def change_figures(stored: LandUseResults) -> Iterator[Figure]:
    maps = {str(year): stored.path(f"maps/observed/{year}.tif") for year in stored.years}
    caption = "As they were read, on the grid of the first."
    yield Figure("observed", "Observed maps", caption, class_maps(maps, stored.findings.legend))
    yield _gains_and_losses(stored)
    for interval in stored.findings.intervals:
        first, last = interval.years
        path = stored.path(f"maps/change/{first}_{last}.tif")
        yield Figure(
            f"change_{first}_{last}",
            f"Change from {first} to {last}",
            "Transitions are listed from the largest down.",
            class_maps({"": path}, interval.legend),
        )


def _gains_and_losses(stored: LandUseResults) -> Figure:
    legend, intervals = stored.findings.legend, stored.findings.intervals
    drawing, axes = panels(len(intervals), 1.0 + 0.2 * len(legend))
    tables = [without_diagonal(np.array(interval.hectares)) for interval in intervals]
    most, places = max(np.sum(tables, axis).max() for axis in (1, 2)), range(len(legend))
    for ax, interval, changes in zip(axes, intervals, tables, strict=True):
        ax.barh(places, changes.sum(axis=0), color=legend.colours)
        ax.barh(places, -changes.sum(axis=1), color=legend.colours, alpha=0.5)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_yticks(places, [name[:34] for name in legend.names])
        ax.set(title="{} to {}".format(*interval.years), xlabel="Hectares")
        ax.invert_yaxis()
        ax.set_xlim(-1.05 * most, 1.05 * most)
        ax.locator_params("x", nbins=4)
    caption = "Each class's losses lie to the left, and its gains to the right."
    return Figure("gains_losses", "Gains and losses", caption, drawing)


def _curves(stored: LandUseResults) -> Figure:
    drawing, (roc, toc, coarse) = panels(3, 2.6)
    colour = colours(stored.results.manifest)
    for model, details in stored.validations.items():
        false_alarms, hits = np.array(details.curve).T
        stayed, changed = max(false_alarms[-1], 1), max(hits[-1], 1)
        style: dict[str, Any] = {"color": colour[model], "linewidth": 1.2}
        roc.plot(false_alarms / stayed, hits / changed, label=model, **style)
        toc.plot(false_alarms + hits, hits, **style)
        coarse.plot(list(details.resolutions), list(details.resolutions.values()), **style)
    corners = [(0, 0), (changed, changed), (stayed + changed, changed), (stayed, 0)]
    toc.add_patch(Polygon(corners, facecolor="0.95", edgecolor="0.7", linewidth=0.6, zorder=0))
    roc.set(title="ROC", xlabel="False alarm rate", ylabel="Hit rate")
    toc.set(title="TOC", xlabel="Hits and false alarms, cells", ylabel="Hits, cells")
    for axis in (toc.xaxis, toc.yaxis):
        axis.set_major_formatter(EngFormatter(sep=""))
    coarse.set(title="Agreement", xlabel="Side of a square, cells", xscale="log")
    coarse.xaxis.set_major_formatter("{x:g}")
    drawing.legend(roc.lines, list(stored.validations), loc="outside lower center", ncols=6)
    caption = (
        "ROC and TOC judge the potential for any change, on the cells able to change: those that "
        "are not protected, of classes that lost land in calibration. The parallelogram bounds "
        "every possible TOC. On the right, classes may be swapped within ever larger squares."
    )
    return Figure("curves", "ROC, TOC and coarser resolutions", caption, drawing)
