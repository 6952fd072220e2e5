"""The target of each pair of a post and an asset: the spellings with which the text mentions the asset."""

from collections.abc import Mapping

import polars as pl

from moodvane.indicator.assets import DECLARED_ASSET_PATTERN, normalize_tickers
from moodvane.posts.targets import find_mentions
from moodvane.posts.term_matching import find_spellings
from moodvane.settings.indicator import AssetTerms


def resolve_declared_assets(posts: pl.DataFrame) -> pl.Series:
    """Return the `asset` column, with the `target` of each post that has one and does not name one asset."""
    target_names = pl.col("target").str.extract_all(r"[^,;|$#@\s]+").list.join(" ")
    has_one_asset = pl.col("asset").str.count_matches(DECLARED_ASSET_PATTERN).fill_null(0) == 1
    return posts.select(
        pl.when(target_names != "", ~has_one_asset).then(target_names).otherwise("asset")
    ).to_series()


def find_targets(entries: pl.DataFrame, asset_terms: Mapping[str, AssetTerms]) -> pl.Series:
    """Return the sorted spellings towards which each of `entries` is scored. None stands for the whole text.

    `entries` has the post's `text` and `target`, and the columns of `AssetMatcher.assign_assets`.
    """
    target = pl.col("target")
    candidates = (
        entries.with_row_index("index")
        .filter(target.is_not_null() | (pl.col("asset_count") > 1))
        .with_columns(is_asset=target.is_null() | (normalize_tickers(target, asset_terms) == pl.col("asset")))
        .select("index", "text", "target", "is_asset", "asset", "patterns", "is_declared")
    )
    targets: list[list[str] | None] = [None] * len(entries)
    for index, text, name, is_asset, *asset_columns in candidates.iter_rows():
        spellings = _find_name_spellings(text, name) if name else set()
        if is_asset:
            spellings |= _find_asset_spellings(text, *asset_columns)
        targets[index] = sorted(spellings) or None
    return pl.Series(targets, dtype=pl.List(pl.String))


def _find_asset_spellings(text: str, asset: str, patterns: list[str], is_declared: bool) -> set[str]:
    """Find the terms that matched `asset`, and its ticker as a hashtag or in upper case."""
    spellings = {spelling for pattern in patterns for spelling in find_spellings(text, pattern)}
    # Tickers such as $LOW and $T are also words, or parts of contractions.
    is_name = is_declared and not spellings
    return spellings | {
        spelling
        for spelling in _find_name_spellings(text, asset)
        if spelling[0] in "$#@" or (len(spelling) > 1 and (is_name or spelling.isupper()))
    }


def _find_name_spellings(text: str, name: str) -> set[str]:
    return {text[start:end] for start, end in find_mentions(text, name)}
