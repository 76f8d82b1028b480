"""Forecasts for the coming months from final models and an updated station file."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.analysis.metrics import Predictions
from mlp_research.data.shift import WARNING, Profile
from mlp_research.errors import UserError
from mlp_research.forecasting.intervals import ERROR_SCALE, HeldOutErrors
from mlp_research.study.paths import relocated
from mlp_research.wording import first_few

from .index import CLIP
from .reading.months import as_dates, as_text
from .reading.records import PREDICTOR, Record
from .reading.stations import read_predictors, read_records
from .training_record import DroughtModel, StationModel, station_models
from .uncertainty import error_scale, window_intervals

# Revisions leave a station's own rainfall far more alike than a neighbour's is.
_SAME_STATION = 0.95
_LEAST_OVERLAP = 24
_REVISION = 0.25  # No correction of a record moves a quantity's mean size by this share.


def outlook(models: Sequence[DroughtModel], source: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A row for each task of each station in `source`, issued in its last complete month."""
    rows, strangers = [], []
    for spec, group in itertools.groupby(models, lambda model: model.problem.spec):
        by_station: dict[str, list[StationModel]] = {}
        for one in station_models(group):
            by_station.setdefault(one.record.station, []).append(one)
        shared = spec.predictor_source
        near = [source.parent, Path()] if isinstance(source, Path) else [Path()]
        predictors = read_predictors(relocated(Path(shared), near), spec) if shared else None
        stations = [first.record for first, *_ in by_station.values()]
        news = read_records(_tables(source), spec, predictors)
        for new in news:
            if (old := _recognise(new, stations, is_alone=len(news) == 1)) is None:
                strangers.append(new.place)
                continue
            record, warning = _continued(old, new), {WARNING: _unlike(old, new)}
            rows += [_forecast(one, record) | warning for one in by_station[old.station]]
    if not rows:
        names = dict.fromkeys(one.record.station for one in station_models(models))
        raise UserError(
            f"{strangers[0]} is none of the stations that were studied ({first_few(names, 20)}), "
            "going by its precipitation in the months that they share, or by its name if those "
            f"are fewer than {_LEAST_OVERLAP}. Check the file, or run the study on this station."
        )
    frame = pd.DataFrame(rows)
    if "predicted" not in frame:
        raise UserError(f"No forecast can be made: {frame['note'][0]}")
    last = [name for name in ("note", WARNING) if name in frame]
    yield frame[[*frame.columns.drop(last), *last]]


def _tables(source: Path | pd.DataFrame) -> Sequence[Path | pd.DataFrame]:
    """A folder stands for its files, such as one of rain and one of temperature."""
    if isinstance(source, pd.DataFrame) or not source.is_dir():
        return [source]
    return sorted(path for path in source.iterdir() if not path.name.startswith(".")) or [source]


def _unlike(old: Record, new: Record) -> str:
    """Which quantities are missing or in other units. A single extreme month is only weather."""
    found = []
    for name, trained in old.values.items():
        both = pd.concat([trained, new.values[name]], axis=1).dropna().abs()
        before, now = both.mean()
        is_revised = len(both) >= _LEAST_OVERLAP and abs(now - before) > _REVISION * before
        shifts = Profile.of(name, trained).shifts(new.values[name].dropna())
        if is_revised or any(shift.is_whole for shift in shifts):
            found.append(f"{name.removeprefix(PREDICTOR)} may be in other units than in training")
        # Penman-Monteith would quietly estimate it, unlike in the months that calibrated the index.
        if trained.tail(12).notna().any() and new.values[name].isna().all():
            found.append(f"{name.removeprefix(PREDICTOR)} is empty but was not in training")
    return "; ".join(found)


def _recognise(new: Record, stations: Sequence[Record], is_alone: bool) -> Record | None:
    """By the months that they share, or where those are too few, by name and latitude."""

    def likeness(old: Record) -> float:
        both = pd.concat([r.values["precipitation"] for r in (old, new)], axis=1).dropna()
        before, now = both[both.any(axis=1)].to_numpy().T
        if len(before) >= _LEAST_OVERLAP and np.isclose(before, now).mean() > 0.5:
            return 1.0
        return both.corr(min_periods=_LEAST_OVERLAP).iloc[0, 1]

    def is_named(old: Record) -> bool:
        return old.station.casefold() == new.station.casefold()

    # Of many stations in one file, a close neighbour must not pass for one that was studied.
    scores = {old: likeness(old) for old in stations if is_alone or is_named(old)}
    if alike := [old for old, score in scores.items() if score > _SAME_STATION]:
        return max(alike, key=lambda old: (is_named(old), scores[old]))
    for old in (old for old, score in scores.items() if np.isnan(score)):
        is_elsewhere = new.latitude and old.latitude and abs(new.latitude - old.latitude) > 0.1
        if is_named(old) or (is_alone and len(stations) == 1 and not is_elsewhere):
            return old
    return None


def _continued(old: Record, new: Record) -> Record:
    """`new` after whatever came before it in `old`, so that a file of late months is enough."""
    known = new.months[~new.is_gap]
    if not len(known):
        raise UserError(f"{new.place} has no month with all its values. Fill in the latest.")
    values = pd.concat([old.values[old.months < new.months[0]], new.values[old.values.columns]])
    months = pd.RangeIndex(values.index[0], known[-1] + 1)
    return replace(old, place=new.place, values=values.reindex(months))


def _forecast(of: StationModel, record: Record) -> dict[str, Any]:
    model = of.model
    spec, maker = model.problem.spec, model.problem.feature_maker(of.record)
    scale, lead, issued = maker.index.scale, maker.lead, record.months[-1]
    row = {"task": of.task, "station": record.station, "scale": scale, "lead": lead}
    row |= {"issued": as_dates(issued)[()], "date": as_dates(issued + lead)[()]}
    issues = np.arange(len(record.months))  # SARIMA needs them all, but is in no pool.
    features = pd.DataFrame(maker.columns(record, issues[-1:] if spec.pool else issues, spec.pool))
    latest = features.tail(1)
    if latest["lag_0"].isna().any():
        return row | {
            "note": f"{record.place} has a gap in the {scale} months to {as_text(issued)}. Fill it."
        }
    for name in spec.predictors:
        if latest[PREDICTOR + name].isna().any():
            where = spec.predictor_source or record.place
            return row | {"note": f"{where} has no {name} near {as_text(issued)}. Update it."}
    last = latest.index.to_numpy()
    predicted = np.clip(model.fitted.predict(features, last), -CLIP, CLIP)
    scale_of_errors = {ERROR_SCALE: error_scale(predicted, features, last)}
    p = Predictions(np.full(1, np.nan), predicted, scale_of_errors)
    intervals = replace(window_intervals(spec), mixes_climatology=model.problem.mixes_climatology)
    spread = intervals.apply(model.calibration(HeldOutErrors), p, features, last).extra
    return row | {name: values[0] for name, values in {"predicted": predicted, **spread}.items()}
