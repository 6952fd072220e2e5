"""TF-IDF features of word and character n-grams, for the linear model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from moodvane.settings.choices import Language
from moodvane.settings.text import RecipeName
from moodvane.text.featurizers.base import Batch, Featurizer
from moodvane.text.support import Coverage
from moodvane.text.tokenization.recipes import get_tokenizer

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_MAX_FEATURES_PER_BLOCK = 200_000
_BATCH_SIZE = 5_000


@dataclass(frozen=True)
class EncodedNgrams:
    """A matrix in compressed sparse row (CSR) format, with one row per post."""

    ids: NDArray[np.int32]
    weights: NDArray[np.float32]
    lengths: NDArray[np.integer]

    @cached_property
    def offsets(self) -> NDArray[np.integer]:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def truncated(self) -> NDArray[np.bool_]:
        return np.zeros(len(self.lengths), dtype=bool)

    def get_batch(self, row_indices: NDArray[np.integer]) -> Batch:
        """Return the feature ids and weights of the posts at `row_indices`, right-padded with zeros."""
        lengths = self.lengths[row_indices]
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        indices = _concatenate_ranges(self.offsets[row_indices], lengths)
        ids, weights = np.zeros(mask.shape, np.int32), np.zeros(mask.shape, np.float32)
        ids[mask], weights[mask] = self.ids[indices], self.weights[indices]
        return {"ids": ids, "weights": weights}


class NgramFeaturizer(Featurizer):
    """TF-IDF over word and character n-grams.

    Feature ids enumerate `words`, then `characters`. The two blocks are L2-normalized separately.
    """

    kind: Literal["ngrams"] = "ngrams"
    words: list[str]
    """Word unigrams and space-separated bigrams."""
    characters: list[str]
    """Character 2-grams to 5-grams of space-padded tokens."""
    idf: list[float]
    unknown_idf: float = Field(0.0, exclude_if=lambda value: not value)
    """The IDF with which unknown n-grams count towards their block's norm, so that the few known n-grams of
    an unfamiliar text get small weights. It is 0 in format 1."""

    @classmethod
    def fit(cls, texts: Sequence[str], recipe: RecipeName, language: Language) -> Self:
        """Select the most frequent n-grams of `texts` and compute their smoothed IDF."""
        token_counts: Counter[str] = Counter()
        word_counts: Counter[str] = Counter()
        character_counts: Counter[str] = Counter()
        for tokens in map(get_tokenizer(recipe, language), texts):
            token_counts.update(tokens)
            word_counts.update(_extract_word_ngrams(tokens))
        for token, count in token_counts.items():
            for ngram in _extract_character_ngrams(token):
                character_counts[ngram] += count
        word_ngrams = [
            ngram
            for ngram, count in word_counts.most_common(_MAX_FEATURES_PER_BLOCK)
            if count > 1 or ngram in token_counts
        ]
        character_ngrams = [
            ngram for ngram, count in character_counts.most_common(_MAX_FEATURES_PER_BLOCK) if count > 1
        ]
        feature_count = len(word_ngrams) + len(character_ngrams)
        fields = {
            "recipe": recipe,
            "language": language,
            "words": word_ngrams,
            "characters": character_ngrams,
        }
        document_frequencies = np.bincount(
            cls.model_validate(fields | {"idf": [1] * feature_count}).encode(texts).ids,
            minlength=feature_count,
        )
        idf = np.log((1 + len(texts)) / (1 + document_frequencies)) + 1
        unknown_idf = round(float(idf.max(initial=0)), 3)
        return cls.model_validate(fields | {"idf": idf.round(3).tolist(), "unknown_idf": unknown_idf})

    def encode(self, texts: Sequence[str]) -> EncodedNgrams:
        """Compute the sublinear TF-IDF features of `texts`."""
        batches = [
            self._encode_batch(texts[start : start + _BATCH_SIZE])
            for start in range(0, len(texts) or 1, _BATCH_SIZE)
        ]
        return EncodedNgrams(*map(np.concatenate, zip(*batches, strict=True)))

    def encode_sparse(self, texts: Sequence[str]) -> csr_matrix:
        """Encode `texts` as a SciPy CSR matrix, for scikit-learn."""
        from scipy.sparse import csr_matrix  # Imported lazily, to keep inference start-up fast.

        encoded, shape = self.encode(texts), (len(texts), max(1, len(self.idf)))
        return csr_matrix((encoded.weights, encoded.ids, encoded.offsets), shape, dtype=np.float64)

    def count_words(self, texts: Sequence[str]) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Count the tokens of each text, and those among them that are out of vocabulary."""
        posts, vocabulary = list(map(get_tokenizer(self.recipe, self.language), texts)), self._word_ids
        unknown_counts = [sum(token not in vocabulary for token in post) for post in posts]
        return np.array([len(post) for post in posts], dtype=int), np.array(unknown_counts, dtype=int)

    def get_coverage(self, word: str) -> Coverage:
        """Look up the token of `word`. Coverage is partial if most of its character 5-grams are known."""
        tokens = get_tokenizer(self.recipe, self.language)(word)
        if not tokens:
            return Coverage.UNKNOWN
        if tokens[0] in self._word_ids:
            return Coverage.KNOWN
        ngrams = _extract_character_ngrams(tokens[0], min_size=5)
        known_count = sum(map(self._character_ids.__contains__, ngrams))
        return Coverage.PARTIAL if 2 * known_count > len(ngrams) else Coverage.UNKNOWN

    def _encode_batch(
        self, texts: Sequence[str]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.intp]]:
        posts = list(map(get_tokenizer(self.recipe, self.language), texts))
        token_counts = np.array([len(post) for post in posts], dtype=np.intp)
        token_rows = np.repeat(np.arange(len(posts)), token_counts)

        # Extract the character n-grams of each distinct token only once.
        token_to_index: dict[str, int] = {}
        token_indices = np.array(
            [token_to_index.setdefault(token, len(token_to_index)) for post in posts for token in post],
            np.intp,
        )
        get_character_id = self._character_ids.get
        ngram_ids = [
            [ngram_id for ngram_id in map(get_character_id, _extract_character_ngrams(token)) if ngram_id]
            for token in token_to_index
        ]
        ngram_counts = np.array([len(ids) for ids in ngram_ids], dtype=np.intp)
        flat_ids = np.fromiter(chain.from_iterable(ngram_ids), np.intp, ngram_counts.sum())
        character_ids = flat_ids[
            _concatenate_ranges(
                (np.cumsum(ngram_counts) - ngram_counts)[token_indices], ngram_counts[token_indices]
            )
        ]

        get_word_id = self._word_ids.get
        word_ids = np.array(
            [get_word_id(ngram, -1) for post in posts for ngram in _extract_word_ngrams(post)], dtype=np.intp
        )
        word_rows = np.repeat(np.arange(len(posts)), np.maximum(2 * token_counts - 1, 0))

        cells, term_frequencies = np.unique(
            np.concatenate(
                [
                    (word_rows << 32 | word_ids)[word_ids >= 0],
                    np.repeat(token_rows, ngram_counts[token_indices]) << 32 | character_ids,
                ]
            ),
            return_counts=True,
        )
        row_indices, ids = cells >> 32, cells.astype(np.int32)
        weights = (1 + np.log(term_frequencies)) * self._idf[ids]
        block_indices = 2 * row_indices + (ids >= len(self.words))
        squared_norms = np.bincount(block_indices, weights**2, 2 * len(posts)).astype(np.float64)
        unknown_ngram_counts = _count_character_ngrams(token_to_index) - ngram_counts
        squared_norms[0::2] += self.unknown_idf**2 * np.bincount(word_rows, word_ids < 0, len(posts))
        squared_norms[1::2] += self.unknown_idf**2 * np.bincount(
            token_rows, unknown_ngram_counts[token_indices], len(posts)
        )
        weights /= np.sqrt(squared_norms)[block_indices]
        return ids, weights.astype(np.float32), np.bincount(row_indices, minlength=len(posts))

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {ngram: index for index, ngram in enumerate(self.words)}

    @cached_property
    def _character_ids(self) -> dict[str, int]:
        return {ngram: index for index, ngram in enumerate(self.characters, start=len(self.words))}

    @cached_property
    def _idf(self) -> NDArray[np.float64]:
        return np.array(self.idf)


def _extract_word_ngrams(tokens: list[str]) -> Iterator[str]:
    return chain(tokens, map(" ".join, pairwise(tokens)))


def _extract_character_ngrams(token: str, min_size: int = 2) -> list[str]:
    padded_token = f" {token} "
    return [
        padded_token[start : start + size]
        for size in range(min_size, 6)
        for start in range(len(padded_token) - size + 1)
    ]


def _count_character_ngrams(tokens: Iterable[str]) -> NDArray[np.intp]:
    padded_lengths = np.fromiter(map(len, tokens), np.intp) + 2
    return np.maximum(padded_lengths[:, None] - np.arange(2, 6) + 1, 0).sum(axis=1)


def _concatenate_ranges(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.integer]:
    """Concatenate `range(start, start + length)` for each pair of `starts` and `lengths`."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
