"""Query logic that all platforms share: cursor names, start times and post filters."""

from datetime import UTC, datetime, timedelta

import polars as pl

from moodvane.posts.language_detection import detect_languages
from moodvane.posts.schema import compute_short_hash
from moodvane.settings.collect import CollectSettings


def get_cursor_name(settings: CollectSettings, *query_fields: object) -> str:
    """Hash a query into a cursor name. A changed query must not skip what the previous one has passed."""
    fields = (*query_fields, settings.language, settings.since, settings.until)
    return compute_short_hash(" ".join(map(str, fields)))


def get_start_time(settings: CollectSettings, lookback: timedelta) -> datetime:
    """Return `settings.since`, or the current time minus `lookback` if it is unset."""
    return settings.since or datetime.now(UTC) - lookback


def filter_posts(posts: pl.DataFrame, settings: CollectSettings) -> pl.DataFrame:
    """Select the posts that match `since`, `until` and `language`."""
    if settings.since:
        posts = posts.filter(pl.col("created_at") >= settings.since.astimezone(UTC))
    if settings.until:
        posts = posts.filter(pl.col("created_at") < settings.until.astimezone(UTC))
    if settings.language and posts.height:
        declared_language = pl.col("language").str.to_lowercase().str.extract(r"^(\w+)")
        # Client apps default to English, so language detection overrides a declared "en".
        language = pl.coalesce(
            pl.when(declared_language != "en").then(declared_language),
            detect_languages(posts["text"]),
            declared_language,
        )
        posts = posts.filter(language == settings.language)
    return posts
