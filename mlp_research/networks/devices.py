"""The GPUs that a backend can use here. Asking takes a process, so the caller imports neither."""

import functools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

_PROBE = "import json, mlp_research.networks.backend as b; print(); print(json.dumps(b.gpus()))"


@dataclass(frozen=True)
class Gpu:
    label: str  # As CUDA_VISIBLE_DEVICES names it.
    name: str
    n_bytes: int  # That the backend may use.


def cuda_extra(backend: str) -> str:
    return "jax-gpu" if backend == "jax" else "gpu"


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed, and its devices have not been hidden."""
    return bool(shutil.which("nvidia-smi")) and _visible() not in {"", "-1"}


@functools.cache
def find_gpus(backend: str) -> list[Gpu]:
    """The backend is asked, not the driver: without CUDA's libraries it would use the CPU."""
    if not has_driver():
        return []
    modest = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    environment = os.environ | modest | {"KERAS_BACKEND": backend}
    probe = subprocess.run(
        [sys.executable, "-P", "-c", _PROBE], env=environment, capture_output=True
    )
    found = [] if probe.returncode else json.loads(probe.stdout.splitlines()[-1])
    labels = (_visible() or ",".join(map(str, range(len(found))))).split(",")
    return [Gpu(label.strip(), *facts) for label, facts in zip(labels, found, strict=False)]


def _visible() -> str | None:
    return os.environ.get("CUDA_VISIBLE_DEVICES")
