"""Recurrent blocks that need no mask.

Padding is on the right, so a forward pass reaches it only after the data. The backward pass is a forward
pass over sequences that are each reversed within their own length. Unmasked layers can use cuDNN on a GPU,
and export as one fused ONNX node.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from keras import Model, layers, ops

from moodvane.architectures.nn.sequence import Steps, Tensor, join, join_steps
from moodvane.architectures.options import Cell

PLACEHOLDER_OP = "PyFuncStateless"
"""The TensorFlow operation that a layer in `RecurrentMode.EXPORT` emits. Its `token` is the layer's name."""
_KERAS_LAYERS = {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}


class RecurrentMode(Enum):
    """The implementation that a `Recurrent` layer runs. All share the same weights."""

    KERAS = auto()
    """Keras' own, which XLA compiles. Under JAX on a GPU, an LSTM calls cuDNN."""
    CPU = auto()
    """The loop of `cpu_rnn`, which is faster than Keras' on a CPU."""
    EXPORT = auto()
    """A placeholder that cannot run, and that the exporter replaces with ONNX's fused operator."""


class Recurrent(layers.Layer):
    """A unidirectional RNN, GRU or LSTM that returns all its states.

    `mode` is read when the layer is called or traced, so changing it does not affect an existing graph.
    """

    def __init__(self, cell: Cell, units: int) -> None:
        super().__init__(dtype="float32")  # JAX has cuDNN's LSTM in float32 only.
        self.rnn = _KERAS_LAYERS[cell](units, return_sequences=True, dtype="float32")
        self.mode = RecurrentMode.KERAS

    def build(self, sequences_shape: tuple[int | None, ...]) -> None:
        self.rnn.build(sequences_shape)

    def call(self, sequences: Tensor) -> Tensor:
        match self.mode:
            case RecurrentMode.KERAS:
                return self.rnn(sequences)
            case RecurrentMode.CPU:
                from moodvane.architectures.nn.cpu_rnn import run_cpu_rnn

                return run_cpu_rnn(self.rnn, sequences)
            case RecurrentMode.EXPORT:
                return self._emit_placeholder(sequences)

    def compute_output_shape(self, sequences_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*sequences_shape[:2], self.rnn.units)

    def _emit_placeholder(self, sequences: Tensor) -> Tensor:
        """Emit `PLACEHOLDER_OP` with the time-major input and output layout of ONNX's recurrent operators."""
        import tensorflow as tf

        (states,) = tf.raw_ops.PyFuncStateless(
            input=[tf.transpose(sequences, (1, 0, 2))], token=self.name, Tout=[tf.float32]
        )
        states.set_shape((sequences.shape[1], 1, None, self.rnn.units))
        return tf.transpose(tf.squeeze(states, 1), (1, 0, 2))


def list_recurrent_layers(model: Model) -> list[Recurrent]:
    """Return the `Recurrent` layers of `model`."""
    return [layer for layer in model.layers if isinstance(layer, Recurrent)]


@contextmanager
def override_recurrent_mode(model: Model, mode: RecurrentMode) -> Iterator[None]:
    """Run the recurrent layers of `model` in `mode`, and restore their modes on exit."""
    previous_modes = [(layer, layer.mode) for layer in list_recurrent_layers(model)]
    for layer, _ in previous_modes:
        layer.mode = mode
    try:
        yield
    finally:
        for layer, previous_mode in previous_modes:
            layer.mode = previous_mode


def recur(steps: Steps, cell: Cell, units: int) -> Steps:
    """Run a forward recurrent layer, and return its state after each step."""
    return steps.with_values(Recurrent(cell, units)(steps.values))


def recur_both_ways(steps: Steps, cell: Cell, units: int) -> Steps:
    """Run a bidirectional layer, and concatenate each step's two states, which are `units` wide each."""
    return join_steps([recur(steps, cell, units), reverse(recur(reverse(steps), cell, units))])


def final_state(steps: Steps, cell: Cell, units: int, both_ways: bool = False) -> Tensor:
    """Return the final state of a recurrent layer, concatenated from both directions if `both_ways`."""
    directions = [steps, reverse(steps)] if both_ways else [steps]
    return join(last_step(recur(direction, cell, units)) for direction in directions)


def last_step(steps: Steps) -> Tensor:
    """Return the values at the last unmasked step, or 0 for an empty sequence."""
    return layers.Lambda(_select_last_step)([steps.values, steps.mask])


def reverse(steps: Steps) -> Steps:
    """Reverse the unmasked steps of each sequence, keeping the padding on the right."""
    return Steps(Reverse()(steps.values, steps.mask), steps.mask)


class Reverse(layers.Layer):
    """The layer behind `reverse`: one gather over the flattened batch."""

    def call(self, values: Tensor, mask: Tensor) -> Tensor:
        batch_size, length, width = ops.shape(values)
        is_token = ops.cast(mask[:, :, 0], "int32")
        indices = ops.arange(length, dtype="int32")[None, :]
        reversed_indices = indices + is_token * (ops.sum(is_token, axis=1, keepdims=True) - 1 - 2 * indices)
        offsets = ops.arange(batch_size, dtype="int32")[:, None] * length
        return ops.take(ops.reshape(values, (-1, width)), offsets + reversed_indices, axis=0)

    def compute_output_shape(self, values_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return values_shape


def _select_last_step(inputs: list[Tensor]) -> Tensor:
    values, mask = inputs
    is_last = mask - ops.pad(mask[:, 1:], [[0, 0], [0, 1], [0, 0]])
    return ops.sum(values * is_last, axis=1)
