"""Masked attention over the steps of a sequence."""

from typing import Literal

from keras import layers, ops

from moodvane.architectures.nn.sequence import MASK_VALUE, Steps, Tensor

Scoring = Literal["context", "linear", "positional"]


def attend(steps: Steps, scoring: Scoring = "context") -> Tensor:
    """Return the attention-weighted sum of the steps."""
    weights = Attention(scoring, steps.tokens_per_step)(steps.values, steps.mask)
    return ops.sum(layers.Multiply()([steps.values, weights]), axis=1)


def reweigh(steps: Steps) -> Steps:
    """Scale each step by its attention weight, keeping the time axis. Uniform weights are the identity."""
    weights = Attention("context", steps.tokens_per_step)(steps.values, steps.mask)
    step_count = ops.sum(steps.mask, axis=1, keepdims=True)
    return steps.with_values(layers.Multiply()([weights, step_count, steps.values]))


class Attention(layers.Layer):
    """Attention weights that sum to 1 over the unmasked steps. The score of a step `h` depends on `scoring`:

    - context (Yang et al. 2016): v·tanh(Wh + b)
    - linear: w·h + b
    - positional (Kamal & Abulaish 2022): tanh(w·h + b), with a `b` for each position
    """

    def __init__(self, scoring: Scoring, tokens_per_step: int | None) -> None:
        super().__init__()
        self.scoring = scoring
        self.tokens_per_step = tokens_per_step

    def build(self, values_shape: tuple[int, ...]) -> None:
        _, length, width = values_shape
        bias_shape = {"context": (width,), "linear": (1,), "positional": (length, 1)}[self.scoring]
        self.kernel = self.add_weight(shape=(width, bias_shape[-1]), initializer="glorot_uniform")
        self.bias = self.add_weight(shape=bias_shape, initializer="zeros")
        if self.scoring == "context":
            self.context = self.add_weight(shape=(width, 1), initializer="glorot_uniform")

    def call(self, values: Tensor, mask: Tensor) -> Tensor:
        scores = ops.matmul(values, self.kernel) + self.bias
        if self.scoring != "linear":
            scores = ops.tanh(scores)
        if self.scoring == "context":
            scores = ops.matmul(scores, self.context)
        return ops.softmax((scores + (1 - mask) * MASK_VALUE)[:, :, 0])[:, :, None] * mask

    def compute_output_shape(self, values_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*values_shape[:2], 1)
