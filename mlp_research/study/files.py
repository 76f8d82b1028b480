"""Finding and reading study files, and applying `--set` to them."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlp_research.builtin import builtin_files
from mlp_research.errors import UserError, suggest

# A string with a lone backslash: a source, or one that begins or ends as a path does.
_WINDOWS_PATH = re.compile(
    r"""(?m)^(?!\s*(?:description|citation))(?:[^"'#\n]|"[^"\\\n]*")*"""
    r""""((?=[A-Za-z]:|\.|(?<=source = ")|[^"\n]*(?:\.\w{2,8}(?::\w+)?)")"""
    r'''(?=[^"\n]*?(?<!\\)\\(?!\\|u[0-9a-fA-F]{4}))[^"\n]*)"'''
)


def find_study(study: str | Path) -> Path:
    """The file that a path or a built-in study's name stands for."""
    builtins = builtin_files("experiments")
    path = Path(study)
    if path.is_file():
        if path.suffix.lower() != ".toml":
            raise UserError(
                f"{path} is not a study file (.toml). To study it as a table, "
                "name the column to predict with --target COLUMN."
            )
        return path
    if str(study) in builtins:
        return builtins[str(study)]
    raise UserError(f"{study} is no file and no built-in study. {suggest(str(study), builtins)}")


def read_study(path: Path) -> dict[str, Any]:
    """The file's tables. Its name is the study's name unless it gives one."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        # "data\new.csv" is valid TOML, but holds a line break.
        if found := _WINDOWS_PATH.search(text):
            line, written = text.count("\n", 0, found.start(1)) + 1, found[1]
            raise UserError(
                f"{path}, line {line}: between double quotes, a backslash begins an escape. Write "
                f"the path as \"{written.replace(chr(92), '/')}\" or as '{written}'."
            )
        return {"name": name_from(path)} | tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def name_from(path: Path) -> str:
    """A valid study name that resembles the file's."""
    plain = "".join(c if c.isalnum() or c in "_." else "-" for c in path.stem)
    return plain[:80].strip("-.") or "study"


def parse_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE` from the command line. The value is TOML, or else a bare string."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set {text}: write KEY=VALUE, such as tuning.trials=20.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value.lstrip().startswith(("[", "{")):
            raise UserError(f"--set {text}: the value is not valid TOML. Quote its text.") from None
        return key.strip(), value


def override(table: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Set each dotted key in `table`, making the tables on the way."""
    for key, value in overrides.items():
        *parents, last = key.split(".")
        place = table
        for parent in parents:
            place = place.setdefault(parent, {})
            if not isinstance(place, dict):
                raise UserError(f"cannot set {key}: {parent} is a value, not a table.")
        place[last] = value


def named_tables(table: Mapping[str, Any]) -> dict[str, Any]:
    """`[data.a]` and `[data.b]` by name; a plain `[data]` has the empty name."""
    is_named = table and all(isinstance(value, dict) for value in table.values())
    return dict(table) if is_named else {"": table}


def strings_in(value: object) -> list[str]:
    """Every string in a table at any depth, whatever a domain calls its keys."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []
