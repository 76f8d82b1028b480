"""Running a fitted model on the whole map: to validate it, or to project."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlp_research.analysis.metrics import Array, Metric
from mlp_research.analysis.significance import Test
from mlp_research.data.sources import Source
from mlp_research.data.splits import Fold, Splitter
from mlp_research.protocol.evaluation import Evaluator, Fit
from mlp_research.protocol.outcome import Files, Scores
from mlp_research.protocol.task import FoldData
from mlp_research.typed_json import to_json

from .calibration import Calibration
from .demand import Demand, Step
from .findings import StoredDemand, analyse, areas
from .geotiff import class_files, potential_files
from .landscape import Landscape
from .simulation import Potentials, simulate
from .validation import Validation, validate


@dataclass(frozen=True)
class Stage:
    """Calibrating on one interval, and simulating onward from its end."""

    calibration: Calibration
    demand: Demand
    steps: Sequence[Step]
    years: Sequence[int]  # Whose maps are wanted.
    given_years: Sequence[int] = ()  # For which the user gave the amounts.


@dataclass(frozen=True)
class Setting:
    """What validation and projection share."""

    landscape: Landscape
    block: int  # The side, in cells, of the squares that are held out together.
    validation: Stage | None
    projection: Stage
    sources: Sequence[Source]
    notes: Sequence[str]

    def change_analysis(self) -> Files:
        stages = {"validation": self.validation, "projection": self.projection}
        demands = {
            name: StoredDemand(
                stage.demand.matrix, stage.demand.span, stage.steps, stage.calibration.years
            )
            for name, stage in stages.items()
            if stage
        }
        return analyse(
            self.landscape, (self.validation or self.projection).calibration.years, demands
        )


@dataclass(frozen=True)
class MapEvaluator(Evaluator):
    """Trains on the whole sample of one interval. What is scored is the next map, if any."""

    setting: Setting
    stage: Stage

    def folds(self, splitter: Splitter, seed: int) -> list[Fold]:
        whole = Fold(0, 0, np.arange(len(splitter.units)), np.arange(0))
        return [whole] if self.stage is self.setting.validation else []

    def in_words(self, splitter: Splitter, folds: list[Fold]) -> str:
        (first, last), side = self.stage.calibration.years, self.setting.block
        text = (
            f"Fitted to the change from {first} to {last}, and tuned on held-out blocks of "
            f"{side} by {side} cells."
        )
        if not folds:
            return f"{text} Nothing was validated: that takes a third map."
        [year], start = self.stage.years, self.stage.steps[0].start
        given = ", with amounts that were given" if year in self.stage.given_years else ""
        return (
            f"{text} The score is for the map of {year}, simulated from that of {start:.0f}{given}."
        )

    def test(self, splitter: Splitter, folds: list[Fold], metric: Metric, n_seeds: int) -> Test:
        return "bootstrap"

    def score(self, fold: FoldData, fits: Sequence[Fit]) -> Scores:
        """Every training's scores, and the maps of the first."""
        by_seed = [self._validate(fit) for fit in fits]
        by_metric = {m.name: [one.scores[m.name] for one in by_seed] for m in fold.task.metrics}
        means = np.mean([one.resampled.scores for one in by_seed], axis=0)
        scores = Scores(by_metric, run_files=by_seed[0].files)
        return scores.with_bootstrap(replace(by_seed[0].resampled, scores=means))

    def finish(self, fold: FoldData, fit: Fit) -> tuple[None, Files]:
        """The projected maps, and the potentials at their start."""
        landscape, stage = self.setting.landscape, self.stage
        grid, legend, files, sizes = landscape.grid, landscape.legend, Files(), {}
        for step, potentials, land in self._simulate(fit):
            for gainer, layer in potentials.items() if step is stage.steps[0] else []:
                stem = f"maps/potentials/{{model}}_to_{legend.codes[gainer]}"
                files |= potential_files(stem, layer, grid)
            if step.end in stage.years:
                files |= class_files(f"maps/{{model}}_{step.end:.0f}", land, legend, grid)
                sizes[round(step.end)] = areas(landscape, land)
        return None, files | {"details/{model}_projection.json": to_json(sizes)}

    def _validate(self, fit: Fit) -> Validation:
        run, setting = self._simulate(fit), self.setting
        _, potentials, land = next(run)
        for _, _, later in run:
            land = later
        return validate(
            setting.landscape, self.stage.calibration, potentials, land, setting.block, fit.seed
        )

    def _simulate(self, fit: Fit) -> Iterator[tuple[Step, Potentials, Array]]:
        stage, landscape = self.stage, self.setting.landscape
        return simulate(fit.fitted, stage.calibration, landscape, stage.steps, fit.seed)
