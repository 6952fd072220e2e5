"""Detection of floods: many variants of one template, whichever accounts post them."""

import polars as pl

from moodvane.indicator.fingerprints import MIN_TEMPLATE_WORD_COUNT, SIGNATURE_COLUMNS

_IS_PHRASE = pl.col("word_count") < MIN_TEMPLATE_WORD_COUNT
_WINDOW = "7d"
_MIN_VARIANT_COUNT = 10
_MIN_POST_FRACTION = 0.01
"""Of the asset's posts on that day. In a large stream, people repeat a sentence by coincidence."""
_MIN_PHRASE_VARIANT_COUNT = 50
_MIN_PHRASE_VARIANT_FRACTION = 0.8
"""People who write the same short phrase often write it identically, whereas a generator never does."""


def detect_floods(posts: pl.DataFrame) -> pl.Series:
    """Return a mask of the `posts` that repeat a flooded template. `posts` must be sorted by time.

    A day's result depends only on that day and earlier ones. The first post of a flood is not marked.
    """
    # Duplicates of a phrase all count, so a different handle or link makes a variant of it.
    variant = pl.when(_IS_PHRASE).then("text_hash").otherwise("copy_key")
    candidates = (
        posts.with_row_index("row")
        .select(
            "row",
            "asset",
            "word_count",
            *SIGNATURE_COLUMNS,
            variant=variant,
            day=pl.col("created_at").dt.date(),
        )
        .with_columns(daily_count=pl.len().over("asset", "day"))
        .filter(pl.col("word_count") > 0)
    )
    rows = pl.concat(_find_flood_rows(candidates, column) for column in SIGNATURE_COLUMNS)
    return pl.repeat(False, len(posts), eager=True).scatter(rows, True)


def _find_flood_rows(posts: pl.DataFrame, signature_column: str) -> pl.Series:
    template = pl.struct("asset", signature_column).hash()
    posts = posts.with_columns(template=template).filter(pl.len().over("template") >= _MIN_VARIANT_COUNT)
    rolling_counts = (
        pl.col(name).rolling_sum_by("day", _WINDOW).over("template")
        for name in ("new_variant_count", "post_count")
    )
    flooded_days = (
        posts.with_columns(is_new_variant=pl.struct("template", "variant").is_first_distinct())
        .group_by("template", "day", maintain_order=True)
        .agg(
            pl.col("daily_count", "word_count").max(),
            variant_count=pl.col("variant").n_unique(),
            new_variant_count=pl.col("is_new_variant").sum(),
            post_count=pl.len(),
        )
        .filter(
            pl.col("post_count") >= _MIN_POST_FRACTION * pl.col("daily_count"),
            _has_many_variants(pl.col("variant_count"), pl.col("post_count"))
            | _has_many_variants(*rolling_counts),
        )
    )
    repeats = posts.filter(~pl.col("template").is_first_distinct())
    return repeats.join(flooded_days, on=["template", "day"], how="semi")["row"]


def _has_many_variants(variant_count: pl.Expr, post_count: pl.Expr) -> pl.Expr:
    min_phrase_count = (_MIN_PHRASE_VARIANT_FRACTION * post_count).clip(lower_bound=_MIN_PHRASE_VARIANT_COUNT)
    return variant_count >= pl.when(_IS_PHRASE).then(min_phrase_count).otherwise(_MIN_VARIANT_COUNT)
