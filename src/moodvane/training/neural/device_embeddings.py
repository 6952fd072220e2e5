"""An embedding matrix in device memory, with the update rule of `SparseAdam` in static shapes."""

import keras
from keras import ops

from moodvane.architectures.nn.inputs import Lookup
from moodvane.architectures.nn.sequence import Tensor
from moodvane.embeddings.sparse_adam import BETA_1, BETA_2, EPSILON


class DeviceEmbeddings:
    """The matrix of `lookup`, followed in `variables` by Adam's two moments if it is trainable."""

    def __init__(self, lookup: Lookup) -> None:
        self.source, self.trainable = lookup.source, lookup.trainable
        # A copy, since JAX on a CPU would share the array's memory.
        self.matrix = keras.Variable(lookup.vectors.copy(), dtype="float32")
        moment_count = 2 if lookup.trainable else 0
        moments = [keras.Variable("zeros", lookup.vectors.shape, "float32") for _ in range(moment_count)]
        self.variables = [self.matrix, *moments]

    def apply_gradient(
        self, ids: Tensor, gradient: Tensor, learning_rate: Tensor, step_number: Tensor
    ) -> None:
        """Update the rows `ids`, given one row of `gradient` per id. A negative id updates nothing.

        All occurrences of an id compute the same row from their summed gradient, which avoids `unique`.
        """
        row_count, id_count = self.matrix.shape[0], ids.shape[0]
        ids = ops.where(ids < 0, ids[0], ids)  # Their gradient is zero.
        last_occurrences = ops.scatter_update(
            ops.zeros(row_count, "int32"), ids[:, None], ops.arange(id_count, dtype="int32"), reduction="max"
        )
        segments = ops.take(last_occurrences, ids)
        gradient = ops.take(ops.segment_sum(gradient, segments, id_count), segments, axis=0)

        rows, first, second = (ops.take(variable, ids, axis=0) for variable in self.variables)
        first = BETA_1 * first + (1 - BETA_1) * gradient
        second = BETA_2 * second + (1 - BETA_2) * gradient**2
        step_size = learning_rate * ops.sqrt(1 - BETA_2**step_number) / (1 - BETA_1**step_number)
        rows -= step_size * first / (ops.sqrt(second) + EPSILON)
        for variable, values in zip(self.variables, (rows, first, second), strict=True):
            variable.assign(ops.scatter_update(variable.value, ids[:, None], values))
