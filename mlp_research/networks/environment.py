"""The environment that a process needs before it imports Keras. This imports neither backend."""

import os
import platform
import sys
from importlib import metadata

import numpy as np

from mlp_research.identity import digest
from mlp_research.networks.devices import Gpu

QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}
# Atomic sums and timing-based choices of kernel would make two runs differ in their last bits.
REPEATABLE_GPU = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0"


def backend_environment(backend: str, gpu: Gpu | None = None) -> dict[str, str]:
    shared = QUIET | {"KERAS_BACKEND": backend} | _compile_cache(backend, gpu)
    if gpu is None:
        return shared | {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
    flags = f"{REPEATABLE_GPU} {os.environ.get('XLA_FLAGS', '')}".strip()
    return shared | {"CUDA_VISIBLE_DEVICES": gpu.label, "XLA_FLAGS": flags}


def use_compile_cache() -> None:
    """For training in this process. Once TensorFlow is imported, its settings are the caller's."""
    if "tensorflow" not in sys.modules and os.environ.get("KERAS_BACKEND") != "jax":
        os.environ.update(_compile_cache("tensorflow", None) | dict(os.environ))


def _compile_cache(backend: str, gpu: Gpu | None) -> dict[str, str]:
    import platformdirs  # The trainer does without.

    # Compiled programs are machine code, and a home folder may be shared by unlike machines.
    processor = gpu.name if gpu else np.show_config(mode="dicts")["SIMD Extensions"]
    machine = digest(platform.machine(), processor, metadata.version(backend))[:12]
    cache = platformdirs.user_cache_path("mlp-research") / "compiled" / f"{backend}-{machine}"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError:
        return {}  # Slower without the cache, but the same results.
    if backend == "jax":
        return {
            "JAX_COMPILATION_CACHE_DIR": str(cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
    return {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory='{cache}'"}
