"""The switch between the CPU's kernels and those that XLA compiles. Both use the same weights.

The CPU's kernels skip work with tensors whose shapes depend on the data, which XLA does not support.
"""

from collections.abc import Callable
from contextvars import ContextVar

import keras
from keras import ops

from moodvane.architectures.nn.sequence import Tensor

STATIC_SHAPES = ContextVar("STATIC_SHAPES", default=False)
"""Whether the layers that are being traced must have shapes that do not depend on the data."""


def run_static_loop(count: int, update: Callable[[Tensor, Tensor], Tensor], state: Tensor) -> Tensor:
    """Apply `state = update(index, state)` `count` times, in a loop that XLA can differentiate."""
    if keras.backend.backend() == "jax":  # JAX cannot differentiate `while_loop`.
        return ops.fori_loop(0, count, update, state)
    return ops.while_loop(  # TensorFlow sizes the gradient's buffers by `maximum_iterations`.
        lambda index, _: index < count,
        lambda index, current: (index + 1, update(index, current)),
        (0, state),
        maximum_iterations=count,
    )[1]
