"""Stage 2: assign one label per post, from human votes or else from the configured weak labeller."""

import logging
from pathlib import Path
from typing import Literal

import polars as pl

import moodvane
from moodvane.posts.annotation.agreement import compute_agreement, format_agreement
from moodvane.posts.annotation.labellers import adapt_to_classes, create_labeller
from moodvane.posts.annotation.votes import aggregate_votes, label_ratings, list_disputed_posts
from moodvane.posts.annotation.weak_labelling import apply_weak_labels
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.schema import HUMAN_ORIGIN, format_origin
from moodvane.posts.stage_output import StageOutput, count_values, format_counts
from moodvane.posts.stage_summaries import AnnotateSummary, ScrapeSummary
from moodvane.posts.writers import write_table
from moodvane.settings.choices import Language
from moodvane.settings.data import AnnotateSettings
from moodvane.stages.scrape import VOTES_FILE

logger = logging.getLogger(__name__)

DISPUTED_FILE = "disputed.csv"


def annotate(
    scrape_directory: Path,
    output_directory: Path,
    settings: AnnotateSettings,
    language: Language | Literal["auto"],
) -> None:
    """Write the posts with their `label`, `origin` and `copy_key`, and the list of disputed posts."""
    stage_output = StageOutput.from_upstream(scrape_directory)
    scrape_summary = ScrapeSummary.read(scrape_directory)
    classes = scrape_summary.classes
    votes = label_ratings(pl.read_parquet(scrape_directory / VOTES_FILE), settings, classes)
    aggregate_votes(stage_output, votes, settings, classes)
    stage_output.update_posts(
        stage_output.posts.with_columns(
            origin=pl.when(pl.col("label").is_not_null()).then(
                pl.col("label_origin").fill_null(HUMAN_ORIGIN)
            ),
            copy_key=compute_duplicate_keys(stage_output.posts["text"]),
        )
    )
    coverage = None
    if settings.labeller and stage_output.posts.height:
        labeller = create_labeller(settings, moodvane.load)
        labeller = adapt_to_classes(labeller, classes, scrape_summary.label_mapping)
        coverage = apply_weak_labels(
            stage_output, labeller, language, allow_poor_coverage=settings.allow_poor_coverage
        )
    if settings.drop_neutral:
        stage_output.drop_rows(pl.col("label") == "neutral", "neutral")

    summary = AnnotateSummary(
        post_count=stage_output.posts.height,
        dropped_counts=stage_output.dropped_counts,
        label_counts=count_values(stage_output.posts["label"]),
        origin_counts=count_values(stage_output.posts["origin"]),
        agreement=compute_agreement(votes),
        labeller=coverage,
    )
    disputed_posts = list_disputed_posts(stage_output, votes)
    stage_output.write_files(output_directory, summary)
    write_table(disputed_posts, output_directory / DISPUTED_FILE)

    logger.info(_format_label_counts(summary) + stage_output.format_dropped_rows(output_directory))
    if summary.agreement:
        hint = f" Review {output_directory / DISPUTED_FILE}." if disputed_posts.height else ""
        logger.info(format_agreement(summary.agreement) + hint)


def _format_label_counts(summary: AnnotateSummary) -> str:
    if not summary.label_counts:
        return "No post has a label."
    origins = " and ".join(
        f"{count:,} by {format_origin(origin)}" for origin, count in summary.origin_counts.items()
    )
    return f"Labelled {origins}: {format_counts(summary.label_counts)}."
