"""The environment that a process needs before it imports Keras. This imports neither backend."""

import os
import sys

from mlp_research.networks.compile_cache import cache_environment
from mlp_research.networks.devices import Gpu

QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}
# Atomic sums and timing-based choices of kernel would make two runs differ in their last bits.
REPEATABLE_GPU = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0"


def backend_environment(backend: str, gpu: Gpu | None = None) -> dict[str, str]:
    shared = (
        QUIET | {"KERAS_BACKEND": backend} | cache_environment(backend, gpu.name if gpu else None)
    )
    if gpu is None:
        return shared | {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
    flags = f"{REPEATABLE_GPU} {os.environ.get('XLA_FLAGS', '')}".strip()
    return shared | {"CUDA_VISIBLE_DEVICES": gpu.label, "XLA_FLAGS": flags}


def use_compile_cache() -> None:
    """For training in this process. Once TensorFlow is imported, its settings are the caller's."""
    if "tensorflow" not in sys.modules and os.environ.get("KERAS_BACKEND") != "jax":
        os.environ.update(cache_environment("tensorflow", None) | dict(os.environ))
