"""`mlp-research spei`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, echo

from mlp_research.errors import UserError

_MAX_NOTES = 40


def spei(
    context: Context,
    files: Annotated[
        list[Path], Argument(help="Monthly or daily records. Rain and temperature may be apart.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="A CSV file, or .nc for a grid.")],
    latitude: Annotated[float | None, Option(help="Degrees north, if the file lacks it.")] = None,
    elevation: Annotated[float | None, Option(help="In metres, for Penman-Monteith.")] = None,
    wind_height: Annotated[float | None, Option(help="The anemometer's, in metres.")] = None,
    scale: Annotated[
        list[int] | None, Option(metavar="K", help="Months to sum; 1, 3, 6 and 12 if not given.")
    ] = None,
    calibrate_from: Annotated[int | None, Option(metavar="YEAR", help="First year.")] = None,
    calibrate_until: Annotated[int | None, Option(metavar="YEAR", help="Last year.")] = None,
    index: Annotated[str, Option(help="spei or spi.")] = "spei",
    distribution: Annotated[
        str | None, Option(help="pearson3, in place of log-logistic (SPEI) or gamma (SPI).")
    ] = None,
    pet: Annotated[
        str, Option(help="thornthwaite, hargreaves, penman-monteith or a column.")
    ] = "thornthwaite",
    with_pet: Annotated[bool, Option("--with-pet", help="Also write PET, in mm.")] = False,
    trends: Annotated[
        Path | None, Option(help="Also write each site's trend: CSV, or .nc for a grid.")
    ] = None,
    index_map: Annotated[
        Path | None, Option("--map", help="Also draw the index of one month: PNG, PDF or SVG.")
    ] = None,
    map_month: Annotated[
        str | None, Option(metavar="YYYY-MM", help="The month to draw; the last if not given.")
    ] = None,
    trend_map: Annotated[Path | None, Option(help="Also draw the trends.")] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="Name a column, as in precipitation=Niederschlag."),
    ] = None,
    precipitation_unit: Annotated[
        str | None, Option(help="mm (default), 0.1mm, in, mm/day and so on.")
    ] = None,
    temperature_unit: Annotated[str | None, Option(help="C (default), 0.1C, F or K.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="CODE", help="What marks a gap, such as -999.")
    ] = None,
    missing_days: Annotated[
        int | None, Option(help="How many days a month's total may lack; 3 if not given.")
    ] = None,
    header_row: Annotated[int | None, Option(help="The header's row, if in doubt.")] = None,
    encoding: Annotated[str | None, Option(help="The text's encoding, if in doubt.")] = None,
    date_format: Annotated[str | None, Option(help="As %d/%m/%y, if in doubt.")] = None,
    sheet: Annotated[str | None, Option(help="Which sheet of a workbook.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if in doubt.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="The order in dates, if in doubt.")
    ] = None,
) -> None:
    """Compute SPEI or SPI from station files or a NetCDF grid."""
    from .api import parse_options
    from .outputs import Request, write_outputs
    from .spec import Reading

    for text in column or []:
        if "=" not in text:
            raise UserError(f"--column {text}: write ROLE=NAME, such as precipitation=rain.")
    options = {key: value for key, value in context.params.items() if key in Reading.model_fields}
    options |= {
        "scales": scale or (1, 3, 6, 12),
        "columns": dict(text.split("=", 1) for text in column or []),
        "missing": missing,
        "temperature_unit": temperature_unit and temperature_unit.upper(),
    }
    request = Request(output, with_pet, trends, index_map, map_month, trend_map)
    notes, written = write_outputs(files, parse_options(options), request)
    echo("\n".join(notes if len(notes) <= _MAX_NOTES else [*notes[:_MAX_NOTES], "..."]))
    echo("\n".join(written))
