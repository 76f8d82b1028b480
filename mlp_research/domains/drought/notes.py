"""What is said of a station's or a grid's climate, by which a reader can tell a wrong unit."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array

from . import pet
from .penman_monteith import ESTIMATES
from .reading.records import Sites
from .spec import setting


@dataclass(frozen=True)
class ClimateSums:
    """Sums over sites, so that those of a grid's parts add up."""

    months: Array
    sums: dict[str, Array]  # Of each quantity: (2, n_months), its total and its number of values.
    counts: dict[str, float]

    @classmethod
    def of(cls, sites: Sites, heat: Array | None = None, evaporation: Array | None = None) -> Self:
        values, is_known = dict(sites.values), ~sites.is_gap
        counts = {"months": float(np.count_nonzero(is_known))}
        if evaporation is not None and values.keys() & {"tmean", "tmax"}:
            values["pet"] = evaporation
        if heat is not None and (is_hot := is_known & (values["tmean"] > pet.HOT)).any():
            tmean, heat = values["tmean"][is_hot], np.broadcast_to(heat, is_hot.shape)[is_hot]
            counts["hot"] = len(tmean)
            counts["formula"] = pet.standard_month(tmean, heat).sum()
            counts["table"] = pet.tabled_month(tmean).sum()
        for name, (columns, _) in ESTIMATES.items() if "wind" in values else []:
            counts[name] = (is_known & np.isnan([values[c] for c in columns]).all(axis=0)).sum()
        return cls(sites.months, {name: _sums(v) for name, v in values.items()}, counts)

    def __add__(self, other: Self) -> Self:
        counts = Counter(self.counts)
        counts.update(other.counts)
        sums = {name: values + other.sums[name] for name, values in self.sums.items()}
        return type(self)(self.months, sums, dict(counts))

    def means(self) -> pd.DataFrame:
        """Each month's mean over the sites."""
        means = {name: total / np.where(n, n, np.nan) for name, (total, n) in self.sums.items()}
        return pd.DataFrame(means, self.months)

    def notes(self, name: str) -> list[str]:
        yearly = self.means().groupby(self.months % 12).mean().sum()
        climate = f"{name}: mean annual precipitation {yearly['precipitation']:,.0f} mm"
        if "pet" in yearly:
            climate += f", PET {yearly['pet']:,.0f} mm"
        notes = [f"{climate}."]
        if "hot" in self.counts:
            ratio = self.counts["formula"] / self.counts["table"]
            notes.append(
                f"{name}: {self._share('hot')} are above {pet.HOT} °C. Thornthwaite's formula is "
                f"used for them too, and gives {ratio:.2f} times the PET of his table for hot "
                f"months. {setting('pet')} offers other methods."
            )
        return notes + [
            f"{name}: {self._share(quantity)} lack {quantity}, which is {estimate} as in FAO 56."
            for quantity, (_, estimate) in ESTIMATES.items()
            if self.counts.get(quantity)
        ]

    def _share(self, key: str) -> str:
        count, n_months = self.counts[key], self.counts["months"]
        return "all months" if count >= n_months else f"{count:,.0f} of {n_months:,.0f} months"


def _sums(values: Array) -> Array:
    values = values.reshape(len(values), -1)
    if not np.isnan(totals := values.sum(axis=1)).any():
        return np.array([totals, np.full(len(values), values.shape[1])])
    is_known = ~np.isnan(values)
    return np.array([values.sum(axis=1, where=is_known), is_known.sum(axis=1)])
