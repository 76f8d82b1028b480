"""From a `[data]` table to a problem: which columns describe a flow, and which only name it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlp_research.data.cells import Cells, ColumnType
from mlp_research.data.table import Spelling
from mlp_research.domains.table.reading.loading import load_cells
from mlp_research.domains.table.spec import TableSpec
from mlp_research.errors import UserError
from mlp_research.protocol.presentation import Presentation
from mlp_research.study.schema import SplitSpec

from ..levels import membership
from ..problem import TrafficProblem
from ..spec import TrafficSpec
from ..splitting import PURGED, as_applied, lone_classes
from . import iscx, roles
from .labelled import read_labelled


def load_traffic(
    spec: TrafficSpec, base: Path, splits: Sequence[SplitSpec]
) -> tuple[TrafficSpec, list[TrafficProblem]]:
    given = spec.model_dump(include={"source", "test_source"}, exclude_none=True)
    parts = {key: read_labelled(reference, base, spec) for key, reference in given.items()}
    first, tables = parts["source"], [part.cells for part in parts.values()]
    if len({part.meter for part in parts.values()}) > 1:
        raise UserError(
            "data.source and data.test_source come from different meters or timeouts, so their "
            "features differ. Make both in the same way."
        )
    notes = [note for part in parts.values() for note in part.notes]
    table = first.cells.table
    target = spec.target or roles.find_target(table, ".arff" in first.sources[0].path.name.lower())
    if spec.derived:
        tables = [
            iscx.with_derived(c, [*filter(None, map(c.table.find, spec.drop))]) for c in tables
        ]
        if added := tables[0].table.frame.columns.difference(table.frame.columns).tolist():
            notes.append(f"Worked out within each row, for every model: {', '.join(added)}.")
    capture = _capture_column(spec, tables[0])
    applied = [as_applied(split, capture, len(table.frame)) for split in splits]
    sources = [source for part in parts.values() for source in part.sources]
    loaded, [(classes, values)] = load_cells(
        _as_table(spec, tables[0], target, capture), sources, tables, applied
    )
    if positive := roles.positive_classes(classes.labels, spec.positive):
        notes.append(f"An alarm should be raised for: {', '.join(positive)}.")
    if any(split.method == "group" and split.group_duplicates for split in applied):
        notes.append(PURGED)
    if capture and any(split.column == capture for split in applied):
        notes += lone_classes(tables[0].labels(capture), values, classes.labels)
    filled = spec.model_copy(
        update={key: part.reference for key, part in parts.items()}
        | loaded.spec.model_dump(include={"id", "drop", "types"})
        | {"target": classes.name, "positive": positive, "capture": capture}
        | (vars(first.meter) if first.meter else {})
    )
    loaded = replace(loaded, notes=[*loaded.notes, *notes])
    scored = tables[-1]
    levels = membership(scored, capture and scored.table.find(capture))
    return filled, [
        TrafficProblem(loaded, classes, values, positive, capture, first.meter, applied[0], levels)
    ]


def _capture_column(spec: TrafficSpec, cells: Cells) -> str | None:
    if spec.capture:
        return cells.table.require(spec.capture, "data.capture")
    found = roles.find_capture(cells.table)
    return found if found and cells.labels(found).nunique() > 1 else None


def _as_table(spec: TrafficSpec, cells: Cells, target: str, capture: str | None) -> TableSpec:
    require = cells.table.require
    dropped = [require(name, "data.drop") for name in spec.drop]
    kept = [require(name, "data.keep") for name in spec.keep]
    protocol = cells.table.find("protocol")
    non_features = roles.non_features(cells)
    is_feature = protocol not in [*dropped, *non_features]
    types: dict[str, ColumnType] = {protocol: "category"} if protocol and is_feature else {}
    types |= {name: cells.kind(name) for name in kept}
    types |= {require(name, "data.types"): kind for name, kind in spec.types.items()}
    unasked = [name for name in [*non_features, capture] if name not in types]
    aside = dict.fromkeys(filter(None, [*dropped, *unasked]))
    return TableSpec(
        target=[target],
        task="classification",
        drop=[name for name in aside if name not in {*kept, require(target, "data.target")}],
        types=types,
        source=str(spec.source),
        test_source=str(spec.test_source) if spec.test_source else None,
        **spec.model_dump(include={"train_on_test", "id"}),
        **spec.model_dump(include={*Spelling.model_fields, *Presentation.model_fields}),
    )
