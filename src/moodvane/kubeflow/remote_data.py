"""Workspace data in S3: the DVC remote, and synchronized directories such as the collection."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from moodvane import paths
from moodvane.errors import InfrastructureError, MoodvaneError, SettingsError
from moodvane.settings.cluster import StorageSettings
from moodvane.settings.loading import read_yaml
from moodvane.utils import s3
from moodvane.utils.atomic_io import hash_files, list_files, write_json
from moodvane.utils.s3_store import lock_s3_store

DATA_POINTER_FILE = Path("data.dvc")
LATEST = "latest"
"""An alias of the most recently pushed revision, so that a recurring run gets new labels."""
OBJECTS_PREFIX = "dvc/files/md5"
REPLACEMENTS_PREFIX = "dvc/replaced"
"""One object per purged revision, which contains the hash of that revision without the deleted posts."""
_REMOTE_NAME = "storage"


def configure_remote(settings: StorageSettings) -> bool:
    """Set the bucket as the DVC remote, creating it if necessary, and return whether it was created."""
    remote_uri = settings.get_uri("dvc")
    bucket, prefix = s3.split_uri(remote_uri)
    with s3.open_client(remote_uri, settings.region) as client:
        try:
            client.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
            is_created = False
        except client.exceptions.NoSuchBucket:
            region = client.meta.region_name
            location = {"CreateBucketConfiguration": {"LocationConstraint": region}}
            client.create_bucket(Bucket=bucket, **({} if region in ("us-east-1", "aws-global") else location))
            is_created = True
    _add_remote(settings)
    return is_created


def push_data(settings: StorageSettings) -> str:
    """Push the workspace's data to the remote as the latest revision, and return that revision."""
    _run_dvc("add", str(paths.DATA_DIRECTORY))
    _run_dvc("push", "--remote", _REMOTE_NAME, str(DATA_POINTER_FILE))
    s3.upload_path(DATA_POINTER_FILE, settings.get_uri(f"{LATEST}.dvc"))
    return read_revision()


def resolve_revision(revision: str, settings: StorageSettings) -> str:
    """Resolve the alias `latest` to a hash. Any other `revision` is returned unchanged."""
    if revision != LATEST:
        return revision
    with TemporaryDirectory() as directory:
        pointer_file = s3.download_path(
            settings.get_uri(f"{LATEST}.dvc"), Path(directory, DATA_POINTER_FILE), missing_ok=True
        )
        if not pointer_file.exists():
            raise SettingsError(f"No data has been pushed to {settings.uri}. Run `moodvane storage --push`.")
        return read_revision(pointer_file)


def read_revision(pointer_file: Path = DATA_POINTER_FILE) -> str:
    """Read DVC's hash of the data directory from the `.dvc` file `pointer_file`."""
    if not pointer_file.is_file():
        raise MoodvaneError(f"{pointer_file} was not found. Run this command in a workspace.")
    return read_yaml(pointer_file)["outs"][0]["md5"]


def pull_data(revision: str, settings: StorageSettings) -> Path:
    """Pull `revision` into the working directory, which must not be a workspace, and return its path."""
    revision = _follow_replacements(revision, settings)
    if not s3.object_exists(get_object_uri(revision, settings)):
        raise SettingsError(
            f"Data revision {revision} was not found in {settings.uri}. Run `moodvane storage --push`."
        )
    write_json(
        DATA_POINTER_FILE, {"outs": [{"md5": revision, "hash": "md5", "path": paths.DATA_DIRECTORY.name}]}
    )
    _run_dvc("init", "--no-scm")
    _run_dvc("config", "core.check_update", "false")
    _add_remote(settings)
    _run_dvc("pull", str(DATA_POINTER_FILE))
    return paths.DATA_DIRECTORY


@contextmanager
def sync_directory(uri: str, directory: Path) -> Iterator[Path]:
    """Lock the prefix `uri`, download it to `directory`, and on exit upload additions, changes and deletions.

    The upload also runs after an exception, but not if the lease was lost. Dotfiles contain cursors and are
    uploaded last, so that a kill loses no post.
    """
    parent_uri, prefix = uri.rsplit("/", 1)
    with lock_s3_store(parent_uri, f".{prefix}.lock") as store:  # Outside `uri`, which readers download.
        s3.download_path(uri, directory, missing_ok=True)
        old_digests = _compute_digests(directory)
        try:
            yield directory
        finally:
            new_digests = _compute_digests(directory)
            for name in sorted(new_digests, key=lambda name: name.startswith(".")):
                if new_digests[name] != old_digests.get(name):
                    store.write_file(f"{prefix}/{name}", (directory / name).read_bytes())
            for name in old_digests.keys() - new_digests.keys():
                store.delete_file(f"{prefix}/{name}")


def get_object_uri(md5: str, settings: StorageSettings) -> str:
    """Return the URI of the file or directory listing with the hash `md5` in the DVC remote."""
    return settings.get_uri(f"{OBJECTS_PREFIX}/{md5[:2]}/{md5[2:]}")


def _follow_replacements(revision: str, settings: StorageSettings) -> str:
    """Return `revision`, or the revision that purges have replaced it with."""
    with TemporaryDirectory() as directory:
        while s3.object_exists(replacement_uri := settings.get_uri(f"{REPLACEMENTS_PREFIX}/{revision}")):
            revision = s3.download_path(replacement_uri, Path(directory, "revision")).read_text()
    return revision


def _compute_digests(directory: Path) -> dict[str, str]:
    return {path.relative_to(directory).as_posix(): hash_files(path) for path in list_files(directory)}


def _add_remote(settings: StorageSettings) -> None:
    _run_dvc("remote", "add", "--default", "--force", _REMOTE_NAME, settings.get_uri("dvc"))


def _run_dvc(*arguments: str) -> None:
    process = subprocess.run([sys.executable, "-m", "dvc", *arguments], capture_output=True, text=True)
    if process.returncode:
        raise InfrastructureError(f"`dvc {arguments[0]}` failed: {process.stderr.strip()}")
