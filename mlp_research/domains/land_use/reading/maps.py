"""Reading the dated class maps, whatever way their gaps and codes were saved."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from mlp_research.analysis.metrics import Array
from mlp_research.errors import UserError

from .legend import MAX_CLASSES, MAX_CODE, NODATA, Entries, Legend, merged_codes
from .rasters import Raster, is_filler, opened

_MAX_UNNAMED_CLASSES = 30
_STRAY_SHARE, _STRAY_CELLS = 1e-4, 10
_GAP = MAX_CODE + 1


@dataclass(frozen=True)
class ClassMaps:
    legend: Legend
    by_year: dict[int, Array]  # uint8: positions in the legend, or NODATA.
    notes: list[str]


def read_maps(
    rasters: Mapping[int, Raster], entries: Entries, nodata: Collection[int]
) -> ClassMaps:
    """Each map keeps its own mask, so that no map can change what is made from the others."""
    notes: list[str] = []
    coded, counts = {}, {}
    for year, raster in rasters.items():
        coded[year], counts[year] = _read_codes(raster, entries, nodata, notes)
    first, second = list(rasters)[:2]
    if not entries and _is_zero_a_gap(rasters[first], coded[first], coded[second], counts[first]):
        notes.append("0 is read as no data, since it never changes. A legend can name it a class.")
        for cells in counts.values():
            del cells[0]
    merged = merged_codes(entries)
    for own in sorted(set(merged.values())):
        others = ", ".join(str(code) for code in merged if merged[code] == own)
        notes.append(f"Merged into {entries[own][0]}, code {own}, for having its name: {others}.")
    classes = {y: [merged.get(code, code) for code in cells] for y, cells in counts.items()}
    codes = sorted(set().union(*classes.values()))
    if len(codes) > MAX_CLASSES:
        raise UserError(f"the maps have {len(codes)} classes; the limit is {MAX_CLASSES}.")
    legend = Legend.of(codes, entries, _embedded_colours(rasters[first]))
    by_year = {}
    for year, cells in counts.items():
        positions = np.full(_GAP + 1, NODATA, np.uint8)
        positions[list(cells)] = [codes.index(code) for code in classes[year]]
        by_year[year] = positions[coded.pop(year)]
        if absent := [legend.names[i] for i, code in enumerate(codes) if code not in classes[year]]:
            notes.append(f"The map of {year} has no {', '.join(absent)}.")
    for code in [] if entries else codes:
        if (most := max(cells[code] for cells in counts.values())) <= _STRAY_CELLS:
            notes.append(
                f"Class {code} has at most {most} cell(s) in any map. "
                "If they are stray pixels, give a legend or add the code to data.nodata."
            )
    return ClassMaps(legend, by_year, notes)


def _read_codes(
    raster: Raster, entries: Entries, nodata: Collection[int], notes: list[str]
) -> tuple[Array, Counter[int]]:
    """The map's codes as uint16, and the number of cells of each that is a class."""
    path, label = raster.source.path, raster.source.label
    coded = np.full(raster.grid.shape, _GAP, np.uint16)
    few = max(_STRAY_CELLS, _STRAY_SHARE * coded.size)
    found: Counter[float] = Counter()
    for rows in raster.grid.strips:
        values = raster.read(rows)
        whole = np.round(values)
        # A class that went through floating-point arithmetic may be a hair off.
        values = np.where(np.abs(values - whole) < 1e-3, whole, values)
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(distinct) <= 2**12:
            found.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        limit = MAX_CLASSES if entries else _MAX_UNNAMED_CLASSES
        n_fractions = sum(n for value, n in found.items() if value % 1)
        if len(distinct) > 2**12 or n_fractions > few or sum(v % 1 == 0 for v in found) > limit:
            raise UserError(
                f"{path} looks continuous, not like a class map: it has fractions or over {limit} "
                "different values. Give it as a driver, or classify it. A map of up to "
                f"{MAX_CLASSES} classes needs a legend, and nearest-neighbour resampling."
            )
        is_code = (values == whole) & (values >= 0) & (values <= MAX_CODE)
        coded[rows][is_code] = values[is_code]
    if raster.tagged in entries and raster.tagged not in nodata:
        raise UserError(
            f"{path} tags {raster.tagged:g} as no data, but the legend has it as a class. "
            "Correct the file's nodata value, or remove that class from the legend."
        )
    classes: Counter[int] = Counter()
    for value, count in sorted(found.items()):
        is_gap = value < 0 or is_filler(value) or (value == 0 and bool(entries))
        if value in nodata:
            continue
        if value in entries or not (entries or is_gap or value % 1 or value > MAX_CODE):
            classes[int(value)] = count
        elif is_gap or count <= few:
            notes.append(f"In {label}, {value:g} is no class: {count:,} cell(s) read as no data.")
        else:
            raise UserError(
                f"{path} has {count:,} cells of {value:g}, which is not a class in the legend. "
                "Add it there or to data.nodata. If the raster is continuous, it is no class map."
            )
    if not classes:
        raise UserError(f"{path} has no class in any cell of the first map's grid. Check the file.")
    return coded, classes


def _is_zero_a_gap(raster: Raster, first: Array, second: Array, counts: Counter[int]) -> bool:
    """With no legend and no tag, 0 may be a class or the space around the study area."""
    if raster.tagged is not None or 0 not in counts or len(counts) < 3:
        return False
    if np.array_equal(first == 0, second == 0):
        return True
    rim = np.concatenate([first[0], first[-1], first[:, 0], first[:, -1]])
    if np.mean(rim == 0) > 0.5:
        raise UserError(
            f"{raster.source.path} has no nodata value, and 0 fills its edges yet differs between "
            "years. If 0 is no data, set data.nodata = 0; if it is a class, give a legend."
        )
    return False


def _embedded_colours(raster: Raster) -> dict[int, str]:
    with opened(raster.source.path) as file:
        table = file.colormap(1) if file.colorinterp[0].name == "palette" else {}
    # Entries that nobody set are black.
    return {code: f"#{bytes(rgba[:3]).hex()}" for code, rgba in table.items() if any(rgba[:3])}
