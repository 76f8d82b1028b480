"""`mlp-research flows`."""

from pathlib import Path
from typing import Annotated

import typer

from .meter.settings import Meter


def flows(
    captures: Annotated[
        list[Path],
        typer.Argument(metavar="CAPTURE...", help="pcap or pcapng files, or folders of them."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    timeout: Annotated[
        float, typer.Option(help="Seconds from a flow's first packet after which it ends.")
    ] = Meter.timeout,
    idle_timeout: Annotated[
        float, typer.Option(help="Seconds of silence after which a flow ends.")
    ] = Meter.idle_timeout,
    activity_timeout: Annotated[
        float, typer.Option(help="Seconds of silence after which a burst ends.")
    ] = Meter.activity_timeout,
    meter_version: Annotated[
        int, typer.Option(help="1 gives the flows that models of release 0.1.0 were trained on.")
    ] = Meter.meter_version,
) -> None:
    """Turn packet captures into a table with one row a flow."""
    from .captures import write_flows
    from .meter.frames import Tally

    def tell(tally: Tally) -> None:
        typer.echo(str(tally))
        if tally.warning:
            typer.echo(f"Warning: {tally.warning}", err=True)

    meter = Meter(timeout, idle_timeout, activity_timeout, meter_version)
    write_flows(captures, output, meter, tell)
    typer.echo(f"Wrote {output}")
