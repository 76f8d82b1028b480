"""Grids as they come give each cell the index of a station with its values, or a message."""

import numpy as np
import pandas as pd
import pytest
import typer
import xarray
from typer.testing import CliRunner

from mlp_research import UserError, spei
from mlp_research.domains.drought import commands, gridded
from mlp_research.domains.drought.reading import grid_files, grids
from mlp_research.domains.drought.reading.stations import read_records
from mlp_research.domains.drought.report.maps import site_maps
from mlp_research.domains.drought.spec import Reading

DATES = pd.date_range("1991-04", "2003-08", freq="MS")
DIMS = ("time", "lat", "lon")
DAYS = xarray.DataArray(DATES.days_in_month, {"time": DATES})


def make_grid():
    """Its first cell is at sea, and its last has a gap."""
    rng, shape = np.random.default_rng(0), (len(DATES), 2, 3)
    season = np.cos(np.pi / 6 * (DATES.month.to_numpy() - 7))[:, None, None]
    rain = rng.gamma(3, 20 + 6 * season, shape).round(1)
    rain[:, 0, 0] = rain[70, 1, 2] = np.nan
    heat = (10 + 7 * season + rng.normal(0, 1.3, shape)).round(1)
    return xarray.Dataset(
        {"pre": (DIMS, rain, {"units": "mm/month"}), "tmp": (DIMS, heat, {"units": "degC"})},
        {"time": DATES, "lat": [40.0, 60.0], "lon": [-1.0, 0.0, 1.0]},
    )


def as_stations(grid, **options):
    """Each cell by the way of a station's table, as (time, lat, lon)."""
    table = grid.to_dataframe().reset_index()
    table["site"] = table.groupby(["lat", "lon"]).ngroup()
    found = spei(table[table["site"] > 0], **{"scales": 3} | options).astype({"station": int})
    cells = found.set_index(["date", "station"]).iloc[:, -1].unstack().reindex(columns=range(6))
    return cells.to_numpy().reshape(-1, 2, 3)


@pytest.fixture(scope="module")
def expected():
    return as_stations(make_grid())


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Saves the datasets and runs the command on them."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(commands.spei)

    def run(*datasets, options="-o out.nc"):
        names = [f"{i}.nc" for i in range(len(datasets))]
        for name, dataset in zip(names, datasets, strict=True):
            dataset.to_netcdf(name)
        arguments = [*names, "--scale", "3", *options.split()]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    return run


def with_unit(values, unit, **attrs):
    return values.assign_attrs(units=unit, **attrs)


def in_days(grid):
    days = pd.date_range(DATES[0], "2003-08-31")
    return grid.assign(pre=with_unit(grid["pre"] / DAYS, "mm")).reindex(time=days, method="ffill")


def in_360_days(grid):
    days = xarray.date_range("1991-04-01", "2003-08-30", calendar="360_day", use_cftime=True)
    rates = grid.assign(pre=with_unit(grid["pre"] / DAYS, "mm d-1"))
    return rates.isel(time=np.arange(len(days)) // 30).assign_coords(time=days)


def stamped_at_the_end(grid):
    edges = (pd.date_range(DATES[0], "2003-09", freq="MS") - DATES[0]).days.to_numpy(float)
    attrs = {"units": "days since 1991-04-01", "bounds": "edges"}
    grid = grid.assign_coords(time=("time", edges[1:], attrs))
    return grid.assign(edges=(("time", "two"), np.column_stack([edges[:-1], edges[1:]])))


def projected(grid):
    latitudes, longitudes = xarray.broadcast(grid["lat"], grid["lon"])
    plane = grid.drop_vars(["lat", "lon"]).rename_dims(lat="y", lon="x")
    plane["crs"] = ((), 0, {"grid_mapping_name": "lambert_conformal_conic"})
    plane["pre"] = plane["pre"].assign_attrs(grid_mapping="crs")
    return plane.assign_coords(
        y=[0.0, 5e3],
        phi=(("y", "x"), latitudes.values, {"units": "degrees_north"}),
        lam=(("x", "y"), longitudes.values.T, {"standard_name": "longitude"}),
    )


def packed(grid):
    for values in grid.values():
        values.encoding = {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -1234, "zlib": True}
    return grid


FORMS = {
    "a climate model's units": lambda g: [
        xarray.Dataset(
            {
                "prate": with_unit(
                    g["pre"] / DAYS / 86_400, "kg m-2 s-1", standard_name="precipitation_flux"
                ),
                "tas": with_unit(g["tmp"] + 273.15, "K").expand_dims(height=[2.0]),
            }
        ).convert_calendar("noleap")
    ],
    "metres": lambda g: [g.assign(pre=with_unit(g["pre"] / 1000, "m"))],
    "extremes": lambda g: [g.drop_vars("tmp").assign(tmx=g["tmp"] + 4, tmn=g["tmp"] - 4)],
    "temperature apart, in another layout": lambda g: [
        g[["pre"]],
        g[["tmp"]]
        .assign_coords(lon=g["lon"] % 360)
        .sortby("lon")
        .isel(lat=[1, 0], time=slice(None, None, -1))
        .transpose("lon", "time", "lat")
        .rename(lon="longitude", lat="latitude", time="valid_time"),
    ],
    "files of some years": lambda g: [g.isel(time=slice(50, None)), g.isel(time=slice(50))],
    "days": lambda g: [in_days(g)],
    "days of a 360-day year": lambda g: [in_360_days(g)],
    "months stamped at their end": lambda g: [stamped_at_the_end(g)],
    "months since": lambda g: [
        g.assign_coords(time=("time", 15.5 + np.arange(149), {"units": "months since 1990-01-01"}))
    ],
    "projected": lambda g: [projected(g)],
    "packed": lambda g: [packed(g)],
    "an undeclared fill value": lambda g: [g.fillna(-9999)],
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms(form, run, expected, monkeypatch):
    if form in {"days", "temperature apart, in another layout"}:  # In many parts.
        monkeypatch.setattr(grids, "_TILE_VALUES", 1000)
        monkeypatch.setattr(grids, "_VALUES_A_READ", 1000)
        monkeypatch.setattr(gridded, "_VALUES_A_BLOCK", 1)
    run(*FORMS[form](make_grid()))
    found = xarray.load_dataset("out.nc", decode_times=False)["spei_3"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_file_has_the_inputs_coordinates(run):
    given = projected(make_grid())
    assert "5 of 6 cells: mean annual precipitation 7" in run(given, options="-o a.nc --with-pet")
    found = xarray.load_dataset("a.nc")
    xarray.testing.assert_identical(found["spei_3"].coords, given["pre"].coords)
    assert found[found["pet"].attrs["grid_mapping"]].attrs == given["crs"].attrs
    assert found["spei_3"].attrs["calibration_period"] == "1991 to 2003"


@pytest.mark.parametrize(
    "options",
    [
        {"index": "spi"},
        {"distribution": "pearson3"},
        {"calibrate_from": 1992, "calibrate_until": 2002, "scales": 1},
        {"pet": "hargreaves", "with_pet": True},
        {"pet": "penman-monteith", "with_pet": True},
    ],
    ids=str,
)
def test_a_dataset_gives_a_dataset(options):
    grid = make_grid()
    grid = grid.assign(tmx=grid["tmp"] + 5, tmn=grid["tmp"] - 4, elevation=10 * grid["lat"])
    grid["elevation"] = grid["elevation"].broadcast_like(grid["lon"])
    grid["sfcWind"] = with_unit(grid["tmp"] / 10 + 1, "m s-1")
    found = spei(grid, **{"scales": 3} | options)
    xarray.testing.assert_equal(found.coords, grid.coords)
    *_, last = found.values()
    np.testing.assert_allclose(last, as_stations(grid, **options), rtol=1e-6, atol=1e-6)


def test_cells_are_stations_in_a_table_and_a_study(run, expected, tmp_path):
    grid = make_grid()
    run(grid[["pre"]], grid[["tmp"]].assign(nino=("time", np.arange(149.0))), options="-o a.csv")
    table = pd.read_csv("a.csv")
    np.testing.assert_allclose(table["spei_3"], expected.reshape(-1, 6).T[1:].ravel(), atol=1e-12)
    first, *_ = read_records(sorted(tmp_path.glob("*.nc")), Reading(predictors=["nino"]))
    assert (first.station, first.latitude, first.longitude) == ("40N 0E", 40, 0)
    assert (first.sources, list(first.values["predictor_nino"])) == ([0, 1], list(range(149)))


def test_a_cell_with_too_few_years_is_left_empty(expected):
    grid = make_grid()
    grid["pre"][:60, 1, 1] = np.nan
    found = spei(grid, scales=3)
    assert found["spei_3"][:, 1, 1].isnull().all()
    np.testing.assert_allclose(found["spei_3"][:, 0], expected[:, 0], atol=1e-6)
    assert found.attrs["notes"][-1].startswith("1 of those cells lack 10 years")


@pytest.mark.slow
def test_trends_and_maps(run, tmp_path):
    run(make_grid(), options="-o a.nc --trends t.nc --map a.svg --trend-map t.svg")
    run(make_grid(), options="-o a.csv --trends t.csv --map b.svg --map-month 1999-2")
    on_grid, table = xarray.load_dataset("t.nc"), pd.read_csv("t.csv")
    for name in ("slope", "low", "p", "p_adjusted"):
        np.testing.assert_allclose(np.ravel(on_grid[f"spei_3_{name}"])[1:], table[name], atol=1e-6)
    for name, title in [("a", "SPEI-3, 2003-08"), ("b", "SPEI-3, 1999-02"), ("t", "Sen's slope")]:
        assert title in (tmp_path / f"{name}.svg").read_text()


def test_a_map_puts_each_value_in_its_place():
    cells = pd.DataFrame({"latitude": [1, 1, 2, 2], "longitude": [179, -180, 179, -178]})
    cells = cells.assign(panel="a", value=[1.0, 2, 3, -4])
    [mesh] = site_maps(cells, "a", "", "", "").drawing.axes[0].collections
    assert mesh.get_array().filled(0).tolist() == [[1, 2, 0, 0], [3, 0, 0, -4]]
    assert mesh.norm(0) == 0.5
    stations = cells.assign(latitude=[59.1, 60.7, 60.9, 59.5], longitude=[3, 5.5, 4.1, 8])
    ax = site_maps(stations, "a", "", "", "").drawing.axes[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), stations.iloc[:, [1, 0]])
    assert ax.get_aspect() == pytest.approx(2)  # At 60°, a degree of longitude is half as long.


MISTAKES = [
    (lambda g: g.expand_dims(member=3), "3 values along 'member'"),
    (lambda g: g.isel(time=0), "no dimension of time"),
    (lambda g: g.assign_coords(time=np.arange(149)), "cannot be read as dates"),
    (
        lambda g: g.assign_coords(time=pd.date_range("1991", periods=149, freq="6h")),
        "more than one",
    ),
    (
        lambda g: g.assign_coords(time=pd.date_range("1991", periods=149, freq="7D")),
        "not one a day",
    ),
    (lambda g: g.isel(time=slice(100)), "too short to calibrate"),
    (lambda g: g.where(g["lat"] > 90), "Every cell .* too short"),
    (lambda g: g.drop_vars("tmp"), "no tmean column"),
    (lambda g: g.drop_vars(["lat", "lon"]), "no latitude"),
    (lambda g: [g[["pre"]], g[["tmp"]].assign_coords(lon=g["lon"] + 0.5)], "Regrid"),
    (lambda g: [g, g.assign_coords(lon=g["lon"] + 9)], "one grid at a time"),
    (lambda g: [g, pd.DataFrame({"rain": [1]})], "not a grid"),
    (lambda g: g.assign(tmp=g["tmp"] + 273), "'tmp'.*cannot be a temperature in °C"),
    (lambda g: g.assign(pre=with_unit(g["pre"], "furlongs")), "'furlongs'.*no known unit"),
    # As ERA5's monthly means.
    (lambda g: g.assign(pre=with_unit(g["pre"] / DAYS / 1000, "m")), "--precipitation-unit"),
]


@pytest.mark.parametrize(("spoil", "message"), MISTAKES)
def test_a_mistake_gets_its_cause(spoil, message):
    with pytest.raises(UserError, match=message):
        spei(spoil(make_grid()))


def test_limits_are_refused_at_once(tmp_path, monkeypatch):
    rain = np.broadcast_to(1.0, (len(DATES), 2000, 1001))
    with pytest.raises(UserError, match="2,002,000 cells of 149 months, and the limits"):
        spei(xarray.DataArray(rain, {"time": DATES}, DIMS), index="spi")
    with pytest.raises(UserError, match="limit in memory"):
        spei(xarray.DataArray(rain[:, :1000], {"time": DATES}, DIMS), index="spi")
    monkeypatch.setattr(grid_files, "MAX_STATION_MONTHS", 600)
    make_grid().to_netcdf(tmp_path / "a.nc")
    with pytest.raises(UserError, match="over 4 cells with values"):
        spei(tmp_path / "a.nc")


def test_a_failure_leaves_the_old_file(run, tmp_path):
    (tmp_path / "out.nc").write_text("old")
    with pytest.raises(UserError, match="cannot be precipitation"):
        run(make_grid().fillna(-5))
    with pytest.raises(UserError, match="not a month of the record"):
        run(make_grid(), options="-o out.nc --map a.png --map-month 2020-01")
    with pytest.raises(UserError, match=r"out\.nc cannot be read"):
        spei("out.nc")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.nc", "out.nc"]
    assert (tmp_path / "out.nc").read_text() == "old"


@pytest.mark.parametrize("options", [{}, {"index": "spi", "distribution": "pearson3"}], ids=str)
def test_dry_and_frozen_cells_are_as_stations_too(options):
    grid = make_grid()
    grid["tmp"][:, 1] -= 30
    grid["pre"][DATES.month <= 2, 1] = 0
    grid["pre"][10, 1, 1] = 3
    found = next(iter(spei(grid, scales=1, **options).values()))
    np.testing.assert_allclose(found, as_stations(grid, scales=1, **options), atol=1e-6)


def test_a_dimension_of_stations_names_them(run, expected, monkeypatch):
    monkeypatch.setattr(grids, "_TILE_VALUES", 1)  # So that one tile is all sea.
    listed = make_grid().stack(n=["lat", "lon"]).reset_index("n")
    listed["station_name"] = ("n", list("abcdef"))
    run(listed, options="-o a.csv")
    run(listed.set_coords("station_name"))
    table, found = pd.read_csv("a.csv"), xarray.load_dataset("out.nc")
    assert list(table["station"].unique()) == list(found["station_name"][1:]) == list("bcdef")
    np.testing.assert_allclose(found["spei_3"], expected.reshape(-1, 6), atol=1e-6)
