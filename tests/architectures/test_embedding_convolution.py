"""`EmbeddingConv1D` against Keras' `Conv1D`."""

import numpy as np
import pytest

from moodvane.architectures import nn


@pytest.mark.parametrize("ids", [[[3, 1, 3, 3, 2], [2, 3, 0, 0, 0], [0, 0, 0, 0, 0]], [[4, 4]], [[0]]])
def test_embedding_convolution_matches_conv1d_outputs_and_gradients(keras, ids):
    import tensorflow as tf

    rng, ids = np.random.default_rng(0), np.array(ids, np.int32)
    matrix = tf.Variable(rng.normal(size=(5, 6)).astype(np.float32))
    inputs = [keras.Input((None, 6)), keras.Input((None,), dtype="int32")]
    mask = keras.ops.cast(inputs[1] > 0, "float32")[..., None]
    reference, optimized = (
        keras.Model(inputs, nn.convolve(nn.Steps(inputs[0], mask, ids=token_ids), 3, 1, 4, 7).zeroed())
        for token_ids in (None, inputs[1])
    )
    assert {type(layer).__name__ for layer in optimized.layers if layer.weights} == {"EmbeddingConv1D"}
    weights = [rng.normal(size=weight.shape) for weight in reference.weights]

    def compute_outputs_and_gradients(model):
        model.set_weights(weights)
        with tf.GradientTape() as tape:
            steps = model([tf.gather(matrix, ids), tf.constant(ids)])
            loss = tf.reduce_sum(tf.sin(steps))
        return [steps, *map(tf.convert_to_tensor, tape.gradient(loss, [matrix, *model.weights]))]

    for actual, expected in zip(
        compute_outputs_and_gradients(optimized), compute_outputs_and_gradients(reference), strict=True
    ):
        assert actual.numpy() == pytest.approx(expected.numpy(), abs=1e-4)
