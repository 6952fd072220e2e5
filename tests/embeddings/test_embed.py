import gzip
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from moodvane.embeddings.builder import EMBEDDING_STD, build_embedding_matrix
from moodvane.embeddings.corpus import Corpus
from moodvane.embeddings.glove import count_cooccurrences
from moodvane.embeddings.matrix import EmbeddingMatrix
from moodvane.embeddings.pretrained import read_pretrained_vectors
from moodvane.errors import MoodvaneError
from moodvane.settings.text import EmbedSettings
from moodvane.stages.embed import embed
from moodvane.text.featurizers.vocabulary import RESERVED
from moodvane.text.tokenization.recipes import get_tokenizer
from tests.support.bundles import generate_posts

METHODS = [
    *(
        {"method": method, "algorithm": algorithm}
        for method in ("word2vec", "fasttext")
        for algorithm in ("skipgram", "cbow")
    ),
    {"method": "glove"},
]


def create_corpus(*posts, min_count=1, max_words=100, merge_prefixes=False):
    return Corpus.from_tokens(
        pl.Series([post.split() for post in posts]), min_count, max_words, merge_prefixes
    )


@pytest.fixture(scope="module")
def two_topics():
    """Posts of only even-numbered or only odd-numbered words, so that subwords do not reveal the topic."""
    rng = np.random.default_rng(0)
    return pl.Series([[f"w{2 * n + post % 2}" for n in rng.integers(40, size=8)] for post in range(600)])


@pytest.fixture(scope="module")
def matrices(two_topics):
    return [
        build_embedding_matrix(
            two_topics, EmbedSettings(dimensions=16, **method_settings), "default", "en", 0
        )
        for method_settings in METHODS
    ]


def test_nearest_neighbours_share_topic_for_every_method(matrices):
    for method_settings, matrix in zip(METHODS, matrices, strict=True):
        vectors, topics = matrix.vectors[2:], np.array([int(word[1:]) % 2 for word in matrix.vocabulary[2:]])
        unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        nearest = np.argsort(unit_vectors @ unit_vectors.T)[:, -2]
        assert (topics[nearest] == topics).mean() > 0.95, method_settings
        assert vectors.dtype == np.float32 and vectors.std() == pytest.approx(EMBEDDING_STD, rel=0.01)
        assert matrix.vocabulary[:2] == list(RESERVED) and not matrix.vectors[0].any()


def test_embeddings_depend_on_method_and_seed(matrices, two_topics):
    reseeded = build_embedding_matrix(two_topics, EmbedSettings(dimensions=16), "default", "en", 1)
    assert len({matrix.vectors.tobytes() for matrix in [*matrices, reseeded]}) == len(METHODS) + 1


SUBPROCESS_SCRIPT = """
import sys
from pathlib import Path
import polars as pl
from moodvane.embeddings.builder import build_embedding_matrix
from moodvane.settings.text import EmbedSettings

directory = Path(sys.argv[1])
tokens = pl.read_parquet(directory / "tokens.parquet").to_series()
for index, method in enumerate({methods}):
    settings = EmbedSettings(dimensions=16, **method)
    build_embedding_matrix(tokens, settings, "default", "en", 0).write(directory / str(index))
"""


def test_embeddings_are_reproducible_across_processes(matrices, two_topics, tmp_path):
    two_topics.to_frame("tokens").write_parquet(tmp_path / "tokens.parquet")
    script = SUBPROCESS_SCRIPT.format(methods=METHODS)
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], env=os.environ | {"PYTHONHASHSEED": "7"}, check=True
    )
    for index, matrix in enumerate(matrices):
        actual = EmbeddingMatrix.read(tmp_path / str(index))
        assert actual.vocabulary == matrix.vocabulary and np.array_equal(actual.vectors, matrix.vectors)


def test_embed_stage_uses_unlabelled_posts_and_only_training_split(run_preprocess, tmp_path):
    split_words = [("train", "lion"), ("train", "tiger"), ("validation", "okapi"), ("test", "zebra")]
    posts = pl.concat(
        generate_posts(50, seed).with_columns(pl.col("text") + f" {word}", split=pl.lit(split))
        for seed, (split, word) in enumerate(split_words)
    ).with_columns(pl.when(~pl.col("text").str.ends_with("tiger")).then("label"))
    embed(run_preprocess(posts).directory, tmp_path, EmbedSettings(dimensions=8), "default", 0)
    matrix = EmbeddingMatrix.read(tmp_path)
    assert [word in matrix.vocabulary for _, word in split_words] == [True, True, False, False]
    assert matrix.vectors.shape == (len(matrix.vocabulary), 8)


def test_corpus_counts_words_and_drops_rare_ones():
    corpus = create_corpus("b a rare", "", "c c a b c d d", min_count=2, max_words=3)
    assert (corpus.words, corpus.counts.tolist()) == (["c", "a", "b"], [3, 2, 2])
    assert list(corpus) == [["b", "a"], [], ["c", "c", "a", "b", "c"]]


def test_corpus_merges_rare_words_by_prefix():
    corpus = create_corpus(
        "sevmiyorum sevmiyoruz sevmiyor sevmiyor bambaska", min_count=2, merge_prefixes=True
    )
    assert list(corpus) == [["sevmi…", "sevmi…", "sevmiyor", "sevmiyor"]]


@pytest.mark.parametrize("posts", [[["once"], ["each"]], [[], []]])
def test_empty_vocabulary_raises(posts):
    with pytest.raises(MoodvaneError, match="min_count"):
        build_embedding_matrix(
            pl.Series(posts, dtype=pl.List(pl.String)), EmbedSettings(), "default", "en", 0
        )


@pytest.mark.parametrize("method_settings", METHODS)
def test_single_token_posts_give_finite_embeddings(method_settings):
    matrix = build_embedding_matrix(
        pl.Series([["up"], ["up"]]), EmbedSettings(dimensions=4, **method_settings), "default", "en", 0
    )
    assert np.isfinite(matrix.vectors).all()


def test_cooccurrences_are_weighted_by_distance_within_post():
    counts = count_cooccurrences(create_corpus("a b c", "a b", "a")).toarray()
    assert counts.tolist() == [[0, 2, 0.5], [2, 0, 1], [0.5, 1, 0]]


VECTORS = {"the": [1, 0, 0], "Değil": [0, 1.5, 0], "degil": [9, 9, 9], "👍": [0, 0, -2], "spare": [1, 1, 1]}
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())


def read_vectors(path, required_tokens=("degil", "👍", "absent"), max_extra_tokens=1):
    return {
        word: vector.tolist()
        for word, vector in read_pretrained_vectors(
            path, required_tokens, get_tokenizer("default", "tr"), max_extra_tokens
        ).items()
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode())),
        ("fasttext.vec", ("5 3\n" + GLOVE.replace("\n", " \n")).encode()),
        ("windows.txt", (GLOVE + "\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("tabs.tsv", GLOVE.replace(" ", "\t").encode()),
        ("aligned.txt", GLOVE.replace(" ", "   ").encode()),
        ("odd-words.txt", (GLOVE + ". . . 1 2 3\n\x85 1 2 3\nat\xa0x 1 2 3\n").encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reads_text_vector_formats(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_vectors(tmp_path / name) == {"the": [1, 0, 0], "degil": [0, 1.5, 0], "👍": [0, 0, -2]}


@pytest.mark.parametrize("name", ["vectors.bin", "vectors.bin.gz"])
def test_reads_word2vec_binary_format(tmp_path, name):
    vectors = KeyedVectors(3)
    vectors.add_vectors(list(VECTORS), list(VECTORS.values()))
    vectors.save_word2vec_format(str(tmp_path / name), binary=True)
    assert read_vectors(tmp_path / name) == {"the": [1, 0, 0], "degil": [0, 1.5, 0], "👍": [0, 0, -2]}


def test_fasttext_model_embeds_out_of_vocabulary_words(tmp_path):
    model = FastText([["değil", "iyi"]] * 5, vector_size=4, min_count=1, bucket=50, epochs=1, workers=1)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    vectors = read_vectors(tmp_path / "model.bin")
    assert vectors["degil"] == pytest.approx(model.wv["değil"].tolist(), abs=1e-6)
    assert vectors["absent"] == pytest.approx(model.wv["absent"].tolist(), abs=1e-6)


def test_pretrained_file_sets_dimensions_and_extends_vocabulary(tmp_path):
    (tmp_path / "glove.txt").write_text(GLOVE, "utf-8")
    settings = EmbedSettings(method="pretrained", file=str(tmp_path / "glove.txt"), max_words=3)
    matrix = build_embedding_matrix(pl.Series([["degil", "absent"]] * 2), settings, "default", "tr", 0)
    assert matrix.vocabulary[2:] == ["absent", "degil", "the"] and matrix.vectors.shape == (5, 3)
    difference = matrix.vectors[3] - matrix.vectors[4]
    assert difference / difference[1] * 1.5 == pytest.approx([-1, 1.5, 0])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.txt", None, "No such file"),
        ("empty.txt", b"", "is empty"),
        ("foreign.txt", b"hund 1 2\nkatze 3 4\n", "no vector for any token"),
        ("cut.txt", b"the 1 2 3\ndegil 1", "too few numbers"),
        ("cut.txt.gz", gzip.compress(GLOVE.encode())[:-12], "cannot be read"),
        ("commas.txt", b"degil 0,5 1,5\n", "0,5"),
        ("nan.txt", b"degil nan 1\n", "not a finite number"),
        ("legacy.txt", "değil 1 2\n".encode("cp1254"), "utf-8"),
        ("page.bin", b"<html>Not found</html>", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_vector_file_raises_with_cause(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(MoodvaneError, match=message):
        read_vectors(tmp_path / name)
