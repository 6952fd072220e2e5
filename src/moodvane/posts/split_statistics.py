"""Statistics of the splits that affect how far their metrics can be trusted."""

import logging

import polars as pl

from moodvane.posts.splits import DUPLICATE_GROUP, IS_HUMAN_LABELLED, IS_LABELLED, SPLITS
from moodvane.posts.stage_output import count_values
from moodvane.posts.stage_summaries import PreprocessSummary

logger = logging.getLogger(__name__)

_MIN_EVALUATION_POSTS = 30


def count_classes(posts: pl.DataFrame) -> dict[str, dict[str, int]]:
    """Count the labelled posts by split and class."""
    labels = posts.select("split", "label")
    return {split: count_values(labels.filter(split=split)["label"]) for split in SPLITS}


def has_weak_evaluation_labels(posts: pl.DataFrame) -> bool:
    """Return whether any evaluation split or fold has no human label."""
    evaluated = posts.filter(IS_LABELLED, (pl.col("split") != "train") | pl.col("fold").is_not_null())
    groups = evaluated.group_by("split", "fold").agg(has_human_label=IS_HUMAN_LABELLED.any())
    return not groups["has_human_label"].all()


def count_leaked_test_posts(posts: pl.DataFrame) -> int:
    """Count the test posts that have a duplicate in the training split."""
    training_groups = posts.filter(split="train").select(DUPLICATE_GROUP).to_series().implode()
    return posts.filter(pl.col("split") == "test", DUPLICATE_GROUP.is_in(training_groups)).height


def log_split_warnings(summary: PreprocessSummary) -> None:
    """Warn about leaked test posts, and about evaluation splits that are small or lack a class."""
    if summary.leaked_test_count:
        logger.warning(
            f"{summary.leaked_test_count:,} test posts have a duplicate in the training split, "
            "which inflates all metrics."
        )
    for split in SPLITS[1:]:
        if not (class_counts := summary.class_counts[split]):  # With kfold, the folds replace validation.
            continue
        if missing_classes := [label for label in summary.labels if label not in class_counts]:
            logger.warning(
                f"The {split} split has no {' or '.join(missing_classes)} post, "
                "so its metrics do not cover that class."
            )
        elif (post_count := summary.split_counts[split]) < _MIN_EVALUATION_POSTS:
            logger.warning(f"The {split} split has only {post_count} posts, so its metrics are imprecise.")
