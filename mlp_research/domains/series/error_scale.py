"""How large a forecast's error is likely to be, by which its interval widens and narrows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mlp_research.analysis.metrics import Array

from .inputs import Reference

_WINDOWS = (3, 10, 40)
_N_SEASONS = 20
_SHARES = (0.5, 0.8, 0.95)


@dataclass(frozen=True)
class RecentErrors:
    """A weighted mean of the rule's usual error and of its latest `window` errors.

    With a `season` above 1, those are the errors at the target's time of season.
    """

    share: float = 0.0  # Of the latest errors.
    window: int = 1
    season: int = 1

    @classmethod
    def fit(cls, reference: Reference, errors: Array, seasons: Sequence[int]) -> Self:
        """The one under which the rule's absolute `errors` are likeliest, by Laplace's law."""
        spans = [*((window, 1) for window in _WINDOWS), *((_N_SEASONS, m) for m in seasons)]

        def loss(candidate: Self) -> float:
            scale = candidate.of(reference)
            return float(np.log(scale).mean() + np.log(np.mean(errors / scale) or 1))

        return min([cls(), *(cls(share, *span) for span in spans for share in _SHARES)], key=loss)

    def of(self, reference: Reference) -> Array:
        past, usual = reference.past, reference.usual_unit
        means = past.history.mean(reference.errors, self.window, self.season)
        latest = np.abs(past.before(means, past.seasonal_lag(self.season))[reference.origins])
        return self.share * np.where(np.isnan(latest), usual, latest) + (1 - self.share) * usual
