"""Running a fitted model forward: potentials, then allocation, one step after another."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mlp_research.analysis.metrics import Array
from mlp_research.errors import DivergedError, UserError
from mlp_research.models.base import Fitted

from .allocation import STAYS, allocate
from .baselines import NEIGHBOURHOOD, NeighbourShares, Rates
from .calibration import Calibration, without_diagonal
from .change import crosstab
from .demand import Step
from .landscape import Landscape, in_double
from .layers import Layer
from .reading.legend import NODATA
from .surroundings import shares

# By the class gained: each cell's chance to become it. NaN outside the map and in that class.
Potentials = Mapping[int, Layer]

_ROWS_A_PASS = 2**16
_FORBIDDEN = -1000.0


def simulate(
    fitted: Fitted, calibration: Calibration, landscape: Landscape, steps: Sequence[Step], seed: int
) -> Iterator[tuple[Step, Potentials, Array]]:
    """Each step, the potentials at its start and the map at its end."""
    land = landscape.maps[round(steps[0].start)]
    for number, step in enumerate(steps):
        potentials = _potentials(fitted, calibration, landscape, land, step)
        if not (isinstance(fitted, Rates) and fitted.is_still):
            land = _advance(
                landscape, land, potentials, step, np.random.default_rng([seed, number])
            )
        yield step, potentials, land


def _potentials(
    fitted: Fitted, calibration: Calibration, landscape: Landscape, land: Array, step: Step
) -> Potentials:
    gainers = np.union1d(calibration.gainers, np.flatnonzero(step.flows.any(axis=0))).tolist()
    layers = {gainer: Layer(land.shape[1]) for gainer in gainers}
    if isinstance(fitted, NeighbourShares):
        for rows in landscape.grid.strips:
            where = land[rows] != NODATA
            for gainer, _, share in shares(
                land, rows, where, gainers, [NEIGHBOURHOOD], landscape.grid
            ):
                layers[gainer].append(_strip(land[rows], where, share, gainer))
        return layers
    is_source = np.zeros(NODATA + 1, bool)
    is_source[: len(step.flows)] = calibration.can_change | step.flows.any(axis=1)
    described = None if isinstance(fitted, Rates) else calibration.described
    strips = landscape.features(land, step.start, described, lambda rows: is_source[land[rows]])
    for rows, where, features in strips:
        before = land[rows][where]
        chances = np.empty((len(gainers), len(before)), np.float32)
        for start in range(0, len(before), _ROWS_A_PASS):
            part = slice(start, start + _ROWS_A_PASS)
            frame = in_double(features.iloc[part])
            output = fitted.predict(frame, np.arange(len(frame)))
            chances[:, part] = calibration.probabilities(output, before[part])[:, gainers].T
        if not np.isfinite(chances).all():
            raise DivergedError
        for (gainer, layer), chance in zip(layers.items(), chances, strict=True):
            layer.append(_strip(land[rows], where, chance, gainer))
    return layers


def _strip(land: Array, where: Array, chance: Array, gainer: int) -> Array:
    strip = np.zeros(where.shape, np.float32)
    strip[where] = chance
    strip[(land == NODATA) | (land == gainer)] = np.nan
    return strip


def with_true_amounts(
    landscape: Landscape, start: Array, observed: Array, potentials: Potentials, seed: int
) -> Array:
    """The map that `potentials` give if each transition has the cells that it really had."""
    land, n_classes = np.where(observed == NODATA, NODATA, start), len(landscape.legend)
    free = np.where(landscape.protected, NODATA, land)
    flows = without_diagonal(crosstab([free, observed], n_classes, landscape.grid))
    step, rng = Step(0, 0, flows), np.random.default_rng(seed)
    return _advance(landscape, land, potentials, step, rng, heeds_bans=False)


def _advance(
    landscape: Landscape,
    land: Array,
    potentials: Potentials,
    step: Step,
    rng: np.random.Generator,
    heeds_bans: bool = True,
) -> Array:
    new, names = land.copy(), landscape.legend.names
    for source in np.flatnonzero(step.flows.any(axis=1)):
        is_free = (land == source) & ~landscape.protected
        claims = functools.partial(_claims, landscape, potentials, is_free)
        choice = allocate(claims, step.flows[source], int(is_free.sum()), rng)
        for target in landscape.incentives if heeds_bans else []:
            if step.flows[source, target] and (claims(target)[choice == target] < 0).any():
                raise UserError(
                    f"By {step.end:.0f}, {step.flows[source, target]:,} cells of {names[source]} "
                    f"should become {names[target]}, but data.incentives forbids too many of "
                    "them. Use a small factor in place of 0, or lower the demand."
                )
        choice[choice == STAYS] = source
        new[is_free] = choice
    return new


def _claims(landscape: Landscape, potentials: Potentials, is_free: Array, target: int) -> Array:
    """The free cells' potentials to become `target`, times its incentive."""
    claims, at = np.empty(np.count_nonzero(is_free), np.float32), 0
    for rows in landscape.grid.strips:
        values = np.zeros(np.count_nonzero(is_free[rows]), np.float32)
        if target in potentials:  # A class that no one expected to gain has none.
            values = potentials[target].read(rows)[is_free[rows]]
        if incentive := landscape.incentives.get(target):
            factor = np.nan_to_num(incentive.read(rows)[is_free[rows]], nan=1.0)
            values = np.where(factor > 0, (values + 1e-12) * factor, _FORBIDDEN)
        claims[at : at + len(values)] = values
        at += len(values)
    return claims
