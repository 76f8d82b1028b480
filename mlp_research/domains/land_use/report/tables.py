"""The report's tables."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlp_research.reporting.exhibits import ReportTable, formatted

from ..agreement import COMPONENTS
from ..findings import Areas
from ..realism import Realism
from .stored import LandUseResults


def validation_tables(stored: LandUseResults) -> Iterator[ReportTable]:
    year, judged = stored.years[-1], stored.validations.items()
    yield _table(
        "components",
        f"Hits, misses and false alarms in {year}",
        "A hit is change simulated rightly, a wrong hit change to the wrong class, a miss change "
        "that was not simulated, and a false alarm change that did not happen. The figure of merit "
        "is the hits over all four.",
        (
            {"model": model, "unit": unit}
            | dict(zip(COMPONENTS, getattr(details, unit), strict=True))
            for unit in ("cells", "hectares")
            for model, details in judged
        ),
    )
    yield _table(
        "gain_auc",
        "ROC AUC for each class's gains",
        "How well the potential to become a class ranks the cells that became it, among those "
        "able to change. 0.5 is chance.",
        ({"model": model} | details.gain_auc for model, details in judged),
        decimals=3,
    )
    sides = next(iter(stored.validations.values())).resolutions
    yield _table(
        "resolutions",
        "Agreement at coarser resolutions",
        "The share of cells that agree when classes may be swapped within squares of each side, "
        "in cells. At the coarsest, only quantity disagreement is left.",
        ({"side": s} | {m: details.resolutions[s] for m, details in judged} for s in sides),
        decimals=4,
    )
    if realisms := {model: details.realism for model, details in judged if details.realism}:
        yield from _realism_tables(realisms)


def _realism_tables(found: dict[str, Realism]) -> Iterator[ReportTable]:
    first = next(iter(found.values()))
    patches = [("observed", first.observed), *((name, r.simulated) for name, r in found.items())]
    yield _table(
        "patches",
        "Patches of change",
        "A patch is changed cells that touch by a side or a corner, and sizes are in cells. A "
        "simulation with far fewer patches than were observed is smoother than real change.",
        (
            {"map": name, "patches": own.count, "mean size": own.mean_size, "largest": own.largest}
            for name, own in patches
        ),
    )
    yield _table(
        "similarity",
        "Fuzzy similarity of change",
        "The share of one map's changed cells for which the other has a gain of the same class "
        "within a window of each side, in cells. The lower of the two directions counts. Scattered "
        "change scores well in wide windows, so read it beside random allocation's.",
        ({"side": s} | {m: r.similarity[s] for m, r in found.items()} for s in first.similarity),
        decimals=3,
    )


def area_table(stored: LandUseResults) -> ReportTable:
    year, names = stored.years[-1], stored.findings.legend.names
    maps = [
        ("observed", stored.findings.areas),
        *(
            (model, {year: found.areas})
            for model, found in stored.validations.items()
            if found.areas
        ),
        *stored.projections.items(),
    ]
    rows = [
        {"map": name, "year": str(when), "unit": unit}
        | dict(zip(names, _in(unit, sizes), strict=True))
        for unit in ("hectares", "percent", "cells")
        for name, by_year in maps
        for when, sizes in by_year.items()
    ]
    caption = "Simulated quantities come from the demand. A model decides only where they go."
    return _table("areas", "Observed and simulated areas", caption, rows)


def _in(unit: str, sizes: Areas) -> list[int | float]:
    if unit != "percent":
        return sizes[unit]
    return [100 * area / sum(sizes["hectares"]) for area in sizes["hectares"]]


def amounts_table(stored: LandUseResults, model: str) -> ReportTable:
    (*_, start, year), found = stored.years, stored.validations[model]
    changes = zip(
        stored.findings.legend.names, found.observed_change, found.simulated_change, strict=True
    )
    return _table(
        "amounts",
        f"Observed and simulated change, {start} to {year}",
        f"Each class's gain less its loss, in cells. The simulation is that of {model}, but every "
        "model that moves cells meets the same demand.",
        (
            {
                "class": name,
                "observed": observed,
                "simulated": simulated,
                "error": simulated - observed,
            }
            for name, observed, simulated in changes
        ),
    )


def change_tables(stored: LandUseResults) -> Iterator[ReportTable]:
    names = stored.findings.legend.names
    crossed, balances = [], []
    for interval in stored.findings.intervals:
        for unit in ("cells", "hectares"):
            place = {"interval": "{} to {}".format(*interval.years), "unit": unit}
            table = np.array(getattr(interval, unit))
            crossed += [place | row for row in _by_source(table, names)]
            kept = table.diagonal()
            gains, losses = table.sum(axis=0) - kept, table.sum(axis=1) - kept
            balances += [
                place
                | {"class": name, "kept": k, "gain": gain, "loss": loss, "net": gain - loss}
                | {"net (%)": 100 * (gain - loss) / (k + loss) if k + loss else np.nan}
                for name, k, gain, loss in zip(names, kept, gains, losses, strict=True)
            ]
    caption = "Of the cells that are mapped in both years."
    yield _table("crosstab", "Cross-tabulation", caption, crossed)
    yield _table("gains_losses", "Gains and losses", caption, balances)
    if drivers := stored.findings.drivers:
        first, last = stored.findings.calibrated
        yield _table(
            "cramers_v",
            "Cramér's V of each driver",
            f"Association with the class in {last}, and with whether a cell changed from {first}, "
            "from 0 for none to 1. A continuous driver is cut at its deciles.",
            (
                {"driver": name, "with class": v["class"], "with change": v["change"]}
                for name, v in drivers.items()
            ),
            decimals=3,
        )


def demand_tables(stored: LandUseResults) -> Iterator[ReportTable]:
    names, stages = stored.findings.legend.names, stored.findings.stages.items()
    yield _table(
        "transition_matrix",
        "Transition matrices",
        "The chance of each transition over the given number of years.",
        (
            {"stage": name, "years": stage.span} | row
            for name, stage in stages
            for row in _by_source(stage.matrix, names)
        ),
        decimals=4,
    )
    yield _table(
        "demand",
        "Demand",
        "The cells that change in each step. Allocation meets these numbers exactly.",
        (
            {"stage": name, "step": f"{step.start:.0f} to {step.end:.0f}"} | row
            for name, stage in stages
            for step in stage.steps
            for row in _by_source(step.flows, names)
        ),
    )


def _by_source(matrix: Any, names: list[str]) -> list[dict[str, Any]]:
    return [
        {"from": source} | {f"to {name}": value for name, value in zip(names, row, strict=True)}
        for source, row in zip(names, matrix, strict=True)
    ]


def _table(
    name: str, title: str, caption: str, rows: Iterable[dict[str, Any]], decimals: int = 1
) -> ReportTable:
    # As objects, so that cells stay whole numbers in a column that also holds hectares.
    data = pd.DataFrame(list(rows), dtype=object)
    models = {model: model for model in data} if "side" in data else {}
    shown = formatted(data, f",.{decimals}f", headings=models | {"side": "Side"})
    return ReportTable(name, title, caption, data, shown, has_scores=False)
