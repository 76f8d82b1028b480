"""What a domain supplies: its problems, its baselines, its figures and how to predict."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from mlp_research.models import KINDS
from mlp_research.models.base import Kind
from mlp_research.protocol.task import Problem
from mlp_research.reporting.presenter import Presenter
from mlp_research.store.final import FinalModel
from mlp_research.study.schema import SplitSpec
from mlp_research.study.section import Section


class Domain(Presenter, ABC):
    spec: ClassVar[type[Section]]  # Validates a `[data]` table.
    kinds: ClassVar[Mapping[str, Kind]] = KINDS
    default_models: ClassVar[Mapping[str, dict[str, Any]]]  # For a study with no `[models.*]`.
    default_split: ClassVar[dict[str, Any]]  # For a study with no `[split]`.
    default_tuning: ClassVar[dict[str, Any]] = {}  # For the keys that `[tuning]` leaves out.
    predicts_rows: ClassVar[bool] = True  # If so, its final models can be served by MLflow.

    @abstractmethod
    def load(
        self, spec: Any, base: Path, splits: Sequence[SplitSpec]
    ) -> tuple[Section, Sequence[Problem]]:
        """Read the data, whose paths are relative to `base`.

        Also returns `spec` with all that was inferred filled in and its paths absolute.
        """

    @abstractmethod
    def predict(
        self, models: Sequence[FinalModel], source: Path | pd.DataFrame
    ) -> Iterator[pd.DataFrame]:
        """Apply a final model to new data, a part at a time.

        `models` has it once for each task, headline first.
        """

    def write_outputs(
        self, spec: Any, models: Sequence[FinalModel], folder: Path, prefix: str
    ) -> None:
        """Write whatever else `spec` asks of the final model, to files that start with `prefix`."""
