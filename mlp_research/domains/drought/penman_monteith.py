"""The reference evapotranspiration of FAO Irrigation and Drainage Paper 56 (Allen et al. 1998).

Numbers are those of its equations. Units are a record's, and shapes are as in `pet`.
"""

from collections.abc import Mapping

import numpy as np

from mlp_research.analysis.metrics import Array

from .pet import daylight_hours, extraterrestrial_radiation, middle_day
from .reading.months import n_days

_USUAL_WIND = 2.0
# For each input: the columns that can give it, and what stands in where none does.
ESTIMATES = {
    "radiation": (["radiation", "sunshine"], "estimated from the range of temperature"),
    "humidity": (
        ["vapour_pressure", "dewpoint", "humidity_max", "humidity"],
        "estimated from the minimum temperature",
    ),
    "wind": (["wind"], f"taken as {_USUAL_WIND:g} m/s"),
}


def penman_monteith(
    weather: Mapping[str, Array], months: Array, latitude: float | Array, elevation: float | Array
) -> Array:
    """Equation 6, in mm a month and at least 0. The months must be consecutive."""
    tmean = (weather["tmax"] + weather["tmin"]) / 2
    at_max, at_min = saturation_pressure(weather["tmax"]), saturation_pressure(weather["tmin"])
    saturated = (at_max + at_min) / 2
    vapour = _first_known(
        weather["vapour_pressure"],
        saturation_pressure(weather["dewpoint"]),  # 14
        (at_min * weather["humidity_max"] + at_max * weather["humidity_min"]) / 200,  # 17
        at_min * weather["humidity_max"] / 100,  # 18
        saturated * weather["humidity"] / 100,  # 19
        at_min,  # 48
    )
    # Calm air still carries vapour away, so the paper sets a least speed.
    wind = np.maximum(_first_known(weather["wind"], _USUAL_WIND), 0.5)
    # Equation 44. The paper prefers 43, which needs the next month and would leak it to forecasts.
    soil_heat = _first_known(0.14 * np.diff(tmean, axis=0, prepend=np.nan), 0.0)
    energy = net_radiation(weather, vapour, middle_day(months), latitude, elevation) - soil_heat
    slope = 4098 * saturation_pressure(tmean) / (tmean + 237.3) ** 2  # 13
    gamma = 0.665e-3 * 101.3 * ((293 - 0.0065 * elevation) / 293) ** 5.26  # 7 and 8
    drying = gamma * 900 / (tmean + 273) * wind * np.maximum(saturated - vapour, 0)
    daily = (0.408 * slope * energy + drying) / (slope + gamma * (1 + 0.34 * wind))
    return np.maximum(daily, 0) * n_days(months)


def net_radiation(
    weather: Mapping[str, Array],
    vapour: Array,
    day: Array,
    latitude: float | Array,
    elevation: float | Array,
) -> Array:
    """Equation 40, in MJ a square metre a day."""
    tmax, tmin = weather["tmax"], weather["tmin"]
    top = extraterrestrial_radiation(day, latitude, declination(day))
    clear_sky = (0.75 + 2e-5 * elevation) * top  # 37
    daylight = daylight_hours(latitude, declination(day))
    sunny = np.minimum(weather["sunshine"] / np.maximum(daylight, 1e-9), 1)
    solar = _first_known(
        weather["radiation"],
        (0.25 + 0.5 * sunny) * top,  # 35
        np.minimum(0.16 * np.sqrt(tmax - tmin) * top, clear_sky),  # 50
    )
    # Below 0.3, as in the polar night, the ground would gain long-wave radiation.
    clearness = np.clip(solar / np.maximum(clear_sky, 1e-9), 0.3, 1)
    emitted = 4.903e-9 * ((tmax + 273.16) ** 4 + (tmin + 273.16) ** 4) / 2
    long_wave = emitted * (0.34 - 0.14 * np.sqrt(vapour)) * (1.35 * clearness - 0.35)  # 39
    return (1 - 0.23) * solar - long_wave


def declination(day_of_year: Array) -> Array:
    """Equation 24."""
    return 0.409 * np.sin(2 * np.pi * day_of_year / 365 - 1.39)


def saturation_pressure(temperature: Array) -> Array:
    """Equation 11, in kPa."""
    return 0.6108 * np.exp(17.27 * temperature / (temperature + 237.3))


def _first_known(values: Array, *estimates: Array | float) -> Array:
    for estimate in estimates:
        values = np.where(np.isnan(values), estimate, values)
    return values
