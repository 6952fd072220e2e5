"""Import of annotations into `data/labels`, from which scrape reads them."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.labelling import row_keys
from moodvane.labelling.project_classes import get_project_classes
from moodvane.labelling.spreadsheet import read_annotations
from moodvane.posts.annotation.votes import (
    read_collected_texts,
    read_data,
    read_imported_annotations,
    resolve_labels,
)
from moodvane.posts.readers.file_discovery import LABELS_SUBDIRECTORY
from moodvane.posts.schema import ANNOTATION_SCHEMA, OFF_TOPIC, compute_short_hash, conform_to_schema
from moodvane.posts.stage_output import count_values, format_counts, write_parquet
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.schema import Settings

logger = logging.getLogger(__name__)

_ANNOTATION_KEY = ["id", "text", "target", "annotator"]


def import_annotations(
    data_directory: Path,
    files: Sequence[Path],
    settings: Settings,
    sheet_settings: ScrapeSettings,
    annotator: str | None = None,
    *,
    allow_new_classes: bool = False,
) -> int:
    """Store the annotations in `files` under `data_directory`, and return the number of new ones.

    Imports are append-only: each is a new file, and an annotator's latest annotation takes precedence.
    A label outside the project's classes raises `DataFormatError`, unless `allow_new_classes` is true.
    """
    rows = pl.concat(
        read_annotations(file, sheet_settings, annotator or _get_default_annotator(file, files))
        for file in files
    )
    labelled_rows = rows.drop_nulls("label")
    if labelled_rows.is_empty():
        raise DataFormatError(
            f"No row has a label in {', '.join(map(str, files))}. "
            "Fill in the column `label`, save, and import again."
        )
    read_result = read_data(data_directory, settings.scrape)
    if not allow_new_classes:
        _validate_classes(labelled_rows["label"], resolve_labels(read_result, settings.annotate), settings)
    matched = _match_posts(labelled_rows, read_result.posts)
    if (unmatched_count := matched["id"].null_count()) == matched.height:
        raise DataFormatError(
            f"No labelled row matches a post in {data_directory}. "
            "The sheet may have been exported from another workspace."
        )
    annotations = conform_to_schema(matched.drop_nulls("id"), ANNOTATION_SCHEMA).unique(
        _ANNOTATION_KEY, keep="last", maintain_order=True
    )

    stored = read_imported_annotations(data_directory)
    latest = stored.unique(_ANNOTATION_KEY, keep="last")
    new_annotations = annotations.join(
        latest, on=ANNOTATION_SCHEMA.names(), how="anti", nulls_equal=True, maintain_order="left"
    )
    if new_annotations.height:
        last_sequence_number = max(
            (int(path.name[:6]) for path in (data_directory / LABELS_SUBDIRECTORY).glob("[0-9]" * 6 + "-*")),
            default=0,
        )
        # The content hash prevents file name collisions between concurrent imports.
        write_parquet(
            _omit_collected_texts(new_annotations, data_directory),
            data_directory
            / LABELS_SUBDIRECTORY
            / f"{last_sequence_number + 1:06}-{compute_short_hash(new_annotations.write_csv())}.parquet",
        )

    changed = new_annotations.join(latest, on=["id", "text"]).filter(pl.col("label") != pl.col("label_right"))
    same_annotator, same_round = (pl.col(name) == pl.col(f"{name}_right") for name in ("annotator", "round"))
    is_replacement = (same_annotator & same_round) | (pl.col("round") > pl.col("round_right"))
    notes = {
        "replace an earlier annotation": changed.filter(is_replacement)["id"].n_unique(),
        "contradict another annotator": changed.filter(~same_annotator & same_round)["id"].n_unique(),
        "were already imported": annotations.height - new_annotations.height,
        "rows have no label": rows.height - labelled_rows.height,
        "were skipped because their posts were edited or removed": unmatched_count,
    }
    annotator_names = ", ".join(count_values(annotations["annotator"]))
    logger.info(
        f"Imported {new_annotations.height:,} labels by {annotator_names}"
        + (f": {format_counts(count_values(new_annotations['label']))}." if new_annotations.height else ".")
    )
    if notes := {note: count for note, count in notes.items() if count}:
        logger.info(f"{format_counts(notes)}.")
    return new_annotations.height


def _omit_collected_texts(annotations: pl.DataFrame, data_directory: Path) -> pl.DataFrame:
    """Clear the text of collected posts, so that pushed labels do not retain a post that is later deleted."""
    collected = read_collected_texts(data_directory).to_struct().implode()
    return annotations.with_columns(pl.when(~pl.struct("id", "text").is_in(collected)).then("text"))


def _validate_classes(labels: pl.Series, posts: pl.DataFrame, settings: Settings) -> None:
    """Reject `labels` that would add a class to those of `posts`: a few examples of one degrade the model."""
    classes = get_project_classes(posts["label"], settings)
    dropped_labels = [OFF_TOPIC, *(["neutral"] if settings.annotate.drop_neutral else [])]
    if new_classes := count_values(labels.filter(~labels.is_in([*classes, *dropped_labels]))):
        raise DataFormatError(
            f"A label must be one of the project's classes ({', '.join(classes)}) or {OFF_TOPIC}, got "
            f"{format_counts(new_classes)}. Nothing was imported. Correct those rows, skip them with "
            f"--label {next(iter(new_classes))}=unlabelled, or add the class with --allow-new-classes."
        )


def _get_default_annotator(file: Path, files: Sequence[Path]) -> str:
    """Return the file's stem, or its path if stems collide, so that two annotators are not merged."""
    same_stem_files = {other_file for other_file in files if other_file.stem == file.stem}
    return file.stem if len(same_stem_files) == 1 else file.as_posix()


def _match_posts(annotations: pl.DataFrame, posts: pl.DataFrame) -> pl.DataFrame:
    """Add each annotation's `id`, `text` and `target` from `posts`, discarding a spreadsheet's changes.

    Rows match by key, unless the key is unknown or the row has another post's text, as after sorting
    without the key column. The text then takes precedence, because it is what the annotator read.
    """
    posts = posts.select("id", "text", "target", row_keys.compute_fingerprints(posts))
    key, sheet_text = pl.col("key").str.to_lowercase(), pl.col("sheet_text")
    # The text alone cannot identify a row if it has several targets.
    distinct = posts.filter(pl.col("text").is_first_distinct(), pl.col("target").n_unique().over("text") == 1)
    keyed_text = key.str.slice(1).replace_strict(posts["fingerprint"], posts["text"], default=None)
    unescaped_text = sheet_text.str.strip_prefix("'")  # The export escapes formulas with an apostrophe.
    by_text = (
        text.replace_strict(distinct["text"], distinct["fingerprint"], default=None)
        for text in (sheet_text, unescaped_text)
    )
    confirmed_fingerprint = pl.when((keyed_text == sheet_text) | (keyed_text == unescaped_text)).then(
        key.str.slice(1)
    )
    targeted = (
        posts.drop_nulls("target")
        .with_columns(content=pl.concat_str("target", "text", separator="\n"))
        .unique("content", keep="first")
    )
    by_target = (
        pl.concat_str(pl.col("sheet_target").str.strip_prefix("'"), text, separator="\n").replace_strict(
            targeted["content"], targeted["fingerprint"], default=None, return_dtype=pl.String
        )
        for text in (sheet_text, unescaped_text)
    )
    resolved = annotations.with_columns(
        fingerprint=pl.coalesce(*by_target, confirmed_fingerprint, *by_text, key.str.slice(1)),
        round=row_keys.get_annotation_round(key),
    )
    return resolved.join(posts, on="fingerprint", how="left", maintain_order="left")
