"""The contract that every network must satisfy to be eligible as champion."""

import numpy as np
import pytest

from moodvane.architectures.registry import get_architecture
from moodvane.inference.model import Model
from moodvane.training.export.keras_onnx import export_network
from tests.support.networks import NETWORKS, TEST, NetworkUnderTest, get_tiny_options

FAST_NETWORKS = {"cgwelstm", "char-rnn-01", "cnn"}
EDGE_CASE_TEXTS = [
    "",
    "hi",
    "@user https://example.com",
    "Never seen: düşüş 🚀",
    "so. ok! hi lo, we\ngo? it. " * 12,
]


def list_distinct_networks():
    """List networks as test parameters, merging presets that are identical at the tiny size."""
    names = {}
    for name in NETWORKS:
        names.setdefault(
            (get_architecture(name).build, repr(get_architecture(name).defaults | get_tiny_options(name))),
            name,
        )
    return [
        pytest.param(name, marks=() if name in FAST_NETWORKS else pytest.mark.slow) for name in names.values()
    ]


@pytest.mark.parametrize("name", list_distinct_networks())
def test_network_learns_word_order_is_batch_invariant_and_exports(name, tmp_path):
    subject = NetworkUnderTest.create_tiny(name)
    network, texts = subject.network, [*TEST.texts, *EDGE_CASE_TEXTS]
    weights = {weight.path: weight.numpy() for weight in network.body.trainable_weights}
    initial_matrices = {key: lookup.vectors.copy() for key, lookup in network.lookups.items()}

    subject.train_until_converged()
    keras_logits = network.compute_logits(subject.featurizer.encode(texts))
    assert np.isfinite(keras_logits).all()
    assert np.mean(keras_logits[: len(TEST.texts)].argmax(axis=1) == TEST.targets) >= 0.9
    for weight in network.body.trainable_weights:  # A softmax cancels a bias shared by all steps.
        assert weight.shape == (1,) or (weight.numpy() != weights[weight.path]).any(), weight.path
    for key, lookup in network.lookups.items():
        assert (lookup.vectors != initial_matrices[key]).any() == lookup.trainable

    model = Model(subject.write_bundle(tmp_path / "bundle"), threads=1)
    assert model.logits(texts) == pytest.approx(keras_logits, abs=1e-4)
    assert np.concatenate([model.logits([text]) for text in texts]) == pytest.approx(keras_logits, abs=1e-4)
    assert model.probabilities(texts).sum(axis=1) == pytest.approx(1)
    if (attention := model.attention("we go hi lo so ok!?")) is not None:
        assert len(attention) == subject.featurizer.encode(["we go hi lo so ok!?"]).lengths[0]
        assert attention.min() >= 0 and 0.5 <= attention.sum() <= 1.0001


@pytest.mark.slow
def test_trained_weights_are_determined_by_seed():
    subject = NetworkUnderTest(
        "cnn", options={"filters": 4}, embed={"dimensions": 4}, train={"max_epochs": 1}
    )

    def train_weights(seed):
        fit = subject.learner.fit(subject.contender.model_copy(update={"seed": seed}), lambda epoch: None)
        return np.concatenate([array.ravel() for array in fit.weights])

    first, other, repeated = map(train_weights, (0, 1, 0))
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cgwelstm", "tree-lstm"])
def test_export_is_deterministic(name):
    assert len({export_network(NetworkUnderTest.create_tiny(name).network) for _ in range(2)}) == 1
