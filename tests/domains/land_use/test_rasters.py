"""Maps and drivers as people really save them."""

import json

import numpy as np
import pytest
import rasterio
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.transform import Affine

from mlp_research import UserError
from mlp_research.domains.land_use.findings import FINDINGS
from mlp_research.domains.land_use.reading.legend import NODATA
from mlp_research.domains.land_use.surroundings import with_relief


def resaved(valley, change, nodata=None, **profile):
    return {
        year: valley.save(f"other_{year}.tif", change(land), nodata, **profile)
        for year, land in valley.maps.items()
    }


def feature(problem, name):
    data = problem.dataset(None)
    return problem.info.source_rows[np.arange(len(data.target))], data.features[name].to_numpy()


def test_plum_islands_published_crosstab(real_data, valley):
    maps = {y: str(real_data(f"plum-island/lu_{y}.tif")) for y in (1985, 1991, 1999)}
    problem = valley.load(maps=maps, legend=None, drivers=None)
    early, late = json.loads(problem.setting.change_analysis()[FINDINGS])["intervals"]
    assert early["cells"] == [[46672, 1926, 415], [0, 37085, 37], [359, 1339, 25730]]
    assert late["cells"] == [[44425, 2183, 423], [8, 40208, 134], [944, 1064, 24174]]
    assert early["hectares"][0][1] == pytest.approx(1926 * 99.92126 * 99.95485 / 1e4)


def test_ben_cats_drivers_keep_every_cell(real_data, valley):
    maps = {y: str(real_data(f"ben-cat/lu_{y}.tif")) for y in (2000, 2010)}
    drivers = {n: str(real_data(f"ben-cat/{n}.tif")) for n in ("slope", "dist_road_other_grid")}
    problem = valley.load(maps=maps, legend=None, drivers=drivers)
    assert (
        np.sum(json.loads(problem.setting.change_analysis()[FINDINGS])["intervals"][0]["cells"])
        == 928_375
    )
    notes = " ".join(problem.info.notes)
    assert "other_grid.tif is on another grid" in notes and "slope.tif has no value in" in notes


@pytest.mark.parametrize("has_legend", [True, False])
@pytest.mark.parametrize(
    ("dtype", "gap", "is_tagged"),
    [
        ("float32", np.nan, False),
        ("float32", np.nan, True),
        ("float32", -3.4028235e38, False),
        ("float64", -9999, False),
        ("int16", -1, False),
        ("uint8", 255, False),
        ("uint8", 0, False),
        ("uint16", 77, True),
    ],
)
def test_gaps_and_codes_however_saved(valley, dtype, gap, is_tagged, has_legend):
    error = 1e-6 * dtype.startswith("float")
    maps = resaved(
        valley, lambda m: np.where(m, m + error, gap).astype(dtype), gap if is_tagged else None
    )
    found = valley.landscape(maps=maps, **({} if has_legend else {"legend": None}))
    assert found.legend.codes == [1, 2, 5, 9]
    for year, land in valley.landscape().maps.items():
        np.testing.assert_array_equal(found.maps[year], land)


def test_masks_that_differ_by_year(valley, project):
    valley.maps[2010][100:105] = 0
    valley.maps[2020][:, 100:] = 0
    problem = valley.load()
    assert "550 cells are mapped in only one of 2000 and 2010" in " ".join(problem.info.notes)
    crossed = json.loads(problem.setting.change_analysis()[FINDINGS])["intervals"][1]["cells"]
    assert np.sum(crossed) == np.count_nonzero(valley.maps[2010] * valley.maps[2020])
    np.testing.assert_array_equal(project(problem)[2030] > 0, valley.maps[2020] > 0)


@pytest.mark.parametrize("year", [2000, 2010, 2020])
def test_a_class_absent_in_one_year(valley, merit, project, year):
    valley.maps[year][valley.maps[year] == 9] = 1
    problem = valley.load()
    assert f"The map of {year} has no Water." in problem.info.notes
    assert merit(problem) > 0
    assert np.count_nonzero(project(problem)[2030]) == np.count_nonzero(valley.maps[2020])


def test_stray_pixels_are_named(valley, merit):
    clean = valley.load()
    expected = merit(clean)
    valley.maps[2010][30, 30:33] = 77
    assert "77 is no class: 3 cell(s)" in valley.notes()
    problem = valley.load(legend=None)
    assert "Class 77 has at most 3 cell(s)" in " ".join(problem.info.notes)
    found = merit(problem)
    assert found == pytest.approx(expected, abs=0.03)
    valley.maps[2010][30] = 77
    with pytest.raises(UserError, match="110 cells of 77, which is not a class"):
        valley.load()
    assert valley.landscape(nodata=77).legend.codes == [1, 2, 5, 9]


def test_areas_and_output_on_a_grid_in_degrees(valley, project):
    degrees = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 10, 0, -0.001, 60.07)}
    problem = valley.load(maps=resaved(valley, np.copy, 0, **degrees), drivers=None)
    water = json.loads(problem.setting.change_analysis()[FINDINGS])["areas"]["2000"]["hectares"][3]
    # At 60° north a degree is 111,412 m of latitude and 55,800 m of longitude.
    assert water == pytest.approx(200 * 111.412 * 55.8 / 1e4, rel=5e-4)
    assert (project(problem)[2030] != valley.maps[2020]).any()


def test_a_map_on_another_grid_is_aligned(valley):
    finer = np.pad(valley.maps[2020].repeat(2, 0).repeat(2, 1), 4)
    path = valley.save("fine.tif", finer, 0, transform=Affine(15, 0, 599_940, 0, -15, 1_200_060))
    problem = valley.load(maps=valley.data()["maps"] | {2020: path})
    assert "fine.tif is on another grid" in " ".join(problem.info.notes)
    np.testing.assert_array_equal(
        problem.setting.landscape.maps[2020], valley.landscape().maps[2020]
    )


def test_a_driver_in_another_crs_is_aligned(valley):
    degrees = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 105.8, 0, -0.001, 11)}
    latitudes = np.tile(11 - 0.001 * (np.arange(300) + 0.5), (300, 1)).T
    problem = valley.load(drivers={"north": valley.save("north.tif", latitudes, **degrees)})
    assert "north.tif is on another grid, and was aligned" in " ".join(problem.info.notes)
    cells, found = feature(problem, "driver north")
    x, y = 600_015 + 30 * (cells % 110), 1_199_985 - 30 * (cells // 110)
    expected = rasterio.warp.transform("EPSG:32648", "EPSG:4326", x, y)[1]
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("shift", [0, 10])
@pytest.mark.parametrize(("gap", "tag"), [(np.nan, None), (-9999, None), (-3.4e38, None), (0, 0)])
def test_a_drivers_gaps_remove_no_cell(valley, project, gap, tag, shift):
    values = valley.drivers["height"].copy()
    values[100:] = gap
    moved = Affine(30, 0, 600_000, 0, -30, 1_200_000 + shift)
    problem = valley.load(drivers={"h": valley.save("h.tif", values, tag, transform=moved)})
    assert "h.tif has no value in 4,400 mapped cells" in " ".join(problem.info.notes)
    cells, found = feature(problem, "driver h")
    np.testing.assert_array_equal(np.isnan(found), cells >= 100 * 110)
    assert np.nanmin(found) > 100
    np.testing.assert_array_equal(project(problem)[2030] > 0, valley.maps[2020] > 0)


def test_a_drivers_relief_skips_gaps_and_crosses_strips(valley):
    values = valley.drivers["height"].copy()
    values[50:53] = np.nan
    [driver] = valley.landscape(drivers={"h": valley.save("h.tif", values)}).drivers["h"].values()
    found = dict(with_relief(driver.raster, slice(48, 60)))[5]
    around = sliding_window_view(np.pad(values, 2, constant_values=np.nan), (5, 5))[48:60]
    np.testing.assert_allclose(found, values[48:60] - np.nanmean(around, axis=(2, 3)), atol=1e-3)


def test_a_categorical_driver_is_not_read_as_a_number(valley):
    soil = np.where(valley.clearing > 0.2, 20, np.where(valley.drivers["noise"] > 0, 10, 30))
    drivers = valley.data()["drivers"] | {"soil": valley.save("soil.tif", soil.astype("uint8"))}
    problem = valley.load(drivers=drivers, categorical="soil")
    assert set(feature(problem, "driver soil")[1]) == {"10", "20", "30"}
    v = json.loads(problem.setting.change_analysis()[FINDINGS])["drivers"]
    assert v["soil"]["change"] > 0.3 > 0.05 > v["noise"]["change"]
    with pytest.raises(UserError, match="cannot be categorical"):
        valley.load(categorical="height")


def test_a_dated_driver_is_never_read_early(valley):
    files = {y: valley.save(f"r{y}.tif", np.full((140, 110), y / 10)) for y in (1995, 2005)}
    problem = valley.load(drivers={"roads": files})
    assert set(feature(problem, "driver roads")[1]) == {199.5}
    assert set(feature(problem.for_final(), "driver roads")[1]) == {200.5}
    with pytest.raises(UserError, match="has no file from 2000 or before"):
        valley.load(drivers={"roads": {2005: files[2005]}})


@pytest.mark.parametrize("legend", [{}, {"legend": None}])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_continuous_raster_is_no_class_map(valley, dtype, legend):
    path = valley.save("dem.tif", valley.drivers["height"].astype(dtype))
    with pytest.raises(UserError, match=r"dem\.tif looks continuous"):
        valley.load(maps=valley.data()["maps"] | {2010: path}, **legend)


def test_other_files_that_cannot_serve(valley):
    maps, land = valley.data()["maps"], valley.maps[2000]
    elsewhere = {"transform": Affine(30, 0, 0, 0, -30, 0)}
    rotated = {"transform": Affine(30, 3, 0, 3, -30, 0)}
    for cause, keys in {
        "cannot be read as a raster": {"drivers": {"d": valley.table("d.tif", "no raster")}},
        "has 3 bands": {"drivers": {"d": valley.save("rgb.tif", np.stack([land] * 3))}},
        "no value in any mapped cell": {"drivers": {"d": valley.save("e.tif", land, **elsewhere)}},
        "it has no CRS": {"drivers": {"d": valley.save("f.tif", land, crs=None, **elsewhere)}},
        "is the map of 2020 itself": {"drivers": {"d": maps[2020]}},
        "rotated": {"maps": maps | {2000: valley.save("g.tif", land, **rotated)}},
        "beyond the poles": {"maps": maps | {2000: valley.save("h.tif", land, crs="EPSG:4326")}},
        "tags 1 as no data": {"maps": maps | {2000: valley.save("i.tif", land, 1)}},
        "hardly a cell changes": {"maps": maps | {2010: maps[2000]}},
        "needs two years": {"maps": {2000: maps[2000]}},
        "'early' is not a year": {"maps": maps | {"early": maps[2000]}},
        "after the last map": {"project_to": 2020},
        "over 200 steps": {"project_to": 20300},
        "must be odd": {"windows": 4},
    }.items():
        with pytest.raises(UserError, match=cause):
            valley.load(**keys)


def test_an_oversized_map_is_refused_unread(valley):
    size = {"height": 20_000, "width": 20_000, "count": 1, "dtype": "uint8", "sparse_ok": True}
    path = valley.folder / "vast.tif"
    rasterio.open(path, "w", transform=Affine(30, 0, 0, 0, -30, 0), tiled=True, **size).close()
    with pytest.raises(UserError, match="400,000,000 cells and the limit"):
        valley.load(maps={2000: str(path), 2010: str(path)})


def test_a_legend_file_gives_names_and_colours(valley):
    text = "Value;Label;Color\n0;No data;\n1;Rừng;#112233\n2;Farm;\n5;Town;\n9;Water;\n12;Ice;\n"
    landscape = valley.landscape(legend=valley.table("legend.csv", text))
    assert landscape.legend.names == ["Rừng", "Farm", "Town", "Water"]
    assert landscape.legend.colours[0] == "#112233" and len(set(landscape.legend.colours)) == 4
    assert landscape.maps[2000][0, 0] == NODATA
    with pytest.raises(UserError, match="repeats a code"):
        valley.load(legend=valley.table("legend.csv", text + "12;Snow;\n"))


def test_codes_of_one_name_are_one_class(valley):
    plain = valley.landscape()
    for year, code in [(2000, 12), (2020, 3)]:
        land = valley.maps[year]
        land[::2][land[::2] == 2] = code
    legend = {1: "Forest", 12: "FARM", 3: "farm", 2: "Farm", 5: "Town", 9: "Water"}
    merged = valley.landscape(legend=legend)
    assert merged.legend == plain.legend
    assert all(np.array_equal(merged.maps[year], land) for year, land in plain.maps.items())
    assert "Merged into Farm, code 2, for having its name: 3, 12." in valley.notes(legend=legend)


def test_a_bands_scale_and_offset(valley):
    packed = np.round((valley.drivers["height"] - 300) * 10).astype(np.int16)
    height = (packed / 10 + 300).astype(np.float32)
    packed[20:30], height[20:30] = -32768, np.nan
    with rasterio.open(path := valley.save("packed.tif", packed), "r+") as file:
        file.scales, file.offsets = [0.1], [300]
    found, expected = (
        feature(valley.load(drivers={"height": own}), "driver height")[1]
        for own in (path, valley.save("plain.tif", height))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)
