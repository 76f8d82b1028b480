"""One interval of change, as the protocol sees it: its rows are sampled cells."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlp_research.analysis.metrics import Predictions
from mlp_research.data.dataset import Dataset
from mlp_research.data.sources import Source
from mlp_research.data.splits import Fold, Rows, Splitter
from mlp_research.domains.land_use.calibration import Calibration
from mlp_research.domains.land_use.demand import Demand, Step
from mlp_research.domains.land_use.findings import analyse, areas
from mlp_research.domains.land_use.geotiff import class_files, potential_files
from mlp_research.domains.land_use.landscape import Landscape, without_window
from mlp_research.domains.land_use.metrics import FIGURE_OF_MERIT, METRICS
from mlp_research.domains.land_use.simulation import simulate
from mlp_research.domains.land_use.validation import validate
from mlp_research.models.base import Fitted
from mlp_research.protocol.task import Assessment, Files, Problem
from mlp_research.study.schema import SplitSpec


@dataclass(frozen=True)
class Stage:
    """Calibrating on one interval, and simulating onward from its end."""

    calibration: Calibration
    demand: Demand
    steps: Sequence[Step]
    years: Sequence[int]  # Whose maps are wanted.


@dataclass(frozen=True)
class Setting:
    """What validation and projection share."""

    landscape: Landscape
    block: int  # The side, in cells, of the squares that are held out together.
    validation: Stage | None
    projection: Stage
    sources: Sequence[Source]
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class BlockSplitter(Splitter):
    """Inner folds are blocks. No row is scored: a later map is, if there is one."""

    is_scored: bool = True

    def outer(self, seed: int) -> list[Fold]:
        return [Fold(0, 0, np.arange(len(self.units)), np.arange(0))] * self.is_scored


class LandUseProblem(Problem):
    name = ""
    target = "land use"
    metrics = METRICS
    headline = FIGURE_OF_MERIT

    def __init__(self, setting: Setting, stage: Stage) -> None:
        self._setting, self._stage, self._calibration = setting, stage, stage.calibration
        self.classes = setting.landscape.legend.names
        self.sources, self.notes = setting.sources, setting.notes
        first, last = stage.calibration.years
        self.split_in_words = (
            f"Fitted to the change from {first} to {last}, and tuned on held-out blocks of "
            f"{setting.block} by {setting.block} cells. "
        ) + (
            f"The score is for the map of {stage.years[0]}, simulated from that of {last}."
            if setting.validation
            else "Nothing was validated: that takes a third map."
        )

    def splitter(self, spec: SplitSpec) -> Splitter:
        side, n_columns = self._setting.block, self._setting.landscape.grid.shape[1]
        rows, columns = np.divmod(self._calibration.cells, n_columns)
        blocks = SplitSpec.parse({"method": "spatial", "size": side, "coordinates": ["y", "x"]})
        units = rows // side * n_columns + columns // side
        return BlockSplitter(blocks, units, is_scored=self._stage is self._setting.validation)

    def dataset(self, train: Rows) -> Dataset:
        return self._calibration.data

    def predict(self, fitted: Fitted, data: Dataset, rows: Rows) -> Predictions:
        calibration = self._calibration
        before, after = calibration.before[rows], calibration.after[rows]
        chances = calibration.probabilities(fitted.predict(data.features, rows), before)
        extra = {"start": before, "weight": calibration.weights[before, after]}
        return Predictions(after, chances, extra)

    def assess_whole(self, fitted: Fitted, seed: int) -> Assessment:
        landscape, calibration = self._setting.landscape, self._calibration
        run = simulate(fitted, calibration, landscape, self._stage.steps, seed)
        _, potentials, land = next(run)
        for _, _, later in run:
            land = later
        return validate(landscape, calibration, potentials, land, self._setting.block)

    def for_final(self) -> Problem:
        return LandUseProblem(self._setting, self._setting.projection)

    def outputs(self, fitted: Fitted, seed: int) -> Files:
        landscape, stage = self._setting.landscape, self._stage
        grid, legend = landscape.grid, landscape.legend
        files: dict[str, bytes] = {}
        sizes = {}
        for step, potentials, land in simulate(
            fitted, stage.calibration, landscape, stage.steps, seed
        ):
            for own, layer in potentials.items() if step is stage.steps[0] else []:
                stem = f"maps/potentials/{{model}}_to_{legend.codes[own]}"
                files |= potential_files(stem, layer, grid)
            if step.end in stage.years:
                files |= class_files(f"maps/{{model}}_{step.end:.0f}", land, legend, grid)
                sizes[round(step.end)] = areas(landscape, land)
        return files | {"details/{model}_projection.json": json.dumps(sizes).encode()}

    def findings(self) -> Files:
        setting = self._setting
        stages = {"validation": setting.validation, "projection": setting.projection}
        demands = {
            name: {
                "matrix": stage.demand.matrix.tolist(),
                "span": stage.demand.span,
                "steps": [vars(step) | {"flows": step.flows.tolist()} for step in stage.steps],
            }
            for name, stage in stages.items()
            if stage
        }
        calibrated = (setting.validation or setting.projection).calibration.years
        return analyse(setting.landscape, calibrated, {"stages": demands})

    def origin(self, column: str) -> str:
        return without_window(column)

    def output_names(self) -> list[str]:
        gains = (f"P(to {self.classes[own]})" for own in self._calibration.gainers)
        return [f"{outcome} in the sample" for outcome in ("P(stays)", *gains)]

    def source_rows(self, rows: Rows) -> Rows:
        return self._calibration.cells[rows]

    def describe(self, train: Rows) -> dict[str, Any]:
        calibration, legend = self._calibration, self._setting.landscape.legend
        return {
            "years": calibration.years,
            "legend": dataclasses.asdict(legend),
            "features": list(calibration.data.features),
            "outcomes": self.output_names(),
            "sampling_weights": calibration.weights.tolist(),
        }
