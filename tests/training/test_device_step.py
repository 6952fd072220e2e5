"""The device step on a CPU, under both Keras backends, against the CPU step."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax

from moodvane.architectures.registry import Architecture
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.vocabulary import UNKNOWN
from moodvane.training.learners.base import FitResult
from moodvane.training.neural.runtime import initialize_backend
from tests.support import device_training
from tests.support.checkpoints import create_tiny_checkpoint
from tests.support.device_training import DETERMINISTIC_OPTIONS, EXPORTED, UNSEEN, train_until_converged
from tests.support.networks import NetworkUnderTest

pytestmark = pytest.mark.xdist_group("device")

NETWORKS = [
    *("cgwelstm", "cgwelstm-v1", "cgwelstm-v2", "cgwelstm-v3", "abcdm", "ac-bilstm", "agcnn", "arc"),
    *("attpooling", "cat-bigru", "cnn-gru", "crnn", "han", "iwv", "ss-bed", "tree-bilstm", "tree-lstm"),
    *("wcnnlstm", "encoder"),
]
"""The 18 networks of the CGWELSTM study, and the encoder."""
FAST_COMPILATION_FLAGS = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return create_tiny_checkpoint(tmp_path_factory.mktemp("device") / "checkpoint")


@pytest.fixture(scope="module", params=["tensorflow", "jax"])
def device_results(request, checkpoint):
    return train_on_device(request.param, checkpoint)


@cache
def train_on_device(backend, checkpoint):
    """Return the result of training each network with the device step, in a process with `backend`."""
    (directory := checkpoint.with_name(backend)).mkdir()
    subprocess.run(
        [sys.executable, "-m", device_training.__name__, directory, *NETWORKS],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"KERAS_BACKEND": backend, "XLA_FLAGS": FAST_COMPILATION_FLAGS},
        check=True,
    )
    return {name: pickle.loads((directory / name).read_bytes()) for name in NETWORKS}


@cache
def create_cpu_network(name, checkpoint):
    learner, contender = device_training.create_learner(name, checkpoint)
    return learner, contender, learner.trainer.build_network(contender)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_network_learns_word_order_and_scores_equally_with_cpu_kernels(device_results, checkpoint, name):
    result, (learner, _, network) = device_results[name], create_cpu_network(name, checkpoint)
    network.set_weights(result.weights)
    logits = network.compute_logits(learner.trainer.validation.posts)
    assert np.mean(logits.argmax(axis=1) == UNSEEN.targets) >= 0.9  # As in the CPU step's contract test.
    tolerance = 1e-4 if name in DETERMINISTIC_OPTIONS else 0.05 * float(np.abs(logits).max())
    assert result.logits == pytest.approx(logits, abs=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("name", DETERMINISTIC_OPTIONS)
def test_losses_match_cpu_step_from_same_initial_weights(device_results, checkpoint, name, monkeypatch):
    result, (learner, contender, network) = device_results[name], create_cpu_network(name, checkpoint)
    network.set_weights(result.initial_weights)
    # Even at a rate of 0, the CPU's word dropout advances the generator that shuffles the next epoch.
    monkeypatch.setattr(
        "moodvane.training.neural.cpu_step.CpuTrainStep._apply_word_dropout", lambda self, batch: batch
    )
    history = train_until_converged(learner, contender, network, on_device=False)
    for actual, expected in zip(result.history, history, strict=True):
        assert actual.model_dump() == pytest.approx(expected.model_dump(), abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTED)
def test_export_under_jax_equals_export_under_tensorflow(checkpoint, name):
    result = train_on_device("jax", checkpoint)[name]
    learner, contender, _ = create_cpu_network(name, checkpoint)
    assert result.graph == learner.export(contender, FitResult(result.weights, None)).onnx


@pytest.mark.parametrize("fixed_length", [False, True])
def test_device_batch_equals_host_batch(fixed_length):
    initialize_backend("cpu")
    from moodvane.training.neural.device_posts import DevicePosts

    texts = ["", "hi", "we go. hi lo, so ok! it is", "lo hi lo", "go. go. go. go. go. go."]
    inputs = ("ids", "weights", "tags", "regions", "tree")
    vocabulary = ["<pad>", "<unk>", "hi", "lo", "go", "."]
    posts = SequenceFeaturizer.fit(vocabulary, texts, "default", "en", inputs, 16, fixed_length).encode(texts)
    device_posts = DevicePosts(posts, (0.5, 1))
    for rows in map(np.array, ([4, 2, 0], [3, 1], [0])):
        expected = posts.get_batch(rows)
        length = expected["ids"].shape[1]
        assert device_posts.padded_lengths[device_posts.find_bucket(rows)] >= length
        actual = device_posts.gather_batch(device_posts.arrays, rows, length)
        assert actual.keys() == expected.keys()
        for name, array in expected.items():
            padding = [(0, extra) for extra in np.subtract(actual[name].shape, array.shape)]
            np.testing.assert_array_equal(actual[name], np.pad(array, padding), strict=True)


def test_device_embeddings_match_sparse_adam_with_repeated_and_negative_ids():
    initialize_backend("cpu")
    from keras import ops

    from moodvane.architectures.nn.inputs import Lookup
    from moodvane.embeddings.sparse_adam import SparseAdam
    from moodvane.training.neural.device_embeddings import DeviceEmbeddings

    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(9, 3)).astype(np.float32)
    embeddings, adam = DeviceEmbeddings(Lookup("ids", matrix, True)), SparseAdam(matrix.copy(), 0.1)
    for step_number in range(1, 6):
        ids, gradient = rng.integers(9, size=6, dtype=np.int32), rng.normal(size=(6, 3)).astype(np.float32)
        np.add.at(summed := np.zeros_like(matrix), ids, gradient)
        adam.apply_gradient(np.unique(ids), summed[np.unique(ids)])
        padded = np.pad(ids, (0, 2), constant_values=-1), np.pad(gradient, [(0, 2), (0, 0)])
        embeddings.apply_gradient(*map(ops.array, padded), 0.1, float(step_number))
    assert embeddings.matrix.numpy() == pytest.approx(adam.values, abs=1e-5)


def test_batches_of_any_length_and_count_share_one_compilation_and_give_cpu_loss():
    def build_length_sensitive_network(text):
        return ops.sum(text.embed().zeroed(), axis=1)

    subject = NetworkUnderTest("cnn", embed={"dimensions": 2})
    from keras import ops

    from moodvane.training.neural.device_step import DeviceTrainStep
    from moodvane.training.neural.train_step import EncodedSplit

    trainer = replace(
        subject.learner.trainer, architecture=Architecture("sum", build_length_sensitive_network)
    )
    network = trainer.build_network(subject.contender)
    posts = subject.featurizer.encode(["hi " * length for length in range(1, 61)])
    train = EncodedSplit(posts, np.zeros(60, int))
    settings = subject.contender.train.model_copy(update={"batch_size": 2})
    (lookup,), token_id = network.lookups.values(), subject.featurizer.vocabulary.index("hi")
    lookup.vectors[UNKNOWN] = lookup.vectors[token_id]  # Word dropout then does not change the loss.
    step = DeviceTrainStep(network, train, settings, np.ones(2), seed=0)
    assert step.train_posts.padded_lengths == [32, 56, 60]
    expected_losses = -log_softmax(network.compute_logits(posts), axis=1)[:, 0]
    for batches in ([[0, 1]], [[59], [40, 41], [5, 58]], [[index] for index in range(60)]):
        loss, _ = step.train_on_batches(list(map(np.array, batches)), [0.0] * len(batches))
        assert loss == pytest.approx(expected_losses[np.concatenate(batches)].sum(), rel=1e-4)
    step.train_on_batches([np.array([40, 41])], [0.05])
    # Only word dropout produces the unknown token.
    assert (step.get_weights()[-1][UNKNOWN] != lookup.vectors[UNKNOWN]).all()
    assert step._run_steps.experimental_get_tracing_count() == 1
