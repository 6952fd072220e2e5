"""GloVe (Pennington, Socher & Manning 2014): weighted least squares on log co-occurrence counts."""

import numpy as np
from scipy import sparse

from moodvane.embeddings.corpus import Corpus
from moodvane.embeddings.matrix import Vectors
from moodvane.utils.logging import log_progress

WINDOW = 5
_X_MAX, _ALPHA = 10.0, 0.75
_LEARNING_RATE = 0.5
_BATCH_SIZE = 50_000
_PAIR_BUDGET = 4_000_000
_MIN_EPOCHS, _MAX_EPOCHS = 3, 25
_CACHE_BLOCK_SIZE = 256


def count_cooccurrences(corpus: Corpus) -> sparse.csr_array:
    """Count co-occurrences within `WINDOW` tokens in a post. A pair at distance d counts 1/d."""
    ids, size = corpus.posts.values, len(corpus.words)
    post_indices = np.repeat(np.arange(len(corpus.posts.lengths), dtype=np.int32), corpus.posts.lengths)
    counts = sparse.csr_array((size, size), dtype=np.float32)
    for distance in range(1, WINDOW + 1):
        is_same_post = post_indices[distance:] == post_indices[:-distance]
        pairs = ids[:-distance][is_same_post], ids[distance:][is_same_post]
        counts += sparse.csr_array((np.full(len(pairs[0]), 1 / distance, np.float32), pairs), (size, size))
    return counts + counts.T


def train_glove(corpus: Corpus, dimensions: int, seed: int) -> Vectors:
    """Train GloVe with AdaGrad on large random batches of pairs, using sparse products for the gradients."""
    rng = np.random.default_rng(seed)
    counts = count_cooccurrences(corpus).tocoo()
    targets = np.log(counts.data)
    weights = np.minimum(counts.data / _X_MAX, 1) ** _ALPHA
    words, contexts = (_Factor(len(corpus.words), dimensions, rng) for _ in range(2))
    epochs = np.clip(_PAIR_BUDGET // max(counts.nnz, 1), _MIN_EPOCHS, _MAX_EPOCHS)
    for epoch in range(1, epochs + 1):
        for batch in np.array_split(rng.permutation(counts.nnz), 1 + counts.nnz // _BATCH_SIZE):
            log_progress(f"GloVe: epoch {epoch} of {epochs}")
            batch.sort()
            rows, columns = counts.row[batch], counts.col[batch]
            predictions = _compute_dot_products(words.vectors, contexts.vectors, rows, columns)
            predictions += words.biases[rows] + contexts.biases[columns]
            errors = sparse.csr_array(
                (weights[batch] * (predictions - targets[batch]), (rows, columns)), counts.shape
            )
            words.apply_gradients(errors, contexts.vectors)
            contexts.apply_gradients(errors.T.tocsr(), words.vectors)
    return words.vectors + contexts.vectors


class _Factor:
    """The word or context factor of the model, with one AdaGrad accumulator per vector."""

    def __init__(self, size: int, dimensions: int, rng: np.random.Generator) -> None:
        self.vectors = (rng.random((size, dimensions), np.float32) - 0.5) * dimensions**-0.5
        self.biases = np.zeros(size, np.float32)
        self._vector_accumulator, self._bias_accumulator = np.ones((2, size), np.float32)

    def apply_gradients(self, errors: sparse.csr_array, other_vectors: Vectors) -> None:
        active_rows = np.diff(errors.indptr).nonzero()[0]
        gradients = errors[active_rows] @ other_vectors
        self._vector_accumulator[active_rows] += np.einsum("ij,ij->i", gradients, gradients)
        gradients *= _LEARNING_RATE / np.sqrt(self._vector_accumulator[active_rows, None])
        self.vectors[active_rows] -= gradients
        bias_gradients = errors.sum(axis=1)
        self._bias_accumulator += bias_gradients**2
        self.biases -= _LEARNING_RATE * bias_gradients / np.sqrt(self._bias_accumulator)


def _compute_dot_products(left: Vectors, right: Vectors, rows: np.ndarray, columns: np.ndarray) -> Vectors:
    dots = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), _CACHE_BLOCK_SIZE):
        block = slice(start, start + _CACHE_BLOCK_SIZE)
        np.einsum("ij,ij->i", left[rows[block]], right[columns[block]], out=dots[block])
    return dots
