"""Whole studies on the generated valley."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy import ndimage

import mlp_research
from mlp_research import UserError

pytestmark = pytest.mark.renders

LEGEND = {1: "Forest", 2: "Farm", 5: "<b>Town", 9: "=Water"}
SALIENCY = {"runs": 5, "methods": ["permutation"], "rows": 2000}


def read(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True)


def run(data, out, **keys):
    table = {"data": data, "tuning": {"trials": 1}} | keys
    return mlp_research.run(table, out=out, workers=1, quiet=True)


@pytest.fixture(scope="module")
def study(kept_valley, runs):
    return run(kept_valley.data(legend=LEGEND), runs / "valley", saliency=SALIENCY)


@pytest.mark.slow
def test_the_planted_rule_is_recovered(study, kept_valley):
    merit = study.leaderboard.set_index("model")["figure_of_merit"]
    assert set(merit.index) == {"mlp", "linear", "boosting", "neighbours", "random", "no_change"}
    # No logistic regression can draw a band of heights.
    assert merit["mlp"] > 1.5 * merit["linear"] > 1.5 * merit["random"] > merit["no_change"] == 0
    is_forest = kept_valley.maps[2020] == 1
    found = read(study.folder / "maps/potentials/mlp_to_2.tif")[is_forest]
    truth = kept_valley.clearing[is_forest]
    assert np.corrcoef(found, truth)[0, 1] > 0.9
    assert found.mean() == pytest.approx(truth.mean(), rel=0.2)


@pytest.mark.slow
def test_a_score_of_zero_by_definition_is_not_tested(study):
    assert set(study.comparisons["against"]) == {"linear", "boosting", "neighbours", "random"}
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert "no_change is 0 by definition" in page
    methods = (study.folder / "methods.md").read_text(encoding="utf-8")
    assert "figure of merit [@pontius2008]" in methods
    assert "a t test with G - 1 degrees of freedom" in methods


@pytest.mark.slow
def test_saliency_finds_the_planted_driver(study):
    table = pd.read_csv(study.folder / "tables/saliency.csv").query("method == 'permutation'")
    means = table.set_index("feature")["mean"]
    assert means["driver height"] > 10 * abs(means["driver noise"])
    assert "share of Forest" in means


@pytest.mark.slow
def test_the_score_is_that_of_the_written_map(study, kept_valley):
    start, observed = kept_valley.maps[2010], kept_valley.maps[2020]
    for row in study.leaderboard.itertuples():
        simulated = read(study.folder / f"maps/{row.model}_2020.tif").filled(0)
        hits = np.sum((observed != start) & (simulated == observed))
        assert row.mean == pytest.approx(hits / np.sum((observed != start) | (simulated != start)))
        assert row.low <= row.mean <= row.high
        assert np.sum(read(study.folder / f"maps/errors/{row.model}_2020.tif") == 1) == hits


@pytest.mark.slow
def test_the_report_sets_the_simulated_amounts_beside_the_observed(study, kept_valley):
    areas = pd.read_csv(study.folder / "tables/areas.csv").set_index(["unit", "year", "map"])
    simulated, maps = read(study.folder / "maps/mlp_2020.tif"), kept_valley.maps
    assert areas.loc[("cells", 2020, "mlp"), "Farm"] == np.sum(simulated == 2)
    assert areas.loc["percent"].sum(axis=1).to_numpy() == pytest.approx(100)
    amounts = pd.read_csv(study.folder / "tables/amounts.csv").set_index("class")
    changes = [np.sum(land == 1) - np.sum(maps[2010] == 1) for land in (maps[2020], simulated)]
    assert amounts.loc["Forest", ["observed", "simulated"]].tolist() == changes
    given = study.leaderboard.set_index("model")["figure_of_merit_true_amounts"]
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert f"With the true amounts, mlp would score {given['mlp']:.3f}" in page
    assert given["mlp"] > 2 * given["random"] and np.isnan(given["no_change"])
    patches = pd.read_csv(study.folder / "tables/patches.csv", index_col="map")["patches"]
    assert patches["observed"] == ndimage.label(maps[2020] != maps[2010], np.ones((3, 3)))[1]
    similarity = pd.read_csv(study.folder / "tables/similarity.csv", index_col="side")
    assert similarity.loc[1, "mlp"] > 2 * similarity.loc[1, "random"]


@pytest.mark.slow
def test_altering_the_validation_map_changes_no_simulated_map(study, valley, runs):
    altered = valley.maps[2020] = valley.maps[2020][::-1].copy()
    altered[50:60], altered[80:90] = 0, 3  # A new gap, and a new class among the old codes.
    other = run(valley.data(legend=LEGEND | {3: "Quarry"}), runs / "valley-altered", final=[])
    assert other.leaderboard["mean"].max() < study.leaderboard["mean"].max() / 2
    tuned = study.trials.dropna(subset="fold")
    np.testing.assert_allclose(other.trials["value"], tuned["value"], rtol=1e-12)
    for model in study.leaderboard["model"]:
        before, after = (read(r.folder / f"maps/{model}_2020.tif").data for r in (study, other))
        np.testing.assert_array_equal(after, before)


@pytest.mark.slow
def test_geotiffs_carry_their_place_gaps_and_colours(study, kept_valley):
    with (
        rasterio.open(study.folder / "maps/mlp_2030.tif") as file,
        rasterio.open(kept_valley.folder / "2020.tif") as source,
    ):
        assert (file.crs, file.transform) == (source.crs, source.transform)
        assert file.compression.name == "deflate" and file.nodata == 255
        np.testing.assert_array_equal(file.read_masks(1), source.read_masks(1))
        colours = {code: f"#{bytes(file.colormap(1)[code][:3]).hex().upper()}" for code in LEGEND}
    entries = ElementTree.parse(study.folder / "maps/mlp_2030.qml").iter("paletteEntry")
    style = {int(e.get("value")): (e.get("label"), e.get("color")) for e in entries}
    assert style == {code: (name, colours[code]) for code, name in LEGEND.items()}


@pytest.mark.slow
def test_the_report_has_the_whole_chain_and_keeps_names_as_text(study, kept_valley):
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Town" in page and "<b>Town" not in page and "Development data" not in page
    figures = {path.stem for path in (study.folder / "figures").glob("*.png")}
    assert figures >= {"errors", "curves", "projection", "potentials", "change_2000_2010"}
    tables = study.folder / "tables"
    assert ",=Water" not in (tables / "crosstab.csv").read_text(encoding="utf-8")
    balance = pd.read_csv(tables / "gains_losses.csv").set_index(["interval", "unit", "class"])
    cleared = np.sum((kept_valley.maps[2000] == 1) & (kept_valley.maps[2010] == 2))
    lost = balance.loc["2000 to 2010", "hectares", "Forest"]["loss"]
    assert lost == pytest.approx(0.09 * cleared)


def test_two_maps_project_and_say_that_nothing_was_validated(valley, runs):
    del valley.maps[2000]
    result = run(valley.data(project_to=2035), runs / "valley-two", models={"linear": {}})
    assert result.leaderboard.empty and (result.folder / "maps/linear_2035.tif").exists()
    assert "Nothing was validated" in (result.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_what_suits_only_tables_is_refused(study, valley, runs):
    with pytest.raises(UserError, match="predicts maps, not rows"):
        study.predict(pd.DataFrame({"height": [1]}))
    with pytest.raises(UserError, match="always scored on its last map"):
        run(valley.data(), runs / "valley-folds", split={"method": "kfold"})
