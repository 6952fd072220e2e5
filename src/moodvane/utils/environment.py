"""Process-wide configuration of third-party libraries, which read it on import."""

import hashlib
import logging
import os
import sys
import warnings
from pathlib import Path

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_TELEMETRY_OFF = {
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}
_LIBRARY_LOGS_OFF = {
    "GRPC_VERBOSITY": "ERROR",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def disable_telemetry() -> None:
    """Disable the usage reporting of every library."""
    os.environ.update(_TELEMETRY_OFF)


def silence_libraries() -> None:
    """Suppress library logs and warnings, unless `MOODVANE_DEBUG` is set."""
    if is_debug_enabled():
        return
    for name, value in _LIBRARY_LOGS_OFF.items():
        os.environ.setdefault(name, value)
    warnings.simplefilter("ignore")
    silence_loggers("root", "absl", "tensorflow")


def silence_loggers(*names: str) -> None:
    """Limit these loggers to errors. Call it after importing a library that sets its own level."""
    if not is_debug_enabled():
        for name in names:
            logging.getLogger(name).setLevel(logging.ERROR)


def hash_installed_versions() -> str:
    """Return a hash of the Python version and of the name and version of every installed distribution."""
    # A metadata directory is named `NAME-VERSION.dist-info`, so no file needs to be parsed.
    names = sorted({path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")})
    return hashlib.sha256(" ".join([sys.version, *names]).encode()).hexdigest()


def is_debug_enabled() -> bool:
    """Return whether `MOODVANE_DEBUG` requests library logs and full tracebacks."""
    return bool(os.environ.get("MOODVANE_DEBUG"))


def is_in_cluster() -> bool:
    """Return whether this process runs in a pod, and `KUBECONFIG` selects no other cluster."""
    return "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
