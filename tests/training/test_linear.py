import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import moodvane
from moodvane.text.featurizers.batching import create_scoring_batches, create_training_batches
from moodvane.text.featurizers.ngrams import NgramFeaturizer
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.training.learners.base import Examples
from tests.support.bundles import generate_posts, train_linear_bundle
from tests.support.learners import create_learner_for

LENGTHS = st.lists(st.integers(0, 300), min_size=1, max_size=400).map(np.array)


def test_word_features_match_scikit_learn_tf_idf():
    texts = generate_posts(200)["text"].to_list()
    featurizer = NgramFeaturizer.fit(texts, "default", "en")
    vectorizer = TfidfVectorizer(
        tokenizer=get_tokenizer("default", "en"),
        token_pattern=None,
        lowercase=False,
        ngram_range=(1, 2),
        vocabulary=featurizer.words,
        sublinear_tf=True,
        norm=None,
    )
    reference = vectorizer.fit_transform(texts).toarray()
    unknown_counts = np.array(
        [sum(ngram not in featurizer.words for ngram in vectorizer.build_analyzer()(text)) for text in texts]
    )
    reference /= np.sqrt((reference**2).sum(axis=1) + unknown_counts * featurizer.unknown_idf**2)[:, None]
    batch = featurizer.encode(texts).get_batch(np.arange(len(texts)))
    dense = np.zeros((len(texts), len(featurizer.idf)))
    np.add.at(dense, (np.arange(len(texts))[:, None], batch["ids"]), batch["weights"])
    np.testing.assert_allclose(dense[:, : len(featurizer.words)], reference, atol=1e-3)


def test_binary_labels_are_independent_of_row_order(tmp_path):
    posts = generate_posts(600).filter(pl.col("label") != "neutral")
    for name, rows in {"forward": posts, "reverse": posts.reverse()}.items():
        model = moodvane.load(train_linear_bundle(rows, tmp_path / name))
        assert model.labels == ("negative", "positive")
        assert [result.label for result in model.predict(["it is awful", "it is great"])] == list(
            model.labels
        )


def test_max_characters_limits_training_examples():
    learner, contender = create_learner_for("linear", generate_posts(600), max_characters=2000)
    examples = learner.context.train
    subset, graph = learner.train, learner.export(contender, learner.fit(contender, print))
    assert graph.dropped_count == 600 - len(subset.texts)
    assert 2000 <= sum(map(len, subset.texts)) < 2000 + max(map(len, examples.texts))
    assert set(zip(subset.texts, subset.targets, strict=True)) < set(
        zip(examples.texts, examples.targets, strict=True)
    )


@pytest.mark.parametrize(("balance", "ratio"), [(0, 1), (0.5, 3), (1, 9)])
def test_balance_sets_class_weight_ratio(balance, ratio):
    targets = np.array([0] * 90 + [1] * 10)
    weights = Examples([], targets).compute_class_weights(2, balance)
    assert weights[1] / weights[0] == pytest.approx(ratio)
    assert weights[targets].mean() == pytest.approx(1)


@given(LENGTHS, st.integers(1, 64))
def test_batches_contain_each_post_once(lengths, batch_size):
    for batches in (
        create_training_batches(lengths, batch_size, np.random.default_rng(0)),
        list(create_scoring_batches(lengths)),
    ):
        assert sorted(np.concatenate(batches)) == list(range(len(lengths)))


def test_training_batches_are_bucketed_by_length():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 50, 5000)
    padded_token_count = sum(
        len(rows) * lengths[rows].max() for rows in create_training_batches(lengths, 50, rng)
    )
    assert padded_token_count < 1.15 * lengths.sum()


def test_scoring_batches_isolate_long_post():
    lengths = np.array([10] * 30 + [60])
    assert (
        sum(len(rows) * lengths[rows].max() for rows in create_scoring_batches(lengths)) < 1.3 * lengths.sum()
    )
