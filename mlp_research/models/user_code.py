"""A user's function: finding it, loading it, and what its signature says of its settings."""

import ast
import functools
import importlib
import inspect
import numbers
import pkgutil
import re
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self

from mlp_research.data.cards import sha256
from mlp_research.errors import UserError


class Code(NamedTuple):
    reference: str  # "file.py:name", with an absolute path, or "module:name".
    checksum: str
    source: bytes | None  # A file's, since a worker may be on another machine.

    @classmethod
    def find(cls, reference: str, base: Path) -> Self:
        place, _, name = reference.rpartition(":")
        if not place:
            raise UserError('function must be "file.py:name" or "module:name".')
        if not place.endswith(".py"):
            return cls(reference, _module_checksum(place), None)
        if not (path := (base / place).resolve()).is_file():
            raise UserError(f"{path} does not exist. Paths are relative to the study file.")
        return cls(f"{path}:{name}", sha256(path), path.read_bytes())

    def packages(self) -> list[str]:
        """The installed packages that it comes from, or that its file imports."""
        modules = [self.reference.partition(":")[0]] if self.source is None else []
        for node in ast.walk(ast.parse(self.source or "")):
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                modules.append(node.module)
        owners = metadata.packages_distributions()
        return sorted({name for m in modules for name in owners.get(m.partition(".")[0], [])})


@functools.cache
def load_function(code: Code) -> Callable[..., Any]:
    place, _, name = (reference := code.reference).rpartition(":")
    try:
        if code.source is None:
            return pkgutil.resolve_name(reference)
        module = {"__name__": Path(place).stem, "__file__": place}
        exec(compile(code.source, place, "exec"), module)
        return module[name]  # type: ignore[return-value]
    except (Exception, SystemExit) as error:  # A user's file can raise anything.
        raise UserError(f"cannot load {reference}: {type(error).__name__}: {error}") from error


def is_known_code(reference: str) -> bool:
    """Whether it names one of scikit-learn's estimators or of this package's examples."""
    from sklearn.utils.discovery import all_estimators

    found = re.fullmatch(r"sklearn\.[a-z][a-z_]*:(\w+)", reference)
    if found and ".py:" not in reference and found[1] in dict(all_estimators()):
        return True
    return reference == "mlp_research.models.examples:small_cnn"


def with_real_ends(function: Callable[..., Any], key: str, searched: dict[str, Any]) -> Any:
    """A range such as `{ low = 0, high = 1 }` with real ends, if the parameter takes fractions."""
    ends = [searched.get("low"), searched.get("high")]
    if not all(type(end) is int for end in ends):
        return searched
    is_real = _takes_fractions(function, key)
    if is_real is None and ends == [0, 1]:
        parameter = inspect.signature(function).parameters.get(key)
        if parameter and isinstance(parameter.default, int):
            raise UserError(
                f"{key} could be searched as a fraction or as 0 and 1 alone. Write "
                "{ low = 0.0, high = 1.0 } or { choices = [0, 1] }."
            )
        is_real = True
    if is_real or isinstance(searched.get("default"), float):
        return searched | {name: float(searched[name]) for name in ("low", "high")}
    return searched


def _takes_fractions(function: Callable[..., Any], key: str) -> bool | None:
    """By scikit-learn's own rules for the parameter, else by its annotation or its default."""
    rules = getattr(function, "_parameter_constraints", {}).get(key, [])
    types = {getattr(rule, "type", rule) for rule in rules if not isinstance(rule, list)}
    if numbers.Integral in types or numbers.Real in types:
        return numbers.Integral not in types
    if (parameter := inspect.signature(function).parameters.get(key)) is None:
        return None
    if named := {"int", "float"} & set(re.findall(r"\w+", str(parameter.annotation))):
        return "float" in named
    return True if isinstance(parameter.default, float) else None


def _module_checksum(module: str) -> str:
    """Loading says what is wrong with a module that is not found."""
    try:
        return sha256(Path(inspect.getfile(importlib.import_module(module))))
    except Exception:
        return ""
