"""Time and peak memory of every command and API call, on tiny, usual and tenfold generated inputs.

    python benchmarks/commands.py [DOMAIN]...

Studies run with `--quick`, so that the sizes differ and the budget does not. A command is timed as
a whole process. An API call is timed in a process that has already imported what it needs and made
the tiny calls, as in a notebook.
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from cases import generated
from flows import write_capture
from harness import OURS, OUT, show, timed
from land_use import write_landscape

import mlp_research

SIZES = {
    "table": {"tiny": 200, "usual": 3000, "tenfold": 30_000},  # Rows of 20 columns.
    "drought": {"tiny": (1, 30), "usual": (1, 80), "tenfold": (10, 80)},  # Stations and years.
    "traffic": {"tiny": 50, "usual": 500, "tenfold": 5000},  # Flows in each of six captures.
    "land-use": {"tiny": 100, "usual": 700, "tenfold": 2200},  # Cells a side.
}


def write_table(folder: Path, n_rows: int) -> dict:
    table, rng = generated(n_rows, 17, 12).round(4), np.random.default_rng(1)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    table.assign(x16=table["x16"].mask(rng.random(n_rows) < 0.1)).to_csv(
        folder / "in.csv", index=False
    )
    return {"data": {"source": "in.csv", "target": "_target"}, "saliency": {}}


def write_stations(folder: Path, size: tuple[int, int]) -> dict:
    rng, months = np.random.default_rng(0), np.arange(12 * size[1])
    stations = [
        pd.DataFrame({"station": f"s{i}", "latitude": 40 + i, "year": 1940 + months // 12}).assign(
            month=months % 12 + 1,
            rain=rng.gamma(2, 30, len(months)).round(1),
            tmean=rng.normal(12 - 9 * np.cos(months * np.pi / 6), 1.5).round(1),
        )
        for i in range(size[0])
    ]
    pd.concat(stations).to_csv(folder / "in.csv", index=False)
    return {"data": {"kind": "drought", "source": "in.csv"}}


def write_captures(folder: Path, n_flows: int) -> dict:
    for seed, name in enumerate(["vpn", "plain"] * 3):
        (folder / "in" / name).mkdir(parents=True, exist_ok=True)
        n_packets = max(20_000, 40 * n_flows)
        path = folder / "in" / name / f"{seed}.pcap"
        write_capture(path, n_packets, n_packets // n_flows, 128 + 40 * (name == "vpn"), seed)
    return {"data": {"kind": "traffic", "source": "in"}}


def prepare(domain: str, size: str) -> Path:
    folder = OUT / "commands" / domain / size
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if domain == "land-use":
        write_landscape(folder, SIZES[domain][size])
    else:
        write = {"table": write_table, "drought": write_stations, "traffic": write_captures}[domain]
        (folder / "study.toml").write_text(tomli_w.dumps(write(folder, SIZES[domain][size])))
    return folder


def commands(domain: str) -> Iterator[list[str]]:
    source = "in" if domain == "traffic" else "in.csv"
    yield ["run", "study.toml", "--quick", "--out", "runs/cli"]
    yield ["report", "runs/cli"]
    yield ["compare", "runs/cli", "runs/api", "--out", "compared"]
    if domain != "land-use":
        yield ["predict", "runs/cli", source, "-o", "out.csv"]
    if domain == "table":
        yield ["reproduce", "runs/cli"]
    elif domain != "land-use":
        yield ["spei" if domain == "drought" else "flows", source, "-o", "out.csv"]


def api_calls(domain: str, folder: Path) -> dict[str, float]:
    run, source = folder / "runs" / "api", folder / ("in" if domain == "traffic" else "in.csv")
    calls = {
        "run": lambda: mlp_research.run(folder / "study.toml", quick=True, out=run, quiet=True),
        "load": lambda: mlp_research.load(run).leaderboard,
        "report": lambda: mlp_research.load(run).report(),
        "compare": lambda: mlp_research.compare(
            run, shutil.copytree(run, folder / "copy"), out=folder / "compared"
        ),
    }
    if domain != "land-use":
        calls["predict"] = lambda: mlp_research.load(run).predict(source)
    if domain == "table":
        table = pd.read_csv(source).drop(columns="day")
        calls["MLPRegressor.fit"] = lambda: mlp_research.MLPRegressor().fit(
            table, table.pop("_target")
        )
    elif domain != "land-use":
        name = "spei" if domain == "drought" else "flows"
        calls[name] = lambda: getattr(mlp_research, name)(source)
    seconds = {}
    for name, call in calls.items():
        started = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - started
    return seconds


def measure(domain: str) -> Iterator[dict]:
    folders = {size: prepare(domain, size) for size in SIZES[domain]}
    root = folders["tiny"].parent
    shutil.copytree(folders["tiny"], root / "warm-up", dirs_exist_ok=True)
    timed([[sys.executable, __file__, "--api", domain]], root)
    api = json.loads((root / "api.json").read_text())
    shutil.rmtree(root / "warm-up")
    rows = {name: {"domain": domain, "call": name} for name in api["tiny"]}
    for size, folder in folders.items():
        for command in commands(domain):
            timing = timed([[*OURS, *command]], folder, sharing_once=True)
            row = rows.setdefault(command[0], {"domain": domain, "call": command[0]})
            row |= {f"{size} s": timing.seconds, f"{size} GiB": max(timing.gibibytes)}
        for name, seconds in api[size].items():
            rows[name][f"{size} API s"] = seconds
    yield from rows.values()


def others() -> Iterator[dict]:
    """The commands that have no domain, and `predict` on one and on ten million rows."""
    folder = OUT / "commands" / "table" / "usual"
    for command in ("--help", "list"):
        timing = timed([[*OURS, command]], folder, sharing_once=True)
        yield {"call": command, "usual s": timing.seconds, "usual GiB": max(timing.gibibytes)}
    header, _, body = (folder / "in.csv").read_text().partition("\n")
    row = {"domain": "table", "call": "predict, 1 and 10 million rows"}
    for size, n_rows in [("usual", 10**6), ("tenfold", 10**7)]:
        with (folder / "long.csv").open("w") as file:
            file.writelines([f"{header}\n", *[body] * -(-n_rows // body.count("\n"))])
        timing = timed(
            [[*OURS, "predict", "runs/cli", "long.csv", "-o", "out.csv"]], folder, sharing_once=True
        )
        row |= {f"{size} s": timing.seconds, f"{size} GiB": max(timing.gibibytes)}
    (folder / "long.csv").unlink()
    yield row


if __name__ == "__main__":
    if sys.argv[1:2] == ["--api"]:
        found = {size: api_calls(sys.argv[2], Path(size)) for size in ["warm-up", *SIZES["table"]]}
        Path("api.json").write_text(json.dumps(found))
    else:
        for part in sys.argv[1:] or [*SIZES, "others"]:
            show(f"commands_{part}", list(others() if part == "others" else measure(part)))
