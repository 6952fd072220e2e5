"""Building the initial embedding matrix of a network, by any of the embedding methods."""

from pathlib import Path

import numpy as np
import polars as pl

from moodvane.embeddings.corpus import Corpus
from moodvane.embeddings.glove import train_glove
from moodvane.embeddings.matrix import EmbeddingMatrix, Vectors
from moodvane.embeddings.pretrained import read_pretrained_vectors
from moodvane.embeddings.word2vec import train_word2vec
from moodvane.errors import DataFormatError
from moodvane.settings.choices import Language
from moodvane.settings.text import EmbedSettings, RecipeName
from moodvane.text.featurizers.vocabulary import PADDING, RESERVED
from moodvane.text.tokenization.recipes import get_tokenizer

EMBEDDING_STD = 0.1
"""The standard deviation to which trained or pretrained embeddings are scaled."""
RANDOM_INIT_STD = 0.03
"""The standard deviation of randomly initialized rows: small, so that training soon dominates it."""


def build_embedding_matrix(
    tokens: pl.Series, settings: EmbedSettings, recipe: RecipeName, language: Language, seed: int
) -> EmbeddingMatrix:
    """Build the vocabulary and embeddings from `tokens`, which has one token list per training post."""
    merge_prefixes = recipe == "default" and settings.method != "pretrained"
    corpus = Corpus.from_tokens(tokens, settings.min_count, settings.max_words, merge_prefixes)
    if not corpus.words:
        raise DataFormatError(
            f"No token reaches `embed.min_count` ({settings.min_count}) in the training split. "
            "Add posts, lower `embed.min_count`, or use a recipe that keeps more tokens."
        )
    words, dimensions = corpus.words, settings.dimensions
    word_vectors: dict[str, Vectors] = {}
    if settings.method == "pretrained":
        tokenize = get_tokenizer(recipe, language)
        word_vectors = read_pretrained_vectors(
            Path(str(settings.file)), words, tokenize, settings.max_words - len(words)
        )
        words = list(dict.fromkeys([*words, *word_vectors]))
        dimensions = len(next(iter(word_vectors.values())))
    elif settings.method == "glove":
        word_vectors = dict(zip(words, train_glove(corpus, dimensions, seed), strict=True))
    elif settings.method != "random":
        word_vectors = dict(zip(words, train_word2vec(corpus, settings, seed), strict=True))

    vocabulary = [*RESERVED, *words]
    vectors = (
        np.random.default_rng(seed).standard_normal((len(vocabulary), dimensions), np.float32)
        * RANDOM_INIT_STD
    )
    vectors[PADDING] = 0
    if rows := [row for row, word in enumerate(vocabulary) if word in word_vectors]:
        vectors[rows] = _standardize_vectors(np.stack([word_vectors[vocabulary[row]] for row in rows]))
    return EmbeddingMatrix(vocabulary, vectors)


def _standardize_vectors(vectors: Vectors) -> Vectors:
    """Center and rescale `vectors`: a small corpus makes them anisotropic, and methods differ in scale."""
    centred = vectors - vectors.mean(axis=0)
    return centred * (EMBEDDING_STD / max(float(centred.std()), 1e-12))
