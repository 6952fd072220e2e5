"""Sentiment-specific word embeddings (SSWE; Tang et al. 2014), trained to predict a trigram's class."""

import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from moodvane.embeddings.matrix import Vectors
from moodvane.embeddings.sparse_adam import SparseAdam
from moodvane.embeddings.trigrams import extract_trigrams
from moodvane.text.featurizers.base import Encoded

_DIMENSIONS, _HIDDEN_UNITS = 50, 20
_BATCH_SIZE, _LEARNING_RATE = 256, 3e-3

_cache: dict[tuple[bytes, int, int, int], Vectors] = {}
"""The latest result, keyed by a digest of the data so that the trigrams need not stay in memory."""


def get_sswe(
    posts: Encoded, targets: NDArray[np.integer], vocabulary_size: int, class_count: int, seed: int
) -> Vectors:
    """Return read-only SSWE for the training split, training them only if the data or `seed` changed.

    A network is built for every tuning trial and again for export, each time from the same data.
    """
    trigrams, trigram_targets = extract_trigrams(posts, targets)
    digest = hashlib.sha256(np.ascontiguousarray(trigrams))
    digest.update(trigram_targets)
    key = digest.digest(), vocabulary_size, class_count, seed
    if (vectors := _cache.get(key)) is None:
        vectors = train_sswe(trigrams, trigram_targets, vocabulary_size, class_count, seed)
        vectors.flags.writeable = False
        _cache.clear()
        _cache[key] = vectors
    return vectors


def train_sswe(
    trigrams: NDArray[np.integer],
    targets: NDArray[np.integer],
    vocabulary_size: int,
    class_count: int,
    seed: int,
    epochs: int = 2,
) -> Vectors:
    """Train the embeddings of a classifier of `trigrams` with one hard-tanh hidden layer."""
    rng = np.random.default_rng(seed)
    embeddings, hidden_kernel, output_kernel = (
        SparseAdam(rng.normal(0, scale, shape).astype(np.float32), _LEARNING_RATE)
        for scale, shape in (
            (0.05, (vocabulary_size, _DIMENSIONS)),
            ((3 * _DIMENSIONS) ** -0.5, (3 * _DIMENSIONS, _HIDDEN_UNITS)),
            (_HIDDEN_UNITS**-0.5, (_HIDDEN_UNITS, class_count)),
        )
    )
    log_prior = np.log(np.bincount(targets, minlength=class_count) + 1)
    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(len(trigrams)), 1 + len(trigrams) // _BATCH_SIZE):
            inputs = embeddings.values[trigrams[rows]].reshape(len(rows), 3 * _DIMENSIONS)
            hidden = np.clip(inputs @ hidden_kernel.values, -1, 1)
            probabilities = softmax(hidden @ output_kernel.values + log_prior, axis=1)
            logit_gradient = probabilities - np.eye(class_count)[targets[rows]]
            hidden_gradient = logit_gradient @ output_kernel.values.T * (np.abs(hidden) < 1)
            input_gradient = (hidden_gradient @ hidden_kernel.values.T).reshape(-1, _DIMENSIONS)
            unique_ids, inverse = np.unique(trigrams[rows], return_inverse=True)
            row_gradient = np.zeros((len(unique_ids), _DIMENSIONS))
            np.add.at(row_gradient, inverse.ravel(), input_gradient)
            embeddings.apply_gradient(unique_ids, row_gradient)
            hidden_kernel.apply_gradient(slice(None), inputs.T @ hidden_gradient)
            output_kernel.apply_gradient(slice(None), hidden.T @ logit_gradient)
    return embeddings.values
