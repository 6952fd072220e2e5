"""Aggregation of scored posts into one index row per asset and interval."""

from datetime import time, timedelta

import polars as pl

from moodvane.indicator.fingerprints import MIN_TEMPLATE_WORD_COUNT
from moodvane.posts.duplicates import compute_duplicate_groups
from moodvane.posts.schema import TIMESTAMP_DTYPE
from moodvane.settings.choices import Interval
from moodvane.settings.indicator import IndicatorSettings

INTERVAL_DURATIONS: dict[Interval, timedelta] = {
    "1h": timedelta(hours=1),
    "2h": timedelta(hours=2),
    "4h": timedelta(hours=4),
    "6h": timedelta(hours=6),
    "1d": timedelta(days=1),
    "2d": timedelta(days=2),
    "1w": timedelta(weeks=1),
}
INDEX_SCHEMA = pl.Schema(
    {
        "asset": pl.String(),
        "start": TIMESTAMP_DTYPE,
        "end": TIMESTAMP_DTYPE,
        "value": pl.Float64(),
        "count": pl.Int64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
        "model_version": pl.String(),
        "in_sample": pl.Boolean(),
        **dict.fromkeys(("weight", "bullish", "bearish"), pl.Float64()),
    }
)
INDEX_KEY = ("asset", "start")
DECIMALS = 6

_PERIOD_NAMES = {"h": "hour", "d": "day", "w": "week"}
_Z_SCORE_95 = 1.959964
_MIN_DATE_ONLY_COUNT = 20
"""Fewer timestamps than this may all be at midnight by coincidence."""
_MIN_MIDNIGHT_RATIO = 3
_MAX_ANONYMOUS_PHRASE_WORD_COUNT = 2


def format_duration(interval: Interval, interval_count: int = 1) -> str:
    """Format the duration of `interval_count` intervals: two intervals of `6h` are "12 hours"."""
    count = int(interval[:-1]) * interval_count
    return f"{count} {_PERIOD_NAMES[interval[-1]]}{'s' * (count > 1)}"


def detect_times_of_day(posts: pl.DataFrame) -> pl.Series:
    """Return a mask of the posts that have a time of day.

    Tools write a date as midnight, so midnight is no time if it is far more frequent than any other.
    """
    times = posts.filter("has_time")["created_at"].dt.time()
    other_counts = times.filter(times != time.min).unique_counts()
    threshold = max(_MIN_DATE_ONLY_COUNT, _MIN_MIDNIGHT_RATIO * other_counts.to_numpy().max(initial=0))
    if (times == time.min).sum() < threshold:
        return posts["has_time"]
    return posts["has_time"] & (posts["created_at"].dt.time() != time.min)


def select_resolved_posts(posts: pl.DataFrame, interval: Interval) -> pl.DataFrame:
    """Select the posts whose timestamp resolves `interval`. A date alone resolves a day or longer."""
    return posts if INTERVAL_DURATIONS[interval].days else posts.filter("has_time")


def bucket_posts(posts: pl.DataFrame, interval: Interval, settings: IndicatorSettings) -> pl.DataFrame:
    """Add the `start` of each post's interval, and drop duplicates within it if `count_copies_once` is set.

    `posts` must be sorted by time. Weeks start on Monday; other intervals are aligned to the Unix epoch.
    """
    posts = select_resolved_posts(posts, interval)
    posts = posts.with_columns(start=pl.col("created_at").dt.truncate(interval))
    return posts.filter(~_detect_duplicates(posts)) if settings.count_copies_once else posts


def _detect_duplicates(posts: pl.DataFrame) -> pl.Series:
    """Return a mask of the bucketed posts that repeat another post of their interval."""
    author, word_count = pl.col("author"), pl.col("word_count")
    is_phrase = (
        pl.when(author.is_null())
        .then(word_count <= _MAX_ANONYMOUS_PHRASE_WORD_COUNT)
        .otherwise(word_count < MIN_TEMPLATE_WORD_COUNT)
    )
    # Format 1 entries have null fingerprints, and keep that format's rule: an equal prefix is a duplicate.
    candidates = posts.select(
        "author",
        row=pl.int_range(pl.len()),
        prefix=pl.struct(*INDEX_KEY, compute_duplicate_groups(pl.col("copy_key"))).hash(),
        text=pl.struct(*INDEX_KEY, "copy_key").hash(),
        is_independent=(is_phrase & ~pl.col("is_repost")).fill_null(False),
        is_truncated=pl.col("is_truncated").fill_null(True),
    ).filter(pl.col("prefix").is_duplicated())
    is_duplicate = (
        pl.when("is_independent")
        .then(author.is_not_null() & ~pl.struct("text", "author").is_first_distinct())
        .when("is_truncated")
        .then(~pl.col("prefix").is_first_distinct())
        .otherwise(~pl.col("text").is_first_distinct())
    )
    # An original takes precedence over its reposts and truncations, even if they have earlier timestamps.
    ranked = candidates.sort("is_independent", "is_truncated", descending=[True, False], maintain_order=True)
    return pl.repeat(False, len(posts), eager=True).scatter(ranked.filter(is_duplicate)["row"], True)


def count_capped_posts(posts: pl.DataFrame, author_cap: int) -> int:
    """Count the bucketed posts whose weight is below 1 because their author exceeds `author_cap`."""
    post_counts = posts.drop_nulls("author").group_by(*INDEX_KEY, "author").len()["len"]
    return int(post_counts.filter(post_counts > author_cap).sum())


def aggregate_scores(posts: pl.DataFrame, interval: Interval, author_cap: int) -> pl.DataFrame:
    """Compute the weighted mean score of bucketed posts, with a cluster-robust 95% confidence interval.

    One author's posts are not independent, so each author is a cluster, as is each post without an author.
    The variance includes a pseudo-observation at -1 and at +1, so that a small unanimous sample does not
    get a narrow confidence interval.
    """
    score, weight = pl.col("score"), pl.col("weight")
    # A format 1 entry has no `polarity`. NaN propagates, so that no fraction describes only some posts.
    posts = posts.with_columns(
        (pl.col("polarity") == sign).cast(pl.Float64).fill_null(float("nan")).alias(name)
        for name, sign in (("bullish", 1), ("bearish", -1))
    )
    fractions, measures = pl.col("bullish", "bearish"), pl.col("score", "bullish", "bearish")
    anonymous_posts = posts.filter(pl.col("author").is_null()).select(
        *INDEX_KEY, measures, weight=pl.lit(1.0)
    )
    author_clusters = (
        posts.drop_nulls("author")
        .group_by(*INDEX_KEY, "author")
        .agg(measures.mean(), weight=pl.len().clip(upper_bound=author_cap).cast(pl.Float64))
        .drop("author")
    )
    # The sums of w², w²x and w²x², where w is a cluster's weight and x its mean score.
    moments = (
        pl.concat([anonymous_posts, author_clusters])
        .group_by(INDEX_KEY)
        .agg(
            (fractions * weight).sum() / weight.sum(),
            total_weight=weight.sum(),
            value=(weight * score).sum() / weight.sum(),
            w2=(weight**2).sum(),
            w2x=(weight**2 * score).sum(),
            w2x2=((weight * score) ** 2).sum(),
        )
    )
    value, total_weight, w2, w2x, w2x2 = map(pl.col, ("value", "total_weight", "w2", "w2x", "w2x2"))
    sum_of_squares = w2x2 - 2 * value * w2x + value**2 * w2 + (1 - value) ** 2 + (1 + value) ** 2
    margin = _Z_SCORE_95 * (sum_of_squares / (total_weight**2 - w2)).sqrt()
    metadata = posts.group_by(INDEX_KEY).agg(
        count=pl.len().cast(pl.Int64),
        model_version=pl.col("model_version").unique(maintain_order=True),
        cutoff=pl.col("cutoff").max(),
    )
    return (
        moments.join(metadata, on=INDEX_KEY)
        .with_columns(
            pl.col("model_version").list.join("+"),
            fractions.fill_nan(None).round(DECIMALS),
            weight=total_weight,
            end=pl.col("start") + INTERVAL_DURATIONS[interval],
            value=value.round(DECIMALS),
            low=(value - margin).clip(-1, 1).round(DECIMALS),
            high=(value + margin).clip(-1, 1).round(DECIMALS),
            in_sample=(pl.col("start") <= pl.col("cutoff")).fill_null(False),
        )
        .select(*INDEX_SCHEMA)
        .sort(INDEX_KEY)
    )
