"""Set up `.venv` with the tested versions if need be, then run a command in it.

    python3 bootstrap.py mlp-research run house-prices
    python3 bootstrap.py pytest

This needs nothing but Python.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed{extras}-{hashlib.sha256(recipe).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}. This takes a few minutes, once.", file=sys.stderr)
    # Creating it again would overwrite an interpreter that may be running.
    if not any(VENV.glob("installed*")):
        venv.create(VENV, with_pip=True)
    pip = [SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "-c", "constraints.txt", "-e", f".{extras}"], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("mlp-research needs Python 3.11 or later.")
    command, *arguments = sys.argv[1:] or ["mlp-research", "--help"]
    install("" if command == "mlp-research" else "[dev]")
    if os.name == "nt":
        sys.exit(subprocess.call([SCRIPTS / command, *arguments]))
    os.execv(SCRIPTS / command, [str(SCRIPTS / command), *arguments])


if __name__ == "__main__":
    main()
