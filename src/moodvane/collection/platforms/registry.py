"""The platform protocol, and lookup by source name."""

import importlib
from collections.abc import Iterator
from typing import Protocol, cast

import polars as pl

from moodvane.collection.store import CollectionWriter
from moodvane.settings.collect import CollectSettings


class Platform(Protocol):
    """The functions of a platform module."""

    def fetch_posts(self, writer: CollectionWriter, settings: CollectSettings) -> None:
        """Add new posts to `writer` until it is full or the platform has no more."""

    def find_deleted_ids(self, posts: pl.DataFrame, settings: CollectSettings) -> Iterator[str]:
        """Yield the ids in `posts` that the platform no longer returns."""


def load_platform(name: str) -> Platform:
    """Import a platform module on demand, because each client library takes seconds to import."""
    return cast(Platform, importlib.import_module(f"moodvane.collection.platforms.{name}"))
