"""What the benchmarks share: the peers' environment, timing of whole processes, and output."""

import contextlib
import os
import subprocess
import sys
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

HERE = Path(__file__).resolve().parent
OUT = HERE / "out"
OURS = [sys.executable, "-m", "mlp_research"]
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"],
    "1",
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    gibibytes: list[float]  # Resident memory summed over all processes, four times a second.


def peers_python(requirements: str = "requirements") -> str:
    """The peers' interpreter: `PEERS_PYTHON`, or one that is installed on first use."""
    if given := os.environ.get("PEERS_PYTHON"):
        return given
    folder, listed = HERE / ".peers" / requirements, HERE / "peers" / f"{requirements}.txt"
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists():
        venv.create(folder, with_pip=True)
        pins = [] if "==" in listed.read_text() else ["-c", HERE.parent / "constraints.txt"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", listed, *pins], check=True)
        stamp.touch()
    return str(python)


def timed(
    commands: list[list], folder: Path, sharing_once: bool = False, **environment: str
) -> Timing:
    """Run the commands at once in `folder`, until the last has ended.

    With `sharing_once`, a page of memory that processes share is counted once (on Linux).
    """
    memory, started = [], time.perf_counter()
    with (folder / "log.txt").open("a") as log:
        options = {"cwd": folder, "env": os.environ | environment, "stdout": log, "stderr": log}
        processes = [psutil.Popen(list(map(str, command)), **options) for command in commands]
        for process in processes:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    family = psutil.Process().children(recursive=True)
                    sizes = (
                        p.memory_full_info().pss if sharing_once else p.memory_info().rss
                        for p in family
                    )
                    memory.append(sum(sizes) / 2**30)
                    if process.wait(0.25):
                        sys.exit(f"A command failed: see {log.name}")
    if any(process.returncode for process in processes):
        sys.exit(f"A command failed: see {log.name}")
    return Timing(time.perf_counter() - started, memory)


def show(name: str, rows: list[dict]) -> None:
    """Print a table and keep it as `out/<name>.csv`."""
    frame = pd.DataFrame(rows)
    OUT.mkdir(exist_ok=True)
    frame.to_csv(OUT / f"{name}.csv", index=False)
    print(frame.to_string(index=False, na_rep="", float_format="{:.4g}".format), flush=True)
