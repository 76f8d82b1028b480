"""SPEI, SPI and PET against R's SPEI package, climate-indices and published values."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mlp_research import UserError, spei
from mlp_research.domains.drought import pet
from mlp_research.domains.drought.distributions import (
    Gamma,
    LogLogistic,
    Pearson3,
    WetPearson3,
    l_moments,
)
from mlp_research.domains.drought.index import CLIP
from mlp_research.domains.drought.penman_monteith import declination

LATITUDES = {
    "oxford": 51.761,
    "heathrow": 51.479,
    "sheffield": 53.381,
    "nclimdiv_0205": 33,
    "nclimdiv_1401": 39.5,
}


@pytest.mark.parametrize("station", LATITUDES)
def test_it_matches_r(station, real_data):
    path = real_data(f"spei-reference/r_spei_{station}.csv")
    r = pd.read_csv(path)
    full = spei(path, latitude=LATITUDES[station], with_pet=True)
    early = spei(path, pet="pet_thornthwaite", calibrate_until=1990)
    np.testing.assert_allclose(full["pet"], r["pet_thornthwaite"], atol=1e-6)
    for k in (1, 3, 6, 12):
        for ours, name in [(full, f"spei{k}_full"), (early, f"spei{k}_cal1990")]:
            np.testing.assert_allclose(ours[f"spei_{k}"], r[name].clip(-CLIP, CLIP), atol=1e-6)
    if "pet_hargreaves" in r:
        ours = spei(path, latitude=LATITUDES[station], pet="hargreaves", with_pet=True)
        np.testing.assert_allclose(ours["pet"], r["pet_hargreaves"], atol=1)


def test_the_published_files_give_r_s_index(real_data):
    r = pd.read_csv(real_data("spei-reference/r_spei_heathrow.csv"))
    ours = spei(real_data("metoffice/heathrowdata.txt"), scales=6, calibrate_until=2025)
    np.testing.assert_allclose(ours["spei_6"][: len(r)], r["spei6_full"].clip(-CLIP), atol=1e-6)
    r = pd.read_csv(real_data("spei-reference/upstream_fixtures_wichita.csv"))
    wichita = real_data("stations/wichita.txt")
    ours = spei(wichita, latitude=37.6475, with_pet=True)
    np.testing.assert_allclose(ours["pet"], r["thornthwaite_out_ts"], atol=1e-6)
    # R made its index from the PET that it gives a series without dates.
    ours = spei(pd.read_csv(wichita, sep=" ").assign(pet=r["thornthwaite_out"]), pet="pet")
    for k in (1, 12):
        np.testing.assert_allclose(ours[f"spei_{k}"], r[f"spei_{k}_vector"], atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_spi_matches_climate_indices(weather):
    frame = weather()[9:].drop(columns="tmean")  # From a January, as that library needs.
    ours = spei(frame, index="spi", scales=4)["spi_4"]
    from climate_indices import compute, indices

    theirs = indices.spi(
        frame["rain"].to_numpy(), 4, indices.Distribution.gamma, 1952, 1952, 2010,
        compute.Periodicity.monthly,
    )  # fmt: skip
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("index", ["spei", "spi"])
def test_pearson3_matches_climate_indices(weather, index):
    frame = weather()[9:]
    ours = spei(frame, index=index, latitude=50, scales=4, distribution="pearson3", with_pet=True)
    from climate_indices import compute, indices

    rain, monthly = frame["rain"].to_numpy(), compute.Periodicity.monthly
    family, years = indices.Distribution.pearson, (1952, 1952, 2010)
    if index == "spi":
        theirs = indices.spi(rain, 4, family, *years, monthly)
    else:
        theirs = indices.spei(rain, ours["pet"].to_numpy(), 4, family, monthly, *years)
    np.testing.assert_allclose(ours[f"{index}_4"], theirs, atol=1e-6)


@pytest.mark.parametrize("skew", [-1.5, 0, 0.4, 2.5])
def test_pearson3_finds_the_distribution_that_a_sample_came_from(skew):
    truth, shares = stats.pearson3(skew, 40, 25), (np.arange(4000) + 0.5) / 4000
    fitted = Pearson3.fit(truth.ppf(shares)[:, None])
    found = fitted.probability(truth.ppf(shares[100::100]), np.array(0))
    np.testing.assert_allclose(found, shares[100::100], atol=2e-3)


def test_l_moments_match_scipy_s_despite_gaps():
    sample = np.random.default_rng(0).gamma(2, 30, (40, 3))
    sample[[3, 7, 9], [0, 0, 1]] = np.nan
    theirs = stats.lmoment(sample, [1, 2, 3], standardize=False, nan_policy="omit")
    np.testing.assert_allclose(l_moments(sample), theirs)


def test_a_reference_period_is_a_calibration_on_those_years_alone(weather):
    frame, period = weather(), {"calibrate_from": 1961, "calibrate_until": 1990}
    is_inside = frame["year"].between(1961, 1990)
    whole = spei(frame, latitude=50, scales=1, **period)["spei_1"]
    np.testing.assert_allclose(whole[is_inside], spei(frame[is_inside], latitude=50)["spei_1"])
    late = spei(frame[frame["year"] >= 1970], latitude=50, **period)
    assert "calibrated on 1970 to 1990 only" in late.attrs["notes"][0]


def test_a_study_heeds_the_reference_period(weather, problems):
    period = {"scales": 3, "calibrate_from": 1961, "calibrate_until": 1990}
    [problem] = problems(weather(), **period)
    expected = spei(weather(), latitude=50, **period)["spei_3"][3:]
    np.testing.assert_allclose(problem.dataset(np.arange(600)).target, expected)
    with pytest.raises(UserError, match=r"runs from 1951 to 2010.*cannot reach 1941"):
        problems(weather(), calibrate_from=1941)


def test_hot_months_are_noted(weather):
    frame = weather().assign(tmean=26.5)
    assert len(spei(frame, latitude=0).attrs["notes"]) == 1
    frame.loc[:2, "tmean"] = 32
    # The heat index is 150, so the formula gives 16 (320 / 150) ** 3.73 = 270 against 173.1 mm.
    assert "3 of 713 months are above 26.5 °C" in spei(frame, latitude=0).attrs["notes"][1]
    assert "1.55 times" in spei(frame, latitude=0).attrs["notes"][1]


def test_radiation_matches_fao_56():
    """Its example 8: 3 September at 20°S."""
    found = pet.extraterrestrial_radiation(np.array(246), -20, declination(np.array(246)))
    assert found == pytest.approx(32.2, abs=0.05)


def test_years_outside_the_calibration_change_nothing_before_them(weather):
    frame = weather()
    changed = frame.assign(tmean=frame["tmean"] + 6 * (frame["year"] > 1990))
    a, b = (spei(f, latitude=50, calibrate_until=1990) for f in (frame, changed))
    pd.testing.assert_frame_equal(a[frame["year"] <= 1990], b[frame["year"] <= 1990])
    assert b["spei_12"][-100:].mean() < a["spei_12"][-100:].mean() - 0.5


def test_a_gap_stays_a_gap(weather):
    frame = weather()
    frame.loc[200, "tmean"] = np.nan
    index = spei(frame.drop(index=100), latitude=50, scales=3)["spei_3"]
    assert list(np.flatnonzero(index.isna())) == [0, 1, 100, 101, 102, 200, 201, 202]


@pytest.mark.parametrize("latitude", [-90, -70, 0, 82, 90])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pet": "hargreaves"},
        {"pet": "penman-monteith", "elevation": 0},
        {"index": "spi"},
        {"index": "spi", "distribution": "pearson3"},
    ],
)
def test_dry_frozen_and_polar_stations_are_sensible(weather, latitude, options):
    frame = weather()
    frame["tmean"] -= 30
    frame.loc[frame["month"].isin([1, 2]), "rain"] = 0.0
    frame.loc[10, "rain"] = 3.0  # One wet February.
    frame.loc[303, "tmean"] = 1.0  # One thaw.
    frame = frame.assign(tmin=frame["tmean"] - 4, tmax=frame["tmean"] + 4)
    result = spei(frame, latitude=latitude, scales=1, with_pet=True, **options)
    index = result.iloc[:, 1]
    assert index.between(-CLIP, CLIP).all()
    assert result.get("pet", index * 0).between(0, 150).all()
    assert abs(index[frame["month"] == 1].median()) < 0.5
    assert index[10] > index[frame["month"] == 2].median()
    assert index[frame["month"] == 10].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("family", [LogLogistic, Gamma, Pearson3, WetPearson3])
@given(st.lists(st.just(0) | st.integers(0, 5000), min_size=10, max_size=40))
def test_more_water_is_never_drier(family, tenths):
    sample = np.tile(np.array(tenths)[:, None] / 10, 12)
    chances = family.fit(sample).probability(np.linspace(0, 600, 200), np.array(0))
    assert ((chances >= 0) & (chances <= 1)).all()
    assert (np.diff(chances) >= -1e-12).all()


def test_the_command(weather, tmp_path):
    weather().rename(columns={"rain": "Regen"}).to_csv(tmp_path / "in.csv", index=False)
    command = "spei in.csv --latitude -33.5 --scale 12 --scale 3 --calibrate-until 1990 -o out.csv"
    done = subprocess.run(
        [sys.executable, "-m", "mlp_research", *command.split(), "--column", "precipitation=regen"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith("in: mean annual precipitation ")
    assert (done.stdout.splitlines()[1:], done.stderr) == (["Wrote 713 months to out.csv"], "")
    written = pd.read_csv(tmp_path / "out.csv")
    expected = spei(weather(), latitude=-33.5, scales=[3, 12], calibrate_until=1990)
    assert list(written) == ["date", "spei_3", "spei_12"]
    assert written["date"][0] == "1951-04-01"
    np.testing.assert_allclose(written.iloc[:, 1:], expected.iloc[:, 1:])
