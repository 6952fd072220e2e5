"""Initialization of Keras' backend: device selection, deterministic threading and log suppression."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

from moodvane.errors import InfrastructureError
from moodvane.utils.environment import is_debug_enabled
from moodvane.utils.resources import get_cpu_count


class NoGpuError(InfrastructureError):
    """`train.device` requires a GPU and none is available. It stops the run, not just one contender."""


def get_backend_name() -> Literal["tensorflow", "jax"]:
    """Return Keras' backend for training: JAX if `KERAS_BACKEND` is `jax`, and otherwise TensorFlow."""
    return "jax" if os.environ.get("KERAS_BACKEND") == "jax" else "tensorflow"


def initialize_backend(device: str) -> bool:
    """Initialize Keras' backend once per process, and return whether `device` resolves to a GPU."""
    is_jax = get_backend_name() == "jax"
    has_gpu = _configure_jax() if is_jax else _configure_tensorflow()
    if device == "gpu" and not has_gpu:
        raise NoGpuError(
            f"train.device is `gpu`, but {'JAX' if is_jax else 'TensorFlow'} finds no GPU. Check the driver "
            "and that the CUDA build is installed, or set train.device to `cpu`."
        )
    return has_gpu and device != "cpu"


def has_bfloat16(gpu: bool) -> bool:
    """Return whether the device has native bfloat16: NVIDIA Ampere, AMD Zen 4, recent Xeons, or later."""
    if not gpu:
        return sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    if get_backend_name() == "jax":
        import jax

        return float(getattr(jax.devices("gpu")[0], "compute_capability", 0)) >= 8
    import tensorflow as tf

    details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
    return details.get("compute_capability", (0, 0)) >= (8, 0)


@cache
def _configure_jax() -> bool:
    # By default the first worker process would take 75% of the GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    return jax.default_backend() == "gpu"


@cache
def _configure_tensorflow() -> bool:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with _suppress_stderr():
        import tensorflow as tf

        # Multithreaded reductions round differently, so each operation uses one thread, which makes the
        # model independent of the core count. The other cores run independent operations in parallel.
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(min(get_cpu_count(), 4))
        gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    return bool(gpus)


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, to which TensorFlow's import logs before any log level applies."""
    sys.stderr.flush()
    saved_descriptor = os.dup(2)
    try:
        if not is_debug_enabled():
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
