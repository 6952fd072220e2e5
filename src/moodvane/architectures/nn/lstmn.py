"""The long short-term memory network of Cheng, Dong & Lapata (2016)."""

from keras import layers, ops

from moodvane.architectures.nn.sequence import MASK_VALUE, Steps, Tensor


def recur_with_tape(steps: Steps, units: int, span: int) -> Steps:
    """Apply an LSTM whose previous state is an attention-weighted sum of its last `span` states."""
    return steps.with_values(layers.RNN(TapeCell(units, span), return_sequences=True)(steps.values))


class TapeCell(layers.Layer):
    """The LSTMN cell. Its state is the tape of [h; c], its attention keys and mask, and the last summary."""

    def __init__(self, units: int, span: int) -> None:
        super().__init__()
        self.units, self.span = units, span
        self.state_size = [span * 2 * units, span * units, span, units]
        self.output_size = units
        self.gates = layers.Dense(4 * units)
        self.key = layers.Dense(units, use_bias=False)
        self.query = layers.Dense(units, use_bias=False)
        self.score = layers.Dense(1, use_bias=False)

    def build(self, input_shape: tuple[int, ...]) -> None:
        for layer in (self.gates, self.query):
            layer.build((None, input_shape[-1] + self.units))
        for layer in (self.key, self.score):
            layer.build((None, self.units))

    def call(self, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        tape, keys, tape_mask, last_summary = states
        query = self.query(ops.concatenate([inputs, last_summary], axis=1))
        hidden = ops.tanh(ops.reshape(keys, (-1, self.span, self.units)) + query[:, None])
        scores = ops.reshape(self.score(ops.reshape(hidden, (-1, self.units))), (-1, self.span))
        weights = ops.softmax(scores + (1 - tape_mask) * MASK_VALUE) * tape_mask
        summary = ops.matmul(weights[:, None], ops.reshape(tape, (-1, self.span, 2 * self.units)))[:, 0]
        summary_h, summary_c = ops.split(summary, 2, axis=1)

        i, f, g, o = ops.split(self.gates(ops.concatenate([inputs, summary_h], axis=1)), 4, axis=1)
        c = ops.sigmoid(f) * summary_c + ops.sigmoid(i) * ops.tanh(g)
        h = ops.sigmoid(o) * ops.tanh(c)
        return h, [
            _append_entry(tape, h, c),
            _append_entry(keys, self.key(h)),
            _append_entry(tape_mask, h[:, :1] * 0 + 1),
            summary_h,
        ]


def _append_entry(buffer: Tensor, *entry: Tensor) -> Tensor:
    """Drop the oldest entry of `buffer` and append `entry`."""
    return ops.concatenate([buffer, *entry], axis=1)[:, sum(tensor.shape[1] for tensor in entry) :]
