"""Captures to flows, as a stream of tables, a DataFrame or a CSV file."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mlp_research.errors import UserError
from mlp_research.files import open_output

from .meter.columns import tabulate
from .meter.files import is_capture, read_frames, require_capture
from .meter.fragments import with_fragments_joined
from .meter.frames import Tally
from .meter.moments import COUNT
from .meter.ordering import in_time_order
from .meter.packets import read_packets
from .meter.settings import Meter
from .meter.tracking import FLOW, track

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

_SUFFIXES = {".pcap", ".pcapng", ".cap"}

MAX_FLOWS = 5_000_000


def flows(
    captures: PathLike | Iterable[PathLike],
    *,
    timeout: float = Meter.timeout,
    idle_timeout: float = Meter.idle_timeout,
    activity_timeout: float = Meter.activity_timeout,
    meter_version: int = Meter.meter_version,
) -> "pd.DataFrame":
    """One row for each flow of some captures.

    Args:
        captures: pcap or pcapng files, or folders of them.
        timeout: The seconds from a flow's first packet after which it ends.
        idle_timeout: The seconds of silence after which a flow ends.
        activity_timeout: The seconds of silence after which a burst ends.
        meter_version: 1 gives the flows that models of release 0.1.0 were trained on.

    A statistic of nothing, such as the gaps of a one-packet flow, is NaN. `attrs["captures"]`
    has each capture's `n_packets`, `n_in_flows`, `n_flows`, `skipped` counts and `damage`.
    A capture that is cut off gives the flows that it has, with a warning.

    >>> flows("monday.pcap", timeout=60)["packets"].min() >= 1
    np.True_
    """
    given = [captures] if isinstance(captures, str | os.PathLike) else captures
    meter = Meter(timeout, idle_timeout, activity_timeout, meter_version)
    frame, tallies = read_flows({_name(path): path for path in _expand(given)}, meter)
    for tally in tallies:
        if tally.warning:
            warnings.warn(tally.warning, stacklevel=2)
    frame.attrs["captures"] = [vars(t) | {"skipped": dict(t.skipped)} for t in tallies]
    return frame


def read_flows(named: dict[str, Path], meter: Meter) -> tuple["pd.DataFrame", list[Tally]]:
    tallies = [Tally(name) for name in named]
    tables, n_flows = [], 0
    for part in (part for t in tallies for part in _flows_of(named[t.capture], meter, t)):
        if (n_flows := n_flows + len(part)) > MAX_FLOWS:
            raise UserError(
                f"The captures hold more than the limit of {MAX_FLOWS:,} flows in memory. Use "
                "fewer, or stream them to a file with `mlp-research flows`."
            )
        tables.append(part)
    return pa.concat_tables(tables).to_pandas(), tallies


def write_flows(
    captures: Sequence[Path], output: Path, meter: Meter, on_done: Callable[[Tally], None]
) -> None:
    """Stream the flows to a CSV file, which is replaced only once all have been written."""
    paths = _expand(captures)
    if is_capture(output):
        raise UserError(f"{output} is a capture. Write the flows to another file.")
    if output.exists() and not output.is_file():
        raise UserError(f"{output} is not a plain file. Name a CSV file to write.")
    schema = tabulate(np.empty(0, FLOW), "", meter).schema
    with open_output(output) as file, pyarrow.csv.CSVWriter(file, schema) as writer:
        for path in paths:
            tally = Tally(_name(path))
            for table in _flows_of(path, meter, tally):
                writer.write_table(table)
            on_done(tally)


def captures_in(folder: Path) -> list[Path]:
    """The captures at any depth, without hidden files."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(is_meant_as_capture, found))


def is_meant_as_capture(path: Path) -> bool:
    """As `is_capture`, but a file that is one in name only is an error."""
    if path.suffix.lower() in _SUFFIXES:
        require_capture(path)
    return is_capture(path)


def _flows_of(path: Path, meter: Meter, tally: Tally) -> Iterator[pa.Table]:
    packets = (read_packets(frames, tally) for frames in read_frames(path, tally))
    for finished in track(with_fragments_joined(in_time_order(packets)), meter):
        tally.n_flows += len(finished)
        tally.n_in_flows += int(finished["size"][:, COUNT].sum())
        yield tabulate(finished, tally.capture, meter)


def _expand(given: Iterable[PathLike]) -> list[Path]:
    """Each capture once, all checked before any is read."""
    paths: dict[Path, Path] = {}
    for path in map(Path, given):
        found = captures_in(path) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no pcap or pcapng file. Name another folder.")
        for capture in found:
            require_capture(capture)
            paths.setdefault(capture.resolve(), capture)
    if not paths:
        raise UserError("No capture was given. Name at least one file.")
    return list(paths.values())


def _name(path: Path) -> str:
    """The path, spelt so that a spreadsheet cannot take it for a formula."""
    text = os.fsencode(path).decode(errors="replace")
    return f"./{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
