"""What pruning saves, and whether memory stays flat over 2,000 trials, on Kaggle houses.

python benchmarks/long_sweeps.py pruning
python benchmarks/long_sweeps.py memory
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CASES
from harness import OURS, OUT, Timing, show, timed

from mlp_research.store.mlflow_store import NO_TELEMETRY, tracking_uri


def sweep(folder: Path, out: str, *settings: str) -> Timing:
    options = [part for setting in settings for part in ("--set", setting)]
    return timed([[*OURS, "run", "study.toml", "--workers", 2, "--out", out, *options]], folder)


def pruning(folder: Path) -> None:
    os.environ.update(NO_TELEMETRY)
    from mlflow import MlflowClient

    rows, goal, budget = [], None, ["tuning.trials=80", "tuning.round_size=8"]
    for pruner in ["none", "median", "halving"]:
        timing = sweep(folder, f"{pruner}/run", f"tuning.pruner={pruner}", *budget)
        trials = pd.read_csv(folder / pruner / "run" / "trials.csv")
        values = trials["value"].where(trials["state"] == "complete")
        goal = goal or 1.01 * values.min()
        client = MlflowClient(tracking_uri(folder / pruner))
        logged = client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
        seconds = {run.info.run_name: run.data.metrics.get("seconds") for run in logged}
        spent = np.cumsum([seconds[f"fold 0.0 trial {number}"] for number in trials["trial"]])
        rows.append(
            {
                "pruner": pruner,
                "wall s": timing.seconds,
                "trials' CPU s": spent[-1],
                "pruned": (trials["state"] == "pruned").sum(),
                "best": values.min(),
                "CPU s to within 1% of the best": min(spent[values <= goal], default=np.nan),
            }
        )
    show("pruning", rows)


def memory(folder: Path) -> None:
    timing = sweep(folder, "long/run", "tuning.trials=2000", "models.textbook.epochs=1")
    fifths = np.array_split(timing.gibibytes, 5)
    peaks = {f"GiB in fifth {i + 1}": fifth.max() for i, fifth in enumerate(fifths)}
    show("memory", [{"trials": 2000, "wall s": timing.seconds} | peaks])


if __name__ == "__main__":
    measure, place = {"pruning": pruning, "memory": memory}[sys.argv[1]], OUT / "long"
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir(parents=True)
    CASES["houses-200"].write(place)
    measure(place)
