"""How a study's own keys and `--set` meet its domain's defaults: each changes one key alone."""

import copy
from collections.abc import Mapping
from typing import Any

from mlp_research.study.files import named_tables, override
from mlp_research.study.schema import split_keys

Table = dict[str, Any]


def filled_split(given: Table | None, default: Table) -> Table:
    """`[split]`, where a table that names no `method` only changes keys of the default."""
    defaults, tables = named_tables(copy.deepcopy(default)), named_tables(given or {})
    if "" in tables:
        return tables[""] if "method" in tables[""] else _changed(defaults, tables[""])
    headline = next(iter(defaults.values()))
    filled = {
        name: table if "method" in table else defaults.get(name, headline) | table
        for name, table in tables.items()
    }
    names_a_method = any("method" in table for table in tables.values())
    return filled if names_a_method or tables.keys() - defaults.keys() else defaults | filled


def apply_overrides(
    study: Table, overrides: Mapping[str, Any], default_split: Table, default_models: Table
) -> None:
    """Set each dotted key in `study`, and leave all else as the study would have had it."""
    of_split = {}
    for key, value in overrides.items():
        if key.startswith("split."):
            of_split[key.removeprefix("split.")] = value
            continue
        if key.startswith("models.") and not study.get("models"):
            study["models"] = copy.deepcopy(default_models)
        override(study, {key: copy.deepcopy(value)})
    if of_split and isinstance(study.get("split", {}), dict):
        changes: Table = {}
        override(changes, of_split)
        study["split"] = _overridden_split(study.get("split"), changes, default_split)


def _overridden_split(given: Table | None, changes: Table, default: Table) -> Table:
    splits = named_tables(filled_split(given, default))
    by_name = {name: keys for name, keys in changes.items() if isinstance(keys, dict)}
    if for_all := {key: value for key, value in changes.items() if key not in by_name}:
        splits = named_tables(_changed(splits, for_all))
    headline = next(iter(splits.values()))
    if by_name:
        splits.pop("", None)  # The named ones take its place, each starting from it.
    for name, keys in by_name.items():
        splits[name] = _with(splits.get(name, headline), keys)
    return splits.get("", splits)


def _changed(splits: Mapping[str, Table], keys: Table) -> Table:
    """Each split with those of `keys` that it takes. A new `method` leaves only the headline."""
    if "method" in keys or "" in splits:
        return _with(next(iter(splits.values())), keys)
    taken = {name: split_keys(split) for name, split in splits.items()}
    unknown = keys.keys() - set().union(*taken.values())  # Kept, for validation to name.
    return {
        name: split | {key: keys[key] for key in keys if key in taken[name] | unknown}
        for name, split in splits.items()
    }


def _with(split: Table, keys: Table) -> Table:
    """A change of method carries over what the new one takes, but for what named its units."""
    if keys.get("method", split.get("method")) == split.get("method"):
        return split | keys
    kept = split_keys(keys) - {"column", "size"} - ({"folds"} if split.get("folds") == 1 else set())
    return {key: value for key, value in split.items() if key in kept} | keys
