"""Reading pretrained embeddings: GloVe or word2vec text, word2vec binary, and fastText models."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from moodvane.embeddings.matrix import Vectors
from moodvane.errors import DataFormatError
from moodvane.utils.logging import log_progress

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_Entry = tuple[str, Vectors | str]
"""A word and its vector, which is parsed only if the word is selected."""


def read_pretrained_vectors(
    path: Path, required_tokens: Sequence[str], tokenize: Callable[[str], list[str]], max_extra_tokens: int
) -> dict[str, Vectors]:
    """Read the vectors of `required_tokens`, and of the first `max_extra_tokens` other tokens in `path`.

    The file's words are normalized with `tokenize`, so that `Değil` is found as `degil`. Of several words
    with the same normalized form the first is kept, because published files are sorted by frequency.
    """
    vectors: dict[str, Vectors] = {}
    required = set(required_tokens)
    try:
        for index, (word, vector) in enumerate(_read_entries(path, required_tokens)):
            if index % 10_000 == 0:
                log_progress(f"{index:,} words of {path.name} read")
            tokens = [word] if word in required else tokenize(word)
            if len(tokens) != 1 or tokens[0] in vectors:
                continue
            if tokens[0] not in required:
                if max_extra_tokens <= 0:
                    continue
                max_extra_tokens -= 1
            vectors[tokens[0]] = np.array(vector.split() if isinstance(vector, str) else vector, np.float32)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise DataFormatError(
            f"{path} cannot be read as word vectors: {error}. "
            "It must be GloVe or word2vec text, or a word2vec or fastText `.bin`, optionally gzipped."
        ) from error
    if required.isdisjoint(vectors):
        raise DataFormatError(f"{path} contains no vector for any token of the training split.")
    if not all(np.isfinite(vector).all() for vector in vectors.values()):
        raise DataFormatError(f"{path} contains a value that is not a finite number.")
    return vectors


def load_pretrained_matrix(
    path: Path, vocabulary: Sequence[str], tokenize: Callable[[str], list[str]]
) -> Vectors:
    """Return the vector in `path` of each token of `vocabulary`, or zeros if the file lacks the token."""
    vectors = read_pretrained_vectors(path, vocabulary, tokenize, max_extra_tokens=0)
    zeros = np.zeros_like(next(iter(vectors.values())))
    return np.stack([vectors.get(token, zeros) for token in vocabulary])


def _read_entries(path: Path, required_tokens: Sequence[str]) -> Iterator[_Entry]:
    open_file = gzip.open if path.suffix == ".gz" else open
    if not path.name.removesuffix(".gz").endswith(".bin"):
        with open_file(path, "rt", encoding="utf-8-sig") as lines:
            yield from _parse_text_entries(filter(None, map(str.rstrip, lines)))
        return
    from gensim.models.fasttext import load_facebook_vectors
    from gensim.models.keyedvectors import KeyedVectors

    with open_file(path, "rb") as stream:
        is_fasttext = stream.read(4) == _FASTTEXT_MAGIC
    if is_fasttext:
        keyed_vectors = load_facebook_vectors(str(path))
    else:
        keyed_vectors = KeyedVectors.load_word2vec_format(str(path), binary=True, unicode_errors="replace")
    yield from zip(keyed_vectors.index_to_key, keyed_vectors.vectors, strict=True)
    # fastText builds vectors for out-of-vocabulary words from character n-grams.
    yield from ((word, keyed_vectors[word]) for word in required_tokens if word in keyed_vectors)


def _parse_text_entries(lines: Iterator[str]) -> Iterator[_Entry]:
    """Stream the entries of a text file, which can be gigabytes, of which a corpus needs about 1%."""
    first_line = next(lines, "")
    fields = first_line.split()
    if not fields:
        raise ValueError("it is empty")
    if len(fields) == 2 and all(map(str.isdecimal, fields)):
        dimensions = int(fields[1])
    else:
        dimensions, lines = len(fields) - 1, chain([first_line], lines)
    for line in lines:
        word, _, vector = line.replace("\t", " ").partition(" ")
        value_count = len(vector.split()) if "  " in line else vector.count(" ") + 1
        if value_count < dimensions or not vector:
            raise ValueError(f"the line of {word[:40]!r} has too few numbers (expected {dimensions})")
        if value_count == dimensions:  # More fields mean a word with a space, which no token has.
            yield word, vector
