"""The entry points for reading posts: into memory, or in batches with constant memory use."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import COLUMN_ALIASES, find_column
from moodvane.posts.readers.field_parser import TRAINING_FIELDS, FieldParser
from moodvane.posts.readers.field_selection import select_fields
from moodvane.posts.readers.file_discovery import DataSource, is_collected_file, resolve_local_files
from moodvane.posts.readers.file_metadata import FileMetadata
from moodvane.posts.readers.formats import open_table, prefix_errors
from moodvane.posts.readers.row_merging import merge_rows
from moodvane.posts.readers.table import LINE_COLUMN, UNREADABLE_COLUMN
from moodvane.posts.schema import OFF_TOPIC, POST_SCHEMA, conform_to_schema
from moodvane.posts.stage_output import format_counts
from moodvane.settings.data import PostField, ScrapeSettings
from moodvane.settings.loading import suggest_name

logger = logging.getLogger(__name__)

BLANK, MALFORMED = "blank", "malformed"
COLLECTED_FROM_X = "collected from X"

RAW_COLUMN = "raw"

_EMPTY_BATCH = pl.DataFrame(schema={LINE_COLUMN: pl.Int64, UNREADABLE_COLUMN: pl.String})
_EVENT_SOURCES = ["bluesky", "telegram", "x"]
_DROP_REASON = (
    pl.when(pl.col("unreadable").is_not_null())
    .then(pl.lit(MALFORMED))
    .when(pl.col("text").is_null(), pl.col("has_generated_id"), pl.col("source").is_in(_EVENT_SOURCES))
    .then(pl.lit("non-post events"))
    .when(pl.col("text").is_null())
    .then(pl.lit(BLANK))
    .alias("reason")
)


@dataclass(frozen=True)
class ReadResult:
    """The posts, votes, dropped rows and file metadata of a data source."""

    posts: pl.DataFrame
    """In the post schema, with unique ids. A post with `votes` has no label until they are aggregated."""
    votes: pl.DataFrame
    dropped: pl.DataFrame
    """The other rows, with their `file`, `line` and `reason`."""
    files: list[FileMetadata]
    classes: tuple[str, ...] = ()
    """The configured classes. If it is empty, the labels are those of the default classes."""


def read_posts(
    source: DataSource, settings: ScrapeSettings, *, labels: bool = True, exclude_x: bool = False
) -> ReadResult:
    """Read all posts from files, directories or globs. Every row is in either `posts` or `dropped`.

    If `labels` is false, the fields that only training needs are ignored. If `exclude_x` is true, the posts
    collected from X are dropped, and only their file and line are recorded.
    """
    frames, files = [], []
    for parser, batches in _open_files(
        source, settings if labels else _ignore_fields(settings, *TRAINING_FIELDS)
    ):
        with prefix_errors(parser.metadata.name):
            frame = parser.parse_fields(pl.concat(batches, how="diagonal"))
        frame = frame.with_columns(_DROP_REASON, file=pl.lit(parser.metadata.name))
        if exclude_x and parser.is_collected:
            excluded = frame.filter(source="x").select("file", "line", reason=pl.lit(COLLECTED_FROM_X))
            frame = pl.concat([frame.remove(source="x"), excluded], how="diagonal")
        frames.append(frame)
        files.append(parser.metadata)
    rows = pl.concat(frames, how="diagonal")
    posts, votes, merged = merge_rows(rows.filter(pl.col("reason").is_null()))
    dropped = pl.concat([rows.drop_nulls("reason"), merged], how="diagonal")
    dropped = dropped.with_columns(text=pl.coalesce("text", "unreadable"))
    return ReadResult(
        posts, votes, dropped.select(*POST_SCHEMA, "file", "line", "reason"), files, settings.classes
    )


def stream_posts(
    source: DataSource, settings: ScrapeSettings, *, labels: bool = True
) -> Iterator[pl.DataFrame]:
    """Yield posts in batches, logging skipped rows. Duplicates are kept and votes are ignored.

    The additional column `has_time` is false if `created_at` is a date without a time of day.
    """
    for parser, batches in _open_files(
        source, settings if labels else _ignore_fields(settings, *TRAINING_FIELDS)
    ):
        with prefix_errors(parser.metadata.name):
            for batch in batches:
                rows = parser.parse_fields(batch).with_columns(
                    _DROP_REASON, pl.col("label").replace(list({OFF_TOPIC} - set(settings.classes)), None)
                )
                parser.metadata.notes.update(
                    f"{reason} rows skipped" for reason in rows["reason"].drop_nulls()
                )
                if (posts := rows.filter(pl.col("reason").is_null())).height:
                    yield conform_to_schema(posts).with_columns(posts["has_time"])
        log_file_notes(parser.metadata)


def stream_texts(
    source: DataSource, settings: ScrapeSettings, *, keep_raw: bool = False
) -> Iterator[pl.DataFrame]:
    """Yield every row in input order, including blank ones, as `id`, `text`, `error` and `target`.

    `id` is null unless the file provides it, and `error` is null unless the row is malformed. If `keep_raw`
    is true, the struct column `RAW_COLUMN` contains the row of `Table.raw_batches`.
    """
    ignored_fields = (field for field in COLUMN_ALIASES if field not in ("id", "text", "target"))
    for parser, batches in _open_files(source, _ignore_fields(settings, *ignored_fields), keep_raw):
        with prefix_errors(parser.metadata.name):
            for batch in batches:
                texts = parser.parse_fields(batch).select(
                    id=pl.when(~pl.col("has_generated_id")).then("id"),
                    text=pl.coalesce("text", "unreadable", pl.lit("")),
                    error=pl.when(_DROP_REASON == MALFORMED).then(pl.format("line {} is malformed", "line")),
                    target="target",
                )
                yield texts.with_columns(batch[RAW_COLUMN]) if keep_raw else texts
        log_file_notes(parser.metadata)


def require_rows(row_count: int, files: Iterable[str]) -> None:
    """Raise `DataFormatError` if `row_count`, the total of `files`, is 0."""
    if not row_count:
        raise DataFormatError(f"The input must have at least one row, but {', '.join(files)} has no rows.")


def log_file_notes(file: FileMetadata) -> None:
    """Log a warning with the counts of non-fatal anomalies in `file`, if any, or if it is empty."""
    if not file.rows:
        logger.warning(f"{file.name}: the file has {'a header but ' if file.header else ''}no rows.")
    if file.notes:
        logger.warning(f"{file.name}: {format_counts(file.notes)}.")


def _open_files(
    source: DataSource, settings: ScrapeSettings, keep_raw: bool = False
) -> Iterator[tuple[FieldParser, Iterator[pl.DataFrame]]]:
    headers = list[list[str]]()

    def read_batches(parser: FieldParser, path: Path, is_last: bool) -> Iterator[pl.DataFrame]:
        """Yield at least one batch, even for an empty file."""
        with open_table(path, parser.settings) as table:
            parser.configure_for_table(table)
            pairs = ((table.convert_batch(raw_batch), raw_batch) for raw_batch in table.raw_batches)
            first_pair = next(pairs, (_EMPTY_BATCH, _EMPTY_BATCH))
            headers.append(first_pair[0].drop(LINE_COLUMN, UNREADABLE_COLUMN).columns)
            if is_last:  # A required column need only exist in one of the files.
                _check_required_columns(settings.required_columns, headers)
            is_scanned = False
            for batch, raw_batch in itertools.chain([first_pair], pairs):
                cells = select_fields(batch, parser.settings, parser.metadata)
                if (
                    not is_scanned
                    and "created_at" in cells
                    and parser.date_parser.needs_order(cells["created_at"])
                ):
                    _infer_date_order(parser, path)
                    is_scanned = True
                cells = parser.decode_texts(cells)
                yield cells.with_columns(raw_batch.to_struct(RAW_COLUMN)) if keep_raw else cells

    with resolve_local_files(source, unpack=True) as files:
        for number, (name, path) in enumerate(files, start=1):
            is_collected = is_collected_file(path)
            parser = FieldParser(name, ScrapeSettings() if is_collected else settings, is_collected)
            yield parser, read_batches(parser, path, number == len(files))


def _infer_date_order(parser: FieldParser, path: Path) -> None:
    """Read the file until a date shows the day/month order, so that batching cannot change the result."""
    with open_table(path, parser.settings) as table:
        for batch in table.batches:
            cells = select_fields(batch, parser.settings, FileMetadata(parser.metadata.name))
            if "created_at" in cells:
                parser.date_parser.infer_order(cells["created_at"])
            if parser.date_parser.order:
                return


def _check_required_columns(names: Iterable[str], headers: list[list[str]]) -> None:
    for name in names:
        if not any(find_column(name, header) for header in headers):
            scope = " here or in another file" if len(headers) > 1 else ""
            raise DataFormatError(
                f"there is no column {name!r}{scope}. {suggest_name(name, set(itertools.chain(*headers)))}"
            )


def _ignore_fields(settings: ScrapeSettings, *fields: PostField) -> ScrapeSettings:
    return settings.model_copy(update={"columns": settings.columns | dict.fromkeys(fields), "annotators": []})
