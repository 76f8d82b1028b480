"""Reading stations' records and their predictors from files or DataFrames."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.numbers import is_unit
from mlp_research.data.readers import table_from_frame
from mlp_research.data.summaries import without_summaries
from mlp_research.data.table import Table
from mlp_research.errors import UserError, suggest

from ..spec import Reading, setting
from . import formats, units
from .columns import find_column, how_to_name, without_roles
from .grid_files import cell_records, find_grids, grid_files
from .months import by_month, has_days, read_times
from .quantities import check_climate, check_hemisphere, read_weather, sunshine_a_day, unplaced
from .records import ESTIMABLE, PREDICTOR, Record, cell_name, station_name


def read_records(
    sources: Sequence[Path | pd.DataFrame], reading: Reading, predictors: pd.DataFrame | None = None
) -> list[Record]:
    """Each station of some tables, and each cell of any grids.

    Without `predictors`, any that are wanted are their columns.
    """
    with grid_files(sources) as files:
        grids = find_grids(files, reading, predictors is None) if files else []
        records = [record for grid in grids for record in cell_records(grid)]
    gridded = {file.source for file in files}
    records += [
        replace(record, sources=[position])
        for position, source in enumerate(sources)
        if position not in gridded
        for record in _read(source, reading, len(sources) > 1, predictors is None)
    ]
    if reading.index == "spei":
        records = _paired(records)
    if predictors is not None:
        records = [replace(record, values=record.values.join(predictors)) for record in records]
    return [record for record in records if "precipitation" in record.values]


def read_predictors(path: Path, reading: Reading) -> pd.DataFrame:
    """Monthly series that all stations share, such as climate indices."""
    # The columns, sheet and header that were named are the station files'.
    reading = reading.model_copy(update={"columns": {}, "sheet": None, "header_row": None})
    table, _ = formats.read_station_file(path, reading)
    cells = Cells(formats.with_a_row_a_month(table, reading, reading.predictors[0]), False)
    values = _predictor_columns(cells, reading)
    return by_month(values, read_times(cells, reading), str(path), reading)[0].drop(columns="row")


def _read(
    source: Path | pd.DataFrame, reading: Reading, is_one_of_several: bool, has_predictors: bool
) -> Iterator[Record]:
    cells, name = _open(source, reading)
    table = cells.table
    times, weather = read_times(cells, reading), read_weather(cells, reading, is_one_of_several)
    values = weather.values
    if has_predictors and "precipitation" in values:
        values = values.join(_predictor_columns(cells, reading))
    latitudes, longitudes = _latitudes(cells, reading), _longitudes(cells, reading)
    elevations = _elevations(cells, reading) if "wind" in values else None
    stations = _cells_of_grid(cells, reading, times, latitudes)
    if stations is None:
        stations = _stations(cells, reading, name)
    else:  # Cells at sea have no values.
        needed = weather.values.drop(columns=list(ESTIMABLE), errors="ignore")
        values = values[needed.notna().groupby(stations).transform("any").all(axis=1)]
    groups = values.groupby(stations, sort=False)
    for station, rows in groups if len(values.columns) else []:
        place = f"{table.origin}, station {station}" if len(groups) > 1 else table.origin
        months, n_completed = by_month(rows, times.loc[rows.index], place, reading, weather.rates)
        if "sunshine" in months and not has_days(times.loc[rows.index]):
            hours = months["sunshine"].to_numpy()
            months["sunshine"] = sunshine_a_day(hours, months.index.to_numpy())
        check_climate(months, place, reading, weather.is_unit_known)
        completed = (
            f"{station}: {n_completed} months lack up to {reading.missing_days} days, which count "
            f"as their month's mean. {setting('missing_days')} sets that limit."
        )
        yield Record(
            station_name(station),
            place,
            _coordinate(latitudes[rows.index], table, "latitude"),
            months,
            notes=[*cells.notes(), completed] if n_completed else cells.notes(),
            longitude=_coordinate(longitudes[rows.index], table, "longitude"),
            elevation=None
            if elevations is None
            else _coordinate(elevations[rows.index], table, "elevation"),
        )


def _coordinate(column: pd.Series, table: Table, role: str) -> float | None:
    """A station's latest in its column, or else the one above the header."""
    given = column.dropna()
    return float(given.iloc[-1]) if len(given) else formats.stated_coordinate(table.preamble, role)


def _paired(records: list[Record]) -> list[Record]:
    """Each record of rain alone joined with its station's temperature or PET from other files."""
    rains = [r for r in records if not set(r.values) & {"pet", "tmean", "tmax"}]
    others = [r for r in records if "precipitation" not in r.values]
    paired = {}
    for rain in rains:
        name = without_roles(rain.station).casefold()
        partners = [r for r in others if without_roles(r.station).casefold() == name]
        partners = others if len(rains) == len(others) == 1 else partners
        if len(partners) != 1:
            raise UserError(
                f"{rain.place} has no temperature or PET, and {len(partners) or 'none'} of the "
                f"other files give them for the station {rain.station!r}. Name the files or "
                "stations alike, as in oxford_rain.csv and oxford_temp.csv, or set "
                f"{setting('index')} to spi."
            )
        [other] = partners
        is_named_by_file = rain.station != other.station
        paired[rain] = Record(
            without_roles(rain.station) or "station" if is_named_by_file else rain.station,
            rain.place,
            other.latitude if rain.latitude is None else rain.latitude,
            rain.values.join(other.values.drop(columns="row")),
            [*rain.sources, *other.sources],
            [*rain.notes, *other.notes],
            other.longitude if rain.longitude is None else rain.longitude,
            other.elevation,
        )
    if others and not rains:
        raise UserError(
            f"{others[0].place} has no precipitation column. {how_to_name('precipitation')}"
        )
    return [paired.get(record, record) for record in records]


def with_latitudes(records: Sequence[Record], reading: Reading) -> list[Record]:
    """With the latitudes and elevations that the user gave. Refuses any that PET would lack."""
    names = [record.station for record in records]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"two files hold a station called {twice[0]!r}. Rename or remove one.")
    latitudes = _placed({r.station: r.latitude for r in records}, reading.latitude, "latitude")
    elevations = _placed({r.station: r.elevation for r in records}, reading.elevation, "elevation")
    placed = [
        replace(r, latitude=latitudes[r.station], elevation=elevations[r.station]) for r in records
    ]
    for record in placed:
        if record.needs_latitude and record.latitude is None:
            raise unplaced(record.place, "latitude")
        if record.needs_elevation and record.elevation is None:
            raise unplaced(record.place, "elevation")
        if record.latitude is not None:
            check_hemisphere(record.values, record.latitude, record.place)
    return placed


def _placed(
    own: dict[str, float | None], given: float | dict[str, float] | None, key: str
) -> dict[str, float | None]:
    """A single given value is a lone station's, or else that of those without their own."""
    if not isinstance(given, dict):
        takers = [name for name, value in own.items() if value is None or len(own) == 1]
        given = {} if given is None else dict.fromkeys(takers, given)
    for name in given.keys() - own.keys():
        raise UserError(f"data.{key} names no station {name!r}. {suggest(name, own)}")
    return {**own, **given}


def _open(source: Path | pd.DataFrame, reading: Reading) -> tuple[Cells, str]:
    if isinstance(source, Path):
        table, name = formats.read_station_file(source, reading)
    else:
        if isinstance(source.index, pd.DatetimeIndex | pd.PeriodIndex) and not source.index.name:
            source = source.rename_axis("date")
        table = without_summaries(
            _with_units_row(table_from_frame(source, "The DataFrame", reading))
        )
        name = "station"
    table = formats.with_a_row_a_month(table, reading, formats.quantity_of(table, name))
    return Cells(table, offers_types=False), name


def _with_units_row(table: Table) -> Table:
    """`pandas.read_csv` leaves a file's row of units as the first of a DataFrame."""
    first = table.frame.iloc[0].astype("str").fillna("")
    if len(table.frame) == 1 or not all(map(is_unit, first)):
        return table
    return replace(table.without([0], "The first row gives units."), units=first.to_dict())


def _cells_of_grid(
    cells: Cells, reading: Reading, times: pd.DataFrame, latitudes: pd.Series
) -> pd.Series | None:
    """Names such as "12.75N 77.25E", if only their coordinates tell a table's places apart."""
    name = find_column(cells.table, "longitude", reading)
    if not name or find_column(cells.table, "station", reading) or not times.duplicated().any():
        return None
    codes, places = pd.MultiIndex.from_arrays([latitudes, cells.numbers(name)]).factorize()
    names = [cell_name(*place) for place in places]
    return pd.Series(names).iloc[codes].reset_index(drop=True)


def _predictor_columns(cells: Cells, reading: Reading) -> pd.DataFrame:
    names = {name: cells.table.require(name, "data.predictors") for name in reading.predictors}
    columns = {PREDICTOR + key: cells.measurements(name) for key, name in names.items()}
    return pd.DataFrame(columns, index=cells.table.frame.index)


def _stations(cells: Cells, reading: Reading, otherwise: str) -> pd.Series:
    name = find_column(cells.table, "station", reading)
    if name is None or (labels := cells.labels(name)).isna().all():
        return pd.Series(otherwise, index=cells.table.frame.index)
    cells.table.refuse(name, labels.isna(), "names no station. Fill the cell.")
    labels = labels.str.normalize("NFC")
    return labels.groupby(labels.str.casefold()).transform("first")


def _longitudes(cells: Cells, reading: Reading) -> pd.Series:
    """Only maps need them, so a column that cannot be read is no error."""
    name = find_column(cells.table, "longitude", reading)
    if name is None or cells.kind(name) != "number":
        return pd.Series(float("nan"), index=cells.table.frame.index)
    longitudes = cells.measurements(name)
    return longitudes.where(longitudes.abs() <= formats.LIMITS["longitude"])


def _elevations(cells: Cells, reading: Reading) -> pd.Series:
    name = find_column(cells.table, "elevation", reading)
    if name is None:
        return pd.Series(float("nan"), index=cells.table.frame.index)
    is_in_feet = {"ft", "feet"} & {*units.words(f"{name} {cells.table.units.get(name, '')}")}
    # Not `measurements`, since a station may well stand at 999 m.
    metres = cells.numbers(name) * (0.3048 if is_in_feet else 1)
    complaint = "is out of range: an elevation is in metres, from -500 to 9000. Correct it."
    cells.table.refuse(name, (metres < -500) | (metres > 9000), complaint)
    return metres


def _latitudes(cells: Cells, reading: Reading) -> pd.Series:
    name = find_column(cells.table, "latitude", reading)
    if name is None:
        return pd.Series(float("nan"), index=cells.table.frame.index)
    latitudes = cells.measurements(name)
    complaint = "is out of range: a latitude is in degrees north, from -90 to 90. Correct it."
    cells.table.refuse(name, latitudes.abs() > 90, complaint)
    return latitudes
