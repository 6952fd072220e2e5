"""Ragged arrays: variable-length rows in one flat array, padded per batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[starts[i] : starts[i] + lengths[i]]`."""

    values: NDArray[Any]
    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[float]], dtype: DTypeLike = np.int32) -> Ragged:
        """Build a ragged array from nested sequences."""
        lengths = np.fromiter(map(len, rows), np.intp, len(rows))
        return cls.from_flat(np.fromiter(chain.from_iterable(rows), dtype), lengths)

    @classmethod
    def from_flat(cls, values: NDArray[Any], lengths: NDArray[np.intp]) -> Ragged:
        """Build a ragged array from concatenated rows and their lengths."""
        return cls(values, lengths.cumsum() - lengths, lengths)

    def pad_rows(self, row_indices: NDArray[np.integer], width: int) -> NDArray[Any]:
        """Return the rows at `row_indices`, truncated or zero-padded to `width`."""
        positions = np.arange(width)
        mask = positions < self.lengths[row_indices, None]
        output = np.zeros(mask.shape, self.values.dtype)
        output[mask] = self.values[(self.starts[row_indices, None] + positions)[mask]]
        return output
