"""What is stored with a final model: all that its features were fitted on."""

import base64
import functools
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlp_research.store.final import FinalModel
from mlp_research.store.integrity import reading
from mlp_research.typed_json import from_plain, to_json

from .features import FeatureMaker
from .reading.records import Record, StoredRecord
from .spec import DroughtSpec


@dataclass(frozen=True)
class TrainingRecord:
    spec: DroughtSpec
    scale: int
    lead: int
    last_month: int
    record: StoredRecord | None = None  # Of a model for one station.
    pool: str = ""  # For a pooled model, all its stations' records, as `packed` gives them.
    mixes_climatology: bool = False  # See `WindowIntervals`. Older models did not.

    @property
    def records(self) -> Sequence[Record]:
        return [self.record.restored()] if self.record else _unpacked(self.pool)

    def feature_maker(self, record: Record) -> FeatureMaker:
        """For one of `records`."""
        return FeatureMaker.fit(record, self.spec, self.scale, self.lead, self.last_month)


DroughtModel = FinalModel[TrainingRecord]


class StationModel(NamedTuple):
    """The model of one station's task, with that station's record as it was trained on."""

    task: str
    model: DroughtModel
    record: Record


def station_models(models: Iterable[DroughtModel]) -> list[StationModel]:
    """A pooled model stands once for each of its stations."""
    found = []
    for model in models:
        with reading(model.folder / "model.json"):
            records, parts = model.problem.records, model.parts or {model.task: 0}
            found += [StationModel(task, model, records[i]) for task, i in parts.items()]
    return found


@functools.lru_cache(maxsize=1)
def packed(records: tuple[Record, ...]) -> str:
    """Compressed JSON, in Base64. Every scale and lead stores it, and plain it is far larger."""
    text = to_json([record.stored() for record in records])
    return base64.b64encode(zlib.compress(text)).decode()


@functools.lru_cache(maxsize=1)
def _unpacked(text: str) -> Sequence[Record]:
    stored = from_plain(list[StoredRecord], json.loads(zlib.decompress(base64.b64decode(text))))
    return [record.restored() for record in stored]
