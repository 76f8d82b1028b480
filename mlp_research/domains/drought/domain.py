"""The drought domain."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from mlp_research.data.sources import locate
from mlp_research.domains.base import Domain
from mlp_research.domains.drought import conclusion, methods, tables
from mlp_research.domains.drought.kinds import KINDS
from mlp_research.domains.drought.outlook import outlook
from mlp_research.domains.drought.problem import DroughtProblem
from mlp_research.domains.drought.reading import read_predictors, read_records, with_latitudes
from mlp_research.domains.drought.records import PREDICTOR
from mlp_research.domains.drought.spec import DroughtSpec
from mlp_research.domains.drought.stored import Stored
from mlp_research.errors import UserError
from mlp_research.protocol.task import Problem
from mlp_research.reporting.exhibits import Exhibit, Table
from mlp_research.store.final import FinalModel
from mlp_research.store.results import Results
from mlp_research.study.schema import SplitSpec

_MODELS = [
    "mlp", "lagged_mlp", "linear", "trend_window",
    "persistence", "climatology", "sarima", "ar", "known_window",
]  # fmt: skip


class DroughtDomain(Domain):
    spec = DroughtSpec
    kinds = KINDS
    default_models: ClassVar[dict[str, dict[str, Any]]] = {name: {"kind": name} for name in _MODELS}
    default_split: ClassVar[dict[str, Any]] = {"method": "time", "folds": 1}
    # Fits take milliseconds, so judging a trial between folds would cost more than it saves.
    default_tuning: ClassVar[dict[str, Any]] = {"trials": 6, "pruner": "none"}
    family = "all the tasks of each pair of models"

    def load(
        self, spec: DroughtSpec, base: Path, splits: Sequence[SplitSpec]
    ) -> tuple[DroughtSpec, Sequence[Problem]]:
        if spec.predictor_source and not spec.predictors:
            raise UserError("data.predictor_source needs data.predictors: the columns to use.")
        sources = [locate(reference, base) for reference in spec.source]
        shared = [locate(spec.predictor_source, base)] if spec.predictor_source else []
        spec = spec.model_copy(
            update={
                "source": [source.reference for source in sources],
                "predictor_source": str(shared[0].path) if shared else None,
            }
        )
        predictors = read_predictors(shared[0].path, spec) if shared else None
        paths = [source.path for source in sources]
        records = with_latitudes(read_records(paths, spec, predictors), spec)
        for record in records:
            for name in spec.predictors:
                if record.values[PREDICTOR + name].isna().all():
                    raise UserError(
                        f"the predictor {name!r} has no value in the months of {record.place}. "
                        "Check its dates, or remove it from data.predictors."
                    )
        return spec, [
            DroughtProblem(
                record, spec, scale, lead, [*(sources[i] for i in record.sources), *shared]
            )
            for record in records
            for scale in spec.scales
            for lead in spec.leads
        ]

    def predict(
        self, models: Sequence[FinalModel], source: Path | pd.DataFrame
    ) -> Iterator[pd.DataFrame]:
        yield outlook(models, source)

    def tests(self, results: Results) -> pd.DataFrame:
        return Stored(results).comparisons()

    def tests_table(self, results: Results, tests: pd.DataFrame) -> Table:
        return tables.tests_table(Stored(results), tests)

    def methods(self, results: Results) -> list[str]:
        return list(methods.sentences(results.manifest))

    def verdicts(self, results: Results, board: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
        return list(conclusion.verdicts(Stored(results), tests))

    def headline(self, results: Results, board: pd.DataFrame) -> Table:
        return tables.skill_table(Stored(results))

    def exhibits(self, results: Results, board: pd.DataFrame) -> Iterator[Exhibit]:
        from mlp_research.domains.drought import figures  # Imports matplotlib.

        stored = Stored(results)
        if stored.contenders:
            yield figures.skill_figure(stored)
        yield from (tables.scores_table(stored), tables.stations_table(stored))
        yield from (figures.forecast_figure(stored), tables.detections_table(stored))
        yield from (figures.index_figure(stored), tables.events_table(stored))
        yield from figures.training_figures(stored)


DOMAIN = DroughtDomain()
