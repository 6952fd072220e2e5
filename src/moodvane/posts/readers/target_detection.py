"""Detection of whether a column named `target` contains targets. Many datasets store labels in it."""

from collections.abc import Collection

import polars as pl

from moodvane.posts.readers.label_mapping import is_label_value
from moodvane.posts.targets import find_mentions

_SAMPLE_SIZE = 500
_MIN_MENTION_FRACTION = 0.25


def contains_targets(values: pl.Series, texts: pl.Series, label_values: Collection[str]) -> bool:
    """Return whether enough of `values` are mentioned in their `texts` and are not label values."""
    rows = pl.DataFrame({"value": values, "text": texts}).drop_nulls()
    sample = rows.gather_every(rows.height // _SAMPLE_SIZE + 1).rows()
    mention_count = sum(
        not is_label_value(value, label_values) and bool(find_mentions(text, value)) for value, text in sample
    )
    return mention_count >= max(1, _MIN_MENTION_FRACTION * len(sample))
