"""The table of each station's trend."""

from collections.abc import Mapping

import pandas as pd

from mlp_research.analysis.significance import LEVEL
from mlp_research.reporting.exhibits import ReportTable, formatted, p_value, with_interval

from ..trends import station_trends

_MAX_ROWS = 24


def trends_table(series: Mapping[tuple[str, str], pd.Series]) -> ReportTable:
    """`series` holds monthly values by date, under a station's name and an index's name."""
    data = station_trends(series)
    caption = (
        "Sen's slope of the index's yearly means, for ten years, and the Mann-Kendall test with "
        "its variance corrected for serial correlation. A negative slope is a drying. P-values "
        "are adjusted over the stations of each index by Benjamini and Hochberg's method. "
    )
    if len(data) > _MAX_ROWS:
        shown = _by_index(data)
        caption += "Counted are the stations with a trend at 5%. The CSV file has each station."
    else:
        shown = _by_station(data)
        caption += "A test needs ten years."
    return ReportTable("trends", "Trends", caption, data, shown, has_scores=False)


def _by_station(data: pd.DataFrame) -> pd.DataFrame:
    slopes = data[["slope", "low", "high"]].itertuples(index=False)
    shown = data[["station", "index", "years"]].assign(
        slope=[with_interval(slope, low, high, ".3f") for slope, low, high in slopes],
        tau=data["tau"],
        p=data["p_adjusted"].map(p_value),
    )
    headings = {"slope": "Slope a decade (95% interval)", "p": "Adjusted p"}
    return formatted(shown, ".2f", headings=headings)


def _by_index(data: pd.DataFrame) -> pd.DataFrame:
    clear = data["slope"].where(data["p_adjusted"] < LEVEL)
    by_index = data.assign(drying=clear < 0, wetting=clear > 0).groupby("index", sort=False)
    counts = by_index.agg(
        stations=("p", "count"),
        median=("slope", "median"),
        lowest=("slope", "min"),
        highest=("slope", "max"),
        drying=("drying", "sum"),
        wetting=("wetting", "sum"),
    )
    return formatted(counts.reset_index(), headings={"median": "Median slope a decade"})
