"""Potential evapotranspiration in mm a month, from temperatures in °C.

Weather is (n_months,) for one site. For many it is (n_months, n_sites), `months` is (n_months, 1),
and what belongs to a site is (n_sites,).

climate-indices takes the heat index from all the years that it is given, later ones included.
"""

import numpy as np

from mlp_research.analysis.metrics import Array

from .reading.months import as_dates, n_days

# Where every month's mean is freezing the heat index is 0, and the formula divides by it.
_LEAST_HEAT_INDEX = 1.0
HOT = 26.5  # From here on, Thornthwaite replaced his formula by a table.
# That table: mm in 30 days of 12 hours, for each half degree up to 38 °C.
_HOT_PET = [
    135.0, 139.5, 143.7, 147.8, 151.7, 155.4, 158.9, 162.1, 165.2, 168.0, 170.7, 173.1,
    175.3, 177.2, 179.0, 180.5, 181.8, 182.9, 183.7, 184.3, 184.7, 184.9, 185.0, 185.0,
]  # fmt: skip


def heat_index(normals: Array) -> Array:
    """Thornthwaite's I, from the twelve calendar months' mean temperatures."""
    return np.maximum(_LEAST_HEAT_INDEX, np.sum((np.maximum(normals, 0) / 5) ** 1.514, axis=0))


def thornthwaite(tmean: Array, months: Array, latitude: float | Array, heat: Array) -> Array:
    """Thornthwaite (1948), with the day length of the middle of each month."""
    days, position = np.unique(middle_day(months).ravel(), return_inverse=True)
    hours = daylight_hours(latitude, _declination(days.reshape(-1, *months.shape[1:])))[position]
    return standard_month(tmean, heat) * hours / 12 * n_days(months) / 30


def standard_month(tmean: Array, heat: Array) -> Array:
    """Thornthwaite's formula for 30 days of 12 hours. As in R's SPEI, it is used at any heat."""
    exponent = 6.75e-7 * heat**3 - 7.71e-5 * heat**2 + 1.792e-2 * heat + 0.49239
    return 16 * (10 * np.maximum(tmean, 0) / heat) ** exponent


def tabled_month(tmean: Array) -> Array:
    """What Thornthwaite's table gives in place of `standard_month`, from 26.5 °C on."""
    return np.interp(tmean, HOT + np.arange(len(_HOT_PET)) / 2, _HOT_PET)


def hargreaves(tmin: Array, tmax: Array, months: Array, latitude: float | Array) -> Array:
    """Hargreaves and Samani (1985), as equation 52 of FAO Irrigation and Drainage Paper 56."""
    warmth = np.maximum((tmin + tmax) / 2 + 17.8, 0)
    day = middle_day(months)
    radiation = extraterrestrial_radiation(day, latitude, _declination(day))
    return 0.0023 * warmth * np.sqrt(tmax - tmin) * 0.408 * radiation * n_days(months)


def extraterrestrial_radiation(day_of_year: Array, latitude: float | Array, delta: Array) -> Array:
    """In MJ a square metre a day: FAO 56, equation 21. `delta` is the declination."""
    phi = np.radians(latitude)
    omega = _sunset_angle(latitude, delta)
    nearness = 1 + 0.033 * np.cos(2 * np.pi * day_of_year / 365)
    exposure = omega * np.sin(phi) * np.sin(delta) + np.cos(phi) * np.cos(delta) * np.sin(omega)
    return 24 * 60 / np.pi * 0.0820 * nearness * exposure


def daylight_hours(latitude: float | Array, declination: Array) -> Array:
    return 24 / np.pi * _sunset_angle(latitude, declination)


def middle_day(months: Array) -> Array:
    days_before = (as_dates(months) - as_dates(months - months % 12)) // np.timedelta64(1, "D")
    return days_before + np.minimum(15, (n_days(months) + 1) // 2)


def _declination(day_of_year: Array) -> Array:
    """As R's SPEI has it, which is about a day behind FAO 56's."""
    return 0.4093 * np.sin(2 * np.pi * day_of_year / 365 - 1.405)


def _sunset_angle(latitude: float | Array, declination: Array) -> Array:
    """0 in the polar night and pi under the midnight sun."""
    return np.arccos(np.clip(-np.tan(np.radians(latitude)) * np.tan(declination), -1, 1))
