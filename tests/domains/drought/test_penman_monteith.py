"""Penman-Monteith against FAO 56's worked examples, and the columns that it reads."""

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from mlp_research import UserError, spei
from mlp_research.domains.drought.index import evaporation
from mlp_research.domains.drought.penman_monteith import penman_monteith
from mlp_research.domains.drought.predicting import _unlike
from mlp_research.domains.drought.reading.records import ESTIMABLE, StoredRecord
from mlp_research.domains.drought.reading.stations import read_records, with_latitudes
from mlp_research.domains.drought.spec import Reading

OPTIONS = {"pet": "penman-monteith", "latitude": 50, "elevation": 300, "scales": 1}


def a_day(month, latitude, elevation, warming=0.0, **given):
    """In mm, after a month that was `warming` colder."""
    weather = {role: np.full(2, given.get(role, np.nan)) for role in [*ESTIMABLE, "tmax", "tmin"]}
    for role in ("tmax", "tmin"):
        weather[role][0] -= warming
    months = 12 * 1999 + month - np.array([2, 1])
    total = penman_monteith(weather, months, latitude, elevation)[1]
    return total / pd.Timestamp(1999, month, 1).days_in_month


def test_bangkok_in_april():
    """Example 17."""
    weather = {"tmax": 34.8, "tmin": 25.6, "vapour_pressure": 2.85, "wind": 2.0}
    for sun in {"sunshine": 8.5}, {"radiation": 22.65}:
        assert a_day(4, 13.73, 2, 1.0, **weather, **sun) == pytest.approx(5.72, abs=0.01)


def test_lyon_in_july_from_temperature_alone():
    """Example 20."""
    assert a_day(7, 45.72, 200, tmax=26.6, tmin=14.8) == pytest.approx(4.56, abs=0.01)
    for wind, expected in [(1.0, 4.2), (3.0, 4.8)]:
        assert a_day(7, 45.72, 200, tmax=26.6, tmin=14.8, wind=wind) == pytest.approx(
            expected, 0.012
        )


@pytest.fixture
def station(weather):
    frame, rng = weather()[:200], np.random.default_rng(1)
    return frame.drop(columns="tmean").assign(
        tmax=frame["tmean"] + 5,
        tmin=frame["tmean"] - 4,
        rh=rng.uniform(55, 85, 200),
        wind=rng.uniform(1, 5, 200),
        sunshine=frame["tmean"].clip(1) / 2.5,
    )


def pet_of(source, **options):
    return spei(source, with_pet=True, **OPTIONS | options)["pet"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "humidity",
    [{"rh_mean": 60.0}, {"rh_max": 90.0, "rh_min": 45.0}, {"rh_max": 90.0}, {"tdew": -4}],
)
def test_it_matches_climate_indices(station, humidity):
    frame = station.drop(columns="rh").assign(**humidity)
    ours = pet_of(frame, wind_height=10)
    from climate_indices import pm_eto

    dates = pd.to_datetime(frame[["year", "month"]].assign(day=15)).dt
    tmin, tmax, wind, sun = frame[["tmin", "tmax", "wind", "sunshine"]].to_numpy().T
    given = {name.replace("tdew", "tdew_celsius"): value for name, value in humidity.items()}
    theirs = pm_eto.penman_monteith_eto(
        tmin, tmax, 50, 300, wind, dates.day_of_year.to_numpy(), 10, pm_eto.HumidityInputs(**given),
        pm_eto.RadiationInputs(sunshine_hours=sun), 0.14 * np.diff(tmin, prepend=tmin[0]),
    )  # fmt: skip
    is_alike = (dates.month != 2) & (tmin > -4)  # Its February has another middle day.
    np.testing.assert_allclose(ours[is_alike], (theirs * dates.days_in_month)[is_alike], atol=0.1)


def test_names_and_units(station):
    days = pd.to_datetime(station[["year", "month"]].assign(day=1)).dt.days_in_month
    other = station.drop(columns=["rh", "wind", "sunshine"]).assign(
        **{
            "Relative humidity (%)": station["rh"],
            "Wind speed 10m (km/h)": station["wind"] * 3.6 / 0.748,  # FAO 56, example 14.
            "Sun": station["sunshine"] * days,
            "Altitude (ft)": 300 / 0.3048,
        }
    )
    np.testing.assert_allclose(pet_of(other, elevation=None), pet_of(station), atol=0.01)
    radiation = 2 * station["sunshine"] + 2
    measured = pet_of(station.assign(radiation=radiation, vp=0.5))
    other = station.assign(**{"Solar (W m-2)": radiation / 0.0864, "Vapour pressure [hPa]": 5})
    np.testing.assert_allclose(pet_of(other), measured)
    assert not np.allclose(measured, pet_of(station))


def test_what_is_missing_is_estimated_and_noted(station):
    frame = station.drop(columns="rh").assign(wind=station["wind"].mask(station.index < 30))
    found = spei(frame, with_pet=True, **OPTIONS)
    np.testing.assert_array_equal(
        found["pet"], pet_of(frame.fillna(2.0).assign(tdew=frame["tmin"]))
    )
    *_, humidity, wind = found.attrs["notes"]
    assert "all months lack humidity" in humidity
    assert "30 of 200 months lack wind, which is taken as 2 m/s" in wind


def test_a_stored_record_gives_the_same_pet(station):
    reading, stored = Reading.parse(OPTIONS), TypeAdapter(StoredRecord)
    [record] = with_latitudes(read_records([station.assign(lon=7.5)], reading), reading)
    restored = stored.validate_json(stored.dump_json(record.stored())).restored()
    np.testing.assert_array_equal(evaporation(restored.arrays, None), pet_of(station))
    assert (restored.longitude, restored.is_gap.any()) == (7.5, False)


def test_a_forecast_warns_of_an_input_that_has_gone_missing(station):
    reading = Reading.parse(OPTIONS)
    old, new = (read_records([f], reading)[0] for f in (station, station.drop(columns="sunshine")))
    assert (_unlike(old, old), _unlike(old, new)) == (
        "",
        "sunshine is empty but was not in training",
    )


def test_the_met_office_s_header_and_sunshine(real_data):
    reading = Reading(pet="penman-monteith")
    [record] = read_records([real_data("metoffice/heathrowdata.txt")], reading)
    assert (record.latitude, record.longitude, record.elevation) == (51.479, -0.449, 25)
    assert record.values["sunshine"].mean() == pytest.approx(1550 / 365, abs=0.3)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda f: f, {"elevation": None}, "no elevation.*--elevation"),
        (lambda f: f.drop(columns="tmin"), {}, "no tmin column"),
        (lambda f: f.assign(rh=f["rh"] / 100), {}, "highest monthly mean of humidity"),
        (lambda f: f.assign(radiation=150), {}, "150 cannot be radiation in MJ"),
        (lambda f: f.assign(radiation=f["sunshine"] / 2), {}, "highest monthly mean of radiation"),
        (lambda f: f.rename(columns={"sunshine": "sunshine (%)"}), {}, "sunshine in hours"),
    ],
)
def test_a_mistake_gets_its_cause(station, spoil, options, message):
    with pytest.raises(UserError, match=message):
        pet_of(spoil(station), **options)
