"""User-facing messages for errors of the environment or the installation. A bug keeps its traceback."""

import errno
import os

from moodvane.errors import MoodvaneError

_EXTRA_MODULES = {
    "serve": "kserve kubernetes fastapi starlette uvicorn grpc prometheus_client",
    "s3": "boto3 botocore",
    "collect": "atproto atproto_client atproto_jetstream httpx mastodon requests tenacity xdk",
    "kubeflow": "kfp",
    "train": "dvc gensim great_expectations keras mlflow onnx sklearn tensorflow vaderSentiment",
}
_MLFLOW_MESSAGE = (
    "MLflow cannot be reached or written to. Check its server, or the disk of mlflow.db, and run again."
)
_S3_MESSAGE = (
    "S3 cannot be reached, or denied access. Check its endpoint and your credentials, and run again."
)
_SERVICE_MESSAGES = {
    "mlflow": _MLFLOW_MESSAGE,
    "sqlalchemy": _MLFLOW_MESSAGE,
    "sqlite3": _MLFLOW_MESSAGE,
    "boto3": _S3_MESSAGE,
    "botocore": _S3_MESSAGE,
}
_DISK_FULL_MESSAGES = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "disk is full")


def format_user_error(error: Exception) -> str | None:
    """Return the message for an error that the user can fix, or None for any other."""
    if isinstance(error, MoodvaneError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        for extra, modules in _EXTRA_MODULES.items():
            if str(error.name).partition(".")[0] in modules.split():
                return f'This command needs the "{extra}" extra. In a checkout: uv pip install ".[{extra}]"'
    # Native libraries report the system's error string, but not its errno.
    if any(message in str(error) for message in _DISK_FULL_MESSAGES):
        return f"The disk is full. Free some space and run again. ({_summarize_error(error)})"
    if advice := _SERVICE_MESSAGES.get(type(error).__module__.partition(".")[0]):
        return f"{advice} ({_summarize_error(error)})"
    return str(error) if isinstance(error, OSError) and not isinstance(error, BrokenPipeError) else None


def _summarize_error(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
