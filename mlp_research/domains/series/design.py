"""What is chosen on a training part: the seasons, the rule that models correct, and the inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from mlp_research.data.encoding import soft_clip
from mlp_research.data.splits import Rows
from mlp_research.forecasting.intervals import ERROR_SCALE

from . import inputs
from .error_scale import RecentErrors
from .history import History
from .inputs import Candidate, Reference
from .rules import Past, Rule, rules_for
from .seasons import Seasons
from .selection import as_block, forward_selection

# The naive forecasts, by their columns among the features and the predictions.
NAIVE = {
    "persistence": "persistence",
    "seasonal": "seasonal naive",
    "past_mean": "climatological mean",
    "past_median": "climatological median",
}
OWN_LAGS = "earlier "  # Begins the names of the features of the autoregression.
_MAX_ROWS = 20_000  # That the choices are made on.
_ROWS_AN_INPUT = 15  # With this many, the basic inputs stay whether or not a line needs them.
_MAX_BASIC = 80
_RECENT = 10  # Steps.


@dataclass(frozen=True)
class Design:
    """How one target's forecasts at one horizon are set up. It is stored with a final model."""

    target: str
    horizon: int
    known: list[str]  # The columns that are known ahead.
    seasons: Seasons
    rule: Rule
    usual_error: float  # The rule's, for a series that has not yet moved.
    error_scale: RecentErrors
    is_positive: bool  # Whether no value was below 0.
    inputs: dict[str, str]  # By name, what each is made from.

    @classmethod
    def fit(cls, past: Past, origins: Rows, known: Sequence[str], season: int | None) -> Self:
        """From the forecasts that are made at `origins`. Nothing after their targets is used."""
        history, horizon = past.history, past.horizon
        is_positive = bool(past.observed[[origins, origins + horizon]].min() >= 0)
        # The errors of overlapping forecasts are alike, so they tell less.
        n_independent = min(len(origins) / np.sqrt(horizon), _MAX_ROWS)
        scales = np.nan_to_num(past.scales(history.steps[origins].max() + horizon), nan=np.inf)
        origins = np.sort(np.random.default_rng(0).permutation(origins)[:_MAX_ROWS])
        observed, scale = past.observed[origins + horizon], scales[history.series[origins]]

        seasons = Seasons.fit(past, origins, scale, season)
        errors = {
            rule: np.abs(observed - rule(past)[origins])
            for rule in rules_for(seasons.lengths, horizon, is_positive)
        }
        rule = min(errors, key=lambda rule: np.mean(errors[rule] / scale))
        usual_error = float(errors[rule].mean()) or 1.0
        design = cls(
            past.column,
            horizon,
            list(known),
            seasons,
            rule,
            usual_error,
            RecentErrors(),
            is_positive,
            {},
        )

        reference = design.reference(past, origins)
        candidates = list(design.candidates(reference))
        blocks = {entry.name: as_block(entry.make()) for entry in candidates}
        corrections = soft_clip((observed - reference.offset) / reference.unit, 4)
        chosen = set(forward_selection(blocks, corrections, n_independent))
        # A network can use what a line cannot. The target's own inputs come first.
        basic = [entry.name for entry in candidates if entry.is_basic][:_MAX_BASIC]
        if n_independent > _ROWS_AN_INPUT * len(basic):
            chosen.update(basic)
        kept = [entry for entry in candidates if entry.name in chosen] or candidates[:2]
        return replace(
            design,
            error_scale=RecentErrors.fit(reference, errors[rule], seasons.lengths),
            inputs={entry.name: entry.source for entry in kept},
        )

    def reference(self, past: Past, origins: Rows) -> Reference:
        """The rule's forecasts, and how much they have erred lately and usually."""
        mean, offset = past.history.mean, self.rule(past)
        errors = np.abs(past.errors(offset))
        changes = np.abs(past.observed - past.before(past.observed, 1))
        change = mean(changes, inputs.LONG_WINDOW)[origins]
        # Until the first forecasts have come true, there are only the changes to go by.
        usual = mean(errors, inputs.LONG_WINDOW)[origins]
        usual = np.where(np.isnan(usual), change, np.fmax(usual, change / 4))
        usual = np.where(usual > 1e-9 * np.abs(offset[origins]), usual, self.usual_error)
        recent = mean(errors, _RECENT)[origins]
        unit = (usual + np.where(np.isnan(recent), usual, np.abs(recent))) / 2
        return Reference(past, origins, errors, offset[origins], unit, usual)

    def candidates(self, reference: Reference) -> Iterator[Candidate]:
        history, origins = reference.past.history, reference.origins
        rules = rules_for(self.seasons.lengths, self.horizon, self.is_positive)
        yield from inputs.own_inputs(reference, self.seasons.lengths, rules)
        yield from inputs.level_inputs(reference)
        yield from inputs.calendar_inputs(history, origins + self.horizon, self.seasons.cycles)
        others = history.values.columns.drop(self.target)
        for name in sorted(others, key=lambda name: name not in self.known):
            yield from inputs.other_inputs(history, name, origins, self.horizon, name in self.known)

    def features(self, history: History, origins: Rows) -> tuple[pd.DataFrame, dict[str, str]]:
        """A row for each origin, and by column what it is made from.

        The inputs' names end in a bracket. The other columns serve the baselines and the scores.
        """
        past, seasons = Past(history, self.target, self.horizon), self.seasons
        reference = self.reference(past, origins)
        columns = {
            "persistence": past.latest[origins],
            "seasonal": past.seasonal(seasons.naive)[origins],
            "past_mean": past.climatology(seasons.climate, "mean")[origins],
            "past_median": past.climatology(seasons.climate, "median")[origins],
            "origin": origins.astype(float),
            "offset": reference.offset,
            "unit": reference.unit,
            "usual_unit": reference.usual_unit,
            ERROR_SCALE: self.error_scale.of(reference),
        }
        # Lag 0 would be a constant, so the long mean stands there for the level to return to.
        for lag in inputs.own_lags(past, seasons.lengths):
            values = past.lag(lag) if lag else past.mean(inputs.LONG_WINDOW)
            change = (values - past.latest)[origins]
            columns[f"{OWN_LAGS}{lag or 'mean'}"] = change / reference.usual_unit
        sources = dict.fromkeys(columns, self.target)
        for entry in (entry for entry in self.candidates(reference) if entry.name in self.inputs):
            made = entry.columns()
            columns |= made
            sources |= dict.fromkeys(made, entry.source)
        return pd.DataFrame(columns), sources

    @property
    def lowest(self) -> float:
        """The least that is forecast."""
        return 0.0 if self.is_positive else -np.inf
