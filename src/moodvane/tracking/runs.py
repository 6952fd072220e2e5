"""The MLflow connection, and runs tagged with their settings, data hash and git commit."""

import hashlib
import os
import platform
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import URL

from moodvane.errors import InfrastructureError
from moodvane.settings.tracking import TrackingSettings
from moodvane.tracking.path_migration import migrate_artifact_paths

# A call gives up after about 30 seconds. MLflow's default of 7 retries takes 4 minutes, with no output.
_MAX_HTTP_RETRIES = "4"


class TrackingError(InfrastructureError, ConnectionError):
    """MLflow is unavailable. This stops the run, and is not recorded as a contender's failure."""


def get_tracking_uri(settings: TrackingSettings) -> str:
    """Return `settings.uri`, or else `MLFLOW_TRACKING_URI`, or else the workspace's SQLite store."""
    return settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or _get_local_store_uri()


def _get_local_store_uri() -> str:
    return URL.create("sqlite", database=str(Path("mlflow.db").resolve())).render_as_string()


def connect_to_mlflow(settings: TrackingSettings) -> MlflowClient:
    """Select the MLflow store and experiment, creating them if necessary.

    Call this once before starting workers: concurrent writers crash on an uninitialized database.
    """
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", _MAX_HTTP_RETRIES)
    uri = get_tracking_uri(settings)
    if uri == _get_local_store_uri():
        migrate_artifact_paths()
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    try:
        client = MlflowClient()
        if uri.startswith("sqlite:") and not client.get_experiment_by_name(settings.experiment):
            client.create_experiment(settings.experiment, Path("mlartifacts").resolve().as_uri())
        mlflow.set_experiment(settings.experiment)
    except MlflowException as error:
        raise TrackingError(
            "Cannot connect to MLflow. Check its server and `tracking` in params.yaml, and run again. "
            f"({error})"
        ) from error
    return client


def call_if_exists(client_method: Callable[[str], Any], key: str) -> Any:
    """Return `client_method(key)`, or None if MLflow raises RESOURCE_DOES_NOT_EXIST."""
    try:
        return client_method(key)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def prepare_store(settings: TrackingSettings) -> None:
    """Initialize the store, and mark this workspace's orphaned RUNNING runs as KILLED."""
    client = connect_to_mlflow(settings)
    experiment_id = client.get_experiment_by_name(settings.experiment).experiment_id
    for run in client.search_runs(
        [experiment_id], f"status = 'RUNNING' and tags.workspace = '{_get_workspace_id()}'"
    ):
        client.set_terminated(run.info.run_id, "KILLED")


@contextmanager
def track_run(
    settings: TrackingSettings, name: str, *, stage: str, params: Mapping[str, Any], data_hash: str
) -> Iterator[str]:
    """Start a run, nested in the active run if there is one, and yield its id."""
    connect_to_mlflow(settings)
    tags = {
        "stage": stage,
        "data_hash": data_hash,
        "workspace": _get_workspace_id(),
        "mlflow.source.name": "moodvane",
    }
    if commit := get_git_commit():
        tags["mlflow.source.git.commit"] = commit
    with mlflow.start_run(run_name=name, nested=True, tags=tags) as run:
        mlflow.log_params(dict(flatten_mapping(params)))
        yield run.info.run_id


def _get_workspace_id() -> str:
    """Hash the host name and working directory, to distinguish workspaces that share a server."""
    return hashlib.sha256(f"{platform.node()} {Path.cwd()}".encode()).hexdigest()[:12]


def get_git_commit() -> str | None:
    """Return the HEAD commit of the workspace, or else of the moodvane checkout."""
    if commit := os.environ.get("MOODVANE_GIT_COMMIT"):
        return commit
    checkout = Path(__file__).parents[3]
    for directory in (Path.cwd(), *([checkout] if (checkout / ".git").exists() else [])):
        try:
            process = subprocess.run(
                ["git", "rev-parse", "HEAD"], cwd=directory, capture_output=True, text=True
            )
        except FileNotFoundError:
            break
        if process.returncode == 0:
            return process.stdout.strip()
    return None


def flatten_mapping(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of the nested mapping `values` with dot-separated keys."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
