"""The inputs from which a study chooses: lags, windows, seasons, the calendar and other columns.

Each is made only when it is asked for, at the given origins.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.splits import Rows
from mlp_research.forecasting.lags import lagged

from .history import History
from .rules import WINDOWS, Past, Rule

_N_LAGS, _N_OTHER_LAGS = 12, 4
LONG_WINDOW = 1000  # Steps.
_N_HARMONICS = {"day": 4, "week": 0, "year": 3}


@dataclass(frozen=True)
class Candidate:
    name: str
    source: str  # The user's column that it is made from, or a part of the calendar.
    make: Callable[[], Any]  # Gives numbers, a categorical, or a sine and a cosine as (n, 2).
    is_basic: bool = False  # If so, it is kept wherever there are many rows.

    def columns(self) -> dict[str, Any]:
        if (values := self.make()).ndim == 1:
            return {self.name: values}
        return {
            f"{self.name[:-1]}, {part}]": x
            for part, x in zip(("sin", "cos"), values.T, strict=True)
        }


@dataclass(frozen=True, eq=False)
class Reference:
    """What the target's own past is measured against, at each of `origins`."""

    past: Past
    origins: Rows
    errors: Array  # The size of the rule's error at every position of the history.
    offset: Array  # The forecast by rule.
    unit: Array  # Halfway between the size of its latest errors and
    usual_unit: Array  # that of its errors over a long window.

    def relative(self, values: Array) -> Array:
        return (values[self.origins] - self.offset) / self.unit


def own_lags(past: Past, seasons: Sequence[int]) -> dict[int, bool]:
    """The latest, and those a season before the origin and the target; and which are basic."""
    around = {at + i for m in seasons for at in (m, past.seasonal_lag(m)) for i in (-1, 0, 1)}
    return {lag: lag < 3 or lag in around for lag in sorted({*range(_N_LAGS), *around} - {-1})}


def own_inputs(
    reference: Reference, seasons: Sequence[int], rules: Sequence[Rule]
) -> Iterator[Candidate]:
    """The target's past, less the rule's forecast and in units of that rule's recent errors."""
    past, name = reference.past, reference.past.column

    def entry(words: str, make: Callable[..., Array], *arguments: Any, basic: bool) -> Candidate:
        return Candidate(
            f"{name} [{words}]", name, lambda: reference.relative(make(*arguments)), basic
        )

    for steps, is_basic in own_lags(past, seasons).items():
        yield entry(f"lag {steps}", past.lag, steps, basic=is_basic)
    for rule in rules[1:]:  # The first is lag 0.
        yield entry(
            rule.label,
            rule,
            past,
            basic=not rule.by_ratio and (rule.season == 1 or rule.window <= 1),
        )


def level_inputs(reference: Reference) -> Iterator[Candidate]:
    """Which series it is, how high it stands and how restless it is. The lags no longer show."""
    past, name, at = reference.past, reference.past.column, reference.origins
    usual = reference.usual_unit

    def height() -> Array:
        return np.arcsinh((past.latest[at] - past.mean(LONG_WINDOW)[at]) / usual)

    yield Candidate(f"{name} [level]", name, height, True)
    yield Candidate(f"{name} [volatility]", name, lambda: np.log(reference.unit / usual), True)
    history = past.history
    if history.names != [""]:
        labels = functools.partial(pd.Categorical.from_codes, history.series[at], history.names)
        yield Candidate("[series]", "series", labels, True)


def calendar_inputs(history: History, targets: Rows, cycles: Sequence[str]) -> Iterator[Candidate]:
    """Of the time that is forecast, on the local clock."""
    times = functools.cache(lambda: history.clock.times(history.steps[targets]).dt)
    shares = {
        "day": lambda: (times().hour + times().minute / 60) / 24,
        "year": lambda: (
            (times().day_of_year - 1) / times().is_leap_year.map({False: 365, True: 366})
        ),
    }

    def waves(cycle: str, k: int) -> Array:
        angles = 2 * np.pi * k * shares[cycle]().to_numpy()
        return np.column_stack([np.sin(angles), np.cos(angles)])

    def levels(part: str) -> pd.Categorical:
        codes, found = pd.factorize(getattr(times(), part), sort=True)
        return pd.Categorical.from_codes(codes, found.astype("str"))

    for cycle in cycles:
        for k in range(1, 1 + min(_N_HARMONICS[cycle], int(history.clock.cycles[cycle] / 2))):
            make = functools.partial(waves, cycle, k)
            yield Candidate(f"[{cycle}, wave {k}]", f"time of {cycle}", make, k < 3)
    if "week" in cycles:
        yield Candidate("[weekday]", "weekday", functools.partial(levels, "day_of_week"), True)


def other_inputs(
    history: History, column: str, origins: Rows, horizon: int, is_known: bool
) -> Iterator[Candidate]:
    """Another column up to the origin or, if it is known ahead, up to the time that is forecast."""
    filled = functools.cache(lambda: history.filled(column))
    if isinstance(history.values[column].dtype, pd.CategoricalDtype):
        yield Candidate(f"{column} [lag 0]", column, lambda: filled().array[origins], True)
        if is_known:
            yield Candidate(
                f"{column} [ahead]", column, lambda: filled().array[origins + horizon], True
            )
        return

    def lag(steps: int) -> Array:
        return lagged(filled().to_numpy(), origins, [steps], history.starts[origins])[:, 0]

    def mean(window: int, ahead: int = 0) -> Array:
        return history.mean(history.values[column].to_numpy(), window)[origins + ahead]

    def entry(
        words: str, make: Callable[..., Array], *arguments: int, basic: bool = False
    ) -> Candidate:
        return Candidate(f"{column} [{words}]", column, functools.partial(make, *arguments), basic)

    yield entry("lag 0", lag, 0, basic=True)
    yield entry("change", lambda: lag(0) - lag(1), basic=True)
    yield from (entry(f"lag {steps}", lag, steps) for steps in range(1, _N_OTHER_LAGS))
    yield from (entry(f"mean of {window}", mean, window) for window in WINDOWS[:4])
    if is_known:
        yield entry("ahead", lag, -horizon, basic=True)
        yield entry("change ahead", lambda: lag(-horizon) - lag(0), basic=True)
        for steps in range(1, min(horizon, _N_OTHER_LAGS)):
            yield entry(f"ahead, lag {steps}", lag, steps - horizon)
        if horizon > 1:
            yield entry("mean ahead", mean, horizon, horizon, basic=True)
