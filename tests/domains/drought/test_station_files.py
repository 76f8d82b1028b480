"""Station files as people save them give the clean file's index, or a message."""

import calendar

import numpy as np
import pandas as pd
import pytest
import xarray

from mlp_research import UserError, spei
from mlp_research.domains.drought.reading.stations import read_predictors
from mlp_research.domains.drought.spec import Reading


def dated(frame, spelling):
    dates = pd.to_datetime(frame[["year", "month"]].assign(day=1))
    return frame.drop(columns=["year", "month"]).assign(Date=dates.dt.strftime(spelling))


def lengths(frame):
    return pd.to_datetime(frame[["year", "month"]].assign(day=1)).dt.days_in_month


def wide(frame, name):
    years = frame.pivot(index="year", columns="month", values=name)
    return years.rename(columns=lambda month: calendar.month_abbr[month].upper())


def daily(frame):
    days = frame.assign(rain=frame["rain"] / lengths(frame)).loc[frame.index.repeat(lengths(frame))]
    return days.assign(day=days.groupby(level=0).cumcount() + 1).reset_index(drop=True)


def without_rain(frame, row):
    """The month's temperature still counts towards the heat index."""
    return frame.assign(rain=frame["rain"].mask(frame.index == row))


def assert_same(result, frame):
    pd.testing.assert_frame_equal(result, spei(frame, latitude=50, scales=3))


SPELLINGS = ["%Y-%m", "%Y%m", "%d/%m/%Y", "%m/%d/%Y", "%m/%Y", "%b %Y", "%Y-%m-%dT00:00+05:00"]
FORMS = {
    **{spelling: lambda f, spelling=spelling: dated(f, spelling) for spelling in SPELLINGS},
    "month names": lambda f: f.assign(month=[calendar.month_name[m].upper() for m in f["month"]]),
    "usual names": lambda f: f.set_axis(["YR", "Mon", "Total rainfall (mm)", "TAVG"], axis=1),
    "units in names": lambda f: f[["year", "month"]].assign(
        prcp_in=f["rain"] / 25.4, **{"Temp (°F)": f["tmean"] * 1.8 + 32}
    ),
    "extremes": lambda f: f.drop(columns="tmean").assign(tx=f["tmean"] + 3, tn=f["tmean"] - 3),
    "few means": lambda f: f.assign(tx=f["tmean"] + 3, tn=f["tmean"] - 3, tmean=f["tmean"][-60:]),
    "one station spelt three ways": lambda f: f.assign(
        site=np.resize(["B\xe9ja", "Be\u0301ja", "B\xc9JA"], len(f))
    ),
    "latest first": lambda f: f[::-1],
    "units row": lambda f: pd.concat([pd.DataFrame([["", "", "mm", "°C"]], columns=f.columns), f]),
    "rates": lambda f: f.assign(rain=f["rain"] / lengths(f)).rename(columns={"rain": "pr_mm_d-1"}),
    "rates in a row of units": lambda f: pd.concat(
        [
            pd.DataFrame([["", "", "kg m-2 s-1", "K"]], columns=f.columns),
            f.assign(rain=f["rain"] / lengths(f) / 86_400, tmean=f["tmean"] + 273.15),
        ]
    ),
    "tenths": lambda f: f[["year", "month"]].assign(
        **{"RR (0.1 mm)": f["rain"] * 10, "TG [0.1 °C]": f["tmean"] * 10}
    ),
    "day of year": lambda f: (d := daily(f))[["year", "rain", "tmean"]].assign(
        DOY=pd.to_datetime(d[["year", "month", "day"]]).dt.day_of_year
    ),
    "the German service's": lambda f: pd.DataFrame(
        {
            "STATIONS_ID": 3987,
            "MESS_DATUM_BEGINN": dated(f, "%Y%m%d")["Date"],
            "MESS_DATUM_ENDE": dated(f, "%Y%m28")["Date"],
            "MO_N": 5.5,
            "MO_TT": f["tmean"],
            "MO_RR": f["rain"],
            "MX_RS": 9,
        }
    ),
    "daily": daily,
    "daily dates": lambda f: (d := daily(f))[["rain", "tmean"]].assign(
        date=pd.to_datetime(d[["year", "month", "day"]]).dt.strftime("%d/%m/%Y")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_spellings(form, weather, tmp_path):
    FORMS[form](weather()).to_csv(tmp_path / "a.csv", index=False)
    assert_same(spei(tmp_path / "a.csv", latitude=50, scales=3), weather())


def test_other_containers(weather, tmp_path):
    frame = weather()
    frame.to_csv(tmp_path / "comma.csv", sep=";", decimal=",", index=False)
    (tmp_path / "aligned.txt").write_text("My station\n" + frame.to_string(index=False))
    frame.to_excel(tmp_path / "book.xlsx", index=False, startrow=2)
    indexed = frame[["rain", "tmean"]].set_axis(pd.period_range("1951-04", "2010-08", freq="M"))
    for source in [*tmp_path.iterdir(), indexed]:
        assert_same(spei(source, latitude=50, scales=3), frame)


def test_met_office_text_with_its_marks(weather, tmp_path):
    frame = weather()
    lines = [
        f"   {r.year} {r.month:3} {r.tmean + 2:6.1f}* {r.tmean - 2:6.1f}   ---  {r.rain:6}#   ---"
        for r in frame.itertuples()
    ]
    lines[50] = f"   {frame.year[50]} {frame.month[50]:3}    ---    ---   ---   ---"
    lines[-1] += "  Provisional"
    header = [
        "Somewhere",
        "Location 1 Lat 57.1 Lon -3.4 (until 1960), then Lat 50.000 Lon -3.4, 327 metres amsl",
        "   yyyy  mm   tmax    tmin      af    rain     sun",
        "              degC    degC    days      mm   hours",
    ]
    (tmp_path / "a.txt").write_text("\r\n".join([*header, *lines, "Site closed"]))
    assert_same(spei(tmp_path / "a.txt", scales=3), frame.drop(index=50))


def test_a_month_may_lack_a_few_days(weather):
    days = daily(weather())
    found = spei(days.drop(index=[40, 41, 42]), latitude=50, scales=3)
    assert_same(found, weather())
    assert "1 months lack up to 3 days" in found.attrs["notes"][0]
    without = without_rain(weather(), 1)
    assert_same(spei(days.drop(index=range(40, 44)), latitude=50, scales=3), without)
    assert_same(spei(days.drop(index=40), latitude=50, scales=3, missing_days=0), without)
    assert np.isnan(spei(days[:-1], latitude=50, scales=3)["spei_3"].iloc[-1])


@pytest.mark.parametrize("code", [-999, -99.9, 999.9, 9999])
def test_a_code_is_a_gap(weather, code):
    frame = weather()
    frame.loc[9, "rain"] = 800
    coded = frame.assign(rain=frame["rain"].mask(frame.index == 4, code))
    assert_same(spei(coded, latitude=50, scales=3), without_rain(frame, 4))


def test_rain_and_temperature_in_two_files_with_a_column_a_month(weather, tmp_path):
    frames = {"a": weather()[9:-8], "b": weather(1)[9:-8]}
    for name, frame in frames.items():
        rain = wide(frame, "rain")
        rain.assign(ANN=rain.sum(axis=1)).to_csv(tmp_path / f"{name}_rain.csv")
        wide(frame, "tmean").to_csv(tmp_path / f"Temperature {name}.csv")
    found = spei(sorted(tmp_path.iterdir()), latitude=50, scales=3)
    for name, own in found.groupby("station"):
        assert_same(own.drop(columns="station").reset_index(drop=True), frames[name])
    with pytest.raises(UserError, match="none of the other files give them for the station 'b_"):
        spei(sorted(tmp_path.iterdir())[:1] + sorted(tmp_path.iterdir())[2:], latitude=50)


def test_nasa_powers_monthly_download(weather, tmp_path):
    frame = weather()[9:-8]
    series = {"PRECTOTCORR": "rate", "PRECTOTCORR_SUM": "rain", "T2M": "tmean"}
    rated = frame.assign(rate=frame["rain"] / lengths(frame))
    header = (
        "-BEGIN HEADER-\nLocation: Latitude  50.0   Longitude 77.59\n"
        "PRECTOTCORR     MERRA-2 Precipitation Corrected (mm/day)\n"
        "T2M             MERRA-2 Temperature at 2 Meters (C)\n-END HEADER-\n"
    )
    for names in list(series), ["PRECTOTCORR", "T2M"]:
        rows = pd.concat({name: wide(rated, series[name]) for name in names}, names=["PARAMETER"])
        (tmp_path / "a.csv").write_text(header + rows.assign(ANN=-999).to_csv())
        found = spei(tmp_path / "a.csv", scales=3)
        assert_same(found, frame)
    assert f"precipitation {12 * frame['rain'].mean():,.0f} mm, PET" in found.attrs["notes"][-1]


def test_each_cell_of_a_grid_is_a_station(weather, tmp_path):
    frame = weather()
    rain = np.stack([frame["rain"] / lengths(frame), np.full(len(frame), np.nan)], axis=1)
    heat = np.stack([frame["tmean"] + 273.15] * 2, axis=1)
    axes = ("time", "lat", "lon")
    grid = xarray.Dataset(
        {
            "pr": (axes, rain[:, None], {"units": "mm/day"}),
            "tas": (axes, heat[:, None], {"units": "K"}),
        },
        {
            "time": pd.date_range("1951-04", periods=len(frame), freq="MS"),
            "lat": [50],
            "lon": [1, 2],
        },
    )
    grid.to_netcdf(tmp_path / "a.nc")
    assert_same(spei(tmp_path / "a.nc", scales=3), frame)


@pytest.mark.parametrize("layout", ["PSL", "CPC", "seasons"])
def test_noaas_climate_indices(layout, tmp_path):
    values = (np.arange(60) % 17 / 10 - 0.8).round(1)
    values[-2:] = np.nan
    years = enumerate(values.reshape(5, 12), 1950)
    rows = "".join(f" {year}" + "".join(f"{v:6.1f}" for v in own) + "\n" for year, own in years)
    seasons = ["DJF", "JFM", "FMA", "MAM", "AMJ", "MJJ", "JJA", "JAS", "ASO", "SON", "OND", "NDJ"]
    text = {
        "PSL": f"  1950  1954\n{rows.replace('   nan', '  -9.0')}  -9.0\n  An index, 1981-2010\n",
        "CPC": f"YEAR  {'  '.join(calendar.month_abbr)}\n{rows.replace('   nan', '-999.9')}",
        "seasons": " SEAS YR index\n"
        + "".join(f" {seasons[i % 12]} {1950 + i // 12} {v}\n" for i, v in enumerate(values[1:-2])),
    }[layout]
    (tmp_path / "a.data").write_text(text)
    found = read_predictors(tmp_path / "a.data", Reading(predictors=["index"])).iloc[:, 0]
    # A mean of three months counts for the last of them.
    np.testing.assert_array_equal(found.reindex(1950 * 12 + np.arange(1, 60)), values[1:])


def test_gap_codes_traces_and_stated_units(weather):
    frame = weather()
    frame.loc[7, "rain"] = 0
    given = frame.assign(rain=(frame["rain"] / 10).astype(str), tmean=frame["tmean"] + 273.15)
    given.loc[[7, 30], "rain"] = ["T", "-999"]
    units = {"precipitation_unit": "cm", "temperature_unit": "K", "missing": [-999]}
    assert_same(spei(given, latitude=50, scales=3, **units), without_rain(frame, 30))


def test_many_stations_each_have_their_own_calibration_and_latitude(weather):
    both = pd.concat([weather().assign(site="A", lat=50), weather(1).assign(site="B", lat=None)])
    result = spei(both.sort_values(["year", "month"]), latitude=-20, scales=3).groupby("station")
    for name, frame, latitude in [("A", weather(), 50), ("B", weather(1), -20)]:
        alone = spei(frame, latitude=latitude, scales=3)
        np.testing.assert_array_equal(result.get_group(name)["spei_3"], alone["spei_3"])


MISTAKES = [
    (lambda f: f[:96], {}, "too short to calibrate SPEI-1.* 8 years"),
    (lambda f: f, {"calibrate_until": 1900}, "runs from 1951 to 2010.*cannot reach 1900"),
    (lambda f: f, {"calibrate_from": 1990, "calibrate_until": 1961}, "before calibrate_from"),
    (lambda f: f, {"calibrate_from": 2005}, "too short.*Calibrate on more years"),
    (lambda f: f, {"distribution": "gamma"}, "SPEI takes 'log-logistic' or 'pearson3'"),
    (lambda f: pd.concat([f, f[9:10]]), {}, "month 1952-01 is duplicated, in data rows 10 and 714"),
    (lambda f: pd.concat([daily(f), daily(f)[3:4]]), {}, "day 1951-04-04 is duplicated"),
    (lambda f: daily(f)[::7], {}, "no month has a value for nearly every day"),
    (lambda f: f, {"latitude": None}, "no latitude.*--latitude"),
    (lambda f: f, {"latitude": 120}, "latitude = 120"),
    (lambda f: f.assign(tmean=f["tmean"] * 1.8 + 32), {}, "'tmean'.*temperature in °C"),
    (lambda f: f.assign(tmean=f["tmean"] + 273), {}, "data row 1: .*temperature in °C"),
    (lambda f: f.assign(rain=f["rain"] / 25.4), {}, "inches.*--precipitation-unit"),
    (lambda f: f, {"precipitation_unit": "in"}, "hardly be totals in in"),
    (lambda f: f.assign(rain=f["rain"].mask(f.index == 4, -5)), {}, "row 5: -5.*--missing"),
    (lambda f: f.assign(rain=(f["rain"] * 10).round()), {}, "rare, and the file gives no unit"),
    (lambda f: f.assign(rain=(f["rain"] / 30).round()), {}, "mm/day.*--precipitation-unit"),
    (lambda f: wide(f, "rain").iloc[:, np.r_[9:12, :9]], {}, "years from OCT to SEP"),
    (lambda f: f.assign(et=2.5), {"pet": "et"}, "PET averages 30 mm a year"),
    (lambda f: f.assign(tmean=20 - f["tmean"]), {}, "warmest in the winter of latitude 50"),
    (
        lambda f: f.assign(rain=f["rain"].mask(f.index == 4, 9999)),
        {"missing": []},
        "row 5: 9999.*--missing",
    ),
    (lambda f: f.assign(rain=f["rain"].astype(str).mask(f.index == 4, "x")), {}, r"the cell\.$"),
    (lambda f: f.assign(year=f["year"].mask(f.index == 4, 195)), {}, "row 5: '195' is not a year"),
    (lambda f: f.assign(month=f["month"] + 1), {}, "row 9: '13' is not a month"),
    (lambda f: dated(f, "%d/%m/%y"), {}, "year of two digits"),
    (lambda f: dated(f, "%Y").assign(Date=18719 + 30 * f.index), {}, "spreadsheet's count of days"),
    (lambda f: f.drop(columns="month"), {}, "no date column"),
    (lambda f: f.drop(columns="tmean"), {}, "no tmean column.*SPI"),
    (lambda f: f.assign(tmean=np.nan), {}, "'tmean' has no values"),
    (lambda f: f.assign(prcp=1), {}, "both 'rain' and 'prcp'"),
    (lambda f: f.assign(tmin=9, tmax=3), {"pet": "hargreaves"}, "minimum temperature is above"),
    (lambda f: f, {"pet": "penman"}, "no column 'penman'"),
    (lambda f: f, {"scales": 0}, "scales = 0"),
]


@pytest.mark.parametrize(("spoil", "options", "message"), MISTAKES)
def test_a_mistake_gets_its_cause(weather, spoil, options, message):
    with pytest.raises(UserError, match=message):
        spei(spoil(weather()), **{"latitude": 50} | options)
