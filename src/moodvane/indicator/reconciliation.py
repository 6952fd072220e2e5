"""Reconciliation of a history with a run's input: which stored posts were edited, corrected or deleted."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

logger = logging.getLogger(__name__)

_ROW_NUMBER_PATTERN = r"^\d{1,7}(-\d+)?$"
_PREFIXED_ROW_NUMBER_PATTERN = r"^\D+\d{1,7}$"
_POST_COLUMNS = ("key", "id", "created_at", "has_time", "copy_key", "author", "given_asset", "input_hash")


@dataclass(frozen=True)
class InputScope:
    """What a run's input implies about the stored posts that it does not contain."""

    input_hash: str | None = None
    """Identifies the input's paths. None for a DataFrame."""
    is_complete: bool = False
    """Whether the input contains every post, so that all others are deleted."""
    deleted_ids: Collection[str] = ()


def merge_entries(stored: pl.DataFrame, received: pl.DataFrame, scope: InputScope) -> pl.DataFrame:
    """Return the `received` entries, and the `stored` entries that they neither replace nor delete."""
    stored_posts, received_posts = (data.select(_POST_COLUMNS).unique("key") for data in (stored, received))
    absent_posts = stored_posts.join(received_posts, on="key", how="anti")
    retained_posts = absent_posts.clear() if scope.is_complete else absent_posts
    if len(retained_posts) and len(received_posts):
        retained_posts = retained_posts.join(_match_ids(absent_posts, received_posts), on="key", how="anti")
        same_input_posts = stored_posts.filter(pl.col("input_hash") == pl.lit(scope.input_hash, pl.String))
        removed_posts = _find_removed_posts(same_input_posts, received_posts)
        retained_posts = retained_posts.join(removed_posts, on="key", how="anti")
    if removed_count := len(absent_posts) - len(retained_posts):
        logger.info(f"Removed {removed_count:,} stored posts that the input has changed or deleted.")
    merged = pl.concat([received, stored.join(retained_posts, on="key", how="semi")], how="diagonal")
    return merged.filter(~pl.col("id").is_in(list(scope.deleted_ids)).fill_null(False))


def _match_ids(stored: pl.DataFrame, received: pl.DataFrame) -> pl.DataFrame:
    """Select the stored posts of which `received` has another version with the same id."""

    def is_equal(name: str) -> pl.Expr:
        return pl.col(name).eq_missing(pl.col(f"{name}_right"))

    is_same_input = is_equal("input_hash") | pl.col("input_hash").is_null()
    # Each export may number its rows from 1, so a small number alone does not identify a post.
    is_row_number = pl.col("id").str.contains(_ROW_NUMBER_PATTERN) | (
        pl.col("id").str.contains(_PREFIXED_ROW_NUMBER_PATTERN) & ~is_same_input
    )
    is_same_post = (
        ~is_row_number
        | is_equal("copy_key")
        | (is_equal("created_at") & (pl.col("has_time") | is_same_input))
    )
    # Exports for different assets may each contain the post. Format 1 did not read the `target` column.
    has_no_scope = pl.col("given_asset").is_null() & pl.col("input_hash").is_null()
    return stored.join(received, on="id").filter(
        is_same_post, is_equal("given_asset") | is_equal("input_hash") | has_no_scope
    )


def _find_removed_posts(stored: pl.DataFrame, received: pl.DataFrame) -> pl.DataFrame:
    """Select the posts that `received` supersedes, if it is a revision of the input that `stored` is from.

    The same path may instead contain the next batch, which repeats few posts, or a rolling window, whose
    oldest posts expire without having been deleted.
    """
    timed_posts = received.filter("has_time")
    is_repeated = pl.col("key").is_in(
        pl.concat(
            [
                received["key"],
                _match_unique(stored, received, "copy_key", "author"),
                _match_unique(stored, timed_posts, "created_at", "author"),
            ]
        ).implode()
    )
    start = received["created_at"].min()
    is_in_window = (pl.col("created_at") >= start).fill_null(True) if start else pl.lit(False)
    covered_posts = stored.filter(is_repeated | is_in_window)
    expected_count = max(len(covered_posts), min(len(stored), len(received)))
    is_revision = 2 * len(stored.filter(is_repeated)) >= expected_count
    return covered_posts if is_revision else stored.clear()


def _match_unique(stored: pl.DataFrame, received: pl.DataFrame, *columns: str) -> pl.Series:
    """Return the keys of the stored posts whose values of `columns` occur exactly once in both inputs."""
    stored, received = (posts.filter(pl.struct(columns).is_unique()) for posts in (stored, received))
    return stored.join(received, on=columns, how="semi", nulls_equal=True)["key"]
