"""A fast CPU loop for standard recurrent layers, for which Keras has no fused kernel.

Keras multiplies by both kernels at every step and accumulates their gradients step by step. This loop keeps
only the work that depends on the previous state; the rest is one large matrix product before or after it.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

State = tuple[Any, ...]
"""A cell's state tensors, with the output first."""
Cell = Callable[[Any, Any, State], State]
"""Maps the input projection, the recurrent projection and the state to the next state."""


def _step_simple_rnn(input_projection: Any, recurrent_projection: Any, state: State) -> State:
    return (tf.tanh(input_projection + recurrent_projection),)


def _step_gru(input_projection: Any, recurrent_projection: Any, state: State) -> State:
    input_gates, recurrent_gates = (
        tf.split(input_projection, 3, axis=1),
        tf.split(recurrent_projection, 3, axis=1),
    )
    update, reset = (
        tf.sigmoid(input_gates[0] + recurrent_gates[0]),
        tf.sigmoid(input_gates[1] + recurrent_gates[1]),
    )
    candidate = tf.tanh(input_gates[2] + reset * recurrent_gates[2])
    return (candidate + update * (state[0] - candidate),)


def _step_lstm(input_projection: Any, recurrent_projection: Any, state: State) -> State:
    input_gate, forget_gate, candidate, output_gate = tf.split(
        input_projection + recurrent_projection, 4, axis=1
    )
    cell_state = tf.sigmoid(forget_gate) * state[1] + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(cell_state), cell_state


_CELLS = {
    keras.layers.SimpleRNN: _step_simple_rnn,
    keras.layers.GRU: _step_gru,
    keras.layers.LSTM: _step_lstm,
}


def run_cpu_rnn(layer: keras.layers.RNN, sequences: Any) -> Any:
    """Compute the output sequence of `layer`, equal to `layer(sequences)` up to rounding."""
    kernel, recurrent_kernel, bias = map(tf.convert_to_tensor, layer.weights)
    input_projections = tf.tensordot(tf.transpose(sequences, (1, 0, 2)), kernel, 1)
    if bias.shape.rank == 2:  # A GRU has one bias per kernel.
        input_projections, bias = tf.nn.bias_add(input_projections, bias[0]), bias[1]
    initial_state = (tf.zeros((tf.shape(sequences)[0], layer.units)),) * len(
        tf.nest.flatten(layer.cell.state_size)
    )
    loop = tf.custom_gradient(lambda *tensors: _scan_sequence(_CELLS[type(layer)], initial_state, *tensors))
    outputs = loop(input_projections, recurrent_kernel, bias)
    return tf.ensure_shape(tf.transpose(outputs, (1, 0, 2)), (*sequences.shape[:2], layer.units))


def _scan_sequence(
    cell: Cell, initial_state: State, input_projections: Any, kernel: Any, bias: Any
) -> tuple[Any, Any]:
    """Return the time-major outputs, and the gradient function for the three tensor arguments."""

    def step_forward(carry: tuple[State, Any], input_projection: Any) -> tuple[State, Any]:
        recurrent_projection = tf.nn.bias_add(carry[0][0] @ kernel, bias)
        return cell(input_projection, recurrent_projection, carry[0]), recurrent_projection

    zero_gates = tf.zeros((tf.shape(input_projections)[1], kernel.shape[1]))
    states, recurrent_projections = tf.scan(
        step_forward, input_projections, (initial_state, zero_gates), parallel_iterations=1
    )

    def compute_gradients(output_gradients: Any) -> tuple[Any, Any, Any]:
        previous_states = tuple(
            tf.concat([zero[None], tensor[:-1]], 0)
            for zero, tensor in zip(initial_state, states, strict=True)
        )
        transposed_kernel = tf.transpose(kernel)

        def step_backward(carry: tuple[Any, Any, State], step: tuple[Any, tuple[Any, Any, State]]) -> Any:
            (_, gate_gradients, (output_gradient, *other_gradients)), (upstream_gradient, arguments) = (
                carry,
                step,
            )
            with tf.GradientTape() as tape:
                tape.watch(arguments)
                state = cell(*arguments)
            state_gradients = (
                tf.add_n([output_gradient, upstream_gradient, gate_gradients @ transposed_kernel]),
                *other_gradients,
            )
            return tape.gradient(state, arguments, state_gradients, unconnected_gradients="zero")

        steps, initial_carry = (
            (output_gradients, (input_projections, recurrent_projections, previous_states)),
            (zero_gates, zero_gates, initial_state),
        )
        input_gradients, gate_gradients, _ = tf.scan(
            step_backward, steps, initial_carry, parallel_iterations=1, reverse=True
        )
        gate_gradients, previous_outputs = (
            tf.reshape(gate_gradients, (-1, kernel.shape[1])),
            tf.reshape(previous_states[0], (-1, kernel.shape[0])),
        )
        return (
            input_gradients,
            tf.matmul(previous_outputs, gate_gradients, transpose_a=True),
            tf.reduce_sum(gate_gradients, axis=0),
        )

    return states[0], compute_gradients
