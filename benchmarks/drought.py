"""Drought studies by station and pooled.

    python benchmarks/drought.py study
    python benchmarks/drought.py pool [STATES ...]
    python benchmarks/drought.py speed

`study` is the default one, at lead 1 and tested from 1991. Seven stations are real. Ten are
shuffled copies of five of them, which fill the count and show what is left of the skill:
`years` moves whole years, and `months` moves each calendar month's years on their own.
It needs the data sets `metoffice` and `stations`.

`pool` sets pooled models beside those for each division, for SPEI-3 at lead 3 with Niño 3.4,
tested from 1995. A region is some states' numbers: `02,41` is Arizona and Texas. `speed` times a
pool of all 184 divisions at four scales and three leads. Both need the data set `us-divisions`.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from harness import HERE, OURS, OUT, Timing, show, timed

from mlp_research.data.sources import locate
from mlp_research.domains.drought.reading.records import Record
from mlp_research.domains.drought.reading.stations import read_records, with_latitudes
from mlp_research.domains.drought.spec import Reading

SOURCES = [
    *(f"metoffice/{name}data.txt" for name in ("oxford", "armagh", "heathrow", "sheffield")),
    *(f"stations/{name}" for name in ("nclimdiv_0205.csv", "nclimdiv_1401.csv", "wichita.txt")),
]
LATITUDES = {"nclimdiv_0205": 33.0, "nclimdiv_1401": 39.5, "wichita": 37.6475}
SHUFFLED = ["oxford", "heathrow", "sheffield", "nclimdiv_0205", "nclimdiv_1401"]
REGIONS = ["02,41", "04,26,42", "16,22,34,38", "10,24,32,48", "12,20,36"]
DIVISIONS = {
    "kind": "drought",
    "source": "us-divisions/divisions.csv.gz",
    "pet": "pet_in",
    "predictors": ["nino34"],
    "predictor_source": "us-divisions/nino.csv",
}
FROM_1995 = {"method": "time", "test_from": "1995-01"}
POOLED_MODELS = {"mlp": {}, "linear": {}, "trend_window": {}, "known_window": {}}


def real_records() -> dict[str, Record]:
    reading = Reading.parse({"latitude": LATITUDES})
    read = read_records([locate(source, HERE).path for source in SOURCES], reading)
    return {record.station: record for record in with_latitudes(read, reading)}


def shuffled(record: Record, what: str, name: str, rng: np.random.Generator) -> pd.DataFrame:
    """The whole years of a record that starts in January, as a station file has them."""
    rows = np.arange(len(record.months) // 12 * 12).reshape(-1, 12)
    order = rng.permutation(rows) if what == "years" else rng.permuted(rows, axis=0)
    months = record.months[rows.ravel()]
    weather = record.values[["precipitation", "tmean"]].iloc[order.ravel()]
    return weather.assign(
        station=name, latitude=record.latitude, year=months // 12, month=months % 12 + 1
    )


def study(folder: Path) -> None:
    records, rng = real_records(), np.random.default_rng(0)
    copies = [
        shuffled(records[name], what, f"{what} of {name}", rng)
        for what in ("years", "months")
        for name in SHUFFLED
    ]
    pd.concat(copies).to_csv(folder / "shuffled.csv", index=False)
    table = {
        "data": {"kind": "drought", "source": [*SOURCES, "shuffled.csv"], "latitude": LATITUDES},
        "split": {"method": "time", "test_from": "1991-01"},
    }
    timing = run_study(table, folder, "run")
    print(f"{timing.seconds:.0f} s, {max(timing.gibibytes):.1f} GiB")
    summarise(folder / "run" / "tables")


def summarise(tables: Path) -> None:
    """Every task of `mlp`, then each model's means over the stations of each kind of weather."""
    keys = ["station", "index"]
    scores = pd.read_csv(tables / "stations.csv")
    ar = scores.loc[scores["model"] == "ar", [*keys, "rmse"]]
    tests = pd.read_csv(tables / "comparisons.csv").query("against == 'known_window'")
    scores = scores.merge(ar, on=keys, suffixes=("", "_ar")).merge(tests, "left", [*keys, "model"])
    scores["below_ar"] = 1 - scores["rmse"] / scores["rmse_ar"]
    scores["weather"] = scores["station"].str.extract("^(years|months) of")[0].fillna("real")
    figures = ["r", "skill", "below_ar", "coverage"]
    tasks = scores.loc[scores["model"] == "mlp", [*keys, *figures, "p", "p_holm"]]
    show("drought_tasks", tasks.to_dict("records"))
    means = scores.groupby(["weather", "index", "model"], sort=False)[figures].mean()
    show("drought_means", means.reset_index().to_dict("records"))


def run_study(table: dict, folder: Path, name: str) -> Timing:
    (folder / f"{name}.toml").write_text(tomli_w.dumps(table))
    return timed([[*OURS, "run", f"{name}.toml", "--out", name]], folder)


def pool(folder: Path, *regions: str) -> None:
    """Mean skill over each region's divisions, and the pooled network's test over the region."""
    divisions, rows = pd.read_csv(locate(DIVISIONS["source"], HERE).path), []
    for states in regions or REGIONS:
        name = states.replace(",", "-")
        chosen = divisions[divisions["station"].str[1:3].isin(states.split(","))]
        chosen.to_csv(folder / f"{name}.csv", index=False)
        data = DIVISIONS | {"source": f"{name}.csv", "scales": [3], "leads": [3]}
        row = {"states": states, "divisions": chosen["station"].nunique()}
        for form in ("each", "pooled"):
            table = {"data": data | {"pool": form == "pooled"}, "split": FROM_1995, "final": []}
            run_study(table | {"models": POOLED_MODELS}, folder, f"{name}-{form}")
            tables = folder / f"{name}-{form}" / "tables"
            scores = pd.read_csv(tables / "scores.csv", index_col="model")
            row |= {f"{form} {model}": 100 * scores["skill"][model] for model in ("linear", "mlp")}
        without = pd.read_csv(tables / "predictors.csv", index_col="model")["skill_without"]
        tests = pd.read_csv(tables / "region.csv").query("model == 'mlp'").set_index("against")
        row |= {
            "gain on each linear": row["pooled mlp"] - row["each linear"],
            "mlp without nino34": 100 * without["mlp"],
            "trend_window": 100 * scores["skill"]["trend_window"],
            "p known_window": tests["p"]["known_window"],
            "p pooled linear": tests["p"]["linear"],
            "coverage": 100 * scores["coverage"]["mlp"],
        }
        rows.append(row)
    show("drought_pool", rows)


def speed(folder: Path) -> None:
    data = DIVISIONS | {"scales": [1, 3, 6, 12], "leads": [1, 2, 3], "pool": True}
    timing = run_study({"data": data, "split": FROM_1995, "models": POOLED_MODELS}, folder, "run")
    cpu = os.times().children_user + os.times().children_system
    print(f"{timing.seconds:.0f} s, {cpu:.0f} CPU s, {max(timing.gibibytes):.1f} GiB")
    print((folder / "run" / "tables" / "region.md").read_text(encoding="utf-8"))


if __name__ == "__main__":
    part = {"study": study, "pool": pool, "speed": speed}[sys.argv[1]]
    out = OUT / f"drought_{sys.argv[1]}"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    part(out, *sys.argv[2:])
