"""Text features that a history stores in place of the text, for change, duplicate and flood detection.

The hashes are stored, so they must never change. Polars' own hashes are not stable across releases.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from moodvane.posts.term_matching import normalize_for_matching

_GAP_COUNT = 5
SIGNATURE_COLUMNS = [f"signature_{index}" for index in range(_GAP_COUNT + 1)]
MIN_TEMPLATE_WORD_COUNT = 4
"""A text of fewer words is a common phrase, which people write independently of each other."""
FINGERPRINT_SCHEMA = pl.Schema(
    {
        "text_hash": pl.UInt64(),
        "word_count": pl.UInt32(),
        "is_repost": pl.Boolean(),
        "is_truncated": pl.Boolean(),
        **dict.fromkeys(SIGNATURE_COLUMNS, pl.UInt32()),
    }
)

_REPOST_PATTERN = r'(?i)^\W*rt\b\s*[@:]|^\s*[“"]@\w+:'
_QUOTATION_PATTERN = r'(?s)(\S)\s*\bRT\s*@.*|[“"]@\w+:[^”"]*'
_TRUNCATION_PATTERN = r"(…|\.\.\.)\s*(\S*/\S*)?\s*$"


def compute_fingerprints(texts: pl.Series, normalized_texts: pl.Series) -> pl.DataFrame:
    """Compute the columns of `FINGERPRINT_SCHEMA`. Tags, handles, links, numbers and emoji are not words."""
    # People who comment on the same post do not share a template, so the quotation is ignored.
    quoting_rows = texts.str.contains(_QUOTATION_PATTERN).arg_true()
    comments = texts.gather(quoting_rows).str.replace(_QUOTATION_PATTERN, "$1")
    normalized_texts = normalized_texts.clone().scatter(quoting_rows, normalize_for_matching(comments))
    tokens = normalized_texts.str.split(" ").to_frame("token").with_row_index("row").explode("token")
    words = tokens.filter(pl.col("token").str.contains(r"^\p{L}[\p{L}\p{M}]*$"), pl.col("token") != "rt")
    word_counts = np.bincount(words["row"].to_numpy(), minlength=len(texts))
    signatures = _compute_signatures(hash_strings(words["token"]), word_counts)
    columns = {
        "text_hash": hash_strings(texts),
        "word_count": word_counts,
        "is_repost": texts.str.contains(_REPOST_PATTERN),
        "is_truncated": texts.str.contains(_TRUNCATION_PATTERN),
        **dict(zip(SIGNATURE_COLUMNS, signatures, strict=True)),
    }
    return pl.DataFrame(columns).cast(FINGERPRINT_SCHEMA)


def _compute_signatures(word_hashes: NDArray[np.uint64], word_counts: NDArray[np.intp]) -> NDArray[np.uint32]:
    """Hash each text's words without a third of them, for five positions of that gap and for both ends.

    Two instances of a template share the signatures whose gap covers the words in which they differ.
    """
    prefix_sums = _compute_prefix_sums(word_hashes)
    ends = word_counts.cumsum()
    starts = ends - word_counts
    gap_lengths = (word_counts - MIN_TEMPLATE_WORD_COUNT).clip(0, (word_counts + 1) // 3)
    gap_starts = starts + np.linspace(0, word_counts - gap_lengths, _GAP_COUNT).round().astype(int)
    gap_sums = prefix_sums[gap_starts + gap_lengths] - prefix_sums[gap_starts]
    center_sums = prefix_sums[ends - (gap_lengths + 1) // 2] - prefix_sums[starts + gap_lengths // 2]
    return np.vstack([prefix_sums[ends] - prefix_sums[starts] - gap_sums, center_sums]).astype(np.uint32)


def hash_strings(strings: pl.Series) -> NDArray[np.uint64]:
    """Compute a 64-bit multilinear hash of each string's UTF-8 bytes."""
    lengths = strings.str.len_bytes().to_numpy().astype(np.intp)
    ends = lengths.cumsum()
    data = np.frombuffer(strings.str.join("").item().encode(), np.uint8)
    multipliers = _mix_bits(np.arange(1, lengths.max(initial=0) + 1, dtype=np.uint64))
    offsets = np.arange(len(data)) - np.repeat(ends - lengths, lengths)
    prefix_sums = _compute_prefix_sums(multipliers[offsets] * data)
    return _mix_bits(prefix_sums[ends] - prefix_sums[ends - lengths])


def _compute_prefix_sums(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.concatenate([np.zeros(1, np.uint64), values.cumsum()])


def _mix_bits(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply the finalizer of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
