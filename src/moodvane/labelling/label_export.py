"""Export of an annotation batch for a spreadsheet or Label Studio."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from moodvane.errors import MoodvaneError, SettingsError
from moodvane.labelling import row_keys
from moodvane.labelling.batch_selection import RECHECK, select_batch
from moodvane.labelling.label_studio import write_tasks
from moodvane.labelling.project_classes import get_project_classes
from moodvane.labelling.spreadsheet import write_workbook
from moodvane.posts.annotation.votes import read_imported_annotations, read_training_data, resolve_labels
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.readers.reader import ReadResult
from moodvane.posts.schema import OFF_TOPIC
from moodvane.posts.spam import SpamDetector
from moodvane.posts.stage_output import count_values, format_counts
from moodvane.posts.term_matching import normalize_for_matching
from moodvane.posts.writers import write_table
from moodvane.settings.indicator import IndicatorSettings
from moodvane.settings.schema import Settings

if TYPE_CHECKING:
    from moodvane.inference.model import Model

logger = logging.getLogger(__name__)

_WRITERS: dict[str, Callable[[pl.DataFrame, Path, Sequence[str]], None]] = {
    ".xlsx": write_workbook,
    ".csv": lambda sheet, path, _: write_table(sheet, path),
    ".json": write_tasks,
}


def export_batch(
    data_directory: Path, output_path: Path, settings: Settings, count: int = 200, model: Model | None = None
) -> dict[str, int]:
    """Write the most informative posts to `output_path`, and return their count by selection reason.

    The sheet omits predictions, earlier labels and selection reasons, which would bias the annotator.
    """
    _validate_output_path(data_directory, output_path)
    read_result = read_training_data(data_directory, settings.scrape)
    resolved_posts = resolve_labels(read_result, settings.annotate)
    candidates = _build_candidates(read_result, resolved_posts, read_imported_annotations(data_directory))
    batch = select_batch(_exclude_spam(candidates, settings.indicator), settings, count, model)
    if batch.is_empty():
        raise MoodvaneError(
            f"All posts in {data_directory} are labelled or spam, and no likely label error was found."
        )
    key_prefix = (
        pl.when(reason=RECHECK).then(pl.lit(row_keys.RECHECK_PREFIX)).otherwise(pl.lit(row_keys.NEW_PREFIX))
    )
    sheet = batch.select(
        key=key_prefix + row_keys.compute_fingerprints(batch),
        text="text",
        target="target",
        label=pl.lit(None, pl.String),
    )
    if not sheet["target"].count():
        sheet = sheet.drop("target")
    classes = get_project_classes(resolved_posts["label"], settings)
    dropped_classes = (OFF_TOPIC, "neutral") if settings.annotate.drop_neutral else (OFF_TOPIC,)
    choices = [*(name for name in classes if name not in dropped_classes), OFF_TOPIC]
    _WRITERS[output_path.suffix.lower()](sheet, output_path, choices)
    reason_counts = count_values(batch["reason"])
    logger.info(f"Wrote {batch.height:,} posts to {output_path}: {format_counts(reason_counts)}.")
    if output_path.suffix.lower() == ".json":
        instruction = (
            f"Import the tasks into Label Studio, with the interface {output_path.with_suffix('.xml')}"
        )
    else:
        instruction = f"Fill in `label` with {', '.join(choices[:-1])} or {OFF_TOPIC}"
    logger.info(f"{instruction}. Then run `moodvane label import FILE`.")
    return reason_counts


def _validate_output_path(data_directory: Path, output_path: Path) -> None:
    if output_path.suffix.lower() not in _WRITERS:
        raise SettingsError(
            f"The output path must end in .xlsx, .csv or .json (Label Studio), got {output_path}."
        )
    if output_path.exists():
        raise SettingsError(
            f"{output_path} already exists and may contain annotations. Use another path, or remove it."
        )
    if output_path.resolve().is_relative_to(data_directory.resolve()):
        raise SettingsError(
            f"The output path must be outside {data_directory}, or it would be read as input posts; "
            f"got {output_path}."
        )


def _exclude_spam(posts: pl.DataFrame, settings: IndicatorSettings) -> pl.DataFrame:
    """Drop the unannotated posts that the indicator would exclude as spam."""
    if not settings.drop_spam:
        return posts
    is_spam = SpamDetector(settings.spam_terms).detect_spam(normalize_for_matching(posts["text"]))
    retained_posts = posts.filter(pl.col("annotated") | pl.Series(~is_spam))
    if spam_count := posts.height - retained_posts.height:
        logger.info(f"Excluded {spam_count:,} spam posts. Set `indicator.drop_spam: false` to include them.")
    return retained_posts


def _build_candidates(
    read_result: ReadResult, resolved_posts: pl.DataFrame, annotations: pl.DataFrame
) -> pl.DataFrame:
    """Return all posts with their human consensus labels. Model-made labels are ignored."""
    consensus_labels = resolved_posts.filter(pl.col("label_origin").is_null()).select("id", "label")
    post_id = pl.col("id")
    is_human = pl.col("label_origin").is_null()
    posts = read_result.posts.with_columns(
        compute_duplicate_keys(read_result.posts["text"]),
        annotated=is_human
        & (pl.col("label").is_not_null() | post_id.is_in(read_result.votes["id"].implode())),
        rechecked=post_id.is_in(annotations.filter(pl.col("round") > 0)["id"].implode()),
    )
    return posts.drop("label").join(consensus_labels, on="id", how="left", maintain_order="left")
