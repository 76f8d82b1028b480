"""The traffic domain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from mlp_research.domains.base import Domain
from mlp_research.domains.traffic import models, tables
from mlp_research.domains.traffic.loading import load_traffic
from mlp_research.domains.traffic.predicting import label_flows
from mlp_research.domains.traffic.scores import DETECTION
from mlp_research.domains.traffic.spec import TrafficSpec
from mlp_research.domains.traffic.splitting import BY_CAPTURE, PURGED
from mlp_research.protocol.task import Problem
from mlp_research.reporting.comparisons import subject
from mlp_research.reporting.exhibits import Exhibit, Table
from mlp_research.store.final import FinalModel
from mlp_research.store.manifest import Manifest
from mlp_research.store.results import Results
from mlp_research.study.files import named_tables
from mlp_research.study.schema import SplitSpec


class TrafficDomain(Domain):
    spec = TrafficSpec
    kinds = models.KINDS
    default_models = models.STANDARD
    default_split: ClassVar[dict[str, Any]] = {
        "grouped": BY_CAPTURE,
        "random": {"method": "kfold", "folds": 10},
    }
    # Fifteen outer folds make each trial dear, and `models` starts from settings that suit flows.
    default_tuning: ClassVar[dict[str, Any]] = {"trials": 0}

    def load(
        self, spec: TrafficSpec, base: Path, splits: Sequence[SplitSpec]
    ) -> tuple[TrafficSpec, Sequence[Problem]]:
        filled, problem = load_traffic(spec, base, splits)
        return filled, [problem]

    def predict(
        self, models: Sequence[FinalModel], source: Path | pd.DataFrame
    ) -> Iterator[pd.DataFrame]:
        return label_flows(models, source)

    def headline(self, results: Results, board: pd.DataFrame) -> Table:
        if len(_splits(results.manifest)) == 1:
            return super().headline(results, board)
        return tables.protocols_table(results.manifest, board)

    def verdicts(self, results: Results, board: pd.DataFrame, tests: pd.DataFrame) -> list[str]:
        manifest = results.manifest
        headline, *others = _splits(manifest)
        parts = dict(iter(tables.protocols(board).groupby("split"))) if others else {"": board}
        leading = replace(results, manifest=_under_headline(manifest))
        lines = super().verdicts(leading, parts[headline if others else ""], tests)
        for name in others:
            lines.append(_beside(manifest, name, parts[name], parts[headline]))
        if not results.fits["trials"].any():
            lines.append("No model was tuned here: each ran once a fold, with set values.")
        return lines

    def methods(self, results: Results) -> list[str]:
        tasks, sentences = results.manifest.tasks, ["A row is one network flow."]
        if any(PURGED in task.notes for task in tasks):
            sentences.append(PURGED)
        if any(metric.name == DETECTION[0].name for task in tasks for metric in task.metrics):
            sentences.append(
                "Each threshold for an alarm was set for its rate of false alarms on flows held "
                "out within the training part."
            )
        return sentences

    def exhibits(self, results: Results, board: pd.DataFrame) -> Iterator[Exhibit]:
        from mlp_research.domains.traffic import figures  # Imports matplotlib.

        manifest, by_class = results.manifest, tables.class_scores(results)
        yield from tables.detection_table(manifest, board)
        yield from figures.curve_figures(results)
        yield tables.classes_table(manifest, by_class)
        yield figures.confusion_figure(replace(results, manifest=_under_headline(manifest)))
        yield from (e for e in super().exhibits(results, board) if e.name != "confusion")


def _splits(manifest: Manifest) -> list[str]:
    return list(named_tables(manifest.study["split"]))


def _under_headline(manifest: Manifest) -> Manifest:
    """With only the tasks of the first split."""
    return manifest.model_copy(update={"tasks": manifest.tasks[:: len(_splits(manifest))]})


def _beside(manifest: Manifest, split: str, own: pd.DataFrame, headline: pd.DataFrame) -> str:
    """How the study's subject fares under another split, and which model scores best there."""
    model, label = subject(manifest), manifest.tasks[0].metrics[0].label
    here, there = (b[b["model"] == model].set_index("data")["mean"] for b in (own, headline))
    changes = ", ".join(f"{there[data]:.3f} to {here[data]:.3f} on {data}" for data in here.index)
    best = own.drop_duplicates("data").groupby("model", sort=False)["data"].agg(", ".join)
    winners = "; ".join(f"{name} on {data}" for name, data in best.items())
    return (
        f"Under the split {split!r}, the score of {model} ({label}) goes from {changes}. "
        f"The best score there: {winners}."
    )


DOMAIN = TrafficDomain()
