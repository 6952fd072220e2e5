"""Masked convolution and pooling, whose results do not depend on padding."""

from collections.abc import Callable, Iterable

from keras import layers, ops

from moodvane.architectures.nn.embedding_convolution import EmbeddingConv1D, UniqueTokens
from moodvane.architectures.nn.sequence import MASK_VALUE, Steps, Tensor, join_steps

Activation = str | Callable[[Tensor], Tensor]


def convolve_per_width(
    steps: Steps, filters: int, widths: Iterable[int], activation: Activation = "relu"
) -> list[Steps]:
    """Apply one length-preserving convolution per kernel width in `widths`."""
    if steps.ids is not None:
        unique_tokens = UniqueTokens()(steps.values, steps.ids)
        return [
            steps.with_values(EmbeddingConv1D(filters, width, activation)(*unique_tokens)) for width in widths
        ]
    values = steps.zeroed()
    return [
        steps.with_values(layers.Conv1D(filters, width, padding="same", activation=activation)(values))
        for width in widths
    ]


def convolve(steps: Steps, filters: int, *widths: int, activation: Activation = "relu") -> Steps:
    """Apply one convolution per kernel width in `widths`, and concatenate their channels."""
    return join_steps(convolve_per_width(steps, filters, widths, activation))


def pool(steps: Steps) -> Steps:
    """Apply max pooling of size 2. The last step of an odd-length sequence passes through unchanged."""
    values = layers.MaxPooling1D(2, padding="same")(layers.Lambda(_mask_padding)([steps.values, steps.mask]))
    mask = steps.mask[:, ::2]
    # Zero the padding immediately: a recurrent layer would overflow on MASK_VALUE.
    values = Steps(values, mask).zeroed()
    return Steps(values, mask, steps.tokens_per_step and 2 * steps.tokens_per_step)


def max_over_time(steps: Steps) -> Tensor:
    """Return each channel's maximum over the unmasked steps, or 0 for an empty sequence."""
    return layers.Lambda(_compute_masked_max)([steps.values, steps.mask])


def mean_over_time(steps: Steps) -> Tensor:
    """Return each channel's mean over the unmasked steps, or 0 for an empty sequence."""
    return layers.Lambda(lambda inputs: compute_masked_mean(*inputs))([steps.values, steps.mask])


def compute_masked_mean(values: Tensor, mask: Tensor, keepdims: bool = False) -> Tensor:
    """Average `values` over the time steps where `mask` is 1."""
    step_count = ops.maximum(ops.sum(mask, axis=1, keepdims=keepdims), 1.0)
    return ops.sum(values * mask, axis=1, keepdims=keepdims) / step_count


def _mask_padding(inputs: list[Tensor]) -> Tensor:
    values, mask = inputs
    return values + (1 - mask) * MASK_VALUE


def _compute_masked_max(inputs: list[Tensor]) -> Tensor:
    return ops.max(_mask_padding(inputs), axis=1) * inputs[1][:, 0]
