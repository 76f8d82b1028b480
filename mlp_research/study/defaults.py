"""A domain's defaults, and how a study's keys and `--set` meet them: each changes one key alone."""

import copy
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from mlp_research.study.files import named_tables, override
from mlp_research.study.schema import split_keys
from mlp_research.study.section import Section, Toml


class Defaults(Section):
    """A domain's `defaults.toml`: what its studies mean where they say nothing."""

    split: Toml = Field(default_factory=dict)
    tuning: Toml = Field(default_factory=dict)
    models: dict[str, Toml]  # For a study that lists none.
    kinds: dict[str, Toml] = Field(default_factory=dict)  # Changes to each kind's own defaults.
    # By a key of `[data]`, the changes for a study in which that key is true.
    when: dict[str, Toml] = Field(default_factory=dict)

    @classmethod
    def beside(cls, module_file: str) -> Self:
        """Read the `defaults.toml` in a module's folder. Give it the module's `__file__`."""
        path = Path(module_file).with_name("defaults.toml")
        return cls.parse(tomllib.loads(path.read_text("utf-8")), str(path))

    def for_data(self, data: Toml) -> Self:
        """With the changes that `[data]` calls for. A list of models replaces the usual one."""
        table: Toml = self.to_table() | {"when": {}}
        for key, changes in self.when.items():
            if any(keys.get(key) is True for keys in named_tables(data).values()):
                kinds = {
                    kind: table["kinds"].get(kind, {}) | settings
                    for kind, settings in changes.get("kinds", {}).items()
                }
                table["kinds"] |= kinds
                table["tuning"] |= changes.get("tuning", {})
                table["models"] = changes.get("models", table["models"])
        return self.parse(table)

    def under(self, study: Mapping[str, Any]) -> Toml:
        """A study with these defaults merged in. A key of a wrong type is left for validation."""
        split, tuning = study.get("split", {}), study.get("tuning", {})
        return {
            **study,
            "split": _filled_split(split, self.split) if isinstance(split, dict) else split,
            "tuning": self.tuning | tuning if isinstance(tuning, dict) else tuning,
            "models": study.get("models") or self.models,
        }

    def settings(self, kind: str, defaults: Callable[[Toml], Toml], given: Toml) -> Toml:
        """A model's settings: its kind's `defaults`, then the domain's, then those `given`.

        The domain's may change part of a range. If they name a `recipe`, they hold for that alone.
        """
        changes = self.kinds.get(kind, {})
        if "recipe" in changes and given.get("recipe", changes["recipe"]) != changes["recipe"]:
            changes = {}
        merged = dict(defaults(changes | given))
        for key, value in changes.items():
            is_part = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if is_part else value
        return merged | given

    def override(self, study: Toml, overrides: Mapping[str, Any]) -> None:
        """Set each dotted key in `study`, and leave all else as the study would have had it."""
        of_split: Toml = {}
        for key, value in overrides.items():
            if key.startswith("models.") and not study.get("models"):
                study["models"] = copy.deepcopy(self.models)
            override(of_split if key.startswith("split.") else study, {key: copy.deepcopy(value)})
        if of_split and isinstance(study.get("split", {}), dict):
            study["split"] = _overridden_split(study.get("split"), of_split["split"], self.split)


def _filled_split(given: Toml | None, default: Toml) -> Toml:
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


def _overridden_split(given: Toml | None, changes: Toml, default: Toml) -> Toml:
    splits = named_tables(_filled_split(given, default))
    by_name = {name: keys for name, keys in changes.items() if isinstance(keys, dict)}
    if for_all := {key: value for key, value in changes.items() if key not in by_name}:
        splits = named_tables(_changed(splits, for_all))
    headline = next(iter(splits.values()))
    if by_name:
        splits.pop("", None)  # The named ones take its place, each starting from it.
    for name, keys in by_name.items():
        splits[name] = _with(splits.get(name, headline), keys)
    return splits.get("", splits)


def _changed(splits: Mapping[str, Toml], keys: Toml) -> Toml:
    """Each split with those of `keys` that it takes. A new `method` leaves only the headline."""
    if "method" in keys or "" in splits:
        return _with(next(iter(splits.values())), keys)
    taken = {name: split_keys(split) for name, split in splits.items()}
    unknown = keys.keys() - set().union(*taken.values())  # Kept, for validation to name.
    return {
        name: split | {key: keys[key] for key in keys if key in taken[name] | unknown}
        for name, split in splits.items()
    }


def _with(split: Toml, keys: Toml) -> Toml:
    """A change of method carries over what the new one takes, but for what named its units."""
    if keys.get("method", split.get("method")) == split.get("method"):
        return split | keys
    kept = split_keys(keys) - {"column", "size"} - ({"folds"} if split.get("folds") == 1 else set())
    return {key: value for key, value in split.items() if key in kept} | keys
