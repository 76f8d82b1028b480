"""From `[data]` to problems: one for each scale and lead, at each station or at their pool."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from mlp_research.data.sources import Source, locate
from mlp_research.errors import UserError
from mlp_research.study.schema import SplitSpec

from ..features import calibrated_index
from ..index import describe_record
from ..problem import POOL, DroughtProblem, StationRows
from ..spec import DroughtSpec
from .records import PREDICTOR, Record
from .stations import read_predictors, read_records, with_latitudes


def load_drought(
    spec: DroughtSpec, base: Path, splits: Sequence[SplitSpec]
) -> tuple[DroughtSpec, list[DroughtProblem]]:
    if spec.predictor_source and not spec.predictors:
        raise UserError("data.predictor_source needs data.predictors: the columns to use.")
    sources = [locate(reference, base) for reference in spec.source]
    shared = [locate(spec.predictor_source, base)] if spec.predictor_source else []
    spec = spec.model_copy(
        update={
            "source": [source.reference for source in sources],
            "predictor_source": str(shared[0].path) if shared else None,
        }
    )
    predictors = read_predictors(shared[0].path, spec) if shared else None
    paths = [source.path for source in sources]
    records = with_latitudes(read_records(paths, spec, predictors), spec)
    by_station = [
        _station_rows(r, spec, [*(sources[i] for i in r.sources), *shared]) for r in records
    ]
    if not spec.pool:
        return spec, [DroughtProblem([rows], spec) for rows in itertools.chain(*by_station)]
    if any(record.station == POOL for record in records):
        raise UserError(
            f"with data.pool, {POOL!r} names the pool. Rename the station of that name."
        )
    return spec, [DroughtProblem(stations, spec) for stations in zip(*by_station, strict=True)]


def _station_rows(record: Record, spec: DroughtSpec, files: Sequence[Source]) -> list[StationRows]:
    """For each scale and lead."""
    for name in spec.predictors:
        if record.values[PREDICTOR + name].isna().all():
            raise UserError(
                f"the predictor {name!r} has no value in the months of {record.place}. "
                "Check its dates, or remove it from data.predictors."
            )
    calibrated_index(record, spec, max(spec.scales), record.months[-1])  # Refuses too few years.
    remarks, cases = describe_record(record), itertools.product(spec.scales, spec.leads)
    return [StationRows(record, spec, scale, lead, files, remarks) for scale, lead in cases]
