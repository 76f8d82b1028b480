"""The index alone, for Python and for the `spei` command."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from mlp_research.data.frames import as_source
from mlp_research.data.table import MAX_BYTES
from mlp_research.errors import UserError

from .gridded import index_grid
from .index import Index, cut_to_record, describe_record
from .reading.grid_files import GridFile, find_grids, grid_files
from .reading.grids import WeatherGrid
from .reading.months import as_dates
from .reading.netcdf import is_xarray
from .reading.records import Record
from .reading.stations import read_records, with_latitudes
from .spec import Reading
from .trends import station_trends

if TYPE_CHECKING:
    import xarray

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | xarray.Dataset | xarray.DataArray"


def spei(
    data: "Data | list[Data]",
    *,
    scales: int | Sequence[int] = (1, 3, 6, 12),
    calibrate_from: int | None = None,
    calibrate_until: int | None = None,
    with_pet: bool = False,
    trends: bool = False,
    **options: Any,
) -> "pd.DataFrame | xarray.Dataset":
    """SPEI, or SPI with `index="spi"`, from a file, a DataFrame or a Dataset, or a list of them.

    Args:
        data: Monthly or daily records of stations, or a grid.
        scales: The numbers of months to sum.
        calibrate_from: The first year of the calibration; the record's first if not given.
        calibrate_until: Its last year, inclusive.
        with_pet: Whether to give the potential evapotranspiration too, in mm.
        trends: Whether to give each site's Sen's slope and Mann-Kendall test instead of its index.
        options: The keys of a study's `[data]` that say how to read it, such as `latitude`.

    Gives a row for every month: `station` if there are several, `date`, and `spei_<scale>` for
    each scale. A value is NaN if its window holds a gap or begins before the record.
    `attrs["notes"]` gives each station's mean annual rain and PET, and what was unusual.
    Of xarray's data it gives a Dataset with the same coordinates, and a variable for each scale.

    >>> months = pd.date_range("1981-01", "2020-12", freq="MS")
    >>> rain = pd.DataFrame({"rain": np.random.default_rng(0).gamma(2, 30, 480)}, months)
    >>> spei(rain, index="spi", scales=[3, 12]).count().to_dict()
    {'date': 480, 'spi_3': 478, 'spi_12': 469}
    """
    period = {"calibrate_from": calibrate_from, "calibrate_until": calibrate_until}
    reading = parse_options(options | period | {"scales": scales})
    given = data if isinstance(data, list | tuple) else [data]
    tables = [table.to_frame() if isinstance(table, pd.Series) else table for table in given]
    sources = [table if is_xarray(table) else as_source(table) for table in tables]
    if any(map(is_xarray, sources)):
        with grid_files(sources) as files:
            return _of_grid(only_grid(files, sources, reading), with_pet, trends)
    records = with_latitudes(read_records(sources, reading), reading)
    frames, notes = station_indices(records, reading, with_pet)
    result = trends_of(frames) if trends else as_table(frames)
    result.attrs["notes"] = notes
    return result


def parse_options(options: Mapping[str, Any]) -> Reading:
    """None stands for a default, and NumPy's numbers for Python's."""
    given = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in options.items()
        if value is not None
    }
    return Reading.parse(given | {"scales": np.ravel(options["scales"]).tolist()})


def station_indices(
    records: Sequence[Record], reading: Reading, with_pet: bool
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each station's indices by date, and the notes on all."""
    frames, notes = {}, []
    for record in records:
        spec, remarks = cut_to_record(reading, record.months, record.station)
        every_month, columns = np.ones(len(record.months), bool), {}
        for scale in spec.scales:
            index = Index.fit(record, spec, scale, every_month, "Use a longer record.")
            columns[f"{spec.index}_{scale}"] = index.series(record)
        if with_pet and spec.index == "spei":
            columns["pet"] = index.evaporation(record)
        dates = pd.Index(as_dates(record.months), name="date")
        frames[record.station] = pd.DataFrame(columns, dates)
        notes += [*remarks, *describe_record(record)]
    return frames, list(dict.fromkeys(notes))


def as_table(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(frames, names=["station"]).reset_index()
    return table if len(frames) > 1 else table.drop(columns="station")


def trends_of(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    series = {(station, name): own[name] for station, own in frames.items() for name in own}
    return station_trends({key: values for key, values in series.items() if key[1] != "pet"})


def only_grid(files: Sequence[GridFile], sources: Sequence[Any], reading: Reading) -> WeatherGrid:
    """The one grid that all the sources make up."""
    for position in sorted(set(range(len(sources))) - {file.source for file in files}):
        name = "A DataFrame" if isinstance(sources[position], pd.DataFrame) else sources[position]
        raise UserError(f"{name} is not a grid, so its index is a table. Write it as CSV.")
    first, *others = find_grids(files, reading, has_predictors=False)
    if others:
        raise UserError(
            f"{first.origin} and {others[0].origin} give precipitation on different cells. Give "
            "one grid at a time."
        )
    return first


def _of_grid(grid: WeatherGrid, with_pet: bool, with_trends: bool) -> "xarray.Dataset":
    from .grid_output import index_contents, trends_contents  # Imports xarray.

    contents = index_contents(grid, with_pet)
    if contents.n_bytes > MAX_BYTES:
        raise UserError(
            f"The index would take {contents.n_bytes / 2**30:,.1f} GiB, and the limit in memory is "
            f"{MAX_BYTES / 2**30:g} GiB. Write it to a file with `mlp-research spei -o spei.nc`."
        )
    outputs = {name: np.empty(v.shape, np.float32) for name, v in contents.variables.items()}
    summary = index_grid(grid, outputs, with_trends)
    if summary.trends is None:
        result = contents.as_dataset().copy(data=outputs)
    else:
        result = trends_contents(grid, summary.trends).as_dataset()
    return result.assign_attrs(notes=summary.notes)
