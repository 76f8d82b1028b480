"""A source of labelled flows: tables from any meter, or a folder of captures for our own."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from mlp_research.data.cards import sha256
from mlp_research.data.cells import Cells
from mlp_research.data.sources import Source, locate
from mlp_research.data.table import Table
from mlp_research.errors import UserError
from mlp_research.identity import digest

from ..captures import captures_in, is_meant_as_capture, read_flows
from ..meter.frames import Tally
from ..meter.settings import Meter
from ..spec import TrafficSpec
from . import iscx, joining

_LAYOUT = "Put each class's captures in a subfolder of its own, such as vpn/ and plain/."


@dataclass(frozen=True)
class Labelled:
    sources: list[Source]
    cells: Cells
    meter: Meter | None  # None for another meter's flows.
    notes: list[str] = field(default_factory=list)

    @property
    def reference(self) -> str | list[str]:
        references = [source.reference for source in self.sources]
        return references if len(references) > 1 else references[0]


def read_labelled(reference: str | list[str], base: Path, spec: TrafficSpec) -> Labelled:
    given = spec.model_dump(include=set(vars(Meter())), exclude_none=True)
    references = [reference] if isinstance(reference, str) else reference
    path = (base / Path(references[0]).expanduser()).resolve()
    if len(references) == 1 and path.is_dir():
        if not (paths := joining.tables_in(path)) or captures_in(path):
            return _read_folder(path, Meter(**given))
        files = [locate(str(file), base) for file in paths]
        checksums = {file.path.name + str(i): file.sha256 for i, file in enumerate(files)}
        sources = [Source(str(path), path, digest(checksums), None)]
    else:
        sources = files = [locate(name, base) for name in references]
        paths = [file.path for file in files]
    for capture in filter(is_meant_as_capture, paths):
        raise UserError(f"{capture} is one capture, which has no classes. {_LAYOUT}")
    tables = [_without_repeated_headers(file.read(spec)) for file in files]
    table = joining.joined(tables, paths, spec.target)
    meter = meter_of(table)
    for key in (k for k, value in given.items() if getattr(meter, k, None) != value):
        raise UserError(
            f"data.{key} applies to captures, and {path.name} holds finished flows. Remove it."
        )
    as_headed = Cells(table, guesses_codes=False)
    cells = iscx.with_true_names(as_headed)
    return Labelled(sources, cells, meter, [] if cells is as_headed else [iscx.CORRECTED])


def meter_of(table: Table) -> Meter | None:
    """The settings with which `flows` made this table; None if it did not."""
    column = table.find("meter")
    signatures = [str(s) for s in table.frame[column].unique() if s] if column else []
    meters = set(map(Meter.from_signature, signatures))
    if len(meters) > 1:
        raise UserError(
            f"{table.origin} mixes flows of several meters ({'; '.join(signatures[:3])}), whose "
            "features differ. Make all the flows with the same version and timeouts."
        )
    return meters.pop() if meters else None


def _without_repeated_headers(table: Table) -> Table:
    """Joined files repeat their header. It is emptied, so that later rows keep their numbers."""
    frame = table.frame
    firsts = [frame.columns[0], f"\ufeff{frame.columns[0]}"]  # Each may have a byte-order mark.
    is_header = frame.iloc[:, -1] == frame.columns[-1]
    is_header[is_header] = frame.iloc[:, 0][is_header].isin(firsts)
    return replace(table, frame=frame.mask(is_header, "", axis=0)) if is_header.any() else table


def _read_folder(folder: Path, meter: Meter) -> Labelled:
    named = {path.relative_to(folder).as_posix(): path for path in captures_in(folder)}
    for loose in (name for name in named if "/" not in name):
        raise UserError(f"{folder / loose} is in no subfolder, so it has no class. {_LAYOUT}")
    classes = {name: name.partition("/")[0] for name in named}
    if len(set(classes.values())) < 2:
        raise UserError(f"{folder} has captures of fewer than two classes. {_LAYOUT}")
    frame, tallies = read_flows(named, meter)
    frame["class"] = frame["capture"].map(classes).astype("str")
    for empty in sorted(set(classes.values()) - set(frame["class"].unique())):
        summaries = " ".join([str(t) for t in tallies if classes[t.capture] == empty][:3])
        raise UserError(f"{folder / empty} gives no flow. Add captures of IP traffic. {summaries}")
    checksum = digest({name: sha256(path) for name, path in named.items()})
    source = Source(str(folder), folder, checksum, None)
    notes = [str(Tally.total(tallies)), *(tally.warning for tally in tallies if tally.warning)]
    return Labelled([source], Cells(Table(frame, str(folder)), guesses_codes=False), meter, notes)
