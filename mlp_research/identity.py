"""Stable hashes, from which cache keys and seeds are made, and what is installed."""

import hashlib
import json
from importlib import metadata
from pathlib import Path

CODE = (
    "mlp-research's code"  # Stands among the packages, since a checkout changes between releases.
)


def digest(*parts: object) -> str:
    """The SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 31-bit seed that depends on `parts` and on nothing else."""
    return int(digest(*parts)[:8], 16) >> 1


def installed(name: str) -> str | None:
    """A package's version, or for `CODE` a hash of this package's source."""
    if name == CODE:
        root = Path(__file__).parent
        files = {p.relative_to(root).as_posix(): p.read_text("utf-8") for p in root.rglob("*.py")}
        return digest(files)[:16]
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
