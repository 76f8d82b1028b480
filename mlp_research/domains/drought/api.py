"""The index alone, for Python and for the `spei` command."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mlp_research.data.frames import as_source

from .index import Index, describe_record
from .reading.months import as_dates
from .reading.stations import read_records, with_latitudes
from .spec import Reading

Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def spei(
    data: Data | list[Data],
    *,
    scales: int | Sequence[int] = (1, 3, 6, 12),
    calibrate_from: int | None = None,
    calibrate_until: int | None = None,
    with_pet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """SPEI, or SPI with `index="spi"`, from a station file or a DataFrame, or a list of them.

    Args:
        data: Monthly or daily records.
        scales: The numbers of months to sum.
        calibrate_from: The first year of the calibration; the record's first if not given.
        calibrate_until: Its last year, inclusive.
        with_pet: Whether to give the potential evapotranspiration too, in mm.
        options: The keys of a study's `[data]` that say how to read it, such as `latitude`.

    Gives a row for every month: `station` if there are several, `date`, and `spei_<scale>` for
    each scale. A value is NaN if its window holds a gap or begins before the record.
    `attrs["notes"]` gives each station's mean annual rain and PET, and what was unusual.

    >>> months = pd.date_range("1981-01", "2020-12", freq="MS")
    >>> rain = pd.DataFrame({"rain": np.random.default_rng(0).gamma(2, 30, 480)}, months)
    >>> spei(rain, index="spi", scales=[3, 12]).count().to_dict()
    {'date': 480, 'spi_3': 478, 'spi_12': 469}
    """
    given = {key: value for key, value in options.items() if value is not None}
    reading = Reading.parse(given | {"scales": np.ravel(scales).tolist()})
    tables = data if isinstance(data, list | tuple) else [data]
    sources = [
        as_source(table.to_frame() if isinstance(table, pd.Series) else table) for table in tables
    ]
    records = with_latitudes(read_records(sources, reading), reading)
    is_limited = calibrate_from is not None or calibrate_until is not None
    fix = "Calibrate on more years." if is_limited else "Use a longer record."
    frames = []
    for record in records:
        years = record.months // 12
        last = years[-1] if calibrate_until is None else calibrate_until
        period = (years >= (calibrate_from or 0)) & (years <= last)
        columns: dict[str, Any] = {"station": record.station} if len(records) > 1 else {}
        columns["date"] = as_dates(record.months)
        for scale in reading.scales:
            index = Index.fit(record, reading, scale, period, fix)
            columns[f"{reading.index}_{scale}"] = index.series(record)
        if with_pet and reading.index == "spei":
            columns["pet"] = index.evaporation(record)
        frames.append(pd.DataFrame(columns))
    result = pd.concat(frames, ignore_index=True)
    result.attrs["notes"] = list(dict.fromkeys(n for r in records for n in describe_record(r)))
    return result
