import numpy as np
import pytest

from moodvane.embeddings.sparse_adam import SparseAdam
from tests.support.networks import NetworkUnderTest


def test_sparse_adam_matches_keras_adam_on_dense_updates(keras):
    initial_values, *gradients = np.random.default_rng(0).normal(size=(6, 4, 3)).astype(np.float32)
    sparse_adam, variable, adam = (
        SparseAdam(initial_values.copy(), 0.05),
        keras.Variable(initial_values),
        keras.optimizers.Adam(0.05),
    )
    for gradient in gradients:
        sparse_adam.apply_gradient(np.arange(4), gradient)
        adam.apply([keras.ops.array(gradient)], [variable])
    assert sparse_adam.values == pytest.approx(variable.numpy(), abs=1e-5)


def test_unused_row_keeps_value_and_moments():
    values = np.zeros((3, 1), np.float32)
    adam = SparseAdam(values, 0.1)
    adam.apply_gradient(np.array([2, 0]), np.array([[-1.0], [2.0]]))
    assert values[:, 0] == pytest.approx([-0.1, 0, 0.1], abs=1e-5)
    before = values.copy()
    adam.apply_gradient(np.array([2]), np.array([[1.0]]))
    assert np.array_equal(values[:2], before[:2])

    adam.apply_gradient(np.array([0]), np.array([[1.0]]))
    mean, square = 0.9 * 0.1 * 2 + 0.1, 0.999 * 0.001 * 4 + 0.001
    step = 0.1 * (mean / (1 - 0.9**3)) / np.sqrt(square / (1 - 0.999**3))
    assert values[0, 0] == pytest.approx(-0.1 - step, abs=1e-5)


def test_train_step_updates_used_rows_against_summed_gradient(keras):
    import tensorflow as tf

    from moodvane.training.neural.cpu_step import CpuTrainStep

    subject = NetworkUnderTest.create_tiny("word-embedding-cnn")
    ((name, lookup),) = subject.network.lookups.items()
    batch, targets = subject.get_batch("hi lo hi go", "go hi we we"), np.array([0, 1])
    matrix = tf.Variable(lookup.vectors.copy())
    with tf.GradientTape() as tape:
        logits = subject.network.body(
            {"ids": tf.constant(batch["ids"]), name: tf.gather(matrix, batch["ids"])}
        )
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
    gradient = tf.convert_to_tensor(tape.gradient(loss, matrix)).numpy()

    train, rng = subject.learner.trainer.train, np.random.default_rng(0)
    step = CpuTrainStep(subject.network, train, subject.contender.train, np.ones(2), rng)
    step.train_on_batch(batch, targets)
    assert gradient.any(axis=1).sum() == 4
    assert np.array_equal(np.sign(matrix.numpy() - lookup.vectors), np.sign(gradient))
