"""SPEI and SPI: a sum over some months, as the normal deviate of its calibrated probability.

Arrays have months on their first axis. Any second axis is for many sites at once.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
import scipy  # It imports `special` on first use, which SPEI on a grid is spared.
from numpy.lib.stride_tricks import sliding_window_view

from mlp_research.analysis.metrics import Array
from mlp_research.errors import UserError

from . import pet
from .distributions import Distribution, LogLogistic, fit_distribution
from .notes import ClimateSums
from .penman_monteith import penman_monteith
from .reading.months import as_text
from .reading.records import PREDICTOR, Record, Sites
from .spec import Reading, setting

CLIP = 3.09  # One in a thousand. No record is long enough to tell rarer values apart.
MIN_YEARS = 10
WIDER_PERIOD = "Calibrate on more years."
# The index as a function of its probability's log-odds, in straight pieces up to the clip.
_AT_CLIP = np.log(NormalDist().cdf(CLIP) / NormalDist().cdf(-CLIP))
_LOG_ODDS, _STEP = np.linspace(-_AT_CLIP, _AT_CLIP, 4097, retstep=True)
_DEVIATES = np.array([NormalDist().inv_cdf(p) for p in 1 / (1 + np.exp(-_LOG_ODDS))])
_SLOPES = np.diff(_DEVIATES) / _STEP
_INTERCEPTS = _DEVIATES[:-1] - _SLOPES * _LOG_ODDS[:-1]


@dataclass(frozen=True)
class Index:
    """All that is fitted to make an index at one scale."""

    scale: int
    heat_index: Array | None
    distribution: Distribution

    @classmethod
    def fit(cls, record: Record, spec: Reading, scale: int, period: Array, fix: str) -> Self:
        """Calibrate on the months where `period` is true, within any reference period of `spec`.

        `fix` ends the message if they are too few.
        """
        months, sites = record.months, record.arrays
        period = period & reference_period(spec, months, record.place)
        n_years = np.bincount(months[period & is_complete(record, scale)] % 12, minlength=12).min()
        if n_years < MIN_YEARS:
            raise too_short(record.place, spec, scale, months[period], n_years, fix)
        heat = heat_index(sites, period)
        water = sites.values["precipitation"] - evaporation(sites, heat)
        sample = by_calendar_month(running_sum(water, scale), months, period)
        return cls(scale, heat, fit_distribution(sample, spec))

    def evaporation(self, record: Record) -> Array:
        """PET, which is 0 throughout for SPI."""
        return evaporation(record.arrays, self.heat_index)

    def water(self, record: Record) -> Array:
        sites = record.arrays
        return sites.values["precipitation"] - evaporation(sites, self.heat_index)

    def standardise(self, sums: Array, months: Array) -> Array:
        """The index for `sums` of water that end in `months`, which broadcast against them."""
        probability = self.distribution.probability(sums, months % 12)
        return np.clip(scipy.special.ndtri(probability), -CLIP, CLIP)

    def standardise_quickly(self, sums: Array, months: Array) -> Array:
        """As `standardise`, to single precision. A table spares SPEI its two slowest functions."""
        if not isinstance(self.distribution, LogLogistic):
            return self.standardise(sums, months)
        place = self.distribution.log_odds(sums, months % 12)
        np.clip(place, -_AT_CLIP, _AT_CLIP, out=place)
        with np.errstate(invalid="ignore"):  # A gap takes any row, and stays NaN.
            row = (place * (1 / _STEP) + len(_LOG_ODDS) // 2).astype(np.intp)
        place *= _SLOPES.take(row, mode="clip")
        place += _INTERCEPTS.take(row, mode="clip")
        return place

    def series(self, record: Record) -> Array:
        return self.standardise(running_sum(self.water(record), self.scale), record.months)


def reference_period(spec: Reading, months: Array, place: str) -> Array:
    """Which months lie in the reference period. Refuses one that is not inside the record."""
    years = months // 12
    first = years[0] if spec.calibrate_from is None else spec.calibrate_from
    last = years[-1] if spec.calibrate_until is None else spec.calibrate_until
    for key, year in [("calibrate_from", first), ("calibrate_until", last)]:
        if not years[0] <= year <= years[-1]:
            raise UserError(
                f"{place} runs from {years[0]} to {years[-1]}, so its reference period cannot "
                f"reach {year}. Choose a year of the record with {setting(key)}."
            )
    return (years >= first) & (years <= last)


def cut_to_record(spec: Reading, months: Array, name: str) -> tuple[Reading, list[str]]:
    """`spec` without the reference years that the record lacks, and a note if there are any."""
    start, end = int(months[0] // 12), int(months[-1] // 12)
    first = start if spec.calibrate_from is None else spec.calibrate_from
    last = end if spec.calibrate_until is None else spec.calibrate_until
    if (start <= first and last <= end) or first > end or last < start:
        return spec, []
    first, last = max(first, start), min(last, end)
    note = f"{name}: calibrated on {first} to {last} only, as the record has no more of the period."
    return spec.model_copy(update={"calibrate_from": first, "calibrate_until": last}), [note]


def too_short(
    place: str, spec: Reading, scale: int, months: Array, n_years: int, fix: str
) -> UserError:
    span = " to ".join(map(as_text, months[[0, -1]])) if len(months) else "empty"
    return UserError(
        f"{place} is too short to calibrate {spec.index.upper()}-{scale}: the calibration period "
        f"({span}) has {n_years} years without a gap for some calendar month. It needs at least "
        f"{MIN_YEARS}, and 30 are usual. {WIDER_PERIOD if spec.has_reference_period else fix}"
    )


def describe_record(record: Record) -> list[str]:
    """How it was read, and its climate, by which a reader can tell a wrong unit."""
    sites, values = record.arrays, record.values
    heat = heat_index(sites, np.ones(len(values), bool))
    climate = ClimateSums.of(sites, heat, evaporation(sites, heat)).notes(record.station)
    gaps = [
        f"{record.station}: the predictor {name.removeprefix(PREDICTOR)} lacks {n_gaps:,} of its "
        f"{len(values):,} months."
        for name, n_gaps in values.filter(regex=f"^{PREDICTOR}").isna().sum().items()
        if n_gaps
    ]
    return [*record.notes, *climate, *gaps]


def heat_index(sites: Sites, period: Array) -> Array | None:
    if "tmean" not in sites.values:
        return None
    temperatures = by_calendar_month(sites.values["tmean"], sites.months, period)
    return pet.heat_index(np.nanmean(temperatures, axis=0))


def evaporation(sites: Sites, heat: Array | None) -> Array:
    """PET by the method that the sites' columns were read for."""
    values, rain = sites.values, sites.values["precipitation"]
    months = sites.months if rain.ndim == 1 else sites.months[:, None]
    if heat is not None:
        return pet.thornthwaite(values["tmean"], months, sites.latitude, heat)
    if "wind" in values:
        return penman_monteith(values, months, sites.latitude, sites.elevation)
    if "tmax" in values:
        return pet.hargreaves(values["tmin"], values["tmax"], months, sites.latitude)
    return values["pet"] if "pet" in values else np.zeros(rain.shape)


def is_complete(record: Record, scale: int) -> Array:
    """For each month, whether the `scale` months that end with it have no gap."""
    return running_sum(record.is_gap, scale) == 0


def running_sum(values: Array, length: int) -> Array:
    """Of each value and those before it; NaN if any is missing, and 0 for a length of 0.

    Each window is summed afresh, since a running total would not return to exactly 0.
    """
    padded = np.concatenate([np.full((length, *values.shape[1:]), np.nan), values])
    if values.ndim == 1:
        return sliding_window_view(padded, length)[1:].sum(axis=1)
    # The same windows, with all months and sites in one long row, which is several times faster.
    rows = sliding_window_view(padded.ravel(), values.size)[:: values[0].size]
    return rows[1:].sum(axis=0).reshape(values.shape)


def by_calendar_month(values: Array, months: Array, period: Array) -> Array:
    """The values of `period` with shape (n_years, 12, ...), January first, and NaN elsewhere."""
    years = months[period] // 12
    table = np.full((years[-1] - years[0] + 1, 12, *values.shape[1:]), np.nan)
    table[years - years[0], months[period] % 12] = values[period]
    return table
