"""The files that the `spei` command writes: the index, its trends and their maps."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.errors import UserError
from mlp_research.files import open_output
from mlp_research.store.spreadsheet import write_csv

from . import api
from .gridded import index_grid
from .reading.grid_files import cell_names, grid_files
from .reading.grids import WeatherGrid
from .reading.months import as_dates, as_text
from .reading.netcdf import SUFFIXES
from .reading.stations import read_records, with_latitudes
from .spec import Reading

_PICTURES = {".png", ".pdf", ".svg"}
_PLACE = ["latitude", "longitude"]


@dataclass(frozen=True)
class Request:
    index: Path
    with_pet: bool = False
    trends: Path | None = None
    index_map: Path | None = None
    map_month: str | None = None
    trend_map: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return list(filter(None, [self.index, self.trends, self.index_map, self.trend_map]))

    @property
    def needs_trends(self) -> bool:
        return bool(self.trends or self.trend_map)


def write_outputs(
    files: Sequence[Path], reading: Reading, request: Request
) -> tuple[list[str], list[str]]:
    """Gives the notes on the input, and a line for each file that was written."""
    _check(request, files)
    if _is_netcdf(request.index):
        with grid_files(files) as opened:
            notes, size = _write_grid(api.only_grid(opened, files, reading), request)
    else:
        notes, size = _write_stations(files, reading, request)
    first, *others = request.paths
    return notes, [f"Wrote {size} to {first}", *(f"Wrote {path}" for path in others)]


def _check(request: Request, files: Sequence[Path]) -> None:
    """Refuse what can be known before any work."""
    inputs, paths = [file.resolve() for file in files], [p.resolve() for p in request.paths]
    for given, path in zip(request.paths, paths, strict=True):
        if path in inputs:
            raise UserError(f"{given} is the input file. Write the index to another.")
        if paths.count(path) > 1:
            raise UserError(f"{given} is named for two outputs. Give each its own file.")
        if not path.parent.is_dir():
            raise UserError(f"Cannot write {given}: there is no such folder. Choose another place.")
    for path in filter(None, [request.index_map, request.trend_map]):
        if path.suffix.lower() not in _PICTURES:
            raise UserError(f"A map is PNG, PDF or SVG. End the name of {path} with .png.")
    if request.map_month and not request.index_map:
        raise UserError("--map-month needs --map: the file to draw that month in.")
    if request.trends and _is_netcdf(request.trends) and not _is_netcdf(request.index):
        raise UserError(
            "Trends are a grid only if the index is. Write both as .nc, or both as CSV."
        )


def _write_stations(
    files: Sequence[Path], reading: Reading, request: Request
) -> tuple[list[str], str]:
    records = with_latitudes(read_records(files, reading), reading)
    rows = {record.station: (record.latitude, record.longitude) for record in records}
    places = pd.DataFrame.from_dict(rows, "index", float, _PLACE)
    _check_places(request, places.notna().all(axis=1).any(), records[0].place)
    months = np.unique(np.concatenate([record.months for record in records]))
    candidates = _map_months(request, months)
    frames, notes = api.station_indices(records, reading, request.with_pet)
    table = api.as_table(frames)
    write_csv(table, request.index)
    if request.needs_trends:
        trends = api.trends_of(frames)
        if request.trends:
            write_csv(trends, request.trends)
        _draw_trends(trends.join(places, on="station"), request)

    def in_month(position: int) -> pd.DataFrame:
        own = table[table["date"] == as_dates(months[position])]
        names = own.get("station", [records[0].station] * len(own))
        return own.set_axis(names).filter(regex=f"^{reading.index}_").join(places)

    _draw_index(in_month, months, candidates, request)
    return notes, f"{len(table):,} months"


def _write_grid(grid: WeatherGrid, request: Request) -> tuple[list[str], str]:
    from .grid_output import index_contents, trends_contents, writing  # Imports xarray.

    _check_places(request, len(grid.rain.coordinates) == 2, grid.origin)
    candidates = _map_months(request, grid.months)
    tile = tuple(part.stop - part.start for part in grid.tiles()[0])

    def places() -> pd.DataFrame:
        return pd.DataFrame({role: grid.rain.coordinate(role).ravel() for role in _PLACE})

    with writing(index_contents(grid, request.with_pet), request.index, tile) as outputs:
        summary = index_grid(grid, outputs, request.needs_trends)

        def in_month(position: int) -> pd.DataFrame:
            indices = (name for name in outputs if name != "pet")
            return places().assign(**{name: np.ravel(outputs[name][position]) for name in indices})

        _draw_index(in_month, grid.months, candidates, request)
    if summary.trends is not None:
        trends = summary.trends.join(places(), on="cell")
        if request.trends and _is_netcdf(request.trends):
            contents = trends_contents(grid, trends)
            with writing(contents, request.trends, tile) as outputs:
                for name, variable in outputs.items():
                    variable[...] = contents.variables[name].values
        elif request.trends:
            table = trends.drop(columns="cell").assign(station=cell_names(grid)[trends["cell"]])
            first = ["station", *_PLACE, "index"]
            write_csv(table[[*first, *table.columns.drop(first)]], request.trends)
        _draw_trends(trends, request)
    return summary.notes, f"{len(grid.months):,} months of {grid.n_cells:,} cells"


def _check_places(request: Request, has_places: bool, origin: str) -> None:
    if (request.index_map or request.trend_map) and not has_places:
        raise UserError(f"A map needs latitudes and longitudes, and {origin} lacks them.")


def _map_months(request: Request, months: Array) -> Sequence[int]:
    """The positions of the months to try for the map: the one asked for, or the latest first."""
    if request.map_month is None:
        return range(len(months))[::-1]
    found = re.fullmatch(r"(\d{4})-(0?[1-9]|1[0-2])", request.map_month)
    wanted = np.flatnonzero(months == (12 * int(found[1]) + int(found[2]) - 1 if found else -1))
    if not len(wanted):
        raise UserError(
            f"--map-month {request.map_month} is not a month of the record, which runs from "
            f"{as_text(months[0])} to {as_text(months[-1])}."
        )
    return list(wanted)


def _draw_index(
    in_month: Callable[[int], pd.DataFrame],
    months: Array,
    candidates: Sequence[int],
    request: Request,
) -> None:
    if request.index_map:
        for position in candidates:
            values = in_month(position).melt(_PLACE, var_name="index")
            if values["value"].notna().any():
                break
        titles = values["index"].map(_title) + f", {as_text(months[position])}"
        _draw(values.assign(panel=titles), request.index_map, "Index (below 0 is dry)", 3)


def _draw_trends(trends: pd.DataFrame, request: Request) -> None:
    if request.trend_map:
        from mlp_research.analysis.significance import LEVEL  # Imports SciPy's functions.

        values = trends[_PLACE].assign(
            panel=trends["index"].map(_title),
            value=trends["slope"],
            marked=trends["p_adjusted"] < LEVEL,
        )
        _draw(values, request.trend_map, "Sen's slope a decade\nDots: adjusted p < 0.05", None)


def _draw(values: pd.DataFrame, path: Path, label: str, limit: float | None) -> None:
    from mlp_research.reporting.exhibits import DPI, figure_style

    from .report.maps import site_maps  # Imports matplotlib.

    with figure_style(), open_output(path) as file:
        drawing = site_maps(values, path.stem, "", "", label, limit).drawing
        drawing.savefig(file, format=path.suffix[1:].lower(), dpi=DPI, bbox_inches="tight")


def _title(name: str) -> str:
    return name.upper().replace("_", "-")


def _is_netcdf(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES
