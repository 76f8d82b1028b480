"""SPEI and SPI: a sum over some months, as the normal deviate of its calibrated probability."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from mlp_research.analysis.metrics import Array
from mlp_research.errors import UserError

from . import pet
from .distributions import Gamma, LogLogistic
from .reading.months import as_text
from .reading.records import PREDICTOR, Record
from .spec import Reading

CLIP = 3.09  # One in a thousand. No record is long enough to tell rarer values apart.
MIN_YEARS = 10


@dataclass(frozen=True)
class Index:
    """All that is fitted to make an index at one scale."""

    scale: int
    heat_index: float | None
    distribution: LogLogistic | Gamma

    @classmethod
    def fit(cls, record: Record, spec: Reading, scale: int, period: Array, fix: str) -> Self:
        """Calibrate on the months where `period` is true. `fix` ends the message if too few."""
        months, values = record.months, record.values
        is_known = period & is_complete(record, scale)
        n_years = np.bincount(months[is_known] % 12, minlength=12).min()
        if n_years < MIN_YEARS:
            span = " to ".join(map(as_text, months[period][[0, -1]])) if period.any() else "empty"
            raise UserError(
                f"{record.place} is too short to calibrate {spec.index.upper()}-{scale}: the "
                f"calibration period ({span}) has {n_years} years without a gap for some calendar "
                f"month. It needs at least {MIN_YEARS}, and 30 are usual. {fix}"
            )
        heat = _heat_index(record, period)
        water = values["precipitation"].to_numpy() - _evaporation(record, heat)
        sample = by_calendar_month(running_sum(water, scale), months, period)
        return cls(scale, heat, (LogLogistic if spec.index == "spei" else Gamma).fit(sample))

    def evaporation(self, record: Record) -> Array:
        """PET, which is 0 throughout for SPI."""
        return _evaporation(record, self.heat_index)

    def water(self, record: Record) -> Array:
        return record.values["precipitation"].to_numpy() - self.evaporation(record)

    def standardise(self, sums: Array, months: Array) -> Array:
        """The index for `sums` of water that end in `months`, which broadcast against them."""
        return np.clip(ndtri(self.distribution.probability(sums, months % 12)), -CLIP, CLIP)

    def series(self, record: Record) -> Array:
        return self.standardise(running_sum(self.water(record), self.scale), record.months)


def describe_record(record: Record) -> list[str]:
    """How it was read, and its climate, by which a reader can tell a wrong unit."""
    values = record.values
    evaporation = _evaporation(record, _heat_index(record, np.ones(len(values), bool)))
    water = values[["precipitation"]].assign(pet=evaporation)
    rain, demand = water.groupby(record.months % 12).mean().sum()
    climate = f"{record.station}: mean annual precipitation {rain:,.0f} mm"
    if record.needs_latitude or "pet" in values:
        climate += f", PET {demand:,.0f} mm"
    gaps = [
        f"{record.station}: the predictor {name.removeprefix(PREDICTOR)} lacks {n_gaps:,} of its "
        f"{len(values):,} months."
        for name, n_gaps in values.filter(regex=f"^{PREDICTOR}").isna().sum().items()
        if n_gaps
    ]
    return [*record.notes, f"{climate}.", *gaps]


def _heat_index(record: Record, period: Array) -> float | None:
    if "tmean" not in record.values:
        return None
    temperatures = by_calendar_month(record.values["tmean"].to_numpy(), record.months, period)
    return pet.heat_index(np.nanmean(temperatures, axis=0))


def is_complete(record: Record, scale: int) -> Array:
    """For each month, whether the `scale` months that end with it have no gap."""
    return running_sum(record.is_gap, scale) == 0


def running_sum(values: Array, length: int) -> Array:
    """Of each value and those before it; NaN if any is missing, and 0 for a length of 0.

    Each window is summed afresh, since a running total would not return to exactly 0.
    """
    padded = np.concatenate([np.full(length, np.nan), values])
    return sliding_window_view(padded, length)[1:].sum(axis=1)


def by_calendar_month(values: Array, months: Array, period: Array) -> Array:
    """The values of `period` with shape (n_years, 12, ...), January first, and NaN elsewhere."""
    years = months[period] // 12
    table = np.full((years[-1] - years[0] + 1, 12, *values.shape[1:]), np.nan)
    table[years - years[0], months[period] % 12] = values[period]
    return table


def _evaporation(record: Record, heat: float | None) -> Array:
    values, months = record.values, record.months
    if not record.needs_latitude:
        return values["pet"].to_numpy() if "pet" in values else np.zeros(len(months))
    assert record.latitude is not None
    if heat is not None:
        return pet.thornthwaite(values["tmean"].to_numpy(), months, record.latitude, heat)
    tmin, tmax = values["tmin"].to_numpy(), values["tmax"].to_numpy()
    return pet.hargreaves(tmin, tmax, months, record.latitude)
