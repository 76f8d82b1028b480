"""A drought report: it leads with skill against the known window."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mlp_research.reporting.comparisons import Testing
from mlp_research.reporting.exhibits import Exhibit
from mlp_research.reporting.layout import FOLDED, Layout
from mlp_research.reporting.report import Report
from mlp_research.reporting.score_tables import training_table

from . import conclusion, forecast_methods, methods, predictors, region, seasons, stored, tables


def _exhibits(report: Report) -> Iterator[Exhibit]:
    # These import matplotlib.
    from . import figures, geography, reliability, skill_figure, trends

    results = report.once(stored.stored_results)
    if len(report.once(region.region_tests)):
        yield region.region_table(report)
    if results.contenders:
        yield skill_figure.skill_figure(results)
        yield from geography.skill_maps(report)
        yield seasons.seasons_table(results)
    if len(report.once(predictors.predictor_tests)):
        yield predictors.predictors_table(report)
    yield from (tables.scores_table(results), tables.stations_table(results))
    yield from (figures.forecast_figure(results), tables.detections_table(results))
    yield from reliability.reliability_exhibits(results)
    yield figures.index_figure(results)
    yield from geography.index_maps(results)
    yield tables.events_table(results)
    table = trends.trends_table(results.series)
    yield replace(table, caption=f"{table.caption} {tables.calibration_words(results)}")
    is_pooled = bool(report.manifest.pools)
    yield from training_table(
        replace(report, results=report.results.as_fitted()) if is_pooled else report
    )
    yield from figures.usual_figures(report, results)


def _methods(report: Report) -> list[str]:
    return [*methods.sentences(report), *forecast_methods.sentences(report)]


LAYOUT = Layout(
    conclusion=conclusion.conclusion,
    headline=tables.skill_table,
    # The conclusion counts the tasks of each pair, so those are the family.
    testing=Testing(sides=stored.squared_errors, pairs=stored.pairs, family="pair"),
    tests_table=tables.tests_table,
    exhibits=_exhibits,
    methods=_methods,
    folded=FOLDED | {"stations", "drought_events", "tables/reliability"},
    references=Path(__file__).with_name("references.toml"),
)
