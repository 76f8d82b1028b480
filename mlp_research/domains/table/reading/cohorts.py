"""What a study says of its rows besides features and a target: ids, subgroups and follow-up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.cells import Cells
from mlp_research.data.columns import describe_column, read_category
from mlp_research.data.numbers import WHOLE
from mlp_research.errors import UserError

from ..spec import TableSpec

MISSING = "(missing)"
_MAX_LEVELS = 30
_FEW_NUMBERS = 6  # Up to this many are subgroups as they are, and more are cut into thirds.


def read_ids(tables: Sequence[Cells], name: str) -> pd.Series:
    """Whole numbers if they are all written so, or else text. A test set may lack the column."""
    parts = [
        cells.labels(found)
        if (found := cells.table.find(name))
        else pd.Series(None, cells.table.frame.index, "str")
        for cells in tables
    ]
    ids = pd.concat(parts, ignore_index=True).rename(name)
    is_numbered = ids.notna().all() and ids.str.fullmatch(WHOLE).all()
    return ids.astype("int64") if is_numbered and name not in tables[0].table.texts else ids


def read_subgroups(spec: TableSpec, tables: Sequence[Cells]) -> pd.DataFrame:
    """A category for each of `data.subgroups`. The first table decides where numbers are cut."""
    columns = {}
    for name in spec.subgroups:
        found = [(cells, cells.table.require(name, "data.subgroups")) for cells in tables]
        first, kind = tables[0], spec.types.get(name) or tables[0].kind(name)
        if kind == "number" and first.measurements(name).nunique() > _FEW_NUMBERS:
            values = pd.concat([cells.measurements(own) for cells, own in found], ignore_index=True)
            groups = _thirds(values, first.measurements(name))
        else:
            labels, parts = describe_column(first, name, "category").labels, []
            if kind == "number":  # By value, however it is spelt.
                values = first.numbers(name).groupby(read_category(first, name, labels)).first()
                labels = list(values.sort_values(kind="stable").index)
            for cells, own in found:
                parts.append(pd.Series(column := read_category(cells, own, labels), dtype="str"))
                labels = list(column.categories)
            groups = pd.concat(parts, ignore_index=True).astype(pd.CategoricalDtype(labels))
        if len(groups.cat.categories) > _MAX_LEVELS:
            raise UserError(
                f"data.subgroups: {name!r} has {len(groups.cat.categories):,} different values, "
                f"and the limit is {_MAX_LEVELS}. Merge some, or choose another column."
            )
        with_gaps = groups.cat.categories.union([MISSING], sort=False)
        columns[name] = groups.cat.set_categories(with_gaps).fillna(MISSING)
    return pd.DataFrame(columns, index=range(sum(len(cells.table.frame) for cells in tables)))


def _thirds(values: pd.Series, known: pd.Series) -> pd.Series:
    cuts = np.unique(known.quantile([1 / 3, 2 / 3], interpolation="lower")).tolist()
    at_most = "\N{LESS-THAN OR EQUAL TO}"
    between = [f"> {cuts[0]:.12g} to {cuts[-1]:.12g}"] if len(cuts) > 1 else []
    names = [f"{at_most} {cuts[0]:.12g}", *between, f"> {cuts[-1]:.12g}"]
    return pd.cut(values, [-np.inf, *cuts, np.inf], labels=names)


def read_times(spec: TableSpec, tables: Sequence[Cells]) -> Array | None:
    """Of `data.follow_up`."""
    if (spec.follow_up is None) != (spec.horizon is None):
        raise UserError("data.follow_up and data.horizon need each other. Give both or neither.")
    if spec.follow_up is None:
        return None
    parts = []
    for cells in tables:
        name = cells.table.require(spec.follow_up, "data.follow_up")
        parts.append(times := cells.measurements(name).to_numpy())
        complaint = "is no time of follow-up. Give each row a number, of 0 or more."
        cells.table.refuse(name, ~(times >= 0), complaint)
        if not (times > spec.horizon).any():
            raise UserError(
                f"{cells.table.origin}: no row was followed beyond data.horizon = "
                f"{spec.horizon:g}. Give a shorter one, in the units of {name!r}."
            )
    return np.concatenate(parts)
