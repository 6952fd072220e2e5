"""Removal of deleted posts from a collection and its workspace."""

import logging
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from moodvane import paths
from moodvane.collection.platforms.registry import load_platform
from moodvane.collection.purge_outputs import purge_dvc, purge_outputs
from moodvane.collection.store import (
    CollectionState,
    delete_posts,
    lock_collection,
    record_deletions,
    scan_collected,
)
from moodvane.errors import InfrastructureError, MoodvaneError, SettingsError
from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY, LABELS_SUBDIRECTORY
from moodvane.posts.readers.reader import stream_texts
from moodvane.settings.collect import CollectSettings
from moodvane.settings.data import ScrapeSettings
from moodvane.utils.logging import get_console

logger = logging.getLogger(__name__)

COLLECTED_DIRECTORY = paths.DATA_DIRECTORY / COLLECTED_SUBDIRECTORY
"""The workspace's collection. Any other directory is a local copy of the cluster's collection."""
_MASS_DELETION_THRESHOLD = 20


def purge_posts(
    directory: Path,
    settings: CollectSettings,
    post_ids: Sequence[str] = (),
    *,
    check_platforms: bool = True,
    skip_checked_today: bool = False,
    force: bool = False,
    purge_storage: Callable[[Collection[str]], None] | None = None,
) -> int:
    """Remove `post_ids` and all posts known to be deleted, and return the number of newly purged posts.

    They are removed from `directory`, and from any workspace in the working directory and its DVC remotes.
    The ids are recorded before anything is removed, and each purge processes all recorded ids, so a
    killed purge is completed by the next one.

    Args:
        directory: The collection.
        settings: The platforms' URLs and timeout.
        post_ids: Posts to remove in addition to those that collection recorded as deleted.
        check_platforms: Also query each platform for deleted posts.
        skip_checked_today: Query no platform that was queried on this UTC date.
        force: Accept a platform's report that most of its posts are deleted.
        purge_storage: Removes the given ids from `storage.uri`.

    Raises:
        InfrastructureError: A platform or remote failed. It is raised after all other removals.
    """
    if not any(directory.glob("*.parquet")):
        raise MoodvaneError(f"Nothing to purge: {directory} contains no collected posts.")
    with lock_collection(directory) as state:
        posts = scan_collected(directory).collect()
        if unknown_ids := set(post_ids) - set(posts["id"]) - set(state.deleted_ids):
            raise SettingsError(
                f"No collected post has the id {min(unknown_ids)}. "
                "To remove a post from one of your own files, edit that file."
            )
        state.deleted_ids = sorted({*state.deleted_ids, *post_ids})
        errors = (
            _check_platforms(posts, state, settings, skip_checked_today, force) if check_platforms else []
        )
        state.write(directory)
        removed_count = len(state.deleted_ids) - state.purged_count
        if state.deleted_ids:
            delete_posts(directory, state.deleted_ids)
            record_deletions(COLLECTED_DIRECTORY, state.deleted_ids)
            purge_outputs(state.deleted_ids, has_new_ids=removed_count > 0)
        state.purged_count = len(state.deleted_ids)
        state.write(directory)
    message = f"Removed {removed_count:,} posts"
    if state.deleted_ids:  # DVC must hash the collection after its last write.
        file_count, storage_errors = _purge_versions(state.deleted_ids, purge_storage)
        errors += storage_errors
        if file_count:
            message += f", and {file_count:,} files from DVC's storage. `moodvane run` rebuilds the outputs"
    logger.info(f"{message}.")
    if errors:
        raise InfrastructureError("\n".join(errors))
    return removed_count


def count_deleted_in_user_files(settings: ScrapeSettings) -> int:
    """Count the rows of deleted posts in the user's own files, which a purge never modifies."""
    deleted_ids = CollectionState.read(COLLECTED_DIRECTORY).deleted_ids
    if not deleted_ids or all(
        path.name in (COLLECTED_SUBDIRECTORY, LABELS_SUBDIRECTORY)
        for path in paths.DATA_DIRECTORY.glob("[!.]*")
    ):
        return 0
    batches = stream_texts(paths.DATA_DIRECTORY, settings)
    return sum(int(batch["id"].is_in(deleted_ids).sum()) for batch in batches)


def _check_platforms(
    posts: pl.DataFrame,
    state: CollectionState,
    settings: CollectSettings,
    skip_checked_today: bool,
    force: bool,
) -> list[str]:
    """Query each post's platform, record the deleted ids in `state`, and return the error messages."""
    errors, today = [], datetime.now(UTC).date()
    live_posts = posts.filter(~pl.col("id").is_in(state.deleted_ids))
    for (source,), source_posts in live_posts.group_by("source", maintain_order=True):
        if skip_checked_today and state.check_dates.get(source) == today:
            continue
        missing_ids, source_errors = set[str](), []
        try:
            with get_console().status(f"Checking {source_posts.height:,} posts on {source}"):
                missing_ids.update(load_platform(source).find_deleted_ids(source_posts, settings))
        except MoodvaneError as error:
            source_errors.append(f"{source}: {error}")
        if len(missing_ids) > max(_MASS_DELETION_THRESHOLD, source_posts.height / 2) and not force:
            source_errors.append(
                f"{source}: {len(missing_ids):,} of {source_posts.height:,} posts are reported as deleted, "
                "which suggests a server or token error. They were kept. "
                "To remove them, run `moodvane purge` with --force."
            )
        else:
            state.deleted_ids = sorted({*state.deleted_ids, *missing_ids})
        if not source_errors:
            state.check_dates[source] = today
        errors += source_errors
    return ["Some posts could not be checked for deletion.", *errors] if errors else []


def _purge_versions(
    post_ids: Collection[str], purge_storage: Callable[[Collection[str]], None] | None
) -> tuple[int, list[str]]:
    """Purge `storage.uri` and DVC's storage, and return the number of DVC files removed and the errors."""
    errors = []
    try:
        if purge_storage:  # First, because it rewrites the revisions whose files `purge_dvc` would delete.
            purge_storage(post_ids)
    except InfrastructureError as error:
        errors.append(str(error))
    file_count, remote_errors = purge_dvc(post_ids, include_remotes=not errors)
    if errors := errors + remote_errors:
        errors.append(
            "Deleted posts may remain there. Run the purge again, with --offline, when it is reachable."
        )
    return file_count, errors
