"""The land-use domain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from mlp_research.domains.base import Domain
from mlp_research.domains.land_use import tables
from mlp_research.domains.land_use.baselines import NoChange, RandomAllocation
from mlp_research.domains.land_use.learners import LinearByClass, MapBoosting, MapMlp
from mlp_research.domains.land_use.loading import load_land_use
from mlp_research.domains.land_use.spec import LandUseSpec
from mlp_research.domains.land_use.stored import Stored
from mlp_research.errors import UserError
from mlp_research.models import KINDS
from mlp_research.models.base import Kind
from mlp_research.protocol.task import Problem
from mlp_research.reporting.exhibits import Exhibit, Table
from mlp_research.reporting.leaderboard import caveats, quotations
from mlp_research.store.final import FinalModel
from mlp_research.store.results import Results, task_folder
from mlp_research.study.files import named_tables
from mlp_research.study.schema import SplitSpec

_CAPTION = (
    "Scores of the simulated map against one that took no part in fitting or tuning. The figure of "
    "merit judges change alone; its interval is a bootstrap over blocks. Quantity and allocation "
    "are the two parts of disagreement. Agreement and the kappas reward persistence, so no change "
    "often leads on them. Log loss and AUC judge the potentials."
)


class LandUseDomain(Domain):
    spec = LandUseSpec
    kinds: ClassVar[dict[str, Kind]] = KINDS | {
        "mlp": MapMlp(),
        "linear": LinearByClass(),
        "boosting": MapBoosting(),
        "random": RandomAllocation(),
        "no_change": NoChange(),
    }
    default_models: ClassVar[dict[str, dict[str, Any]]] = {
        name: {"kind": name} for name in ("mlp", "linear", "boosting", "random", "no_change")
    }
    default_split: ClassVar[dict[str, Any]] = {"method": "time", "folds": 1}
    default_tuning: ClassVar[dict[str, Any]] = {"trials": 4, "folds": 2}
    predicts_rows = False
    constant_kind = "random"

    def load(
        self, spec: LandUseSpec, base: Path, splits: Sequence[SplitSpec]
    ) -> tuple[LandUseSpec, Sequence[Problem]]:
        if list(splits) != [SplitSpec.parse(self.default_split)]:
            raise UserError(
                "a land-use study is always scored on its last map. Remove [split]; "
                "data.block sets the size of the blocks that tuning holds out."
            )
        filled, problem = load_land_use(spec, base)
        return filled, [problem]

    def predict(
        self, models: Sequence[FinalModel], source: Path | pd.DataFrame
    ) -> Iterator[pd.DataFrame]:
        raise UserError(
            "A land-use model predicts maps, not rows, and its projections are in the run's maps "
            "folder. For other years or drivers, set data.project_to or data.drivers and run again."
        )

    def untested(self, results: Results) -> list[str]:
        models = results.manifest.study["models"]
        return [name for name, table in models.items() if table["kind"] == "no_change"]

    def verdicts(self, results: Results, board: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
        tasks, lines = results.manifest.tasks, super().verdicts(results, board, tests)
        for name in self.untested(results) if len(board) else []:
            lines.append(f"The figure of merit of {name} is 0 by definition, so it is not tested.")
        return lines + [
            f"{task.name}: " * (len(tasks) > 1)
            + "Nothing was validated: with only two maps, there is none to test the projection on."
            for task in tasks
            if task.name not in set(board["task"])
        ]

    def methods(self, results: Results) -> list[str]:
        tables, sentences = named_tables(results.manifest.study["data"]).values(), []
        sentences.append(
            "The rows are a sample of cells, from which each model learnt transition potentials. "
            "The quantity of change came from a Markov chain of the observed transitions, and was "
            "allocated to cells by those potentials."
        )
        if any("matrix" in table or "demand" in table for table in tables):
            sentences.append("For the projection, a given matrix or demand set that quantity.")
        if len(results.scores):
            sentences.append(
                "Simulated change was scored by the figure of merit [@pontius2008]: the hits over "
                "the sum of hits, wrong hits, misses and false alarms."
            )
        return sentences

    def headline(self, results: Results, board: pd.DataFrame) -> Table:
        manifest = results.manifest
        if board.empty:
            data = pd.DataFrame({"model": manifest.study["final"], "status": "not validated"})
            caption = " ".join(["Add a third map to validate.", *caveats(manifest)])
            return Table("leaderboard", "Models", caption, data, data.rename(columns=str.title))
        caption = " ".join([_CAPTION, *quotations(manifest), *caveats(manifest)])
        return replace(super().headline(results, board), title="Validation", caption=caption)

    def exhibits(self, results: Results, board: pd.DataFrame) -> Iterator[Exhibit]:
        from mlp_research.reporting import figures as standard  # Imports matplotlib.

        names = [task.name for task in results.manifest.tasks]
        if len(board):
            yield standard.scores_figure(results, board)
        for name in names:
            for part in _exhibits(Stored(results, name), caveats(results.manifest)):
                if folder := task_folder(name, names):
                    part = replace(
                        part, name=f"{folder}-{part.name}", title=f"{name}: {part.title}"
                    )
                yield part
        if len(results.curves):
            yield standard.learning_curves(results)


def _exhibits(stored: Stored, warnings: list[str]) -> Iterator[Exhibit]:
    from mlp_research.domains.land_use import figures

    if stored.validations:
        scored: list[Exhibit] = [*figures.validation_figures(stored)]
        for part in [*scored, *tables.validation_tables(stored)]:
            yield replace(part, caption=" ".join([part.caption, *warnings]))
    yield from figures.projection_figures(stored)
    yield tables.area_table(stored)
    yield from figures.change_figures(stored)
    yield from tables.change_tables(stored)
    yield from tables.demand_tables(stored)


DOMAIN = LandUseDomain()
