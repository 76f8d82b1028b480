"""The coordinator's CPU time for each job, which bounds the workers that it can keep busy.

    python benchmarks/coordinator.py

A job here is one trial of a tiny ridge regression, so it is also one run in MLflow's SQLite store.
Two budgets are run and their difference is taken, which leaves out start-up and the report.
"""

import os
import tempfile
import time
from pathlib import Path

import distributed
from cases import generated
from harness import show

import mlp_research

BUDGETS = 20, 220  # Trials on each of two outer folds.


def cost(folder: Path, sampler: str, scheduler: str | None) -> float:
    seconds = []
    for i, trials in enumerate([2, *BUDGETS]):  # The first pays for imports.
        study = {
            "final": [],
            "data": {"source": str(folder / "table.parquet"), "target": "_target"},
            "split": {"folds": 2},
            "tuning": {"trials": trials, "sampler": sampler, "pruner": "none", "round_size": 32},
            "models": {"linear": {}},
        }
        out, started = folder / f"{sampler}-{bool(scheduler)}-{i}", time.process_time()
        mlp_research.run(study, out=out, scheduler=scheduler, quiet=True)
        seconds.append(time.process_time() - started)
    return (seconds[2] - seconds[1]) / (2 * (BUDGETS[1] - BUDGETS[0]))


def main() -> None:
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    rows = []
    with tempfile.TemporaryDirectory() as name:
        generated(100, 6).to_parquet(Path(name, "table.parquet"))
        for sampler in ("random", "tpe"):
            rows.append({"on": "local", "sampler": sampler, "s": cost(Path(name), sampler, None)})
        # Its scheduler is a process of its own too, as on a cluster.
        with distributed.SubprocessCluster(
            "127.0.0.1", dashboard_address=None, n_workers=2
        ) as dask:
            seconds = cost(Path(name), "random", dask.scheduler_address)
        rows.append({"on": "Dask", "sampler": "random", "s": seconds})
    show("coordinator", [row | {"workers on jobs of 10 s": 10 / row["s"]} for row in rows])


if __name__ == "__main__":
    main()
