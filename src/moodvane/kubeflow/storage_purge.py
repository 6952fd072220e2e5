"""Removal of deleted posts from `storage.uri`: the collection, pushed revisions and pods' outputs."""

import hashlib
import json
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from moodvane.collection.purge import COLLECTED_DIRECTORY, purge_posts
from moodvane.collection.store import (
    CollectionState,
    contains_posts,
    delete_posts,
    record_deletions,
    scan_collected,
)
from moodvane.kubeflow.remote_data import OBJECTS_PREFIX, REPLACEMENTS_PREFIX, get_object_uri, sync_directory
from moodvane.kubeflow.run_storage import delete_runs
from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY, LABELS_SUBDIRECTORY
from moodvane.settings.cluster import StorageSettings
from moodvane.settings.schema import Settings
from moodvane.utils import s3
from moodvane.utils.atomic_io import read_json, write_json

logger = logging.getLogger(__name__)

BATCHES_PREFIX = "to-label"
_BATCH_IDS_PREFIX = "watch/batch-ids"
_POST_FILE_PATTERN = re.compile(rf"(.*/)?({COLLECTED_SUBDIRECTORY}|{LABELS_SUBDIRECTORY})/[^/]+[.]parquet")


def purge_with_storage(
    settings: Settings,
    post_ids: Sequence[str],
    *,
    use_cluster_collection: bool,
    check_platforms: bool,
    force: bool,
) -> int:
    """Call `purge_posts` on one of the two collections, and apply its deletions to both."""
    purge = partial(
        purge_posts,
        settings=settings.collect,
        post_ids=post_ids,
        check_platforms=check_platforms,
        force=force,
    )
    if use_cluster_collection:
        with open_cluster_collection(settings.storage) as directory:
            return purge(directory, purge_storage=partial(_purge_copies, storage=settings.storage))

    def purge_storage(deleted_ids: Collection[str]) -> None:
        with open_cluster_collection(settings.storage) as directory:
            record_deletions(directory, deleted_ids)
            _purge_copies(deleted_ids, settings.storage)

    return purge(COLLECTED_DIRECTORY, purge_storage=purge_storage)


@contextmanager
def open_cluster_collection(storage: StorageSettings) -> Iterator[Path]:
    """Lock the cluster's collection, and yield a temporary copy whose changes are uploaded on exit."""
    with (
        TemporaryDirectory() as temporary_directory,
        sync_directory(storage.get_uri(COLLECTED_SUBDIRECTORY), Path(temporary_directory, "s3")) as directory,
    ):
        yield directory


def upload_batch(path: Path, collection_directory: Path, storage: StorageSettings) -> None:
    """Upload the labelling batch at `path`, after the ids of the collected posts that it quotes."""
    is_quoted = (
        pl.col("text").str.strip_chars().is_in(pl.read_excel(path)["text"].str.strip_chars().implode())
    )
    post_ids = scan_collected(collection_directory).filter(is_quoted).collect()["id"]
    write_json(ids_path := path.with_suffix(".json"), post_ids.to_list())
    s3.upload_path(ids_path, storage.get_uri(f"{_BATCH_IDS_PREFIX}/{path.name}"))
    s3.upload_path(path, storage.get_uri(f"{BATCHES_PREFIX}/{path.name}"))


def purge_pod_outputs(post_ids: Collection[str], storage: StorageSettings) -> None:
    """Delete the labelling batches and the training runs' outputs that contain one of `post_ids`."""
    delete_batches(post_ids, storage)
    delete_runs(post_ids, storage)


def delete_batches(post_ids: Collection[str], storage: StorageSettings) -> None:
    """Delete each batch that quotes one of `post_ids`. A run that needs labels exports it again."""
    ids_uri = storage.get_uri(_BATCH_IDS_PREFIX)
    with TemporaryDirectory() as directory:
        for ids_path in s3.download_path(ids_uri, Path(directory, "ids"), missing_ok=True).glob("*"):
            if set(read_json(ids_path)).isdisjoint(post_ids):
                continue
            batch_uri = storage.get_uri(f"{BATCHES_PREFIX}/{ids_path.name}")
            path = s3.download_path(batch_uri, Path(directory, ids_path.name), missing_ok=True)
            if path.exists() and any(pl.read_excel(path).get_column("label", default=[])):
                logger.warning(
                    f"{batch_uri} quotes a deleted post, but has annotations. Import and delete it."
                )
            else:
                s3.delete_object(batch_uri)
                s3.delete_object(f"{ids_uri}/{ids_path.name}")


def drop_deleted_posts(data_directory: Path) -> None:
    """Remove the cluster's deleted posts from the collection files of a pulled revision."""
    directory = data_directory / COLLECTED_SUBDIRECTORY
    deleted_ids = CollectionState.read(directory).deleted_ids
    if deleted_ids and any(contains_posts(path, deleted_ids) for path in directory.glob("*.parquet")):
        delete_posts(directory, deleted_ids)
        logger.warning(
            "The pushed data has deleted posts. Run `moodvane purge --storage --offline` to remove them."
        )


def _purge_copies(post_ids: Collection[str], storage: StorageSettings) -> None:
    """Remove `post_ids` from the pushed data revisions, which pods may not write, and from pods' outputs."""
    with TemporaryDirectory() as directory:
        _rewrite_revisions(post_ids, storage, Path(directory))
    purge_pod_outputs(post_ids, storage)


def _rewrite_revisions(post_ids: Collection[str], storage: StorageSettings, directory: Path) -> None:
    """Replace each revision that has one of `post_ids` by a copy without them, which `pull_data` follows."""

    def upload_object(path: Path, suffix: str = "") -> str:
        md5 = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() + suffix
        s3.upload_path(path, get_object_uri(md5, storage))
        return md5

    path = directory / "object.parquet"
    stored_hashes = {name.replace("/", "") for name in s3.list_objects(storage.get_uri(OBJECTS_PREFIX))}
    listings = {
        md5: read_json(s3.download_path(get_object_uri(md5, storage), path))
        for md5 in stored_hashes
        if md5.endswith(".dir")
    }
    entries = (entry for listing in listings.values() for entry in listing)
    post_hashes = {entry["md5"] for entry in entries if _POST_FILE_PATTERN.fullmatch(entry["relpath"])}
    new_hashes = {}
    for md5 in post_hashes & stored_hashes:
        if contains_posts(s3.download_path(get_object_uri(md5, storage), path), post_ids):
            delete_posts(directory, post_ids)
            new_hashes[md5] = upload_object(path)
    stale_revisions = [
        revision
        for revision, listing in listings.items()
        if any(entry["md5"] in new_hashes for entry in listing)
    ]
    for revision in stale_revisions:
        replacement_uri = storage.get_uri(f"{REPLACEMENTS_PREFIX}/{revision}")
        if not s3.object_exists(replacement_uri):  # It exists if the revision was pushed again.
            listing = [
                entry | {"md5": new_hashes.get(entry["md5"], entry["md5"])} for entry in listings[revision]
            ]
            path.write_text(json.dumps(listing, sort_keys=True))  # DVC's own serialization.
            path.write_text(new_revision := upload_object(path, ".dir"))
            s3.upload_path(path, replacement_uri)
            logger.info(f"Replaced data revision {revision} by {new_revision}, which has no deleted post.")
    # `dvc push` skips the files of any listing that the remote has, so the listings are deleted too.
    for md5 in (*new_hashes, *stale_revisions):
        s3.delete_object(get_object_uri(md5, storage))
