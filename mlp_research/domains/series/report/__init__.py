"""A report on series: it leads with the skill over the best naive forecast, by horizon."""

from collections.abc import Iterator
from pathlib import Path

from mlp_research.reporting.comparisons import Testing
from mlp_research.reporting.exhibits import Exhibit
from mlp_research.reporting.layout import FOLDED, Layout
from mlp_research.reporting.report import Report
from mlp_research.reporting.score_tables import training_table

from . import conclusion, methods, stored, tables


def _exhibits(report: Report) -> Iterator[Exhibit]:
    # These import matplotlib.
    from mlp_research.reporting.figures import training_figures
    from mlp_research.reporting.regression_figures import regression_figures

    from . import figures

    results = stored.SeriesResults(report.results)
    if results.contenders:
        yield figures.skill_figure(results, report.tests)
    yield figures.forecast_figure(results)
    yield from (tables.scores_table(report), tables.intervals_table(results))
    yield figures.errors_figure(results)
    yield from tables.series_table(results)
    yield tables.inputs_table(results)
    # Over several series, these would mostly show that the series differ in size.
    if not results.has_groups:
        yield from regression_figures(report)
    yield from training_table(report)
    yield from training_figures(report.results)


LAYOUT = Layout(
    conclusion=conclusion.conclusion,
    headline=tables.skill_table,
    # The conclusion counts the horizons of each pair, so those are the family.
    testing=Testing(sides=stored.sides, pairs=stored.pairs, family="pair"),
    tests_table=tables.tests_table,
    exhibits=_exhibits,
    methods=methods.sentences,
    folded=FOLDED | {"inputs", "predicted_observed"},
    references=Path(__file__).with_name("references.toml"),
)
