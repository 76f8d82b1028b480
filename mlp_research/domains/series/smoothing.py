"""Exponential smoothing by statsmodels. Its parameters stay fixed while its states move on."""

import itertools
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Array
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.splits import Rows
from mlp_research.forecasting.formulas import Formula, FormulaKind

from .design import Design
from .rules import Past

Seasonal = Literal["none", "add", "mul"]
_MAX_SEASON = 400
_FITTED_STEPS, _FITTED_SEASONS = 1500, 10  # The latest that parameters are estimated on.
_LEAST_STEPS = 12
_N_COMPARED = 10  # The series on which every form is tried. Any others get the commonest.
_PARAMETERS = ("smoothing_level", "smoothing_trend", "smoothing_seasonal", "damping_trend")


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesData(Dataset):
    """A row for each forecast, with all that its features were made from."""

    past: Past
    design: Design


@dataclass(frozen=True)
class Smoother:
    """One series' form and parameters. Two are equal if their forms are."""

    has_trend: bool  # A damped one.
    seasonal: Seasonal
    season: int
    # The step from which it was fitted, and how many then give the first states.
    first_step: int = field(default=0, compare=False)
    n_initial: int = field(default=0, compare=False)
    floor: float = field(
        default=0.0, compare=False
    )  # A multiplicative season needs values above 0.
    parameters: dict[str, float] = field(default_factory=dict, compare=False)

    def fitted(self, values: Array, first_step: int, horizon: int) -> tuple[float, Self]:
        """With its parameters estimated on `values`, and its mean error there at `horizon`."""
        n_initial = min(len(values), max(_LEAST_STEPS, 5 * self.season))
        floor = float(np.nanmin(values)) / 100
        ready = replace(self, first_step=first_step, n_initial=n_initial, floor=floor)
        found = ready._model(ready._filled(values)).fit(use_brute=False)
        named = {name: float(found.params[name]) for name in _PARAMETERS}
        ready = replace(ready, parameters={k: v for k, v in named.items() if np.isfinite(v)})
        errors = pd.Series(values[horizon:] - ready._ahead(found, horizon)[:-horizon]).abs()
        # The later half, since the first states have seen some of the earlier.
        return np.nan_to_num(errors[len(errors) // 2 :].mean(), nan=np.inf), ready

    def forecasts(self, values: Array, horizon: int) -> Array:
        """From each step as the origin."""
        model = self._model(self._filled(values))
        return self._ahead(model.fit(**self.parameters, optimized=False), horizon)

    def _ahead(self, states: Any, horizon: int) -> Array:
        forecasts = states.level
        if self.has_trend:
            damping = self.parameters["damping_trend"] ** np.arange(1, horizon + 1)
            forecasts = forecasts + damping.sum() * states.trend
        if self.seasonal == "none":
            return forecasts
        seasons = np.concatenate([states.params["initial_seasons"], states.season])
        latest = seasons[self.season - (-horizon % self.season) :][: len(forecasts)]
        return forecasts + latest if self.seasonal == "add" else forecasts * latest

    def _filled(self, values: Array) -> Array:
        """A gap takes the last season's value, or else the last one."""
        series = pd.Series(values)
        filled = series.groupby(series.index % self.season).ffill().ffill().to_numpy()
        return np.maximum(filled, self.floor) if self.seasonal == "mul" else filled

    def _model(self, values: Array) -> Any:
        from statsmodels.tsa.holtwinters import ExponentialSmoothing

        form: dict[str, Any] = {"trend": "add", "damped_trend": True} if self.has_trend else {}
        if self.seasonal != "none":
            form |= {"seasonal": self.seasonal, "seasonal_periods": self.season}
        # Left to itself, it would take its first states from however many seasons it is given.
        start = ExponentialSmoothing(
            values[: self.n_initial], **form, initialization_method="heuristic"
        )
        states = dict(zip(("level", "trend", "seasonal"), start.initial_values(), strict=True))
        initial = {f"initial_{k}": v for k, v in states.items() if k == "level" or k in form}
        return ExponentialSmoothing(values, **form, **initial, initialization_method="known")


@dataclass(frozen=True)
class FittedSmoothing(Formula):
    smoothers: dict[
        str, dict[str, Any]
    ]  # By series. One that was too short repeats its last value.

    def following(self, past: Past) -> "Following":
        return Following(self.smoothers, past)

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        raise TypeError("Smoothing needs the series themselves: call `following` first.")


@dataclass(frozen=True)
class Following:
    """Fitted smoothing with the series that it runs along."""

    smoothers: dict[str, dict[str, Any]]
    past: Past

    def predict(self, features: pd.DataFrame, rows: Rows) -> Array:
        past, origins = self.past, features["origin"].to_numpy()[rows].astype(np.intp)
        history = past.history
        predicted, series = past.latest[origins], history.series[origins]
        for code, chosen in pd.Series(series).groupby(series).indices.items():
            if not (stored := self.smoothers.get(history.names[code])):
                continue
            smoother, start = Smoother(**stored), history.starts[origins[chosen[0]]]
            # The states begin where the fit did. Earlier rows are only scored as training rows.
            resumed = start + max(0, smoother.first_step - history.steps[start])
            is_early = origins[chosen] < resumed
            for part, begin in [(chosen[is_early], start), (chosen[~is_early], resumed)]:
                if len(part):
                    predicted[part] = self._run(smoother, begin, origins[part])
        return np.where(np.isfinite(predicted), predicted, past.latest[origins])

    def _run(self, smoother: Smoother, begin: int, origins: Rows) -> Array:
        """NaN if the series is too short to give the first states."""
        past, series = self.past, self.past.history.series
        first = _first_value(past, begin, origins.max())
        end = max(origins.max() + 1, first + smoother.n_initial)
        if end > len(series) or series[end - 1] != series[begin]:
            return np.full(len(origins), np.nan)
        with warnings.catch_warnings(action="ignore"):
            return smoother.forecasts(past.observed[first:end], past.horizon)[origins - first]


class Smoothing(FormulaKind):
    words = (
        "exponential smoothing [@hyndman2002], with a damped trend and a season where the "
        "training errors called for them"
    )
    formula = FittedSmoothing

    def fit_one(self, sample: Sample, settings: Any) -> Formula:
        data = sample.data
        assert isinstance(data, SeriesData)
        past, history = data.past, data.past.history
        # A year of days is too many states to estimate.
        most = _MAX_SEASON if history.clock.unit == "second" else _MAX_SEASON // 4
        seasons = [season for season in data.design.seasons.lengths if season <= most]
        n_fitted = max([_FITTED_STEPS, *(_FITTED_SEASONS * season for season in seasons)])
        origins = pd.Series(data.features["origin"].to_numpy()[sample.rows].astype(np.intp))
        found: dict[str, Smoother] = {}
        for code, last in origins.groupby(history.series[origins]).max().items():
            first = _first_value(past, max(history.starts[last], last - n_fitted), last)
            values = past.observed[first : last + past.horizon + 1]
            forms = _forms(values, seasons)
            if len(found) >= _N_COMPARED:
                usual = statistics.mode(itertools.islice(found.values(), _N_COMPARED))
                forms = [usual] if usual in forms else forms
            # A form that converges badly fits badly, which its error then shows.
            with warnings.catch_warnings(action="ignore"):
                fits = [f.fitted(values, int(history.steps[first]), past.horizon) for f in forms]
            if fits:
                found[history.names[code]] = min(fits, key=lambda fit: fit[0])[1]
        return FittedSmoothing({name: vars(smoother) for name, smoother in found.items()})


def _first_value(past: Past, begin: int, last: int) -> int:
    return int(begin + np.argmax(~np.isnan(past.observed[begin : last + 1])))


def _forms(values: Array, seasons: Sequence[int]) -> list[Smoother]:
    if len(values) < _LEAST_STEPS or np.nanmin(values) == np.nanmax(values):
        return []
    kinds: list[Seasonal] = ["add", "mul"] if np.nanmin(values) > 0 else ["add"]
    fitting = [m for m in seasons if len(values) >= max(2 * m, _LEAST_STEPS + m)]
    seasonal: list[tuple[Seasonal, int]] = [("none", 1), *itertools.product(kinds, fitting)]
    return [Smoother(has_trend, *form) for has_trend in (False, True) for form in seasonal]
