"""Selection of the posts that a model has not seen, and their comparison with its reference profile."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import polars.selectors as cs

from moodvane.errors import DataFormatError
from moodvane.inference.model import Model
from moodvane.monitoring.drift import DriftResult, compare_profiles
from moodvane.monitoring.profile import Profile, compute_profile
from moodvane.monitoring.unknown_words import count_unknown_words
from moodvane.posts.annotation.votes import resolve_labels
from moodvane.posts.duplicates import compute_duplicate_groups, compute_duplicate_keys
from moodvane.posts.readers.reader import ReadResult
from moodvane.posts.schema import get_target_names
from moodvane.posts.splits import compute_hash_split
from moodvane.settings.monitor import MonitorSettings
from moodvane.settings.schema import Settings


def drop_biased_labels(data: ReadResult, settings: Settings) -> pl.DataFrame:
    """Return a workspace's posts without the labels that uncertainty sampling may have requested.

    Any model has a high error rate on those posts. `label export` samples by uncertainty only in the
    training split, and at random in the other splits.
    """
    posts = resolve_labels(data, settings.annotate)
    splits = posts["split"].fill_null(
        compute_hash_split(compute_duplicate_keys(posts["text"]), settings.preprocess.split)
    )
    is_biased = (splits == "train") & posts["id"].is_in(data.votes["id"].implode())
    return posts.with_columns(posts["label"].set(is_biased, None))


def select_new_posts(posts: pl.DataFrame, model: Model, days: int | None) -> pl.DataFrame:
    """Select one post per duplicate group that `model` was not fitted on, within `days` of the latest post.

    Fitted posts would mask drift, and duplicates are not independent observations.
    """
    if posts.is_empty():
        raise DataFormatError("There are no posts to check for drift.")
    timestamp = pl.col("created_at")
    if days:
        if posts["created_at"].is_null().all():
            raise DataFormatError(f"days={days} requires timestamps, but no post has a `created_at` value.")
        # Future timestamps are ignored, so that one mistyped date cannot move the window past all posts.
        is_plausible = timestamp <= datetime.now(UTC) + timedelta(days=1)
        window_end = pl.coalesce(timestamp.filter(is_plausible).max(), timestamp.max())
        posts = posts.filter(timestamp > window_end - timedelta(days=days))
    if "label_origin" in posts.columns and not model.manifest.origin.weak_labels:
        # The reference quality is that on people's labels, so a labeller's errors would count as drift.
        posts = posts.with_columns(pl.when(pl.col("label_origin").is_null()).then("label"))
    duplicate_group = compute_duplicate_groups(pl.col("copy_key"))
    fitted_groups = pl.DataFrame({"copy_key": model.bundle.fitted_keys}).select(duplicate_group)
    return (
        posts.with_columns(copy_key=compute_duplicate_keys(posts["text"]))
        .with_columns(duplicate_group)
        .join(fitted_groups, on="copy_key", how="anti", maintain_order="left")
        .group_by("copy_key", maintain_order=True)
        .agg(
            cs.by_name("text", "author", require_all=False).first(),
            cs.by_name("label", "target", require_all=False)
            .sort_by(pl.col("label").is_not_null(), maintain_order=True)
            .last(),
        )
    )


def check_drift(posts: pl.DataFrame, model: Model, settings: MonitorSettings) -> DriftResult:
    """Compare `posts`, the result of `select_new_posts`, with the reference profile of `model`."""
    reference = Profile.model_validate(model.bundle.reference)
    if posts.is_empty():
        return DriftResult(reference, None, [])
    # The reference was computed on marked targets only if the model was trained with them.
    texts = model.apply_targets(
        posts["text"], get_target_names(posts) if model.manifest.uses_targets else None
    )
    current = compute_profile(model, texts, posts["label"].to_list(), reference)
    drift = compare_profiles(reference, current, settings.limits)
    return replace(drift, unknown_words=count_unknown_words(posts, model))
