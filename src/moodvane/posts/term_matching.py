"""Vectorized matching of whole words and phrases, insensitive to case and Turkish diacritics."""

import re
from functools import lru_cache

import polars as pl

LINK_TOKEN = "0link0"
"""The placeholder token that replaces every URL."""

_ASCII_REPLACEMENTS = dict(zip("ıçğöşü\u0307", [*"icgosu", ""], strict=True))
_LINK_PATTERN = r"https?://\S+|www\.\S+"


def normalize_for_matching(texts: pl.Series) -> pl.Series:
    """Convert each text to lowercase tokens, each enclosed by spaces. Tags and handles keep their prefix."""
    return (
        texts.str.to_lowercase()
        .str.replace_many(_ASCII_REPLACEMENTS)
        .str.replace_all(_LINK_PATTERN, f" {LINK_TOKEN} ")
        .str.replace_all(r"(\$[a-z]+)\.x(?-u:\b)", "$1")  # StockTwits writes $BTC.X.
        .str.extract_all(r"\$[a-z]+\.[a-c](?-u:\b)|[#@$]\w+|\w+(?:\$\w*)?")
        .list.join(" ")
        .to_frame("text")
        .select(pl.format(" {} ", "text"))
        .to_series()
    )


def expand_patterns(terms: pl.DataFrame) -> pl.DataFrame:
    """Expand each `term` to one row per literal `pattern`. A plain word also matches as a tag."""
    patterns = [
        [f" {prefix}{term[1:]}" for prefix in (("",) if term[1] in "#$@" else ("", "#", "$"))]
        for term in normalize_for_matching(terms["term"])
    ]
    return terms.with_columns(pattern=pl.Series(patterns)).explode("pattern")


def find_matches(normalized_texts: pl.Series, patterns: pl.DataFrame) -> pl.DataFrame:
    """Return the row of `patterns` for each occurrence of its `pattern`, with the text's index as `row`."""
    matches = normalized_texts.str.extract_many(patterns["pattern"].unique().to_list(), overlapping=True)
    return matches.to_frame("pattern").with_row_index("row").explode("pattern").join(patterns, on="pattern")


def find_spellings(text: str, pattern: str) -> list[str]:
    """Return the substrings of the raw `text` that `normalize_for_matching` converts to `pattern`."""
    return _compile_spelling_pattern(pattern).findall(text)


@lru_cache(maxsize=4096)
def _compile_spelling_pattern(pattern: str) -> re.Pattern[str]:
    variants = {plain: f"[{plain}{letter}]\u0307?" for letter, plain in _ASCII_REPLACEMENTS.items()}
    words = ("".join(variants.get(letter, re.escape(letter)) for letter in word) for word in pattern.split())
    boundary = "" if pattern.lstrip()[0] in "#$@" else r"(?<![\w#$@])"
    return re.compile(boundary + r"\W+".join(words) + r"(?:\.x)?(?!\w)", re.IGNORECASE)
