"""The tokens of the training split, counted and encoded as vocabulary indices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from moodvane.text.featurizers.ragged import Ragged
from moodvane.text.featurizers.vocabulary import PREFIX_LENGTH, PREFIX_MARKER
from moodvane.utils.logging import log_progress


@dataclass(frozen=True)
class Corpus:
    """A vocabulary with its frequencies, and the posts encoded in it."""

    words: list[str]
    """By descending frequency; ties in alphabetical order."""
    counts: NDArray[np.integer]
    posts: Ragged
    """Each post's indices into `words`. Rare words are omitted."""

    @classmethod
    def from_tokens(
        cls, tokens: pl.Series, min_count: int, max_words: int, merge_prefixes: bool = False
    ) -> Corpus:
        """Count and encode `tokens`. With `merge_prefixes`, rare words with one prefix share an entry."""
        flat_tokens = tokens.filter(tokens.list.len() > 0).explode().rename("word")
        token_counts = flat_tokens.value_counts().with_columns(token="word")
        vocabulary = _select_most_frequent(token_counts, min_count, max_words)
        if merge_prefixes:
            word = pl.col("word")
            is_rare = ~word.is_in(vocabulary["word"].implode()) & (word.str.len_chars() >= PREFIX_LENGTH)
            prefix = word.str.head(PREFIX_LENGTH) + PREFIX_MARKER
            token_counts = token_counts.with_columns(word=pl.when(is_rare).then(prefix).otherwise(word))
            vocabulary = _select_most_frequent(token_counts, min_count, max_words)
        token_indices = token_counts.join(vocabulary.with_row_index("index"), on="word")
        ids = flat_tokens.replace_strict(
            token_indices["token"], token_indices["index"], default=None, return_dtype=pl.Int32
        )
        post_indices = np.repeat(np.arange(len(tokens), dtype=np.int32), tokens.list.len().to_numpy())
        lengths = np.bincount(post_indices[ids.is_not_null().to_numpy()], minlength=len(tokens))
        posts = Ragged.from_flat(ids.drop_nulls().to_numpy(), lengths)
        return cls(vocabulary["word"].to_list(), vocabulary["count"].to_numpy(), posts)

    def __iter__(self) -> Iterator[list[str]]:
        """Yield each post as words, on every pass of gensim, without storing a string per token."""
        words = np.array(self.words, dtype=object)
        spans = zip(self.posts.starts.tolist(), self.posts.lengths.tolist(), strict=True)
        for index, (start, length) in enumerate(spans):
            if index % 1000 == 0:
                log_progress(f"word vectors: {index / len(self.posts.starts):.0%} of the current epoch")
            yield words[self.posts.values[start : start + length]].tolist()


def _select_most_frequent(token_counts: pl.DataFrame, min_count: int, max_words: int) -> pl.DataFrame:
    totals = token_counts.group_by("word").agg(pl.col("count").sum()).filter(pl.col("count") >= min_count)
    return totals.sort("count", "word", descending=[True, False]).head(max_words)
