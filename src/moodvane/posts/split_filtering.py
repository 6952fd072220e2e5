"""Filtering of the splits, so that evaluation measures generalization to unseen posts."""

from collections.abc import Sequence

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.duplicates import FULL_TEXT_BITS
from moodvane.posts.splits import (
    DUPLICATE_GROUP,
    EXAMPLE_KEY,
    IS_HUMAN_LABELLED,
    IS_LABELLED,
    assign_folds,
    assign_splits,
    is_evaluable,
)
from moodvane.posts.stage_output import StageOutput
from moodvane.settings.base import LABELS
from moodvane.settings.text import PreprocessSettings, SplitSettings

_SPLIT, _LABEL = pl.col("split"), pl.col("label")


def select_posts(
    stage_output: StageOutput, settings: PreprocessSettings, classes: Sequence[str] = ()
) -> tuple[str, ...]:
    """Assign `split` and `fold`, drop the posts that would bias evaluation, and return the classes present.

    The result is independent of the row order.
    """
    split = settings.split
    is_given_test = _SPLIT.eq_missing("test") & pl.lit(split.method in ("hash", "kfold"))
    stage_output.update_posts(
        assign_splits(stage_output.posts.with_columns(is_protected=is_given_test), split)
    )
    stage_output.drop_rows(_SPLIT.is_null(), "without a date")
    stage_output.drop_rows(pl.col("leaks"), "with a duplicate in another split")
    stage_output.drop_rows(~IS_LABELLED & (_SPLIT != "train"), "unlabelled outside training")
    stage_output.update_posts(
        stage_output.posts.sort("copy_key", "created_at", "text", "target", "label", "id", nulls_last=True)
    )
    if split.method != "paper":
        _merge_duplicates(stage_output)
    stage_output.drop_rows(
        (_SPLIT != "train") & ~is_evaluable().over("split"), "weakly labelled outside training"
    )
    if settings.sample:
        _sample_posts(stage_output, settings.sample)
    stage_output.drop_columns("is_protected", "leaks")
    stage_output.update_posts(stage_output.posts.with_columns(fold=pl.lit(None, pl.Int32)))
    labels = _resolve_classes(stage_output, classes or LABELS)
    if split.method == "kfold":
        stage_output.update_posts(assign_folds(stage_output.posts, split.folds))
    _validate_splits(stage_output.posts, labels, split)
    return labels


def extract_test_posts(stage_output: StageOutput) -> pl.DataFrame:
    """Remove and return the test posts, and redact the dropped rows that would reveal them."""
    is_test = _SPLIT == "test"
    test_posts = stage_output.extract_rows(is_test)
    test_groups = test_posts.select(DUPLICATE_GROUP).to_series().implode()
    stage_output.redact_dropped_rows(is_test | DUPLICATE_GROUP.is_in(test_groups))
    return test_posts.drop("fold")


def _merge_duplicates(stage_output: StageOutput) -> None:
    """Keep one post per duplicate key and target, so that a viral post counts once. Given test rows are kept.

    The oldest post with the most frequent label is kept. Human labels take precedence, and a tie drops all.
    """
    posts = stage_output.posts.with_row_index("row").with_columns(example_key=EXAMPLE_KEY)
    is_mergeable = ~pl.col("is_protected")
    groups = (
        posts.filter(pl.len().over("example_key") > 1)
        .group_by("example_key", "label", is_human=IS_HUMAN_LABELLED)
        .agg(pl.col("row").min(), pl.col("is_protected").any(), votes=pl.len())
        .with_columns(priority=IS_LABELLED * (pl.col("votes") + pl.col("is_human") * pl.lit(1 << 32)))
    )
    winners = groups.filter(
        (pl.col("priority") == pl.col("priority").max().over("example_key")),
        is_mergeable.all().over("example_key"),
    )
    is_tied = pl.col("example_key").is_duplicated()
    stage_output.update_posts(posts)
    stage_output.drop_rows(
        _is_value_in("example_key", winners.filter(is_tied)), "duplicates with conflicting labels"
    )
    stage_output.drop_rows(
        is_mergeable & _is_value_in("example_key", groups) & ~_is_value_in("row", winners), "repeated"
    )
    stage_output.drop_columns("row", "example_key")


def _is_value_in(column: str, rows: pl.DataFrame) -> pl.Expr:
    return pl.col(column).is_in(rows[column].implode())


def _sample_posts(stage_output: StageOutput, sample_size: int) -> None:
    """Subsample by the key bits that do not determine the split, preferring human labels."""
    order = pl.struct(
        ~IS_LABELLED, weak=~IS_HUMAN_LABELLED, random_key=pl.col("copy_key") % (1 << FULL_TEXT_BITS)
    )
    stage_output.drop_rows(IS_LABELLED & (order.rank("ordinal") > sample_size), "outside the sample")


def _resolve_classes(stage_output: StageOutput, classes: Sequence[str]) -> tuple[str, ...]:
    """Return the classes, after clearing weak labels of a class that has no human label to evaluate it."""
    human_classes = set(stage_output.posts.filter(IS_HUMAN_LABELLED)["label"].unique())
    if (
        len(human_classes) > 1
        and stage_output.posts.filter(_SPLIT != "train").select(IS_HUMAN_LABELLED.all()).item()
    ):
        is_human_class = _LABEL.is_in(list(human_classes))
        stage_output.update_posts(
            stage_output.posts.with_columns(pl.when(is_human_class).then(pl.col("label", "origin")))
        )
    present_classes = set(stage_output.posts["label"].unique())
    return tuple(label for label in classes if label in present_classes)


def _validate_splits(posts: pl.DataFrame, labels: tuple[str, ...], split: SplitSettings) -> None:
    labelled = posts.filter(IS_LABELLED).select("label", "split", "fold")
    if len(labels) < 2:
        received = f"only {labels[0]} posts" if labels else "no labelled posts"
        raise DataFormatError(f"Training requires at least two classes, got {received}.")
    for fold in range(split.fold_count):
        fold_posts = labelled.with_columns(
            split=pl.when(fold=fold).then(pl.lit("validation")).otherwise(_SPLIT)
        )
        for split_name in ("validation", "test"):
            if split_name not in fold_posts["split"]:
                advice = (
                    "lower `preprocess.split.folds`" if fold else f"raise `preprocess.split.{split_name}`"
                )
                raise DataFormatError(
                    f"The {split_name} split is empty, with {len(labelled):,} distinct labelled posts. "
                    f"Add labelled posts, or {advice}."
                )
        if missing := sorted(set(labels) - set(fold_posts.filter(split="train")["label"].unique())):
            raise DataFormatError(
                f"The training split has no {missing[0]} post, so that class cannot be learned. "
                f"Add {missing[0]} posts, or remove the class from the data."
            )
