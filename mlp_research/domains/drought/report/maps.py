"""Maps of a value at stations or in the cells of a grid."""

import math

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from mlp_research.analysis.metrics import Array
from mlp_research.reporting.exhibits import PAGE_WIDTH, Figure

_COLOURS = "BrBG"  # Brown to green, from ColorBrewer's schemes that are safe for colour blindness.
_BACKGROUND = "0.8"  # Tells a cell without a value from one near 0.
_LEAST_COVER = 0.1  # Sites that fill less of their lattice are stations with rounded coordinates.
_MAX_OUTLINED = 500


def site_maps(
    values: pd.DataFrame,
    name: str,
    title: str,
    caption: str,
    label: str,
    limit: float | None = None,
    has_scores: bool = False,
) -> Figure:
    """A map for each `panel` of `values`, which also has `latitude`, `longitude` and `value`.

    Colours run from brown at `-limit` to green at `limit`, which by default is the size that 98%
    of the values stay within. `label` names the colour bar. A column `marked` puts a dot on sites.
    """
    values = values.dropna(subset=["latitude", "longitude"])
    values = values.assign(longitude=_unbroken(values["longitude"].to_numpy(float)))
    limit = limit or float(np.nan_to_num(values["value"].abs().quantile(0.98))) or 1.0
    colours = ScalarMappable(Normalize(-limit, limit), _COLOURS)
    lattice = _lattice(values)
    west, east, south, north = _extent(values, lattice)
    # A degree of longitude shrinks towards the poles.
    aspect = 1 / max(math.cos(math.radians((south + north) / 2)), 0.2)
    shape = aspect * (north - south) / (east - west)
    by_panel = values.groupby("panel", sort=False)
    drawing, axes = _panels(len(by_panel), shape)
    for ax, (panel, sites) in zip(axes, by_panel, strict=True):
        # The side of a site's share of the map, in points.
        side = 72 * drawing.get_figwidth() / ax.get_gridspec().ncols  # type: ignore[union-attr]
        side *= 0.75 * min(math.sqrt(shape), 1) / math.sqrt(len(sites))
        if lattice:
            _draw_cells(ax, sites, lattice, colours)
        else:
            _draw_points(ax, sites, side, colours)
        if "marked" in sites:
            marked, size = sites[sites["marked"].astype(bool)], min(0.3 * side, 2) ** 2
            # Black would vanish on the darkest colours.
            inks = np.where(marked["value"].abs() > 0.6 * limit, "white", "black")
            ax.scatter(marked["longitude"], marked["latitude"], size, inks, lw=0, rasterized=True)
        ax.set(xlim=(west, east), ylim=(south, north), aspect=aspect, title=str(panel))
        ax.xaxis.set_major_formatter(lambda x, _: _degrees(180 - (180 - x) % 360, "EW"))
        ax.yaxis.set_major_formatter(lambda y, _: _degrees(y, "NS"))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 3, 5, 10]))
        ax.spines[:].set_visible(True)
    is_below, is_above = values["value"].min() < -limit, values["value"].max() > limit
    ends = [["neither", "max"], ["min", "both"]][int(is_below)][int(is_above)]
    drawing.colorbar(colours, ax=axes, label=label, extend=ends, shrink=0.8, aspect=25)
    return Figure(name, title, caption, drawing, has_scores)


def _panels(count: int, shape: float) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """`shape` is a map's height over its width."""
    n_columns = min(count, 2 if count == 4 or shape < 0.55 else 3)
    n_rows = math.ceil(count / n_columns)
    width = 5.0 if count == 1 else PAGE_WIDTH
    height = 0.5 + np.clip(shape * ((width - 0.9) / n_columns - 0.5), 0.8, 3.5)
    drawing = matplotlib.figure.Figure((width, height * n_rows), layout="compressed")
    return drawing, [drawing.add_subplot(n_rows, n_columns, i + 1) for i in range(count)]


def _draw_cells(
    ax: Axes, sites: pd.DataFrame, lattice: tuple[Array, Array], colours: ScalarMappable
) -> None:
    x_edges, y_edges = lattice
    cells = np.full((len(y_edges) - 1, len(x_edges) - 1), np.nan)
    rows = y_edges.searchsorted(sites["latitude"]) - 1
    cells[rows, x_edges.searchsorted(sites["longitude"]) - 1] = sites["value"]
    ax.set_facecolor(_BACKGROUND)
    low, high = colours.get_clim()
    ax.pcolormesh(x_edges, y_edges, cells, cmap=_COLOURS, vmin=low, vmax=high, rasterized=True)


def _draw_points(ax: Axes, sites: pd.DataFrame, side: float, colours: ScalarMappable) -> None:
    sites, is_few = sites.dropna(subset="value"), len(sites) <= _MAX_OUTLINED
    ax.set_facecolor("white" if is_few else _BACKGROUND)
    ax.scatter(
        sites["longitude"],
        sites["latitude"],
        min(0.7 * side, 7) ** 2 if is_few else (1.15 * side) ** 2,
        colours.to_rgba(sites["value"].to_numpy()),
        edgecolors="0.3",
        linewidths=0.4 if is_few else 0,
        rasterized=not is_few,
    )


def _unbroken(longitudes: Array) -> Array:
    """From -180 to 180, or from 0 to 360 for a region across the date line."""
    about_0, about_180 = (longitudes + 180) % 360 - 180, longitudes % 360
    return about_180 if np.ptp(about_180) < np.ptp(about_0) - 20 else about_0


def _lattice(values: pd.DataFrame) -> tuple[Array, Array] | None:
    """The edges of the cells in longitude and latitude, if the sites lie on a regular grid."""
    sites = values[["longitude", "latitude"]].round(4).drop_duplicates()
    x, y = (np.unique(sites[name]) for name in sites)
    if min(len(x), len(y)) < 2 or max(len(x), len(y)) == len(sites):
        return None
    edges = []
    for centres in x, y:
        step = np.diff(centres).min()
        jumps = np.diff(centres) / step
        if np.abs(jumps - jumps.round()).max() > 0.1 or jumps.sum() > len(sites) / _LEAST_COVER:
            return None
        positions = np.append(0, jumps.round().cumsum())
        filled = np.interp(np.arange(positions[-1] + 1), positions, centres)
        edges.append(np.append(filled - step / 2, filled[-1] + step / 2))
    n_cells = (len(edges[0]) - 1) * (len(edges[1]) - 1)
    return (edges[0], edges[1]) if len(sites) >= _LEAST_COVER * n_cells else None


def _extent(values: pd.DataFrame, lattice: tuple[Array, Array] | None) -> Array:
    """West, east, south and north."""
    if lattice:
        return np.concatenate([edges[[0, -1]] for edges in lattice])
    ends = values[["longitude", "latitude"]].agg(["min", "max"]).to_numpy().T
    spans = np.ptp(ends, axis=1)
    # Sites along one line still get a map of some breadth.
    margins = np.maximum(0.06 * spans.max() or 0.5, (0.4 * spans.max() - spans) / 2)
    return (ends + margins[:, None] * [-1, 1]).ravel()


def _degrees(angle: float, sides: str) -> str:
    angle = round(angle, 6)
    side = "" if angle in (0, 180) else sides[int(angle < 0)]
    return f"{abs(angle):g}°{side}"
