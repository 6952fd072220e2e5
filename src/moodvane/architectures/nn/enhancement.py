"""Spatial group-wise enhancement (Li, Hu & Yang 2019), over the steps of a post."""

import numpy as np
from keras import initializers, layers, ops

from moodvane.architectures.nn.convolution import compute_masked_mean
from moodvane.architectures.nn.sequence import Steps, Tensor
from moodvane.errors import SettingsError


def enhance(steps: Steps, groups: int) -> Steps:
    """Gate each channel group at each step by its similarity to the group's mean over the sequence."""
    channels = steps.values.shape[-1]
    if channels % groups:
        raise SettingsError(f"`groups` must divide the channel count ({channels}), received {groups}.")
    return steps.with_values(GroupEnhancement(groups)(steps.values, steps.mask))


class GroupEnhancement(layers.Layer):
    """The gate of `enhance`, with a learned scale (`gamma`) and offset (`beta`) per group."""

    def __init__(self, groups: int) -> None:
        super().__init__(dtype="float32")  # The variances underflow in half precision.
        self.groups = groups

    def build(self, values_shape: tuple[int, ...]) -> None:
        self.gamma = self.add_weight(shape=(self.groups,), initializer="zeros")
        self.beta = self.add_weight(shape=(self.groups,), initializer=initializers.Ones())
        # Summing and broadcasting groups by matrix product is several times faster than a fourth axis.
        self.membership = np.eye(self.groups, dtype="float32").repeat(values_shape[-1] // self.groups, axis=0)

    def call(self, values: Tensor, mask: Tensor) -> Tensor:
        similarity = ops.matmul(values * compute_masked_mean(values, mask, keepdims=True), self.membership)
        centred = similarity - compute_masked_mean(similarity, mask, keepdims=True)
        deviation = ops.sqrt(compute_masked_mean(centred * centred, mask, keepdims=True) + 1e-12)
        gates = ops.sigmoid(self.gamma * (centred * mask) / (deviation + 1e-5) + self.beta)
        return values * ops.matmul(gates, self.membership.T)

    def compute_output_shape(self, values_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return values_shape
