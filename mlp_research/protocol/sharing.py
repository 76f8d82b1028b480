"""Large values that workers map from one file, so that neither a job nor a worker copies them."""

import functools
import io
import mmap
import pickle
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_ALIGNMENT = 64


@dataclass(frozen=True)
class Shared(Generic[T]):
    """Stands in a job for one of the values in `folder`. Its arrays come back read-only."""

    folder: Path
    position: int

    def get(self) -> T:
        return _load(self.folder)[self.position]


@dataclass(frozen=True)
class ReadByJobs:
    """A user's file that jobs open, then those that belong with it. They follow it to a cluster."""

    paths: tuple[Path, ...]


def share(values: Sequence[T], folder: Path, with_files: bool = False) -> list[Shared[T]]:
    """joblib would map each array by itself, and a wide table would run out of descriptors.

    With `with_files`, the folder holds all that the values need, and can go to another machine.
    """

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> list[Path] | None:
            if not (with_files and isinstance(value, ReadByJobs)):
                return None
            copies = [Path("files", *path.parts[1:]) for path in value.paths]
            for path, copy in zip(value.paths, copies, strict=True):
                if not (folder / copy).exists():
                    (folder / copy).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, folder / copy)
            return copies

    folder.mkdir(parents=True)
    buffers: list[pickle.PickleBuffer] = []
    skeleton, spans = io.BytesIO(), []
    Pickler(skeleton, protocol=5, buffer_callback=buffers.append).dump(list(values))
    with (folder / "arrays").open("wb") as file:
        for buffer in buffers:
            start = file.tell()
            spans.append(slice(start, start + file.write(buffer.raw())))
            file.write(bytes(-file.tell() % _ALIGNMENT))
        file.write(b"\0")  # An empty file cannot be mapped.
    (folder / "values").write_bytes(pickle.dumps((skeleton.getvalue(), spans)))
    return [Shared(folder, position) for position in range(len(values))]


@functools.lru_cache(maxsize=32)
def _load(folder: Path) -> list[Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, copies: list[Path]) -> ReadByJobs:
            return ReadByJobs(tuple(folder / copy for copy in copies))

    skeleton, spans = pickle.loads((folder / "values").read_bytes())
    with (folder / "arrays").open("rb") as file:
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return Unpickler(io.BytesIO(skeleton), buffers=[arrays[span] for span in spans]).load()
