"""Scoring a simulated map. Nothing else before the final model reads the validation map."""

import json
from typing import Any

import numpy as np

from mlp_research.analysis.intervals import Resampled, bootstrap
from mlp_research.analysis.metrics import Array, Metric, Predictions
from mlp_research.domains.land_use import agreement
from mlp_research.domains.land_use.calibration import Calibration
from mlp_research.domains.land_use.change import crosstab
from mlp_research.domains.land_use.geotiff import class_files
from mlp_research.domains.land_use.landscape import Landscape
from mlp_research.domains.land_use.legend import NODATA, Legend
from mlp_research.domains.land_use.metrics import surprise
from mlp_research.domains.land_use.simulation import Potentials
from mlp_research.protocol.task import Assessment

ERRORS = Legend(
    [0, 1, 2, 3, 4], agreement.COMPONENTS, ["#DDDDDD", "#000000", "#CC79A7", "#0072B2", "#E69F00"]
)
_N_CURVE_POINTS = 200


def validate(
    landscape: Landscape,
    calibration: Calibration,
    potentials: Potentials,
    simulated: Array,
    block: int,
) -> Assessment:
    """Compare `simulated` with the last map, on the cells that it and the one before both have."""
    grid, legend, year = landscape.grid, landscape.legend, max(landscape.maps)
    start, observed = landscape.maps[calibration.years[1]], landscape.maps[year]
    table = crosstab([start, observed, simulated], len(legend), grid)
    kinds = agreement.components(start, observed, simulated)
    curves, log_loss = _judge_potentials(landscape, calibration, potentials, start, observed)
    areas = {name: agreement.area_under(curve) for name, curve in curves.items()}
    scores = agreement.map_scores(table) | {"roc_auc": areas[None], "log_loss": log_loss}
    details: dict[str, Any] = {
        "cells": crosstab([kinds], len(ERRORS), grid).tolist(),
        "hectares": crosstab([kinds], len(ERRORS), grid, in_hectares=True).tolist(),
        "curve": _thinned(curves[None]).tolist(),
        "gain_auc": {legend.names[own]: area for own, area in areas.items() if own is not None},
        "resolutions": agreement.by_resolution(observed, simulated, len(legend)),
    }
    files = {
        **class_files(f"maps/{{model}}_{year}", simulated, legend, grid),
        **class_files(f"maps/errors/{{model}}_{year}", kinds, ERRORS, grid),
        "details/{model}_validation.json": json.dumps(details).encode(),
    }
    return Assessment(scores, _resampled(kinds, block), files)


def _judge_potentials(
    landscape: Landscape,
    calibration: Calibration,
    potentials: Potentials,
    start: Array,
    observed: Array,
) -> tuple[dict[int | None, Array], float]:
    """On the cells able to change: curves for any change (None) and each gain, and log loss."""
    can_change = np.zeros(NODATA + 1, bool)
    can_change[: len(landscape.legend)] = calibration.can_change
    counts = {own: np.zeros((agreement.N_THRESHOLDS, 2), np.int64) for own in [None, *potentials]}
    loss, has_potential = 0.0, False
    for rows in landscape.grid.strips:
        able = can_change[start[rows]] & (observed[rows] != NODATA) & ~landscape.protected[rows]
        before, after = start[rows][able], observed[rows][able]
        leaving, chance = np.zeros((2, len(before)))
        for own, layer in potentials.items():
            values, is_other = np.nan_to_num(layer.read(rows)[able]), before != own
            counts[own] += agreement.by_threshold(values[is_other], after[is_other] == own)
            leaving += values
            chance += values * (after == own)
        counts[None] += agreement.by_threshold(leaving, after != before)
        loss += surprise(np.where(after == before, 1 - leaving, chance)).sum()
        has_potential |= bool(leaving.any())
    curves = {own: agreement.operating_curve(table) for own, table in counts.items()}
    return curves, float(loss / counts[None].sum()) if has_potential else np.nan


def _resampled(kinds: Array, block: int) -> Resampled:
    """The figure of merit over resampled blocks, since neighbouring cells err together."""
    hits = agreement.block_sums(kinds == 1, block).ravel()
    union = agreement.block_sums((kinds > 0) & (kinds != NODATA), block).ravel()
    # Every mapped block, so that all models have the same ones.
    mapped = np.flatnonzero(agreement.block_sums(kinds != NODATA, block))
    merit = Metric("", "", lambda p: float(p.predicted.sum() / p.observed.sum()))
    return bootstrap([Predictions(union, hits).take(mapped)], merit, np.arange(len(mapped)))


def _thinned(curve: Array) -> Array:
    taken = curve.sum(axis=1)
    return curve[np.unique(np.searchsorted(taken, np.linspace(0, taken[-1], _N_CURVE_POINTS)))]
