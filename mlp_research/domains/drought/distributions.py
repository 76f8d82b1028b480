"""The distribution of each calendar month's sums.

A sample has shape (n_years, 12) or (n_years, 12, n_sites), with NaN for gaps. Each parameter has
that shape without the years. climate-indices fits Pearson III. The usual two are fitted here, as
its import and its checks take several times as long as the fits of ten thousand sites.
"""

import functools
import logging
import threading
from dataclasses import dataclass
from types import ModuleType
from typing import Self, TypeAlias

import numpy as np
import scipy

from mlp_research.analysis.metrics import Array

from .spec import Reading

_IMPORTING = threading.Lock()  # A grid's threads must not restore each other's logging.
_LEAST_WET_YEARS = 4  # That a shape needs.


@dataclass(frozen=True)
class LogLogistic:
    """SPEI's: Hosking's generalised logistic, by unbiased probability-weighted moments."""

    location: Array
    scale: Array
    shape: Array

    @classmethod
    def fit(cls, sample: Array) -> Self:
        mean, spread, third = l_moments(sample)
        with np.errstate(divide="ignore", invalid="ignore"):
            shape = -third / spread
            shape[np.abs(shape) <= 1e-6] = 0
            stretch = np.where(shape == 0, 1, shape * np.pi / np.sin(shape * np.pi))
            scale = spread / stretch
            location = np.where(shape == 0, mean, mean - scale * (1 - stretch) / shape)
        is_valid = (np.abs(shape) < 0.999) & (scale > 1e-6)
        return cls(*_or_symmetric(is_valid, sample, location, scale, shape))

    def probability(self, sums: Array, calendar: Array) -> Array:
        return scipy.special.expit(self.log_odds(sums, calendar))

    def log_odds(self, sums: Array, calendar: Array) -> Array:
        z = (sums - self.location[calendar]) / self.scale[calendar]
        shape = np.where(self.shape == 0, 1e-12, self.shape)[calendar]
        with np.errstate(divide="ignore"):  # Beyond the distribution's bound lies 0 or 1.
            z *= -shape  # In place, for the sake of grids.
            return np.divide(np.log1p(np.maximum(z, -1, out=z), out=z), -shape, out=z)


@dataclass(frozen=True)
class Gamma:
    """SPI's: a gamma distribution for the wet sums, beside the share that are zero."""

    shape: Array
    scale: Array
    dry_share: Array

    @classmethod
    def fit(cls, sample: Array) -> Self:
        """By Thom's approximation to the maximum likelihood."""
        n_wet, wet_mean, dry_share = _wet_and_dry(sample)
        with np.errstate(divide="ignore", invalid="ignore"):
            a = np.log(wet_mean) - np.log(np.where(sample > 0, sample, 1)).sum(axis=0) / n_wet
            shape = (1 + np.sqrt(1 + 4 * a / 3)) / (4 * a)
        # With too few wet years for a shape, take the exponential distribution.
        is_valid = (n_wet >= _LEAST_WET_YEARS) & (shape > 0) & (shape < 1e6)
        shape = np.where(is_valid, shape, 1.0)
        return cls(shape, wet_mean / shape, dry_share)

    def probability(self, sums: Array, calendar: Array) -> Array:
        wet = scipy.special.gammainc(self.shape[calendar], sums / self.scale[calendar])
        return _with_zeros(sums, wet, self.dry_share[calendar])


@dataclass(frozen=True)
class Pearson3:
    """Pearson's type III, a shifted gamma distribution, by L-moments."""

    mean: Array
    deviation: Array
    skew: Array

    @classmethod
    def fit(cls, sample: Array) -> Self:
        *parameters, is_valid = _pearson3_parameters(sample)
        return cls(*_or_symmetric(is_valid, sample, *parameters))

    def probability(self, sums: Array, calendar: Array) -> Array:
        z = (sums - self.mean[calendar]) / self.deviation[calendar]
        is_normal = np.abs(self.skew[calendar]) < 1e-5
        skew = np.where(is_normal, 1, self.skew[calendar])
        shape = 4 / skew**2
        from_bound = scipy.special.gammainc(shape, np.maximum(shape + 2 * z / skew, 0))
        skewed = np.where(skew > 0, from_bound, 1 - from_bound)
        return np.where(is_normal, scipy.special.ndtr(z), skewed)


@dataclass(frozen=True)
class WetPearson3:
    """For SPI: Pearson's type III for the wet sums, beside the share that are zero."""

    wet: Pearson3
    dry_share: Array

    @classmethod
    def fit(cls, sample: Array) -> Self:
        mean, deviation, skew, is_valid = _pearson3_parameters(np.where(sample > 0, sample, np.nan))
        _, wet_mean, dry_share = _wet_and_dry(sample)
        # With too few wet years for a shape, take the exponential distribution, whose skew is 2.
        wet = Pearson3(
            np.where(is_valid, mean, wet_mean),
            np.where(is_valid, deviation, wet_mean),
            np.where(is_valid, skew, 2.0),
        )
        return cls(wet, dry_share)

    def probability(self, sums: Array, calendar: Array) -> Array:
        return _with_zeros(sums, self.wet.probability(sums, calendar), self.dry_share[calendar])


Distribution: TypeAlias = LogLogistic | Gamma | Pearson3 | WetPearson3


def fit_distribution(sample: Array, spec: Reading) -> Distribution:
    if spec.distribution == "pearson3":
        return Pearson3.fit(sample) if spec.index == "spei" else WetPearson3.fit(sample)
    return LogLogistic.fit(sample) if spec.index == "spei" else Gamma.fit(sample)


def l_moments(sample: Array) -> tuple[Array, Array, Array]:
    """The first three, from the unbiased probability-weighted moments b0, b1 and b2."""
    ordered = np.sort(sample, axis=0)
    n = n_values(sample)
    ordered[n.min() :] = np.nan_to_num(ordered[n.min() :])  # Gaps are sorted last.
    n_below = np.arange(len(sample), dtype=float).reshape(-1, *[1] * (sample.ndim - 1))
    b0 = ordered.sum(axis=0) / n
    ordered *= n_below
    b1 = ordered.sum(axis=0) / (n * (n - 1))
    ordered *= n_below - 1
    b2 = ordered.sum(axis=0) / (n * (n - 1) * (n - 2))
    return b0, 2 * b1 - b0, b0 - 6 * b1 + 6 * b2


def n_values(sample: Array) -> Array:
    return len(sample) - np.isnan(sample).sum(axis=0, dtype=np.int16).astype(int)


def _or_symmetric(
    is_valid: Array, sample: Array, location: Array, scale: Array, shape: Array
) -> tuple[Array, Array, Array]:
    """A month that is frozen and dry in all years, or all but one, has no shape to fit."""
    if is_valid.all():
        return location, scale, shape
    return (
        np.where(is_valid, location, np.nanmedian(sample, axis=0)),
        np.where(is_valid, scale, np.maximum(np.nanstd(sample, axis=0), 1.0)),
        np.where(is_valid, shape, 0.0),
    )


def _pearson3_parameters(sample: Array) -> tuple[Array, Array, Array, Array]:
    """The mean, standard deviation and skew, and whether they are a usable fit."""
    with _IMPORTING:
        library = _climate_indices()
    mean, deviation, skew, is_valid = library.lmoments.fit_spatial(sample)
    # Where most years are alike, the bound can cut them off, and all would count as extreme.
    n_beyond = (skew * (sample - mean) <= -2 * deviation).sum(axis=0)
    is_valid &= (2 * n_beyond < n_values(sample)) & (deviation > 1e-6)
    return mean, deviation, skew, is_valid & (np.abs(skew) < 100)


def _wet_and_dry(sample: Array) -> tuple[Array, Array, Array]:
    """The number of wet sums, their mean, and the share of zeros."""
    n_wet, n_dry = (sample > 0).sum(axis=0), (sample == 0).sum(axis=0)
    wet_mean = np.where(n_wet, np.nansum(sample, axis=0) / np.maximum(n_wet, 1), 1.0)
    # Rain in a month that has never had any is rare, but not off the scale.
    return n_wet, wet_mean, n_dry / (n_dry + np.maximum(n_wet, 1))


def _with_zeros(sums: Array, wet: Array, dry_share: Array) -> Array:
    """A zero stands in the middle of the zeros, so that an ever-dry month is normal."""
    return np.where(sums == 0, dry_share / 2, dry_share + (1 - dry_share) * wet)


@functools.cache
def _climate_indices() -> ModuleType:
    """The library, whose import would otherwise take over the caller's logging."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    import climate_indices

    root.handlers = handlers
    root.setLevel(level)
    logging.getLogger("climate_indices").setLevel(logging.CRITICAL)
    return climate_indices
