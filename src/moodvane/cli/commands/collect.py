"""`moodvane collect`."""

import logging
from typing import Any, get_args

import click

from moodvane import paths
from moodvane.cli.json_option import json_option, print_json
from moodvane.errors import SettingsError
from moodvane.settings.choices import Language, SourceName

logger = logging.getLogger(__name__)


@click.command()
@click.argument("sources", nargs=-1, type=click.Choice(get_args(SourceName)))
@click.option("--term", "terms", multiple=True, help="A keyword or '#hashtag'. Repeat it for more.")
@click.option("--language", type=click.Choice(get_args(Language)), help="Keep only posts in this language.")
@click.option("--since", metavar="DATE", help="Start time, such as 2026-03-01 or 2026-03-01T09:00+03:00.")
@click.option("--until", metavar="DATE", help="Exclusive end time.")
@click.option("--max-posts", type=int, help="Maximum number of new posts per source.")
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Add new posts from X, Bluesky or Mastodon to data/collected.

    Arguments and options override the `collect` section of params.yaml. A run resumes from the cursor
    of the previous run with the same query.
    """
    from moodvane.collection.collect import collect_posts
    from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY
    from moodvane.settings.collect import CollectSettings
    from moodvane.settings.loading import load_settings, validate_settings

    overrides = {name: value for name, value in options.items() if value not in (None, ())}
    settings = validate_settings(CollectSettings, load_settings().collect.model_dump() | overrides, "collect")
    if not settings.sources:
        raise SettingsError(
            "No source is selected. Pass one, as in `moodvane collect bluesky --term bitcoin`, "
            "or set collect.sources in params.yaml."
        )
    directory = paths.DATA_DIRECTORY / COLLECTED_SUBDIRECTORY
    post_counts = collect_posts(directory, settings)
    if as_json:
        print_json({"directory": directory, "new_posts": post_counts})
    elif any(post_counts.values()):
        can_label = any(count for source, count in post_counts.items() if source != "x")
        hint = ", or select a batch to label with `moodvane label export`" if can_label else ""
        logger.info(f"Score the posts with `moodvane indicator {directory}`{hint}.")
