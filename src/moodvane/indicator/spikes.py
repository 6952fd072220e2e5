"""Outlier intervals of the index, and the posts that contribute most to them."""

import polars as pl

from moodvane.indicator.aggregation import INDEX_KEY

_POSTS_PER_SPIKE = 5


def find_spikes(index: pl.DataFrame, posts: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Rank rows by `deviation` from the asset's median, relative to the width of their confidence interval.

    Only rows with a post in `posts` are candidates. Each asset keeps its top `max_count` and its latest.
    """
    value, start = pl.col("value"), pl.col("start")
    return (
        index.with_columns(deviation=value - value.median().over("asset"))
        .join(posts, on=INDEX_KEY, how="semi")
        .with_columns(strength=pl.col("deviation").abs() / (pl.col("high") - pl.col("low")))
        .sort("strength", "start", descending=True)
        .filter(((pl.int_range(pl.len()) < max_count) | (start == start.max())).over("asset"))
    )


def select_top_posts(spikes: pl.DataFrame, posts: pl.DataFrame) -> pl.DataFrame:
    """Select the posts with the most extreme scores in each spike's direction, at most one per author."""
    contribution = pl.when(pl.col("deviation") < 0).then(-pl.col("score")).otherwise("score")
    return (
        posts.select(*INDEX_KEY, "score", "text", "author")
        .join(spikes.select(*INDEX_KEY, "deviation"), on=INDEX_KEY, maintain_order="left")
        .sort(contribution, descending=True, maintain_order=True)
        .filter(pl.col("author").is_null() | pl.struct(*INDEX_KEY, "author").is_first_distinct())
        .group_by(INDEX_KEY, maintain_order=True)
        .head(_POSTS_PER_SPIKE)
        .select(*INDEX_KEY, "score", "text")
    )
