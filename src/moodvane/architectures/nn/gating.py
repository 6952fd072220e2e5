"""The attention gates of AGCNN (Liu et al. 2019)."""

from collections.abc import Sequence

from keras import activations, layers, ops

from moodvane.architectures.nn.convolution import Activation
from moodvane.architectures.nn.sequence import MASK_VALUE, Steps, Tensor


def log_relu(values: Tensor) -> Tensor:
    """Apply the NLReLU activation, log(1 + max(0, x))."""
    return ops.log(1 + ops.relu(values))


def gated_maxima(steps: Steps, widths: Sequence[int], activation: Activation) -> Tensor:
    """Gate every feature map with one attention gate per width in `widths`, and max-pool over time."""
    return AttentionGates(widths, activation)(steps.zeroed(), steps.mask)


class AttentionGates(layers.Layer):
    """Gates that multiply each feature map by its convolution over time, with a kernel shared by all maps."""

    def __init__(self, widths: Sequence[int], activation: Activation) -> None:
        super().__init__()
        self.activation = activations.get(activation)
        self.kernels = [self.add_weight(shape=(width,), initializer="glorot_uniform") for width in widths]
        # Positive, because a gate with negative initial weights would otherwise never get a gradient.
        self.biases = self.add_weight(shape=(len(widths), 1), initializer="ones")

    def call(self, values: Tensor, mask: Tensor) -> Tensor:
        # One matrix product computes all gates: the kernels, padded to max_width, by the shifted maps.
        batch_size, length, channels = ops.shape(values)
        max_width = max(kernel.shape[0] for kernel in self.kernels)
        padded = ops.pad(values, [[0, 0], [(max_width - 1) // 2, max_width // 2], [0, 0]])
        shifted = ops.stack([padded[:, start : start + 1 - max_width or None] for start in range(max_width)])
        kernels = ops.stack([_pad_kernel(kernel, max_width) for kernel in self.kernels])
        scores = ops.matmul(kernels, ops.reshape(shifted, (max_width, -1))) + self.biases
        gated = ops.reshape(values, (1, -1)) * self.activation(scores)
        gated += ops.reshape(ops.tile((1 - mask) * MASK_VALUE, (1, 1, channels)), (1, -1))
        maxima = ops.max(ops.reshape(gated, (-1, length, channels)), axis=1)
        by_post = ops.transpose(ops.reshape(maxima, (-1, batch_size, channels)), (1, 0, 2))
        return ops.reshape(by_post, (-1, len(self.kernels) * channels)) * mask[:, 0]

    def compute_output_shape(self, values_shape: tuple[int, ...]) -> tuple[int, int]:
        return values_shape[0], len(self.kernels) * values_shape[2]


def _pad_kernel(kernel: Tensor, max_width: int) -> Tensor:
    width = kernel.shape[0]
    return ops.pad(kernel, [[(max_width - 1) // 2 - (width - 1) // 2, max_width // 2 - width // 2]])
