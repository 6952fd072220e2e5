"""Assignment of posts to the `train`, `validation` and `test` splits."""

import numpy as np
import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.duplicates import PREFIX_BITS, compute_duplicate_groups
from moodvane.posts.schema import HUMAN_ORIGIN
from moodvane.settings.text import SplitSettings

SPLITS = ("train", "validation", "test")
IS_LABELLED = pl.col("label").is_not_null()
IS_HUMAN_LABELLED = IS_LABELLED & pl.col("origin").eq_missing(HUMAN_ORIGIN)
DUPLICATE_GROUP = compute_duplicate_groups(pl.col("copy_key"))
TARGET_HASH = pl.col("target").str.strip_chars_start("$#@").str.to_lowercase().fill_null("").hash()
"""Polars' hash may change between releases, so it must not be stored."""
EXAMPLE_KEY = pl.col("copy_key") ^ TARGET_HASH
"""Equal for duplicates with the same target."""

_TRAIN, _VALIDATION, _TEST = map(pl.lit, SPLITS)
_SPLIT = pl.col("split")
_SPLIT_RANK = _SPLIT.cast(pl.Enum(SPLITS)).to_physical()


def is_evaluable() -> pl.Expr:
    """Select the posts that may be used for evaluation: the human-labelled ones, or else all labelled."""
    return IS_LABELLED & (IS_HUMAN_LABELLED | ~IS_HUMAN_LABELLED.any())


def compute_hash_split(duplicate_keys: pl.Series, settings: SplitSettings) -> pl.Series:
    """Return the split of each key. It depends only on the key, so it is stable as the dataset grows."""
    return duplicate_keys.to_frame("copy_key").select(split=_build_hash_split(settings)).to_series()


def assign_splits(posts: pl.DataFrame, settings: SplitSettings) -> pl.DataFrame:
    """Fill `split`, and add `leaks`, which marks the posts to drop for a duplicate in another split."""
    if settings.method == "paper":
        return _split_stratified(posts, settings).with_columns(leaks=False)
    if settings.method == "time":
        return _split_by_time(posts, settings).with_columns(
            leaks=_SPLIT_RANK.gt(_SPLIT_RANK.min().over(DUPLICATE_GROUP)).fill_null(False)
        )
    return _split_by_hash(posts, settings).with_columns(
        leaks=_SPLIT_RANK.lt(_SPLIT_RANK.max().over(DUPLICATE_GROUP))
    )


def assign_folds(posts: pl.DataFrame, fold_count: int) -> pl.DataFrame:
    """Assign training posts to stratified folds round-robin, keeping each duplicate group in one fold."""
    assignments = (
        posts.filter(_SPLIT == "train")
        .sort(~IS_HUMAN_LABELLED, "label", "copy_key", nulls_last=True)
        .select(group=DUPLICATE_GROUP.unique(maintain_order=True))
        .with_columns(fold=pl.int_range(pl.len(), dtype=pl.Int32) % fold_count)
    )
    return posts.with_columns(
        fold=DUPLICATE_GROUP.replace_strict(assignments["group"], assignments["fold"], default=None)
    )


def _build_hash_split(settings: SplitSettings) -> pl.Expr:
    """Map opposite ends of the hash range to test and validation, so their fractions are independent."""
    quantile = DUPLICATE_GROUP / (1 << PREFIX_BITS)
    return (
        pl.when(quantile < settings.test)
        .then(_TEST)
        .when(quantile >= 1 - settings.validation)
        .then(_VALIDATION)
        .otherwise(_TRAIN)
    )


def _split_by_hash(posts: pl.DataFrame, settings: SplitSettings) -> pl.DataFrame:
    """Keep the given splits, and take any missing split from the training posts by hash."""
    hash_split = _build_hash_split(settings)
    given_splits = posts.filter(is_evaluable())["split"].drop_nulls().unique().to_list()
    completed_split = (
        pl.when((_SPLIT == "train") & ~hash_split.is_in(given_splits)).then(hash_split).otherwise(_SPLIT)
    )
    group_split = (
        _SPLIT_RANK.max()
        .over(DUPLICATE_GROUP)
        .replace_strict(dict(enumerate(SPLITS)), return_dtype=pl.String)
    )
    posts = posts.with_columns(split=completed_split).with_columns(
        split=pl.coalesce(_SPLIT, group_split, hash_split)
    )
    if settings.method == "kfold":
        return posts.with_columns(_SPLIT.replace("validation", "train"))
    return posts


def _split_by_time(posts: pl.DataFrame, settings: SplitSettings) -> pl.DataFrame:
    """Split chronologically: train, validation, test. A post without a date gets a null split."""
    date = pl.col("created_at")
    dates = (
        posts.filter(is_evaluable())
        .group_by(DUPLICATE_GROUP)
        .agg(date.min())["created_at"]
        .drop_nulls()
        .sort()
    )
    if dates.is_empty():
        raise DataFormatError(
            "`preprocess.split.method: time` requires dates, but no labelled post has a `created_at`. "
            "Map the date column in `scrape.columns`, or use `method: hash`."
        )
    test_start, validation_start = (
        dates[-max(1, round(len(dates) * fraction))]
        for fraction in (settings.test, settings.test + settings.validation)
    )
    split = pl.when(date >= test_start).then(_TEST).when(date >= validation_start).then(_VALIDATION)
    return posts.with_columns(split=split.when(date.is_not_null()).then(_TRAIN))


def _split_stratified(posts: pl.DataFrame, settings: SplitSettings) -> pl.DataFrame:
    """Split randomly within each class, ignoring duplicates as the papers do, except for targets."""
    shuffled = posts.sort("copy_key", "text", "target", "label", "id")[
        np.random.default_rng(0).permutation(len(posts))
    ]
    quantile = ((pl.int_range(pl.len()) + 0.5) / pl.len()).over("label", IS_HUMAN_LABELLED)
    split = (
        pl.when(IS_LABELLED & (quantile < settings.test))
        .then(_TEST)
        .when(IS_LABELLED & (quantile < settings.test + settings.validation))
        .then(_VALIDATION)
    )
    return shuffled.with_columns(split=split.otherwise(_TRAIN)).with_columns(
        split=pl.when(pl.col("target").count().over("text") > 0)
        .then(_SPLIT.first().over("text"))
        .otherwise(_SPLIT)
    )
