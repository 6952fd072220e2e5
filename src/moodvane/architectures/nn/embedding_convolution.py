"""Convolution directly over embeddings, with less than half the arithmetic of `Conv1D`.

Most tokens of a batch are repeats, so each unique token is multiplied by the kernel once, and a step's output
is the sum of the products in its window. Weights and results equal those of `Conv1D`.
With static shapes, every token counts as unique, and the convolution is the standard one.
"""

from typing import Any

import numpy as np
from keras import activations, layers, ops

from moodvane.architectures.nn.sequence import Tensor
from moodvane.architectures.nn.static_shapes import STATIC_SHAPES

Shape = tuple[int | None, ...]


class UniqueTokens(layers.Layer):
    """Returns the vectors of the batch's unique tokens, and each step's index into them.

    The vector of padding is zero.
    """

    def call(self, values: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        if STATIC_SHAPES.get():
            vectors = ops.reshape(values * ops.cast(ids > 0, values.dtype)[..., None], (-1, values.shape[-1]))
            return vectors, ops.reshape(ops.arange(vectors.shape[0], dtype="int32"), ids.shape)
        import tensorflow as tf

        # Index 0 is padding.
        unique_ids, indices = tf.unique(tf.pad(tf.reshape(ids, [-1]), [[1, 0]]))
        steps = tf.range(tf.size(ids))
        source_steps = tf.tensor_scatter_nd_update(tf.zeros_like(unique_ids), indices[1:, None], steps)
        vectors = tf.gather(tf.reshape(values, (-1, values.shape[-1])), source_steps)
        return vectors * tf.cast(unique_ids > 0, vectors.dtype)[:, None], tf.reshape(
            indices[1:], tf.shape(ids)
        )

    def compute_output_shape(self, values_shape: Shape, ids_shape: Shape) -> tuple[Shape, Shape]:
        return (None, values_shape[-1]), ids_shape


class EmbeddingConv1D(layers.Layer):
    """A length-preserving convolution over the outputs of `UniqueTokens`."""

    def __init__(self, filters: int, width: int, activation: Any) -> None:
        super().__init__()
        self.filters, self.width, self.activation = filters, width, activations.get(activation)

    def build(self, vectors_shape: Shape) -> None:
        self.kernel = self.add_weight((self.width, vectors_shape[-1], self.filters), "glorot_uniform")
        self.bias = self.add_weight((self.filters,), "zeros")

    def call(self, vectors: Tensor, indices: Tensor) -> Tensor:
        width, channels, filters = self.kernel.shape
        if STATIC_SHAPES.get():
            sequences = ops.reshape(vectors, (*indices.shape, channels))
            return self.activation(ops.conv(sequences, self.kernel, padding="same") + self.bias)
        import tensorflow as tf

        flat_kernel = tf.reshape(tf.transpose(self.kernel, (1, 0, 2)), (channels, width * filters))
        products = tf.reshape(tf.matmul(vectors, flat_kernel), (-1, filters))
        padded = tf.pad(indices * width, [[0, 0], [(width - 1) // 2, width // 2]])
        taps = np.arange(width, dtype=np.int32)[:, None]
        windows = tf.gather(padded, tf.range(tf.shape(indices)[1]) + taps, axis=1)
        return self.activation(tf.reduce_sum(tf.gather(products, windows + taps), axis=1) + self.bias)

    def compute_output_shape(self, vectors_shape: Shape, indices_shape: Shape) -> Shape:
        return (*indices_shape, self.filters)
