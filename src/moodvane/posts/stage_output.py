"""The output of a data stage: its posts, the dropped rows with their reasons, and a summary."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import polars as pl

from moodvane.posts.stage_summaries import SUMMARY_FILE, UPSTREAM_KEY, StageSummary, read_summaries
from moodvane.utils.atomic_io import write_file_atomically, write_json

POSTS_FILE = "posts.parquet"
DROPPED_FILE = "dropped.parquet"


class StageOutput:
    """The posts of a stage. They are read-only, so that no row can be removed without a record."""

    def __init__(self, posts: pl.DataFrame, upstream_summaries: Mapping[str, Any] | None = None) -> None:
        self._posts = posts
        self._upstream_summaries = dict(upstream_summaries or {})
        self._dropped = posts.clear().with_columns(reason=pl.lit(None, pl.String))

    @classmethod
    def from_upstream(cls, directory: Path) -> Self:
        """Start from the posts and summaries that the previous stage wrote to `directory`."""
        return cls(pl.read_parquet(directory / POSTS_FILE), read_summaries(directory))

    @property
    def posts(self) -> pl.DataFrame:
        """The retained posts."""
        return self._posts

    @property
    def dropped(self) -> pl.DataFrame:
        """The dropped rows, each with its `reason`."""
        return self._dropped

    @property
    def dropped_counts(self) -> dict[str, int]:
        """The number of dropped rows by reason."""
        return count_values(self._dropped["reason"])

    def update_posts(self, posts: pl.DataFrame) -> None:
        """Replace the posts with the same rows in another order or with other columns or values."""
        if posts.height != self._posts.height:
            raise ValueError(
                f"`posts` must have {self._posts.height} rows, got {posts.height}. "
                "Use `drop_rows` to remove rows."
            )
        self._posts = posts

    def drop_rows(self, condition: pl.Expr | pl.Series, reason: str | pl.Series) -> None:
        """Move the posts that match `condition` to the dropped rows, with one `reason` or one per post."""
        mask = self._posts.select(condition).to_series().fill_null(False)
        if mask.any():
            self.add_dropped_rows(self._posts.with_columns(reason=pl.lit(reason)).filter(mask))
            self._posts = self._posts.filter(~mask)

    def add_dropped_rows(self, rows: pl.DataFrame) -> None:
        """Record rows that were dropped elsewhere and have a `reason` column."""
        self._dropped = pl.concat([self._dropped, rows], how="diagonal_relaxed")

    def drop_columns(self, *columns: str) -> None:
        """Remove temporary columns from both the posts and the dropped rows."""
        self._posts = self._posts.drop(columns)
        self._dropped = self._dropped.drop(columns, strict=False)

    def extract_rows(self, condition: pl.Expr) -> pl.DataFrame:
        """Remove and return the posts that match `condition`, for the caller to store separately."""
        extracted, self._posts = self._posts.filter(condition), self._posts.remove(condition)
        return extracted

    def redact_dropped_rows(self, condition: pl.Expr) -> None:
        """Clear the text, target and label of the dropped rows that match `condition`."""
        self._dropped = self._dropped.with_columns(
            pl.when(~condition.fill_null(False)).then(pl.col("^(text|target|label)$"))
        )

    def write_files(self, output_directory: Path, summary: StageSummary) -> None:
        """Write the posts, the dropped rows, and `summary` together with the upstream summaries."""
        write_parquet(self._posts, output_directory / POSTS_FILE)
        write_parquet(self._dropped, output_directory / DROPPED_FILE)
        write_json(
            output_directory / SUMMARY_FILE, summary.model_dump() | {UPSTREAM_KEY: self._upstream_summaries}
        )

    def format_dropped_rows(self, output_directory: Path) -> str:
        """Return a sentence on the dropped rows to append to a log message, or an empty string."""
        if self._dropped.is_empty():
            return ""
        return f" Dropped {format_counts(self.dropped_counts)} (see {output_directory / DROPPED_FILE})."


def write_parquet(frame: pl.DataFrame, path: Path) -> None:
    """Write `frame` atomically. The bytes are independent of its chunking, and so of the thread count."""
    # Polars reports a full disk as a Thrift error, without the cause, so Python writes the bytes.
    frame.rechunk().write_parquet(buffer := io.BytesIO(), compression_level=1, row_group_size=250_000)
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


def count_values(values: pl.Series) -> dict[str, int]:
    """Count each non-null value, sorted by value."""
    return dict(sorted(values.drop_nulls().rename("value").value_counts().iter_rows()))


def format_counts(counts: Mapping[str, int]) -> str:
    """Format counts as in `1,200 negative, 3 positive`."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
