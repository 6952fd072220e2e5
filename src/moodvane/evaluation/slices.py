"""The quality of one bundle on the test split, overall and by asset, month and length."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.special import ndtri

from moodvane.evaluation.bootstrap import BootstrapSample, get_duplicate_groups
from moodvane.evaluation.metrics import FloatArray, round_metric
from moodvane.evaluation.significance import ALPHA, compute_intervals
from moodvane.posts.schema import TIMESTAMP_DTYPE

MIN_SLICE_SIZE = 30
"""The number of distinct posts below which a slice has no metrics."""
_SLICE_METRICS = ("macro_f1", "accuracy")
_MAX_ASSET_COUNT, _MAX_MONTH_COUNT = 12, 24
_MIN_NAMED_ASSET_SIZE = 5
"""A rarer asset is not named: a target is part of a post, and slices are stored where purge cannot reach."""
_LENGTH_RANGES = {"up to 50": (0, 50), "51–100": (51, 100), "101–200": (101, 200), "over 200": (201, np.inf)}


class SliceScores(BaseModel):
    """The metrics of a subset of the test posts, with 95% intervals. Both are empty if it is too small."""

    name: str
    post_count: int
    metrics: dict[str, float | None] = {}
    intervals: dict[str, tuple[float, float]] = {}


class BundleScores(BaseModel):
    """The test scores of a single bundle, whereas a leaderboard entry has the means over its repeats."""

    overall: SliceScores
    slices: dict[str, list[SliceScores]]
    """The slices by `asset`, `month` and `length`. A list is empty if no post has that attribute."""


def score_slices(test: BootstrapSample, probabilities: FloatArray, assets: pl.DataFrame) -> BundleScores:
    """Score `probabilities` on each slice of `test`. `assets` has pairs of a post's `row` and `asset`."""

    def score_slice(name: str, mask: pl.Series) -> SliceScores:
        sample = BootstrapSample(test.posts.filter(mask), test.labels)
        if get_duplicate_groups(sample.posts).n_unique() < MIN_SLICE_SIZE:
            return SliceScores(name=name, post_count=sample.posts.height)
        estimates = sample.resample_metrics(probabilities[mask.to_numpy()])
        return _summarize_estimates(name, sample, {metric: estimates[metric] for metric in _SLICE_METRICS})

    lengths = test.posts["text"].str.len_chars()
    masks = {
        "asset": _slice_by_asset(assets, test.posts.height),
        "month": _slice_by_month(test.posts["created_at"]),
        "length": {
            f"{name} characters": (lengths >= low) & (lengths <= high)
            for name, (low, high) in _LENGTH_RANGES.items()
        },
    }
    return BundleScores(
        overall=_summarize_estimates("all", test, test.resample_metrics(probabilities)),
        slices={
            attribute: [score_slice(name, mask) for name, mask in named_masks.items() if mask.any()]
            for attribute, named_masks in masks.items()
        },
    )


def _summarize_estimates(
    name: str, sample: BootstrapSample, estimates: Mapping[str, FloatArray]
) -> SliceScores:
    metrics = {metric: round_metric(values[0]) for metric, values in estimates.items()}
    intervals = compute_intervals({metric: values[None] for metric, values in estimates.items()})
    if metrics["accuracy"] in (0, 1):  # All resamples are equal, so use the binomial Wilson interval.
        z_squared = ndtri(1 - ALPHA / 2) ** 2
        width = round(z_squared / (get_duplicate_groups(sample.posts).n_unique() + z_squared), 6)
        intervals["accuracy"] = (round(1 - width, 6), 1.0) if metrics["accuracy"] else (0.0, width)
    return SliceScores(name=name, post_count=sample.posts.height, metrics=metrics, intervals=intervals)


def _slice_by_asset(assets: pl.DataFrame, post_count: int) -> dict[str, pl.Series]:
    """Mask the posts of each frequent asset. A post about several assets is in several slices."""
    if assets.is_empty():
        return {}
    counts = assets.group_by("asset").len().sort("len", "asset", descending=[True, False])
    names = counts.filter(pl.col("len") >= _MIN_NAMED_ASSET_SIZE)["asset"][:_MAX_ASSET_COUNT].to_list()

    def mask_rows(pairs: pl.DataFrame) -> pl.Series:
        return pl.Series(np.isin(np.arange(post_count), pairs["row"].to_numpy()))

    return {name: mask_rows(assets.filter(pl.col("asset") == name)) for name in names} | {
        "other assets": mask_rows(assets.filter(~pl.col("asset").is_in(names))),
        "no asset": ~mask_rows(assets),
    }


def _slice_by_month(timestamps: pl.Series) -> dict[str, pl.Series]:
    months = timestamps.cast(TIMESTAMP_DTYPE).dt.strftime("%Y-%m")
    if not (names := months.drop_nulls().unique().sort().to_list()[-_MAX_MONTH_COUNT:]):
        return {}
    return {
        f"before {names[0]}": (months < names[0]).fill_null(False),
        **{name: months.eq_missing(name) for name in names},
        "no date": months.is_null(),
    }
