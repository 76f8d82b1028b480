"""Maps of skill and of the index, for stations and grid cells that have coordinates."""

from collections.abc import Iterator

import pandas as pd

from mlp_research.reporting.exhibits import Figure
from mlp_research.reporting.figures import only_first
from mlp_research.reporting.report import Report

from .maps import site_maps
from .stored import REFERENCE, DroughtResults, stored_results
from .tables import calibration_words, case_name

_MAX_MAPS = 12
_INDEX_LIMIT = 2.5


def skill_maps(report: Report) -> Iterator[Figure]:
    stored = report.once(stored_results)
    if len(stored.sites) < 2 or not stored.contenders:
        return
    model, tests = stored.subject, report.tests
    is_clear = (tests["against"] == REFERENCE) & tests["verdict"].isin(["better", "worse"])
    scores = stored.scores[stored.scores["model"] == model].join(stored.sites, "station", "inner")
    cases = sorted(set(scores["case"]))
    if not cases:
        return
    scores = scores[scores["case"].isin(cases[:_MAX_MAPS])].sort_values("case", kind="stable")
    values = scores.assign(
        panel=list(map(case_name, scores["index"], scores["lead"])),
        value=100 * scores["skill"],
        marked=scores["task"].isin(tests.loc[is_clear & (tests["model"] == model), "task"]),
    )
    caption = (
        f"The percentage by which the RMSE of {model} is below the known window's. A dot marks a "
        "difference that is significant at that place alone."
    )
    caption += only_first(_MAX_MAPS, len(cases), "maps")
    yield site_maps(values, "skill_map", "Maps of skill", caption, "Skill (%)", has_scores=True)


def index_maps(stored: DroughtResults) -> Iterator[Figure]:
    if len(stored.sites) < 2:
        return
    by_index: dict[str, dict[str, pd.Series]] = {}
    for (station, name), series in stored.series.items():
        if station in stored.sites.index:
            by_index.setdefault(name, {})[station] = series
    panels = []
    for name, of_index in list(by_index.items())[:_MAX_MAPS]:
        months = pd.concat(of_index, axis=1, sort=True)
        n_known = months.count(axis=1)
        driest = months[n_known >= 0.8 * n_known.max()].mean(axis=1).idxmin()
        panels.append(
            stored.sites.assign(panel=f"{name}, {driest:%B %Y}", value=months.loc[driest])
        )
    if not panels:
        return
    caption = (
        "Each index in the month of its lowest mean over the region, among the months that most "
        f"places have. {calibration_words(stored)}"
    )
    values = pd.concat(panels, ignore_index=True)
    yield site_maps(
        values, "index_map", "Maps of the worst drought", caption, "Index", _INDEX_LIMIT
    )
