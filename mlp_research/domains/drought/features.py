"""What is known in each month about the index some months ahead. Nothing looks forward."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Dataset
from mlp_research.data.splits import Rows
from mlp_research.forecasting.lags import lagged

from .climate import CLIMATE, climate_columns
from .index import Index, by_calendar_month, running_sum
from .reading.records import PREDICTOR, Record
from .spec import Reading
from .window import analogues, known_window

N_LAGS = 60
LAGS = [f"lag_{i}" for i in range(N_LAGS)]  # lag_0 is the month of issue.
SMOOTHED = " (smoothed)"  # Ends the name of a column's mean over the last few months.
CALIBRATION_YEARS = "calibration_years"  # A pool's stations have records of many lengths.
# What a correction to the window is learnt from, with any outside predictors. The trend enters
# as a shift of the window instead: as an input, it soon leaves the range that was trained on.
INPUTS = [
    "trend_window", "season_sin", "season_cos",
    "pet_anomaly", "pet_anomaly" + SMOOTHED, "rain_anomaly", "rain_anomaly" + SMOOTHED,
]  # fmt: skip

_TIMES = " x "
_LEAST_SPREAD = 0.05  # Where the index is clipped, all outcomes agree.
_LEVEL_HALF_LIFE = 24  # In months.
_SEASON_HALF_LIFE = 8  # In years.
_SEASON_WEIGHT = 0.3
_RECENT_HALF_LIFE = 2  # In months.
_PREDICTOR_DELAY = 2  # Climate indices are published late, so a value stands for this long.


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecasts(Dataset):
    """A row for each forecast. The target is the index `lead` months after the row's `issued`."""

    scale: int
    lead: int


@dataclass(frozen=True)
class Normals:
    """A quantity's mean and standard deviation in each calendar month."""

    mean: Array
    spread: Array

    @classmethod
    def fit(cls, values: Array, months: Array, period: Array) -> Self:
        sample = by_calendar_month(values, months, period)
        return cls(np.nanmean(sample, axis=0), np.nanstd(sample, axis=0))

    def anomalies(self, values: Array, months: Array) -> Array:
        """Standardised, with a gap counted as normal."""
        z = (values - self.mean[months % 12]) / np.maximum(self.spread[months % 12], 1e-6)
        return np.nan_to_num(z.clip(-4, 4))


@dataclass(frozen=True)
class FeatureMaker:
    """All that is fitted to make one problem's features and target."""

    index: Index
    lead: int
    unseen: list[Array]
    rain: Normals
    pet: Normals

    @classmethod
    def fit(cls, record: Record, spec: Reading, scale: int, lead: int, last_month: int) -> Self:
        months, period = record.months, record.months <= last_month
        index = calibrated_index(record, spec, scale, last_month)
        sums = running_sum(index.water(record), min(scale, lead))
        return cls(
            index,
            lead,
            analogues(by_calendar_month(sums, months, period)),
            Normals.fit(record.values["precipitation"].to_numpy(), months, period),
            Normals.fit(index.evaporation(record), months, period),
        )

    def columns(self, record: Record, issues: Rows, is_pooled: bool) -> dict[str, Array]:
        """The features of the forecasts that are issued at these positions in the record."""
        index, months = self.index, record.months
        targets, n_unseen = months[issues] + self.lead, min(index.scale, self.lead)
        unseen = targets[:, None] - np.arange(n_unseen)  # (n_issues, n_unseen)
        precipitation = record.values["precipitation"].to_numpy()
        evaporation = index.evaporation(record)
        rain = self.rain.anomalies(precipitation, months)
        pet = self.pet.anomalies(evaporation, months)

        level = _fading_mean(pet, _LEVEL_HALF_LIFE)
        expected = (1 - _SEASON_WEIGHT) * level[issues, None]
        expected = expected + _SEASON_WEIGHT * _seasonal_level(pet, months, issues, unseen)
        extra_pet = (expected * self.pet.spread[unseen % 12]).sum(axis=1)
        water = precipitation - evaporation
        known = running_sum(water, index.scale - n_unseen)[issues]
        window, _ = known_window(index, known, self.unseen, targets)
        shifted, spread = known_window(index, known - extra_pet, self.unseen, targets)

        season = {
            "season_sin": np.sin(np.pi / 6 * (targets % 12)),
            "season_cos": np.cos(np.pi / 6 * (targets % 12)),
        }
        columns = {
            "issued": months[issues].astype(float),
            "known_window": window,
            "trend_window": shifted,
            "spread": np.hypot(spread, _LEAST_SPREAD),
            **season,
        }
        # An anomaly matters as far as its quantity moves the water of the months ahead.
        usual = np.array([max(values.std(), 1e-6) for values in self.unseen])[targets % 12]
        weights = {}
        for name, anomalies, normals in [("pet", pet - level, self.pet), ("rain", rain, self.rain)]:
            weights[name] = normals.spread[unseen % 12].sum(axis=1) / usual
            smoothed = _fading_mean(anomalies, _RECENT_HALF_LIFE)
            columns[f"{name}_anomaly"] = weights[name] * anomalies[issues]
            columns[f"{name}_anomaly{SMOOTHED}"] = weights[name] * smoothed[issues]
        columns |= _predictors(record, issues, season)
        if is_pooled:
            normal = self.rain.mean, self.rain.spread, self.pet.mean
            columns |= climate_columns(*normal, unseen, weights["pet"])
            columns[CALIBRATION_YEARS] = np.full(len(issues), np.mean(list(map(len, self.unseen))))
        lags = lagged(index.series(record), issues, range(N_LAGS))
        return columns | dict(zip(LAGS, lags.T, strict=True))


def calibrated_index(record: Record, spec: Reading, scale: int, last_month: int) -> Index:
    """On the months until `last_month`, or on those of them in a fixed reference period."""
    fix = "Use a longer record, or test from a later month with split.test_from."
    return Index.fit(record, spec, scale, record.months <= last_month, fix)


def origin(feature: str) -> str:
    """The quantity that a feature was made from, under which saliency counts it."""
    if feature.startswith(PREDICTOR):
        return re.sub(f"({re.escape(SMOOTHED)}|{_TIMES}season_(sin|cos))$", "", feature)
    if feature.startswith(("season_", CLIMATE)):
        return feature.partition("_")[0]
    return feature.removesuffix(SMOOTHED)


def _predictors(record: Record, issues: Rows, season: dict[str, Array]) -> dict[str, Array]:
    columns = {}
    for name in (name for name in record.values.columns if name.startswith(PREDICTOR)):
        latest = record.values[name].ffill(limit=_PREDICTOR_DELAY)
        columns[name] = latest.to_numpy()[issues]
        columns[name + SMOOTHED] = latest.rolling(3, 1).mean().to_numpy()[issues]
        # A climate index acts in some seasons and not in others.
        columns |= {name + _TIMES + wave: columns[name] * values for wave, values in season.items()}
    return columns


def _fading_mean(values: Array, half_life: float) -> Array:
    return pd.Series(values).ewm(halflife=half_life).mean().to_numpy()


def _seasonal_level(anomalies: Array, months: Array, issues: Rows, ahead: Array) -> Array:
    """For the months `ahead` of each issue, the past years' anomaly at that time of year."""
    by_year = pd.DataFrame(by_calendar_month(anomalies, months, np.ones(len(months), bool)))
    yearly = by_year.ewm(halflife=_SEASON_HALF_LIFE, adjust=False).mean().to_numpy()
    padded = np.concatenate([np.zeros(12), yearly.ravel()[months[0] % 12 :]])

    def latest(wanted: Array) -> Array:
        return padded[12 + issues[:, None] - (months[issues, None] - wanted) % 12]

    return (latest(ahead - 1) + 2 * latest(ahead) + latest(ahead + 1)) / 4
