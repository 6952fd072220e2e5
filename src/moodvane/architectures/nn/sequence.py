"""Sequences with an explicit mask, because Keras' convolution and pooling layers drop implicit masks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from keras import layers, ops

__all__ = ["MASK_VALUE", "Steps", "Tensor", "create_unmasked_steps", "join", "join_steps", "layers"]

Tensor = Any
MASK_VALUE = -1e4
"""A substitute for minus infinity that is finite in half precision."""


@dataclass(frozen=True)
class Steps:
    """A batch of right-padded sequences and their mask."""

    values: Tensor
    """(batch, steps, channels). Values at padded steps are undefined."""
    mask: Tensor
    """(batch, steps, 1): 1 for data, then 0 for padding."""
    tokens_per_step: int | None = None
    """The number of tokens that one step covers, or None if steps are not aligned with tokens."""
    ids: Tensor | None = None
    """(batch, steps): the token ids, while `values` are unmodified rows of an embedding matrix."""

    def with_values(self, values: Tensor) -> Steps:
        """Return a sequence with the same mask and new `values`."""
        return replace(self, values=values, ids=None)

    def through(self, *chain: layers.Layer) -> Steps:
        """Apply the layers of `chain` in order. Each must transform every step independently."""
        values = self.values
        for layer in chain:
            values = layer(values)
        return self.with_values(values)

    def zeroed(self) -> Tensor:
        """Return the values with 0 at padded steps."""
        return layers.Multiply()([self.values, self.mask])


def join(vectors: Iterable[Tensor]) -> Tensor:
    """Concatenate `vectors` on the last axis."""
    tensors = list(vectors)
    return layers.Concatenate()(tensors) if len(tensors) > 1 else tensors[0]


def join_steps(branches: Iterable[Steps]) -> Steps:
    """Concatenate `branches` of equal length on the channel axis."""
    sequences = list(branches)
    return sequences[0].with_values(join(branch.values for branch in sequences))


def create_unmasked_steps(values: Tensor) -> Steps:
    """Wrap `values` as a sequence without padding."""
    return Steps(values, ops.ones_like(values[:, :, :1]))
