"""The BERT encoder (Devlin et al. 2019), shared by RoBERTa, initialized from a checkpoint."""

from keras import initializers, layers, ops

from moodvane.architectures.nn.sequence import MASK_VALUE, Steps, Tensor
from moodvane.embeddings.transformer_checkpoint import Checkpoint

_FLOAT32 = "float32"


def apply_transformer(embeddings: Steps, checkpoint: Checkpoint, depth: int, dropout: float) -> Steps:
    """Return the hidden state of each subword token after the first `depth` transformer blocks."""
    return embeddings.with_values(Transformer(checkpoint, depth, dropout)(embeddings.values, embeddings.mask))


class Transformer(layers.Layer):
    """The embedding normalization and the stack of transformer blocks.

    Hidden states are flattened to one row per token, so that each dense layer is one large matrix product.
    Under mixed precision only those products use bfloat16, in which all other CPU operations are slower.
    """

    def __init__(self, checkpoint: Checkpoint, depth: int, dropout: float) -> None:
        super().__init__(dtype=_FLOAT32)
        self.positions = self.add_weight(checkpoint.positions.shape, "zeros")
        self.positions.assign(checkpoint.positions)
        self.norm = _load_layer_norm(checkpoint, "embeddings.LayerNorm")
        self.dropout = layers.Dropout(dropout, dtype=_FLOAT32)
        self.blocks = [
            TransformerBlock(checkpoint, f"encoder.layer.{index}", dropout) for index in range(depth)
        ]

    def call(self, values: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        _, length, width = ops.shape(values)
        states = self.norm(ops.reshape(values + self.positions[:length], (-1, width)))
        states = self.dropout(states, training=training)
        attention_bias = ops.reshape((1 - mask) * MASK_VALUE, (-1, 1, 1, length))
        for block in self.blocks:
            states = block(states, attention_bias, training=training)
        return ops.reshape(states, (-1, length, width))

    def compute_output_shape(self, values_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return values_shape


class TransformerBlock(layers.Layer):
    """Multi-head self-attention and a feed-forward network, each with a residual and layer normalization."""

    def __init__(self, checkpoint: Checkpoint, name: str, dropout: float) -> None:
        super().__init__(dtype=_FLOAT32)
        self.heads = checkpoint.config.head_count
        self.query, self.key, self.value = (
            _load_dense(checkpoint, f"{name}.attention.self.{suffix}") for suffix in ("query", "key", "value")
        )
        self.attention_output = _load_dense(checkpoint, f"{name}.attention.output.dense")
        self.attention_norm = _load_layer_norm(checkpoint, f"{name}.attention.output.LayerNorm")
        self.intermediate = _load_dense(checkpoint, f"{name}.intermediate.dense")
        self.feed_forward_output = _load_dense(checkpoint, f"{name}.output.dense")
        self.norm = _load_layer_norm(checkpoint, f"{name}.output.LayerNorm")
        self.dropout = layers.Dropout(dropout, dtype=_FLOAT32)
        self.built = True

    def call(self, states: Tensor, attention_bias: Tensor, training: bool = False) -> Tensor:
        width, length = states.shape[-1], ops.shape(attention_bias)[-1]
        head_shape = (-1, length, self.heads, width // self.heads)
        query, key, value = (
            ops.reshape(projection(states), head_shape) for projection in (self.query, self.key, self.value)
        )
        scores = ops.transpose(query, (0, 2, 1, 3)) @ ops.transpose(key, (0, 2, 3, 1))
        weights = ops.softmax(scores * head_shape[-1] ** -0.5 + attention_bias)
        context = ops.transpose(weights @ ops.transpose(value, (0, 2, 1, 3)), (0, 2, 1, 3))
        attended = self.attention_output(ops.reshape(context, (-1, width)))
        states = self.attention_norm(states + self.dropout(attended, training=training))
        output = self.feed_forward_output(ops.gelu(self.intermediate(states), approximate=False))
        return self.norm(states + self.dropout(output, training=training))


class Float32OutputDense(layers.Dense):
    """A dense layer that computes in the policy's dtype and returns float32."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(super().call(inputs), _FLOAT32)


def _load_dense(checkpoint: Checkpoint, name: str) -> layers.Layer:
    kernel = checkpoint[f"{name}.weight"].T
    layer = Float32OutputDense(kernel.shape[1], kernel_initializer=initializers.Zeros())
    layer.build((None, kernel.shape[0]))
    layer.set_weights([kernel, checkpoint[f"{name}.bias"]])
    return layer


def _load_layer_norm(checkpoint: Checkpoint, name: str) -> layers.Layer:
    weights = [checkpoint[f"{name}.weight"], checkpoint[f"{name}.bias"]]
    layer = layers.LayerNormalization(epsilon=checkpoint.config.layer_norm_eps, dtype=_FLOAT32)
    layer.build((None, len(weights[0])))
    layer.set_weights(weights)
    return layer
