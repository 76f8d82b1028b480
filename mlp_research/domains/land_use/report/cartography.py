"""Drawing stored GeoTIFFs as maps, with a legend and a scale."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import rasterio
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from rasterio.transform import array_bounds

from mlp_research.reporting.exhibits import PAGE_WIDTH

from ..grid import Grid
from ..reading.legend import Legend
from ..reading.rasters import opened

_MAX_PANELS = 12
_MAX_ENTRIES = 44
_PIXELS = 900

_Sheet = tuple[Axes, np.ma.MaskedArray, tuple[float, float, float, float]]


def class_maps(paths: Mapping[str, Path], legend: Legend) -> matplotlib.figure.Figure:
    """A panel for each title in `paths`."""
    entries = list(zip(legend.names, legend.colours, strict=True))[:_MAX_ENTRIES]
    drawing, sheets = _sheets(paths, 0.2 * math.ceil(len(entries) / 4))
    colours = np.zeros((2**16, 4), np.uint8)
    colours[legend.codes] = 255 * to_rgba_array(legend.colours)
    for ax, values, extent in sheets:
        ax.imshow(colours[values.data], extent=extent, interpolation="nearest")
    patches = [Patch(facecolor=colour, label=name[:34]) for name, colour in entries]
    labels = [str(patch.get_label()) for patch in patches]
    drawing.legend(patches, labels, loc="outside lower center", ncols=5 if len(labels) == 5 else 4)
    return drawing


def potential_maps(paths: Mapping[str, Path], land: Path) -> matplotlib.figure.Figure:
    """Where a potential is empty, the cells that the class map `land` has are grey."""
    drawing, sheets = _sheets(paths, 0.6)
    mapped = _thinned(land)[0]
    for ax, values, extent in sheets:
        ax.imshow(mapped, ListedColormap(["0.75"]), extent=extent, interpolation="nearest")
        norm = PowerNorm(0.5, 0, 1)  # Most potentials are small.
        image = ax.imshow(values, extent=extent, norm=norm, interpolation="nearest")
    axes, ticks = [ax for ax, _, _ in sheets], [0, 0.01, 0.05, 0.1, 0.25, 0.5, 1]
    drawing.colorbar(
        image, ax=axes, location="bottom", shrink=0.5, aspect=35, ticks=ticks, format="%g"
    )
    return drawing


def _sheets(
    paths: Mapping[str, Path], footer: float
) -> tuple[matplotlib.figure.Figure, list[_Sheet]]:
    """The figure, and each panel with its thinned values and its extent in kilometres."""
    read = {title: _thinned(path) for title, path in list(paths.items())[:_MAX_PANELS]}
    grid = next(iter(read.values()))[1]
    height, width = np.array(grid.shape) * grid.spacing / 1000
    n_rows = math.ceil(len(read) / (4 if height > 1.2 * width else 3))
    n_columns = math.ceil(len(read) / n_rows)
    tall = min(PAGE_WIDTH / n_columns * height / width, 4.0) * 1.08 + 0.4
    drawing = matplotlib.figure.Figure(
        (PAGE_WIDTH, n_rows * tall + footer + 0.1), layout="constrained"
    )
    sheets: list[_Sheet] = []
    for i, (title, (values, _)) in enumerate(read.items()):
        ax = drawing.add_subplot(n_rows, n_columns, i + 1)
        ax.set(title=title[:40], xlim=(0, width), ylim=(-0.08 * height, height))
        _frame(ax, grid, (width, height), i % n_columns == 0, i + n_columns >= len(read))
        _scale_bar(ax, width, -0.04 * height, bool(grid.crs))
        sheets.append((ax, values, (0, width, 0, height)))
    return drawing, sheets


def _thinned(path: Path) -> tuple[np.ma.MaskedArray, Grid]:
    """With north up and east to the right."""
    # The run may be someone else's. Other formats, overviews and sidecars can name any file.
    alone = rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED="NO")
    with alone, opened(path.resolve(), driver="GTiff", OVERVIEW_LEVEL="NONE") as file:
        step = math.ceil(max(file.shape) / _PIXELS)
        shape = tuple(math.ceil(side / step) for side in file.shape)
        values = file.read(1, out_shape=shape, masked=True)
        grid = Grid(file.shape, file.transform, file.crs)
    is_upside_down = grid.transform.e > 0 and not grid.transform.is_identity
    return values[:: -1 if is_upside_down else 1, :: -1 if grid.transform.a < 0 else 1], grid


def _frame(
    ax: Axes, grid: Grid, sides: tuple[float, float], is_leftmost: bool, is_lowest: bool
) -> None:
    """Coordinates along the outer panels, and a north arrow."""
    if not grid.crs:
        ax.set_axis_off()
        return
    corners = np.reshape(array_bounds(*grid.shape, grid.transform), (2, 2))
    axes = zip(
        [ax.xaxis, ax.yaxis],
        np.sort(corners, axis=0).T,
        sides,
        [is_lowest, is_leftmost],
        strict=True,
    )
    for axis, (low, high), side, is_labelled in axes:
        ticks = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = ticks[(ticks >= low) & (ticks <= high)]
        labels = [f"{x:g}°" if grid.crs.is_geographic else f"{x:,.0f}" for x in ticks]
        axis.set_ticks(
            (ticks - low) / (high - low) * side, labels if is_labelled else [""] * len(ticks)
        )
    ax.tick_params(labelsize=6, length=2, color="0.5")
    ax.tick_params("y", labelrotation=90)
    for label in ax.get_yticklabels():
        label.set_verticalalignment("center")
    ax.spines[:].set(visible=True, color="0.7", linewidth=0.5)
    arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8}
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
    ax.annotate("N", (0.93, 0.99), (0, -20), ha="center", size=7, arrowprops=arrow, **place)


def _scale_bar(ax: Axes, width: float, level: float, has_crs: bool) -> None:
    power = 10 ** math.floor(math.log10(width / 3))
    length = max(size * power for size in (1, 2, 5) if size * power <= width / 2.99)
    label = f"{length:g} km" if length >= 1 else f"{1000 * length:g} m"
    start = width / 30
    ax.plot([start, start + length], [level] * 2, color="black", linewidth=2, solid_capstyle="butt")
    text = label if has_crs else f"{1000 * length:g} units"
    ax.text(start + length + width / 50, level, text, va="center", size=7)
