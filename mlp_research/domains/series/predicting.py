"""Forecasts past the end of a file, from final models."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.readers import read_table, table_from_frame
from mlp_research.data.shift import WARNING
from mlp_research.data.splits import Rows
from mlp_research.errors import UserError
from mlp_research.forecasting.intervals import ERROR_SCALE, ForecastIntervals, HeldOutErrors
from mlp_research.store.final import FinalModel

from .history import History
from .inputs import LONG_WINDOW
from .problem import TrainingSeries, forecast
from .reading.placing import read_history
from .rules import Past

SeriesModel = FinalModel[TrainingSeries]
_OWN_COLUMNS = {"task", "horizon", "issued", "predicted", "low", "high", WARNING}
_LEAST_STEPS = 20


def outlook(models: Sequence[SeriesModel], source: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A row for each task and series, issued at that series' last value."""
    frames = []
    for reading, group in itertools.groupby(models, lambda model: model.problem.reading):
        usual = (of_file := list(group))[0].problem.usual
        if isinstance(source, Path):
            table = read_table(source, usual)
        else:
            table = table_from_frame(source, "The DataFrame", usual)
        history, _ = read_history(Cells(table, False), reading)
        frames += [_forecasts(model, history, table.origin) for model in of_file]
    frame = pd.concat(frames, ignore_index=True)
    if frame["predicted"].isna().all():
        raise UserError(f"No forecast can be made from {table.origin}: {frame[WARNING][0]}.")
    yield frame


def _forecasts(model: SeriesModel, history: History, place: str) -> pd.DataFrame:
    trained, design, clock = model.problem, model.problem.design, history.clock
    spec, past = trained.reading.spec, Past(history, design.target, design.horizon)
    seen = pd.Series(np.flatnonzero(~np.isnan(past.observed)))
    if seen.empty:
        raise UserError(f"{place} has no value of {design.target!r} to forecast from.")
    by_series = seen.groupby(history.series[seen])
    origins, n_seen = by_series.max().to_numpy(), by_series.size().to_numpy()

    features, _ = design.features(history, origins)
    predicted = forecast(model.fitted, design, past, features, np.arange(len(origins)))
    errors, scale = model.calibration(HeldOutErrors), features[ERROR_SCALE].to_numpy()
    ends = ForecastIntervals(spec.interval).columns(errors, predicted, scale)
    numbers = pd.DataFrame({"predicted": predicted} | ends).clip(lower=design.lowest)
    obstacles = _obstacles(trained, history, origins, n_seen)
    numbers[obstacles != ""] = np.nan

    columns: dict[str, object] = {"task": model.task}
    if spec.group:
        labels = np.array(history.names, object)[history.series[origins]]
        columns["series" if spec.group in _OWN_COLUMNS else spec.group] = labels
    steps, [name, *parts] = history.steps[origins], spec.time
    time = "time" if parts or name in _OWN_COLUMNS else name
    columns |= {"horizon": design.horizon, "issued": clock.times(steps)}
    columns[time] = clock.times(steps + design.horizon)
    warnings = obstacles.mask(obstacles == "", _warnings(trained, history, origins, n_seen))
    return pd.DataFrame(columns).join(numbers).assign(**{WARNING: warnings})


def _obstacles(trained: TrainingSeries, history: History, origins: Rows, n_seen: Rows) -> pd.Series:
    """For each series, why it can have no forecast, or the empty string."""
    design, texts = trained.design, pd.Series("", range(len(origins)), "str")
    needed = max(_LEAST_STEPS, 2 * design.rule.season)
    needed = min(needed, trained.n_steps // 2)
    texts[n_seen < needed] = (
        f"a forecast needs the last {needed:,} values of {design.target} at least, so give the "
        "earlier rows too"
    )
    targets = origins + design.horizon
    for name in (name for name in design.known if name in design.inputs.values()):
        for i in np.flatnonzero(history.values[name].isna().to_numpy()[targets]):
            texts[i] = (
                f"{name} is known ahead, so add rows up to "
                f"{history.clock.text(history.steps[targets[i]])} that give it and leave "
                f"{design.target} empty"
            )
    return texts


def _warnings(trained: TrainingSeries, history: History, origins: Rows, n_seen: Rows) -> list[str]:
    design, found = trained.design, [list[str]() for _ in origins]
    memory = max([LONG_WINDOW // 5, *(3 * season for season in design.seasons.lengths)])
    for i in np.flatnonzero(n_seen < min(memory, trained.n_steps // 2)).tolist():
        found[i].append(f"the model looks further back than the {n_seen[i]:,} values that it got")
    for i, code in enumerate(history.series[origins]):
        if history.names[code] not in trained.names:
            found[i].append("training never saw this series")
    has_row = history.rows >= 0
    for profile in trained.profiles:
        values = history.values[profile.column]
        used = origins + (design.horizon if profile.column in design.known else 0)
        of_column = [shift for shift in profile.shifts(values[has_row]) if shift.is_whole]
        for shift in of_column or profile.shifts(values.iloc[used]):
            for i in range(len(origins)) if of_column else np.flatnonzero(shift.rows).tolist():
                found[i].append(f"{shift.name} {shift.what}")
    return ["; ".join(texts) for texts in found]
