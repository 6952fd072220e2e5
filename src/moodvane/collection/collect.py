"""Incremental collection from all configured sources."""

import logging
from pathlib import Path

from moodvane.collection.platforms.registry import load_platform
from moodvane.collection.store import CollectionWriter, delete_posts, lock_collection
from moodvane.errors import InfrastructureError, MoodvaneError
from moodvane.settings.collect import CollectSettings
from moodvane.utils.logging import get_console

logger = logging.getLogger(__name__)


def collect_posts(directory: Path, settings: CollectSettings) -> dict[str, int]:
    """Append each source's new posts to `directory`, and return the number of new posts per source.

    Raises:
        InfrastructureError: A source failed. It is raised after the other sources have run.
    """
    if not settings.sources:
        return {}
    post_counts: dict[str, int] = {}
    errors = []
    with lock_collection(directory) as state:
        for source in dict.fromkeys(settings.sources):
            writer = CollectionWriter(directory, state, source, settings.max_posts)
            try:
                with get_console().status(f"Collecting from {source}"):
                    load_platform(source).fetch_posts(writer, settings)
            except MoodvaneError as error:
                errors.append(f"{source}: {error}")
            post_counts[source] = writer.posts.height
            message = f"{source}: {post_counts[source]:,} new posts."
            if not writer.remaining_count:
                message += f" Reached collect.max_posts={settings.max_posts}; the next run resumes here."
            logger.info(message)
        if unpurged_count := len(state.deleted_ids) - state.purged_count:
            delete_posts(directory, state.deleted_ids)
            logger.info(
                f"Removed {unpurged_count:,} deleted or edited posts from the collection. "
                "Run `moodvane purge --offline` to remove them from the outputs and DVC's storage."
            )
    if errors:
        raise InfrastructureError(
            "\n".join([*errors, "The collected posts are saved, and the next run resumes from the cursor."])
        )
    return post_counts
