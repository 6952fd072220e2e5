"""Storage in `storage.uri` for the outputs of a training run that contain collected posts.

A purge cannot reach Kubeflow's artifact store, so the artifact of such an output contains only its URI.
A run without collected posts writes its outputs to the artifacts.
"""

import logging
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from moodvane.collection.store import contains_posts
from moodvane.errors import InfrastructureError, MoodvaneError
from moodvane.kubeflow.pod import Artifact
from moodvane.posts.annotation.votes import read_collected_texts
from moodvane.settings.cluster import StorageSettings
from moodvane.utils import s3

logger = logging.getLogger(__name__)

_RUNS_PREFIX = "runs"
_POINTER_FILE = "uri.txt"
_IDS_KEY = "collected-ids.parquet"
_HEARTBEAT_KEY = "heartbeat"
_HEARTBEAT_INTERVAL_SECONDS = 600
_HEARTBEAT_TIMEOUT_HOURS = 12
"""The time without a running pod after which an unfinished run counts as failed."""


@dataclass
class RunStorage:
    """Maps one pod's artifacts to local directories."""

    run_uri: str | None
    """The run's prefix, or None if it read no collected post."""
    local_directory: Path
    outputs: list[Artifact] = field(default_factory=list)
    is_run_finished: bool = False
    """Set by the last pod that reads posts, so that the next purge may delete them."""

    def fetch_input(self, artifact: Artifact) -> Path:
        """Return a directory with the content of the input `artifact`."""
        if not self.run_uri:
            return Path(artifact.path)
        return s3.download_path(_read_pointer(artifact), self.local_directory / uuid.uuid4().hex)

    def add_output(self, artifact: Artifact) -> Path:
        """Return the directory to write the content of the output `artifact` to."""
        if not self.run_uri:
            return Path(artifact.path)
        self.outputs.append(artifact)
        (directory := self.local_directory / Path(artifact.path).name).mkdir()
        return directory

    def upload_outputs(self) -> None:
        """Upload each output, and write its URI to its artifact."""
        for artifact in self.outputs:
            directory = Path(artifact.path)
            uri = f"{self.run_uri}/{directory.name}"
            s3.upload_path(self.local_directory / directory.name, uri)
            directory.mkdir(parents=True, exist_ok=True)
            (directory / _POINTER_FILE).write_text(uri, encoding="utf-8")
            logger.info(f"The output {directory.name} contains collected posts, and is stored at {uri}.")


def create_run(data_directory: Path, storage: StorageSettings) -> str | None:
    """Create a run's prefix, and return its URI, or None if `data_directory` has no collected post."""
    post_ids = read_collected_texts(data_directory).select("id")
    if post_ids.is_empty():
        return None
    run_uri = storage.get_uri(f"{_RUNS_PREFIX}/{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}")
    _write_heartbeat(run_uri)
    with TemporaryDirectory() as directory:
        post_ids.write_parquet(path := Path(directory, _IDS_KEY))
        s3.upload_path(path, f"{run_uri}/{_IDS_KEY}")
    return run_uri


def get_run_uri(artifact: Artifact) -> str | None:
    """Return the prefix of the run that wrote `artifact`, or None if the artifact has its own content."""
    return _read_pointer(artifact).rpartition("/")[0] if Path(artifact.path, _POINTER_FILE).exists() else None


@contextmanager
def open_run_storage(run_uri: str | None) -> Iterator[RunStorage]:
    """Yield a pod's storage, and upload its outputs on exit, also after an error that a report explains."""
    with TemporaryDirectory() as directory:
        run_storage = RunStorage(run_uri, Path(directory))
        if not run_uri:
            yield run_storage
            return
        if not s3.object_exists(f"{run_uri}/{_IDS_KEY}"):
            raise MoodvaneError(
                f"A purge deleted {run_uri}, because it contained a deleted post and its run had finished, "
                f"or had no running pod for {_HEARTBEAT_TIMEOUT_HOURS} hours. Submit a new run."
            )
        with _send_heartbeats(run_uri):
            try:
                yield run_storage
            finally:
                run_storage.upload_outputs()
        if run_storage.is_run_finished:
            s3.delete_object(f"{run_uri}/{_HEARTBEAT_KEY}")


def delete_runs(post_ids: Collection[str], storage: StorageSettings) -> None:
    """Delete the outputs of each finished or failed run that read one of `post_ids`."""
    runs_uri = storage.get_uri(_RUNS_PREFIX)
    run_names = [
        key.removesuffix(f"/{_IDS_KEY}") for key in s3.list_objects(runs_uri) if key.endswith(_IDS_KEY)
    ]
    for run_uri in (f"{runs_uri}/{name}" for name in run_names):
        with TemporaryDirectory() as directory:
            ids_path, heartbeat_path = (
                s3.download_path(f"{run_uri}/{key}", Path(directory, key), missing_ok=True)
                for key in (_IDS_KEY, _HEARTBEAT_KEY)
            )
            if not (ids_path.exists() and contains_posts(ids_path, post_ids)):
                continue
            heartbeat = (
                datetime.fromisoformat(heartbeat_path.read_text()) if heartbeat_path.exists() else None
            )
        if heartbeat and datetime.now(UTC) - heartbeat < timedelta(hours=_HEARTBEAT_TIMEOUT_HOURS):
            logger.warning(f"{run_uri} has a deleted post, but is in use. A purge after its run deletes it.")
            continue
        # The ids are deleted last: a resumed purge needs them to find the run.
        for key in sorted(s3.list_objects(run_uri), key=lambda key: key == _IDS_KEY):
            s3.delete_object(f"{run_uri}/{key}")


def _read_pointer(artifact: Artifact) -> str:
    return Path(artifact.path, _POINTER_FILE).read_text(encoding="utf-8")


def _write_heartbeat(run_uri: str) -> None:
    with TemporaryDirectory() as directory:
        (path := Path(directory, _HEARTBEAT_KEY)).write_text(datetime.now(UTC).isoformat())
        s3.upload_path(path, f"{run_uri}/{_HEARTBEAT_KEY}")


@contextmanager
def _send_heartbeats(run_uri: str) -> Iterator[None]:
    is_stopped = Event()

    def send_periodically() -> None:
        while not is_stopped.wait(_HEARTBEAT_INTERVAL_SECONDS):
            with suppress(InfrastructureError):  # The upload of the outputs reports a lasting failure.
                _write_heartbeat(run_uri)

    _write_heartbeat(run_uri)
    (thread := Thread(target=send_periodically, daemon=True)).start()
    try:
        yield
    finally:
        is_stopped.set()
        thread.join()
