"""Projection of a batch to the columns that contain post fields."""

from collections.abc import Iterable

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import (
    AMBIGUOUS_DATE_ALIASES,
    BODY_COLUMN_ALIASES,
    TIME_OF_DAY,
    find_annotator_columns,
    find_column,
    get_export_profile,
    match_columns,
    normalize_column_name,
)
from moodvane.posts.readers.date_parser import join_date_and_time
from moodvane.posts.readers.export_profiles import ExportProfile
from moodvane.posts.readers.file_metadata import FileMetadata
from moodvane.posts.readers.platform_records import DELETED_MARKERS, PLATFORM_FIELDS, RETWEET_PREFIX_PATTERN
from moodvane.posts.readers.table import LINE_COLUMN, UNREADABLE_COLUMN
from moodvane.posts.readers.target_detection import contains_targets
from moodvane.settings.data import PostField, ScrapeSettings

_RETWEETED_TEXT_COLUMNS = (
    *(f"retweeted_status.{key}" for key in ("extended_tweet.full_text", "full_text", "text")),
    "retweet_text",
)


def select_fields(batch: pl.DataFrame, settings: ScrapeSettings, metadata: FileMetadata) -> pl.DataFrame:
    """Project `batch` to `line`, `unreadable`, the post fields and a `by NAME` column per annotator.

    Records the column mapping and the row count in `metadata`.
    """
    columns = [column for column in batch.columns if column not in (LINE_COLUMN, UNREADABLE_COLUMN)]
    matched = match_columns(columns, settings)
    if "text" not in matched and columns:
        raise DataFormatError(
            f"no text column was recognized among {', '.join(map(repr, columns[:20]))}. "
            "Set it with `scrape.columns` in params.yaml or --column text=NAME; "
            "use its 1-based index if the file has no header. "
            "A file with one post per line needs the suffix .txt."
        )
    if target_column := _detect_target_column(batch, matched, settings, metadata):
        matched = (
            match_columns([name for name in columns if name != target_column], settings)
            | {field: name for field, name in matched.items() if name != target_column}
            | {"target": target_column}
        )
    if _is_false_date_match(batch, matched, settings):
        del matched["created_at"]
    ignores_labels = settings.columns.get("label", "") is None and not settings.annotators
    annotators = find_annotator_columns(columns, settings, ignores_labels or "label" in matched)
    expressions = {"text": pl.lit(None, pl.String)} | {
        key: pl.col(_escape_column_name(name)) for key, name in matched.items()
    }
    expressions |= {f"by {name}": pl.col(_escape_column_name(name)) for name in annotators}
    used_columns = {*matched.values(), *annotators}
    time_column = next((name for name in columns if normalize_column_name(name) in TIME_OF_DAY), None)
    if "created_at" in matched and time_column and time_column not in used_columns:
        expressions["created_at"] = join_date_and_time(
            expressions["created_at"], pl.col(_escape_column_name(time_column))
        )
        used_columns.add(time_column)
    if "text" in matched:
        is_configured = (name := settings.columns.get("text")) and find_column(name, columns)
        other_columns = [] if is_configured else [name for name in columns if name not in used_columns]
        expressions["text"] = _assemble_text(matched["text"], other_columns, get_export_profile(columns))
        used_columns.update(expressions["text"].meta.root_names())
    if metadata.format == "JSON":
        # A parsed platform record has the fields' own names, while other records in the file keep their keys.
        for field in (
            (expressions.keys() & PLATFORM_FIELDS & set(columns)) - used_columns - settings.columns.keys()
        ):
            expressions[field] = pl.coalesce(expressions[field], field)
    metadata.rows += batch.height
    metadata.found = columns
    metadata.columns, metadata.annotators = matched, annotators
    metadata.unused = [column for column in columns if column not in used_columns]
    return batch.select(line=LINE_COLUMN, unreadable=UNREADABLE_COLUMN, **expressions)


def _is_false_date_match(
    batch: pl.DataFrame, matched: dict[PostField, str], settings: ScrapeSettings
) -> bool:
    """Return whether `created_at` was matched by an ambiguous alias, and no value has a date's 5 digits."""
    column = matched.get("created_at", "")
    if "created_at" in settings.columns or normalize_column_name(column) not in AMBIGUOUS_DATE_ALIASES:
        return False
    digit_counts = batch[column].drop_nulls().str.count_matches("[0-9]")
    return not digit_counts.is_empty() and (digit_counts < 5).all()


def _detect_target_column(
    batch: pl.DataFrame, matched: dict[PostField, str], settings: ScrapeSettings, metadata: FileMetadata
) -> str | None:
    """Return the column named `target` if `settings` does not map it and its values are targets."""
    column = find_column("target", batch.columns)
    is_configured = any(
        name and find_column(name, batch.columns) == column for name in settings.columns.values()
    )
    if not column or is_configured or "target" in matched or settings.columns.get("target", "") is None:
        return None
    is_detected = "target" in metadata.columns or contains_targets(
        batch[column], batch[matched["text"]], (*settings.labels, *settings.classes)
    )
    return column if is_detected else None


def _assemble_text(text_column: str, other_columns: list[str], profile: ExportProfile) -> pl.Expr:
    """Complete `text_column` from `other_columns`: its fallbacks, the retweeted text and the title."""

    def find_expressions(names: Iterable[str]) -> list[pl.Expr]:
        return [pl.col(column) for name in names if (column := find_column(name, other_columns))]

    fallbacks = find_expressions(profile.columns.get("text", "").split())
    text = pl.coalesce(_escape_column_name(text_column), *fallbacks)
    if originals := find_expressions(_RETWEETED_TEXT_COLUMNS):
        text = pl.coalesce(text.str.extract(RETWEET_PREFIX_PATTERN) + pl.coalesce(originals), text)
    if is_body := normalize_column_name(text_column) in BODY_COLUMN_ALIASES:
        text = text.replace(DELETED_MARKERS, None)
    if (is_body or profile.has_title) and (titles := find_expressions(["title"])):
        text = pl.concat_str(*titles, text, separator="\n", ignore_nulls=True).replace("", None)
    return text


def _escape_column_name(name: str) -> str:
    """Escape `name` where Polars would interpret it as a pattern (`*` or `^…$`)."""
    return f"^{pl.escape_regex(name)}$" if name == "*" or name.startswith("^") else name
