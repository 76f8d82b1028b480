"""Scoring a simulated map. Nothing else before the final model reads the validation map."""

from dataclasses import dataclass, field

import numpy as np

from mlp_research.analysis.intervals import Resampled, bootstrap
from mlp_research.analysis.metrics import Array, Metric, Predictions
from mlp_research.protocol.outcome import Files
from mlp_research.typed_json import to_json

from . import agreement
from .calibration import Calibration
from .change import crosstab
from .findings import Areas, areas
from .geotiff import class_files
from .landscape import Landscape
from .metrics import GIVEN_AMOUNTS, bounded_log_loss
from .reading.legend import NODATA, Legend
from .realism import Realism, realism
from .simulation import Potentials, with_true_amounts

ERRORS = Legend(
    [0, 1, 2, 3, 4], agreement.COMPONENTS, ["#ECECEC", "#00694B", "#CC79A7", "#56B4E9", "#E69F00"]
)
_N_CURVE_POINTS = 200


@dataclass(frozen=True)
class Validation:
    scores: dict[str, float]
    resampled: Resampled  # The figure of merit.
    files: Files


@dataclass(frozen=True)
class ValidationDetails:
    """`details/<model>_validation.json`."""

    cells: list[int]  # Of each of the components of agreement.
    hectares: list[float]
    curve: list[list[float]]
    gain_auc: dict[str, float]  # By class.
    resolutions: dict[int, float]
    areas: Areas | None = None  # Of the simulated map.
    # Each class's gain less its loss in cells, on those that both maps have.
    observed_change: list[int] = field(default_factory=list)
    simulated_change: list[int] = field(default_factory=list)
    realism: Realism | None = None


def validate(
    landscape: Landscape,
    calibration: Calibration,
    potentials: Potentials,
    simulated: Array,
    block: int,
    seed: int,
) -> Validation:
    """Compare `simulated` with the last map, on the cells that it and the one before both have."""
    grid, legend, year = landscape.grid, landscape.legend, max(landscape.maps)
    *_, start, observed = landscape.maps.values()
    table = crosstab([start, observed, simulated], len(legend), grid)
    kinds = agreement.components(start, observed, simulated)
    curves, log_loss = _judge_potentials(landscape, calibration, potentials, start, observed)
    aucs = {name: agreement.area_under(curve) for name, curve in curves.items()}
    scores = agreement.map_scores(table) | {"roc_auc": aucs[None], "log_loss": log_loss}
    scores[GIVEN_AMOUNTS] = np.nan  # For a model that has no potentials, and so no log loss.
    if not np.isnan(log_loss):
        placed = with_true_amounts(landscape, start, observed, potentials, seed)
        given = agreement.map_scores(crosstab([start, observed, placed], len(legend), grid))
        scores[GIVEN_AMOUNTS] = given["figure_of_merit"]
    at_start = table.sum(axis=(1, 2))
    details = ValidationDetails(
        crosstab([kinds], len(ERRORS), grid).tolist(),
        crosstab([kinds], len(ERRORS), grid, in_hectares=True).tolist(),
        _thinned(curves[None]).tolist(),
        {legend.names[gainer]: auc for gainer, auc in aucs.items() if gainer is not None},
        agreement.by_resolution(observed, simulated, len(legend)),
        areas(landscape, simulated),
        (table.sum(axis=(0, 2)) - at_start).tolist(),
        (table.sum(axis=(0, 1)) - at_start).tolist(),
        realism(start, observed, simulated, len(legend)),
    )
    files = {
        **class_files(f"maps/{{model}}_{year}", simulated, legend, grid),
        **class_files(f"maps/errors/{{model}}_{year}", kinds, ERRORS, grid),
        "details/{model}_validation.json": to_json(details),
    }
    return Validation(scores, _resampled(kinds, block), files)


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
    counts = {
        gainer: np.zeros((agreement.N_THRESHOLDS, 2), np.int64) for gainer in [None, *potentials]
    }
    loss, has_potential = 0.0, False
    for rows in landscape.grid.strips:
        able = can_change[start[rows]] & (observed[rows] != NODATA) & ~landscape.protected[rows]
        before, after = start[rows][able], observed[rows][able]
        leaving, chance = np.zeros((2, len(before)))
        for gainer, layer in potentials.items():
            values, is_other = np.nan_to_num(layer.read(rows)[able]), before != gainer
            counts[gainer] += agreement.by_threshold(values[is_other], after[is_other] == gainer)
            leaving += values
            chance += values * (after == gainer)
        counts[None] += agreement.by_threshold(leaving, after != before)
        loss += bounded_log_loss(np.where(after == before, 1 - leaving, chance)).sum()
        has_potential |= bool(leaving.any())
    curves = {gainer: agreement.operating_curve(table) for gainer, table in counts.items()}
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
