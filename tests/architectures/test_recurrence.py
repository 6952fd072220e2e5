"""The modes of the recurrent layer."""

import numpy as np
import pytest

from tests.support.networks import NetworkUnderTest


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("length", [1, 5])
def test_cpu_mode_matches_keras_states_and_gradients(keras, cell, length):
    import tensorflow as tf

    from moodvane.architectures.nn.recurrence import Recurrent, RecurrentMode

    rng = np.random.default_rng(0)
    steps = tf.constant(rng.normal(size=(2, length, 3)), tf.float32)
    layer = Recurrent(cell, 4)
    layer.build(steps.shape)
    layer.set_weights([rng.normal(0, 0.7, weight.shape) for weight in layer.weights])

    def compute_states_and_gradients(mode):
        layer.mode = mode
        with tf.GradientTape() as tape:
            tape.watch(steps)
            states = layer(steps)
            loss = tf.reduce_sum(tf.sin(3 * states))
        return [states, *tape.gradient(loss, [steps, *layer.weights])]

    optimized, reference = map(compute_states_and_gradients, (RecurrentMode.CPU, RecurrentMode.KERAS))
    for actual, expected in zip(optimized, reference, strict=True):
        assert actual.numpy() == pytest.approx(expected.numpy(), abs=1e-4)


def test_export_emits_fused_operator_and_leaves_network_usable(keras):
    import onnx

    from moodvane.training.export.keras_onnx import export_network

    subject = NetworkUnderTest.create_tiny("gru")
    batch = subject.get_batch("we go hi lo", "hi")
    expected = subject.compute_output(batch)
    operators = {node.op_type for node in onnx.load_from_string(export_network(subject.network)).graph.node}
    assert "GRU" in operators and "Loop" not in operators
    assert np.array_equal(subject.compute_output(batch), expected)
