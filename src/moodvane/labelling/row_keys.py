"""The keys that match the rows of an annotation sheet to their posts.

Post ids are unsuitable: spreadsheets round long numbers, and row numbers change when a file is edited.
"""

import polars as pl

from moodvane.posts.schema import compute_short_hash

NEW_PREFIX, RECHECK_PREFIX = "p", "r"
"""The key prefixes, which also prevent a spreadsheet from parsing a key as a number."""


def get_annotation_round(key: pl.Expr) -> pl.Expr:
    """Return 0 for a first annotation, 1 for a recheck, and 2 for an adjudication, which has no key.

    Only a post's highest round counts, so a correction replaces the earlier label instead of tying with it.
    """
    return key.str.starts_with(RECHECK_PREFIX).cast(pl.Int8).fill_null(2)


def compute_fingerprints(posts: pl.DataFrame) -> pl.Series:
    """Hash each post's id, text and target. A key is a prefix followed by this fingerprint."""
    contents = posts.select(
        pl.concat_str("id", "text", "target", separator="\n", ignore_nulls=True)
    ).to_series()
    return pl.Series("fingerprint", [compute_short_hash(content) for content in contents], pl.String)
