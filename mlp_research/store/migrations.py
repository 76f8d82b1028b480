"""Reading the manifests of earlier formats. A folder is migrated in memory and never rewritten."""

import re
from typing import Any

from mlp_research.study.files import named_tables

# Format 1 kept a task's parts in its name alone. This is the only problem name that had any.
_FORMAT_1_PROBLEM = r"(?P<station>.+)/spe?i_(?P<scale>\d+)/lead_(?P<lead>\d+)"


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """A stored manifest as the present format has it."""
    if manifest["format_version"] == 1:
        tasks = [_with_key(task, manifest["study"]) for task in manifest["tasks"]]
        study = manifest["study"] | {"data": _with_meter(manifest["study"]["data"])}
        manifest = manifest | {"format_version": 2, "tasks": tasks, "study": study}
    return manifest


def _with_meter(data: dict[str, Any]) -> dict[str, Any]:
    """A study has timeouts if our own meter made its flows, and that had one version."""
    tables = {
        name: table | {"meter_version": 1} if "activity_timeout" in table else table
        for name, table in named_tables(data).items()
    }
    return tables.get("", tables)


def _with_key(task: dict[str, Any], study: dict[str, Any]) -> dict[str, Any]:
    problem = {"target": task["target"]}
    if found := re.fullmatch(_FORMAT_1_PROBLEM, task["problem"]):
        problem |= found.groupdict() | {name: int(found[name]) for name in ("scale", "lead")}
    first, last = task["name"].partition("/")[0], task["name"].rpartition("/")[2]
    key = {
        "data": "" if "" in named_tables(study["data"]) else first,
        "problem": problem,
        "split": "" if "" in named_tables(study["split"]) else last,
    }
    data = named_tables(study["data"])[str(key["data"])]
    return task | {"key": key, "positive": _positive(task, data)}


def _positive(task: dict[str, Any], data: dict[str, Any]) -> list[int]:
    """As the study named them. A table could name none, and the second of two was scored so."""
    if "positive" not in data:
        return [1] if len(task["classes"]) == 2 and data.get("kind") == "table" else []
    names = set(map(str, data["positive"]))
    return [code for code, label in enumerate(task["classes"]) if str(label) in names]
