"""Applying a detector to captures or to a table of flows, if they are the kind it learnt from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.data.cells import Cells
from mlp_research.data.shift import WARNING
from mlp_research.data.table import Table
from mlp_research.domains.table.predicting import in_parts, only_model, predict_table
from mlp_research.errors import UserError
from mlp_research.protocol.calibrators import Thresholds
from mlp_research.store.final import FinalModel

from .captures import flows, is_meant_as_capture
from .levels import mean_chances, membership
from .meter.columns import IDENTITY
from .meter.settings import Meter
from .metrics import FALSE_ALARM_RATES
from .problem import TrainingFlows
from .reading import iscx
from .reading.labelled import meter_of

FlowModel = FinalModel[TrainingFlows]
_WHY = (
    "its model was trained on another flow meter's features. Meters differ in timeouts, in what "
    "counts as idle and in the bytes they count, so features of one name would mean different "
    "things. Give it a table from that meter, or train on a folder of captures."
)


def label_flows(models: Sequence[FlowModel], source: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
    are_captures = isinstance(source, Path) and (source.is_dir() or is_meant_as_capture(source))
    # No choice of task would help, so this comes before asking for one.
    if are_captures and not any(model.problem.meter for model in models):
        raise UserError(f"This run cannot label the capture {source}: {_WHY}")
    model = only_model(models)
    meter = Meter.from_signature(model.problem.meter or "")
    if isinstance(source, pd.DataFrame) or not are_captures:
        return in_parts(model, source, lambda cells: _label_table(model, cells, meter))
    assert meter is not None
    found = flows(source, **vars(meter))
    if found.empty:
        raise UserError(f"{source} has no IP flow to label. `mlp-research flows` shows why.")
    found.attrs = {}  # Or pandas would copy them with every column.
    cells = Cells(Table(found, str(source)))
    labels = _label(model, cells).loc[:, "predicted":]
    parts = [found[[*IDENTITY, "protocol", "packets"]], labels, _verdicts(model, cells, labels)]
    return iter([pd.concat(parts, axis=1)])


def _verdicts(model: FlowModel, cells: Cells, labels: pd.DataFrame) -> pd.DataFrame:
    """On each flow's connection and capture."""
    target, columns = model.problem.target, {}
    chances = labels[[f"p_{label}" for label in target.labels]].to_numpy()
    for level, members in membership(cells, "capture").items():
        means = mean_chances(chances, members.to_numpy())
        columns[f"{level}_predicted"] = np.array(target.classes)[means.argmax(axis=1)]
        columns[f"{level}_probability"] = means.max(axis=1)
    return pd.DataFrame(columns)


def _label_table(model: FlowModel, cells: Cells, meter: Meter | None) -> pd.DataFrame:
    table, found = cells.table, meter_of(cells.table)
    if found and not meter:
        raise UserError(f"This run cannot label {table.origin}, which `flows` made: {_WHY}")
    if meter and found != meter:
        raise UserError(
            f"{table.origin} has {f'flows of {found.signature}' if found else 'no meter column'}, "
            f"but the model was trained on flows of {meter.signature}, and features depend on "
            "the meter. Give the capture itself."
        )
    wants_std = any(column.name == "std_fiat" for column in model.problem.columns)
    return _label(model, iscx.with_true_names(cells, wants_std))


def _label(model: FlowModel, cells: Cells) -> pd.DataFrame:
    frame = predict_table([model], iscx.with_derived(cells))
    warnings = frame.pop(WARNING)
    probabilities = frame.iloc[:, -len(model.problem.target.labels) :].to_numpy()
    score = probabilities[:, model.problem.positive].sum(axis=1)
    limits = model.calibration(Thresholds).thresholds if model.problem.positive else {}
    alarms = {
        f"alarm_{level}": score > limits[level] for level in FALSE_ALARM_RATES if level in limits
    }
    return frame.assign(**alarms, **{WARNING: warnings})
