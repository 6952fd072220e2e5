"""Duplicate detection by hashing normalized text.

Bundles store these keys and a post's split is derived from them, so they must never change.
"""

from hashlib import blake2b

import numpy as np
import polars as pl

PREFIX_BITS = 40
FULL_TEXT_BITS = 24
# Retweets are truncated to 140 characters, including handles and URLs.
_PREFIX_LENGTH = 80

_CHARACTER_REPLACEMENTS = {
    **{"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "", "&nbsp;": " "},
    **dict(zip("çğıöşü", "cgiosu", strict=True)),
    **dict.fromkeys("'‘’\u0307\u200b\ufe0f\ufeff", ""),
}
_URL_PATTERN = r"(?:https?://|\bwww\.\w|pic\.twitter\.com/)[!-~\w]*"
_HANDLE_PATTERN = r"@\w+(?:[.@-]\w+)*"
_IGNORED_PATTERN = rf'{_URL_PATTERN}|(?:\b(?:rt|via) +)?{_HANDLE_PATTERN}:?|<br ?/?>|[.,!"“”#|]'
# Only the words of a bracketed parse are hashed, because its node labels can be the sentiment labels.
_PARSE_TREE_PATTERN = r"(?s)^\s*\((?:[^\sa-z()][^\s()]*)?\s*\([^\sa-z()].*\)\s*$"
_BRACKET_PATTERN = r"\([^\s()]*|\)"


def compute_duplicate_keys(texts: pl.Series) -> pl.Series:
    """Return a 64-bit key per text that is invariant to retweet prefixes, URLs, handles and case.

    Numeric signs, emoticons and emoji are significant, because they can invert a post's sentiment.
    """
    texts = texts.cast(pl.String).fill_null("")
    if (is_parse := texts.str.contains(_PARSE_TREE_PATTERN)).any():
        texts = texts.str.replace_all(_BRACKET_PATTERN, " ").zip_with(is_parse, texts)
    normalized_texts = (
        texts.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_many(_CHARACTER_REPLACEMENTS)
        .str.replace_all(_IGNORED_PATTERN, " ")
        .str.replace_all(r"\s{2,}|[^\S ]", " ")
        .str.replace(r"^(?: ?rt\b)+", "")
        .str.strip_chars_start(" :")
        .str.strip_chars_end(" :-–—")
    )
    digests = b"".join(
        [
            _hash_text(normalized_text)
            for batch in normalized_texts.to_frame().iter_slices()
            for normalized_text in batch.to_series()
        ]
    )
    return pl.Series("copy_key", np.frombuffer(digests, ">u8").astype(np.uint64))


def compute_duplicate_groups(duplicate_keys: pl.Expr) -> pl.Expr:
    """Return the high bits of the keys, which hash the text's prefix, so that truncated retweets match."""
    return duplicate_keys // (1 << FULL_TEXT_BITS)


def _hash_text(normalized_text: str) -> bytes:
    full_digest = blake2b(normalized_text.encode(), digest_size=8).digest()
    if len(normalized_text) <= _PREFIX_LENGTH:
        return full_digest
    prefix_digest = blake2b(normalized_text[:_PREFIX_LENGTH].encode(), digest_size=8).digest()
    return prefix_digest[: PREFIX_BITS // 8] + full_digest[PREFIX_BITS // 8 :]
