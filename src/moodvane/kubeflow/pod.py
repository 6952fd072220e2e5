"""A pod's substitute for a workspace: settings come as a parameter, and directories as artifacts."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import orjson

from moodvane import paths
from moodvane.errors import SettingsError
from moodvane.settings.loading import validate_settings
from moodvane.settings.schema import Settings
from moodvane.utils.logging import configure_logging

POD_LABELS = {"app.kubernetes.io/name": "moodvane-pipeline"}
"""The labels by which the network policies and the PodDefault in infra/ select a pipeline's pods."""
STORAGE_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class Artifact(Protocol):
    """A Kubeflow artifact with a local path."""

    @property
    def path(self) -> str: ...


def get_pod_tracking_uri(settings: Settings) -> str:
    """Return the MLflow server's URL for pods."""
    uri = settings.kubeflow.tracking_uri or settings.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    if not uri.startswith(("http://", "https://")) or "@" in uri:
        raise SettingsError(
            "Pods require an MLflow server. Set tracking.uri or kubeflow.tracking_uri to its http(s) URL, "
            "and put any password in the Secret."
        )
    return uri


def serialize_settings(settings: Settings) -> str:
    """Serialize `settings` to JSON, because Kubeflow converts the integers in a dict parameter to floats."""
    return settings.model_dump_json(by_alias=True, exclude_unset=True)


@contextlib.contextmanager
def enter_workspace(params: str) -> Iterator[Settings]:
    """Enter a temporary directory with only the image's `networks/`, and yield the parsed `params`."""
    configure_logging()
    networks_directory = paths.NETWORKS_DIRECTORY.resolve()
    with TemporaryDirectory() as directory, contextlib.chdir(directory):
        paths.NETWORKS_DIRECTORY.symlink_to(networks_directory)
        yield validate_settings(Settings, orjson.loads(params))


def merge_artifacts(inputs: Iterable[Artifact | list[Any] | None], directory: Path) -> Path:
    """Symlink the subdirectories of artifacts, or of lists of them, into `directory`, as in a workspace."""
    directory.mkdir(parents=True)
    for value in filter(None, inputs):
        for artifact in value if isinstance(value, list) else [value]:
            for task_directory in Path(artifact.path).iterdir():
                (directory / task_directory.name).symlink_to(task_directory)
    return directory
