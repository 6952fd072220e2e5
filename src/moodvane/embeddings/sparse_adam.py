"""Sparse (lazy) Adam, for an embedding matrix of which each step uses few rows."""

import numpy as np
from numpy.typing import NDArray

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7


class SparseAdam:
    """Adam that updates `values` in place. Rows absent from a step keep their values and moments."""

    def __init__(self, values: NDArray[np.float32], learning_rate: float) -> None:
        self.values, self.learning_rate = values, learning_rate
        self._first_moment, self._second_moment = (
            np.zeros(values.shape, values.dtype),
            np.zeros(values.shape, values.dtype),
        )
        self._step_count = 0

    def apply_gradient(self, rows: NDArray[np.integer] | slice, gradient: NDArray[np.floating]) -> None:
        """Apply `gradient` to `rows`, which must not contain duplicates."""
        self._step_count += 1
        self._first_moment[rows] = first = BETA_1 * self._first_moment[rows] + (1 - BETA_1) * gradient
        self._second_moment[rows] = second = BETA_2 * self._second_moment[rows] + (1 - BETA_2) * gradient**2
        step_size = (
            self.learning_rate * (1 - BETA_2**self._step_count) ** 0.5 / (1 - BETA_1**self._step_count)
        )
        self.values[rows] -= step_size * first / (np.sqrt(second) + EPSILON)
