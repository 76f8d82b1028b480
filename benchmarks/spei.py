"""The `spei` command beside climate-indices, and what its methods do.

    python benchmarks/spei.py grid       # 10,000 cells of 70 years, beside the peer's library
    python benchmarks/spei.py command    # 500 cells, beside the peer's command
    python benchmarks/spei.py large      # ten times as many cells, for the memory
    python benchmarks/spei.py stations   # from CSV to CSV
    python benchmarks/spei.py trends     # false alarms on weather without a trend
    python benchmarks/spei.py heat       # Thornthwaite's formula against his table

Times are of whole processes at scales 1, 3, 6 and 12. `stations` and `heat` need the data set
`stations`.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray
from harness import HERE, OURS, OUT, show, timed
from scipy.signal import lfilter
from scipy.stats import kendalltau

from mlp_research import spei
from mlp_research.data.sources import locate
from mlp_research.domains.drought import pet

# The peer's library by rows of cells, with the log-logistic distribution alone. Threads take
# Dask's chunks; processes are forked after the import, and run the NumPy functions.
PEER_THREADS = """
import warnings
import climate_indices as ci, xarray
warnings.simplefilter("ignore")
grid = xarray.open_dataset("grid.nc", chunks={"time": -1, "lat": 5, "lon": -1})
pet = ci.pet_thornthwaite(grid["tas"], grid["lat"]).transpose(*grid["pr"].dims)
family = ci.indices.Distribution.loglogistic
xarray.Dataset({
    f"spei_{k}": ci.spei(grid["pr"], pet, scale=k, distribution=family).astype("float32")
    for k in (1, 3, 6, 12)
}).to_netcdf("peer.nc")
"""
PEER_PROCESSES = """
import multiprocessing, warnings
import numpy as np, xarray
from climate_indices import compute, eto, indices
warnings.simplefilter("ignore")
grid = xarray.load_dataset("grid.nc")
first, last = map(int, grid["time"].dt.year[[0, -1]])
rain, heat, latitudes = (grid[name].values for name in ("pr", "tas", "lat"))
def rows(start):
    own = slice(start, start + 2)
    pet = eto.eto_thornthwaite(heat[:, own].astype(float), latitudes[own, None], first, True)
    return np.array([
        indices.spei(
            rain[:, own].astype(float), pet, k, indices.Distribution.loglogistic,
            compute.Periodicity.monthly, first, first, last, spatial_time_major=True,
        )
        for k in (1, 3, 6, 12)
    ], "float32")
with multiprocessing.get_context("fork").Pool() as pool:
    found = np.concatenate(pool.map(rows, range(0, len(latitudes), 2), 1), axis=2)
variables = {f"spei_{k}": (grid["pr"].dims, v) for k, v in zip((1, 3, 6, 12), found)}
xarray.Dataset(variables, grid.coords).to_netcdf("peer.nc")
"""
PEER_COMMAND = """
-m climate_indices --index spei --periodicity monthly --scales 1 3 6 12 --multiprocessing all
--calibration_start_year 1951 --calibration_end_year 2020 --output_file_base command
--netcdf_precip grid.nc --var_name_precip pr --netcdf_temp grid.nc --var_name_temp tas
"""
PEER_STATIONS = """
import pandas as pd
from climate_indices import compute, eto, indices
results = []
for station, own in pd.read_csv("in.csv").groupby("station", sort=False):
    first, last = int(own["year"].min()), int(own["year"].max())
    pet = eto.eto_thornthwaite(own["tmean"].to_numpy(copy=True), own["latitude"].iloc[0], first)
    results.append(own[["station", "year", "month"]].assign(**{
        f"spei_{scale}": indices.spei(
            own["rain"].to_numpy(copy=True), pet, scale, indices.Distribution.loglogistic,
            compute.Periodicity.monthly, first, first, last,
        )
        for scale in (1, 3, 6, 12)
    }))
pd.concat(results).to_csv("peer.csv", index=False)
"""


def weather(n_years: int, n_rows: int, n_columns: int, memory: float = 0) -> xarray.Dataset:
    """Without a trend. `memory` is the correlation of a month's anomalies with the last's."""
    rng, dates = np.random.default_rng(0), pd.date_range("1951", periods=12 * n_years, freq="MS")
    season = np.cos(np.pi / 6 * (dates.month.to_numpy("float32") - 7))[:, None, None]

    def anomalies() -> np.ndarray:
        noise = rng.standard_normal((len(dates) + 120, n_rows, n_columns), "float32")
        return (lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise, 0) if memory else noise)[
            120:
        ]

    dims = ("time", "lat", "lon")
    return xarray.Dataset(
        {
            "pr": (dims, (55 + 15 * season) * np.exp(0.5 * anomalies()), {"units": "mm"}),
            "tas": (dims, 11 + 9 * season + 1.3 * anomalies(), {"units": "celsius"}),
        },
        {"time": dates, "lat": np.linspace(30, 55, n_rows), "lon": np.arange(n_columns) / 4},
    )


def measured(name: str, command: list, folder: Path, n_runs: int = 3) -> dict:
    """The quickest of some runs."""
    runs = []
    for _ in range(n_runs):
        before = sum(os.times()[2:4])
        timing = timed([command], folder, True, CLIMATE_INDICES_LOG_LEVEL="ERROR")
        cpu = sum(os.times()[2:4]) - before
        runs.append({"seconds": timing.seconds, "CPU seconds": cpu, "GiB": max(timing.gibibytes)})
    return {"program": name} | min(runs, key=lambda run: run["seconds"])


def grid(folder: Path) -> None:
    weather(70, 100, 100).to_netcdf(folder / "grid.nc")
    own = [*OURS, "spei", "grid.nc", "-o", "ours.nc"]
    rows = [measured("spei", own, folder)]
    for name, script in [("Dask's threads", PEER_THREADS), ("processes", PEER_PROCESSES)]:
        rows.append(measured(f"climate-indices, {name}", [sys.executable, "-c", script], folder))
        ours, peer = (xarray.load_dataset(folder / name) for name in ("ours.nc", "peer.nc"))
        rows[-1]["largest difference"] = float(abs(ours - peer).to_dataarray().max())
    rows.append(measured("spei --trends", [*own, "--trends", "trends.nc"], folder, 1))
    show("spei_grid", [row | {"ratio": row["seconds"] / rows[0]["seconds"]} for row in rows])


def command(folder: Path) -> None:
    """The peer's command works cell by cell, and always fits three distributions."""
    weather(70, 20, 25).to_netcdf(folder / "grid.nc")
    ours = measured("spei", [*OURS, "spei", "grid.nc", "-o", "ours.nc"], folder)
    peer = measured("climate-indices", [sys.executable, *PEER_COMMAND.split()], folder, 1)
    show("spei_command", [ours, peer])


def large(folder: Path) -> None:
    rows, made = [], weather(70, 250, 400)
    packed = {"zlib": True, "complevel": 1, "chunksizes": (1, 250, 400)}
    for name, encoding in [("plain", {}), ("compressed by month", packed)]:
        made.to_netcdf(folder / "grid.nc", encoding=dict.fromkeys(made, encoding))
        rows.append(measured(name, [*OURS, "spei", "grid.nc", "-o", "ours.nc"], folder, 1))
    show("spei_large", rows)


def division(name: str) -> pd.DataFrame:
    frame = pd.read_csv(locate(f"stations/nclimdiv_{name}.csv", HERE).path)
    return frame.rename(columns={"prcp_mm": "rain", "tmean_c": "tmean"})


def stations(folder: Path) -> None:
    record, rng, rows = division("1401"), np.random.default_rng(0), []
    years = np.arange(len(record) // 12 * 12).reshape(-1, 12)
    dates = record[["year", "month"]].iloc[years.ravel()].assign(latitude=39.5)
    for n_stations in (1, 17, 170):
        shuffled = (record.iloc[rng.permutation(years).ravel()] for _ in range(n_stations))
        copies = [
            dates.assign(station=f"copy {i}", rain=own["rain"].values, tmean=own["tmean"].values)
            for i, own in enumerate(shuffled)
        ]
        pd.concat(copies).to_csv(folder / "in.csv", index=False)
        ours = measured("spei", [*OURS, "spei", "in.csv", "-o", "ours.csv"], folder)
        peer = measured("climate-indices", [sys.executable, "-c", PEER_STATIONS], folder)
        rows += [{"stations": n_stations} | row for row in (ours, peer)]
    show("spei_stations", rows)


def trends(folder: Path) -> None:
    """The share of 4,000 sites with p < 0.05, and that of 1,000 by the usual test on months."""
    rows, scales = [], [1, 3, 12, 24]
    for n_years, memory in [(30, 0), (70, 0), (30, 0.6), (70, 0.6)]:
        made = weather(n_years, 40, 100, memory)
        tests, index = spei(made, scales=scales, trends=True), spei(made, scales=scales)
        for name, values in index.items():
            series = values.dropna("time").values[:, :10].reshape(-1, 1000).T
            plain = [kendalltau(np.arange(len(own)), own).pvalue for own in series]
            rows.append(
                {"years": n_years, "memory": memory, "index": name}
                | {"false alarms": float((tests[f"{name}_p"] < 0.05).mean())}
                | {"uncorrected, on months": np.mean(np.less(plain, 0.05))}
            )
    show("spei_trends", rows)


def heat(folder: Path) -> None:
    """In the desert division: what the table would change."""
    record = division("0205")
    tmean, normals = record["tmean"].to_numpy(), record.groupby("month")["tmean"].mean().to_numpy()
    formula, is_hot = spei(record, latitude=33, with_pet=True), tmean > pet.HOT
    ratios = pet.standard_month(tmean[is_hot], pet.heat_index(normals))
    ratios /= pet.tabled_month(tmean[is_hot])
    record["tabled"] = formula["pet"]
    record.loc[is_hot, "tabled"] /= ratios
    changes = (spei(record, pet="tabled").iloc[:, 1:] - formula.iloc[:, 1:-1]).abs()
    row = {"hot share": is_hot.mean(), "hottest": tmean.max(), "largest ratio": ratios.max()}
    row["mean ratio"] = formula["pet"][is_hot].sum() / record["tabled"][is_hot].sum()
    show("spei_heat", [row])
    show("spei_heat_changes", changes.agg(["mean", "max"]).reset_index().to_dict("records"))


if __name__ == "__main__":
    part = {part.__name__: part for part in (grid, command, large, stations, trends, heat)}[
        sys.argv[1]
    ]
    out = OUT / f"spei_{sys.argv[1]}"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    part(out)
    for grid_file in out.glob("*.nc"):  # Up to gigabytes.
        grid_file.unlink()
