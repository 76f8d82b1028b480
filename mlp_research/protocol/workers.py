"""Worker processes: one a core, each on a single thread."""

import functools
import gc
import importlib
import multiprocessing.resource_tracker
import os
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import TYPE_CHECKING, Self

import loky
import psutil
from loky.backend import resource_tracker
from loky.backend.context import LokyContext

from mlp_research.networks.devices import Gpu
from mlp_research.networks.environment import backend_environment
from mlp_research.protocol.dispatch import Dispatcher
from mlp_research.protocol.sharing import share

if TYPE_CHECKING:
    from mlp_research.protocol.jobs import Job
    from mlp_research.protocol.outcome import Outcome

_BYTES_A_WORKER = 3 * 2**29
_LEAST_GROWTH = 2**31
_THREAD_COUNTS = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "NPROC",  # JAX's.
]


def default_count() -> int:
    """One worker a core, as far as the free memory allows."""
    return max(1, min(loky.cpu_count(), psutil.virtual_memory().available // _BYTES_A_WORKER))


def start_resource_trackers() -> None:
    """Start the two helper processes that a pool needs, before any other thread runs.

    Python starts them with the process's own environment. If another thread changes that at the
    same moment, as MLflow's does, they fail to start and the pool meets a broken pipe.
    """
    resource_tracker.ensure_running()
    if os.name == "posix":
        multiprocessing.resource_tracker.ensure_running()


class Workers:
    """A pool of processes. With a `backend`, they import Keras while the caller goes on.

    With `gpus`, each gets a further process, and those take over the networks.
    """

    share = staticmethod(share)

    def __init__(
        self, count: int, backend: str | None, gpus: Sequence[Gpu] = (), idle: float | None = None
    ) -> None:
        """A process ends after `idle` seconds without a job, and starts again with the next."""
        # Workers are killed when they are done, so their temporary files are ours to remove.
        self._scratch = tempfile.TemporaryDirectory(
            prefix="mlp-research-", ignore_cleanup_errors=True
        )
        start = functools.partial(_executor, self._scratch.name, idle)
        on_cpu = functools.partial(start, None if gpus else backend, None)
        on_gpus = [functools.partial(start, backend, gpu) for gpu in gpus]
        self._for_others = Dispatcher([on_cpu] * count)
        self._for_networks = Dispatcher(on_gpus) if gpus else self._for_others

    def submit(self, job: "Job") -> "Future[Outcome]":
        # A search's real-valued settings are tensors; the others can change a program's shape.
        model = job.model
        shape = repr([value for value in model.params.values() if not isinstance(value, float)])
        dispatcher = self._for_networks if model.is_network else self._for_others
        if job.part.is_pool:  # Its dataset costs more to make than any program does to compile.
            return dispatcher.submit(job, (job.part.task_name, job.part.index))
        return dispatcher.submit(job, (job.part.task_name, model.kind_name, shape))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for executor in {*self._for_others.stop(), *self._for_networks.stop()}:
            # Workers hold nothing to save, and TensorFlow takes a second to exit by itself.
            executor.shutdown(kill_workers=True)  # type: ignore[call-arg]
        self._scratch.cleanup()


def _executor(scratch: str, idle: float | None, backend: str | None, gpu: Gpu | None) -> Executor:
    environment = dict.fromkeys(_THREAD_COUNTS, "1")
    # A backend never frees the programs that it has compiled, so loky restarts a worker that has
    # outgrown its share of half the memory. Kept encodings fill half of that share at most.
    growth = max(_LEAST_GROWTH, psutil.virtual_memory().total // (2 * loky.cpu_count()))
    environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(growth)
    warnings.filterwarnings("ignore", "A worker was restarted while", UserWarning, "loky")
    # Python would look for modules in the current folder, which may be someone else's run.
    environment |= {"TMPDIR": scratch, "PYTHONSAFEPATH": "1"}
    environment |= backend_environment(backend, gpu) if backend else {}
    executor = loky.ProcessPoolExecutor(
        1,
        timeout=idle,
        # By name we would get joblib's own copy of loky, which registers itself under the same.
        context=LokyContext(),
        initializer=_start,
        initargs=(os.getpid(), scratch, backend),
        env=environment,
    )
    executor.submit(int)  # A process starts with its first job.
    return executor


def _start(coordinator: int, scratch: str, backend: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle.
    threading.Thread(target=_exit_after, args=(coordinator, scratch), daemon=True).start()
    # Imports make millions of objects and no garbage, so collecting is wasted on them.
    gc.disable()
    if backend:
        # Keras and TensorFlow import these if they can, for nothing that a worker does.
        unused = {"jax", "tensorflow", "matplotlib"} - {backend} - sys.modules.keys()
        sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
        importlib.import_module("mlp_research.networks.backend")
        for name in unused:
            del sys.modules[name]
    for module in ("mlp_research.protocol.jobs", "sklearn.model_selection"):
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _exit_after(coordinator: int, scratch: str) -> None:
    while os.getppid() == coordinator:
        threading.Event().wait(0.5)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
