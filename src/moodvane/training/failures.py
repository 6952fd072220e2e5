"""Classification of training errors: a contender's error is recorded, and any other stops the run."""

import traceback
from pathlib import Path

from mlflow.exceptions import MlflowException

from moodvane import paths
from moodvane.embeddings.model_download import ModelDownloadError
from moodvane.errors import InfrastructureError, MoodvaneError
from moodvane.utils.environment import is_debug_enabled

_MAX_MESSAGE_LENGTH = 500


def raise_if_fatal(error: Exception, contender_name: str) -> None:
    """Raise unless `error` should be recorded, and so cached, as the failure of one trial or contender."""
    if not is_infrastructure_error(error):
        if is_debug_enabled():
            raise error
        return
    # The CLI has specific messages for MLflow's errors and for failed system calls, such as a full disk.
    if isinstance(error, InfrastructureError | MlflowException) or (
        isinstance(error, OSError) and error.errno
    ):
        raise error
    raise InfrastructureError(
        f"Cannot train contender {contender_name!r} in this environment. {format_error(error)}\n"
        "Check the installed libraries and the available memory, and run again. Finished tasks are kept."
    ) from error


def is_infrastructure_error(error: BaseException) -> bool:
    """Return whether the machine or the installation caused `error`, rather than the contender.

    That covers a missing or broken library, exhausted memory, and a failure of the disk or of MLflow.
    """
    if isinstance(error, MoodvaneError):
        # A failed download affects one contender, which the next run retries.
        return isinstance(error, InfrastructureError) and not isinstance(error, ModelDownloadError)
    if _is_user_code_error(error):
        return False
    return (
        isinstance(error, ImportError | MemoryError | OSError | MlflowException)
        or _is_native_allocation_error(error)
        # A broken library can raise any type on import, such as a ValueError for an ABI mismatch.
        or any(frame.name == "<module>" and not _is_user_frame(frame) for frame in _list_frames(error))
        or (error.__cause__ is not None and is_infrastructure_error(error.__cause__))
    )


def format_error(error: BaseException) -> str:
    """Return the message of `error`; for an unexpected type, on one truncated line after the type's name."""
    if isinstance(error, MoodvaneError):
        return str(error)
    message = f"{type(error).__name__}: {' '.join(str(error).split())[:_MAX_MESSAGE_LENGTH]}"
    return f"{message} Caused by {format_error(error.__cause__)}" if error.__cause__ else message


def _is_user_code_error(error: BaseException) -> bool:
    """Return whether a file in `networks/` opens a missing path, or imports a name that a module lacks."""
    frames = _list_frames(error)
    if isinstance(error, ImportError):
        return error.name_from is not None and any(map(_is_user_frame, frames[-1:]))
    is_path_error = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
    return is_path_error and any(map(_is_user_frame, frames))


def _is_native_allocation_error(error: BaseException) -> bool:
    # By name, since importing TensorFlow is slow and can fail. ONNX Runtime and JAX have no type for it.
    return type(error).__name__ == "ResourceExhaustedError" or any(
        message in str(error) for message in ("bad_alloc", "Failed to allocate memory", "RESOURCE_EXHAUSTED")
    )


def _list_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return traceback.extract_tb(error.__traceback__)


def _is_user_frame(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).is_relative_to(paths.NETWORKS_DIRECTORY.resolve())
