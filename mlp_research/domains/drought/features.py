"""What is known in each month about the index some months ahead. Nothing looks forward."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Dataset
from mlp_research.forecasting.lags import lagged

from .index import Index, by_calendar_month, running_sum
from .reading.records import PREDICTOR, Record
from .spec import Reading
from .window import analogues, known_window

N_LAGS = 60
LAGS = [f"lag_{i}" for i in range(N_LAGS)]  # lag_0 is the month of issue.
SMOOTHED = " (smoothed)"  # Ends the name of a column's mean over the last few months.
# What a correction to the window is learnt from, with any outside predictors. The trend enters
# as a shift of the window instead: as an input, it soon leaves the range that was trained on.
INPUTS = [
    "trend_window", "season_sin", "season_cos",
    "pet_anomaly", "pet_anomaly" + SMOOTHED, "rain_anomaly", "rain_anomaly" + SMOOTHED,
]  # fmt: skip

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

    def anomalies(self, values: Array, months: Array) -> pd.Series:
        """Standardised, with a gap counted as normal."""
        z = (values - self.mean[months % 12]) / np.maximum(self.spread[months % 12], 1e-6)
        return pd.Series(z).clip(-4, 4).fillna(0)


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
        fix = "Use a longer record, or test from a later month with split.test_from."
        index = Index.fit(record, spec, scale, period, fix)
        sums = running_sum(index.water(record), min(scale, lead))
        return cls(
            index,
            lead,
            analogues(by_calendar_month(sums, months, period)),
            Normals.fit(record.values["precipitation"].to_numpy(), months, period),
            Normals.fit(index.evaporation(record), months, period),
        )

    def features(self, record: Record) -> pd.DataFrame:
        """A row for each month of the record as the month of issue."""
        index, months = self.index, record.months
        targets, n_unseen = months + self.lead, min(index.scale, self.lead)
        unseen = targets[:, None] - np.arange(n_unseen)  # (n_months, n_unseen)
        rain = self.rain.anomalies(record.values["precipitation"].to_numpy(), months)
        pet = self.pet.anomalies(index.evaporation(record), months)

        level = pet.ewm(halflife=_LEVEL_HALF_LIFE).mean()
        expected = (1 - _SEASON_WEIGHT) * level.to_numpy()[:, None]
        expected = expected + _SEASON_WEIGHT * _seasonal_level(pet, months, unseen)
        extra_pet = (expected * self.pet.spread[unseen % 12]).sum(axis=1)
        known = running_sum(index.water(record), index.scale - n_unseen)
        window, _ = known_window(index, known, self.unseen, targets)
        shifted, spread = known_window(index, known - extra_pet, self.unseen, targets)

        columns = {
            "issued": months.astype(float),
            "known_window": window,
            "trend_window": shifted,
            "spread": np.hypot(spread, _LEAST_SPREAD),
            "season_sin": np.sin(np.pi / 6 * (targets % 12)),
            "season_cos": np.cos(np.pi / 6 * (targets % 12)),
        }
        # An anomaly matters as far as its quantity moves the water of the months ahead.
        usual = np.array([max(values.std(), 1e-6) for values in self.unseen])[targets % 12]
        for name, anomalies, normals in [("pet", pet - level, self.pet), ("rain", rain, self.rain)]:
            weight = normals.spread[unseen % 12].sum(axis=1) / usual
            smoothed = anomalies.ewm(halflife=_RECENT_HALF_LIFE).mean()
            columns[f"{name}_anomaly"] = weight * anomalies
            columns[f"{name}_anomaly{SMOOTHED}"] = weight * smoothed
        for name, values in record.values.filter(regex=f"^{PREDICTOR}").items():
            latest = values.reset_index(drop=True).ffill(limit=_PREDICTOR_DELAY)
            columns |= {name: latest, name + SMOOTHED: latest.rolling(3, 1).mean()}
        lags = lagged(index.series(record), np.arange(len(months)), range(N_LAGS))
        return pd.concat([pd.DataFrame(columns), pd.DataFrame(lags, columns=LAGS)], axis=1)


def _seasonal_level(anomalies: pd.Series, months: Array, ahead: Array) -> Array:
    """For the months `ahead` of each of `months`, the past years' anomaly at that time of year."""
    yearly = anomalies.groupby(months % 12).ewm(halflife=_SEASON_HALF_LIFE, adjust=False).mean()
    padded = np.concatenate([np.zeros(12), yearly.droplevel(0).sort_index()])

    def latest(wanted: Array) -> Array:
        return padded[12 + np.arange(len(months))[:, None] - (months[:, None] - wanted) % 12]

    return (latest(ahead - 1) + 2 * latest(ahead) + latest(ahead + 1)) / 4
