"""A land-use report: the validation map, the projection and the change analysis."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_research.reporting.comparisons import Testing, subject
from mlp_research.reporting.conclusion import conclusion
from mlp_research.reporting.exhibits import Exhibit, ReportTable, formatted
from mlp_research.reporting.layout import Layout, usual_headline
from mlp_research.reporting.leaderboard import quotations
from mlp_research.reporting.report import Report
from mlp_research.store.results import task_folder

from ..metrics import GIVEN_AMOUNTS
from ..spec import LandUseSpec
from . import tables
from .stored import LandUseResults

_CAPTION = (
    "Scores of the simulated map against one that took no part in fitting or tuning. The figure of "
    "merit judges change alone; its interval is a bootstrap over blocks. With the true amounts it "
    "judges only where change is placed, and is no forecast. Quantity and allocation are the two "
    "parts of disagreement. Agreement and the kappas reward persistence, so no change often leads "
    "on them. Log loss and AUC judge the potentials."
)


def _conclusion(report: Report) -> Iterator[str]:
    yield from conclusion(report)
    for name in dict.fromkeys(report.board["task"]):
        if text := " ".join(_larger_error(report, name)):
            yield f"{name}: {text}" if len(report.manifest.tasks) > 1 else text
    for name in report.untested if len(report.board) else []:
        yield f"The figure of merit of {name} is 0 by definition, so it is not tested."
    tasks = report.manifest.tasks
    text = "Nothing was validated: with only two maps, there is none to test the projection on."
    for task in (task for task in tasks if task.name not in set(report.board["task"])):
        yield f"{task.name}: {text}" if len(tasks) > 1 else text


def _larger_error(report: Report, task: str) -> Iterator[str]:
    """Whether the amount of change or its place holds the subject's score down."""
    stored, model = LandUseResults(report.results, task), subject(report.manifest)
    board = report.board[report.board["task"] == task].set_index("model")
    if GIVEN_AMOUNTS not in board or np.isnan(given := board.loc[model, GIVEN_AMOUNTS]):
        return
    found, own = stored.validations[model], board.loc[model]
    worst = int(np.abs(np.subtract(found.simulated_change, found.observed_change)).argmax())
    yield (
        f"The amount is most wrong for {stored.findings.legend.names[worst]}, which changed by "
        f"{found.observed_change[worst]:+,} cells and in the simulation by "
        f"{found.simulated_change[worst]:+,}. With the true amounts, {model} would score "
        f"{given:.3f} in place of {own['figure_of_merit']:.3f}."
    )
    kinds = board.index.map(report.manifest.study.kind_of)
    merits = board.loc[~kinds.isin(["random", "no_change"]), "figure_of_merit"]
    if len(merits) > 1:
        more = "more" if given - own["figure_of_merit"] > np.ptp(merits) else "less"
        yield (
            f"So the amount matters {more} than the choice among the models that rank cells, "
            f"which differ by {np.ptp(merits):.3f}."
        )
    shares = {"amount": own["quantity_disagreement"], "place": own["allocation_disagreement"]}
    larger, smaller = sorted(shares, key=shares.__getitem__, reverse=True)
    yield (
        f"On the map, the larger error is in the {larger} of change: it makes {shares[larger]:.1%} "
        f"of the cells wrong, and the {smaller} {shares[smaller]:.1%}."
    )


def _methods(report: Report) -> Iterator[str]:
    yield (
        "The rows are a sample of cells, from which each model learnt transition potentials. "
        "The quantity of change came from a Markov chain of the observed transitions, and was "
        "allocated to cells by those potentials."
    )
    specs = report.manifest.study.data_specs(LandUseSpec).values()
    if any(spec.quantity == "all" for spec in specs):
        yield "The chain was fitted to the whole record up to the start of each simulation."
    if any(spec.quantity == "trend" for spec in specs):
        yield "Its flows were fitted to each class's linear trend over the earlier maps."
    if any(spec.transitions is not None for spec in specs):
        yield "Only the transitions that the study lists were allowed."
    if any(spec.matrix or spec.demand for spec in specs):
        yield "Where a matrix or a demand was given, it set that quantity."
    if len(report.board):
        yield (
            "Simulated change was scored by the figure of merit [@pontius2008]: the hits over "
            "the sum of hits, wrong hits, misses and false alarms."
        )


def _headline(report: Report) -> ReportTable:
    if report.board.empty:
        data = pd.DataFrame({"model": report.manifest.study.final, "status": "not validated"})
        caption = "Add a third map to validate."
        return ReportTable("leaderboard", "Models", caption, data, formatted(data))
    caption = " ".join([_CAPTION, *quotations(report.manifest)])
    return replace(usual_headline(report), title="Validation", caption=caption)


def _exhibits(report: Report) -> Iterator[Exhibit]:
    from mlp_research.reporting.figures import learning_curves, scores_figure  # Imports matplotlib.

    results, names = report.results, [task.name for task in report.manifest.tasks]
    if len(report.board):
        yield scores_figure(results, report.board)
    for name in names:
        for part in _task_exhibits(LandUseResults(results, name)):
            if folder := task_folder(name, names):
                part = replace(part, name=f"{folder}-{part.name}", title=f"{name}: {part.title}")
            yield part
    if len(results.curves):
        yield learning_curves(results)


def _task_exhibits(stored: LandUseResults) -> Iterator[Exhibit]:
    from . import figures

    if stored.validations:
        scored: list[Exhibit] = [
            *figures.validation_figures(stored),
            *tables.validation_tables(stored),
        ]
        if stored.validations[model := subject(stored.results.manifest)].observed_change:
            scored.insert(0, tables.amounts_table(stored, model))
        yield from (replace(part, has_scores=True) for part in scored)
    yield from figures.projection_figures(stored)
    yield tables.area_table(stored)
    yield from figures.change_figures(stored)
    yield from tables.change_tables(stored)
    yield from tables.demand_tables(stored)


LAYOUT = Layout(
    conclusion=_conclusion,
    headline=_headline,
    testing=Testing(constant_kind="random", fixed_kind="no_change"),
    exhibits=_exhibits,
    methods=_methods,
    references=Path(__file__).with_name("references.toml"),
)
