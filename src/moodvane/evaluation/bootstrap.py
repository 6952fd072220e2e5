"""Clustered bootstrap over labelled posts, with resamples that all models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from moodvane.evaluation.metrics import (
    ClassIndices,
    FloatArray,
    compute_metrics_from_sums,
    compute_row_statistics,
)
from moodvane.posts.schema import get_target_names
from moodvane.posts.splits import DUPLICATE_GROUP

RESAMPLE_COUNT = 2000
_MAX_BLOCK_COUNT = 1000


@dataclass(frozen=True)
class BootstrapSample:
    """Labelled posts and their seeded bootstrap resamples."""

    posts: pl.DataFrame
    """Requires the columns `text`, `label` and `copy_key`. `target` is optional."""
    labels: Sequence[str]

    @cached_property
    def texts(self) -> list[str]:
        """The text of each post."""
        return self.posts["text"].to_list()

    @cached_property
    def target_names(self) -> list[str | None]:
        """The asset or entity that each post's label is about, if any."""
        return get_target_names(self.posts)

    @cached_property
    def targets(self) -> ClassIndices:
        """The class index of each post."""
        return self.posts["label"].cast(pl.Enum(self.labels)).to_physical().to_numpy().astype(np.intp)

    def resample_metrics(self, probabilities: FloatArray) -> dict[str, FloatArray]:
        """Compute each metric on the original sample (index 0) and on every resample."""
        block_membership, block_weights = self._resampling_matrices
        return compute_metrics_from_sums(
            block_weights @ (block_membership @ compute_row_statistics(self.targets, probabilities)),
            self.labels,
        )

    @cached_property
    def _resampling_matrices(self) -> tuple[csr_array, NDArray[np.float64]]:
        """The block-by-post membership matrix and the resample-by-block weight matrix.

        Duplicates share a block because they are not independent observations. A large sample is
        partitioned into blocks by its hashed keys, which preserves the variance and makes the cost of
        resampling independent of the sample size.
        """
        block_indices = (
            np.unique(get_duplicate_groups(self.posts).to_numpy(), return_inverse=True)[1] % _MAX_BLOCK_COUNT
        )
        block_count = block_indices.max() + 1
        resampled_blocks = np.random.default_rng(0).integers(block_count, size=(RESAMPLE_COUNT, block_count))
        block_weights = [
            np.ones(block_count),
            *(np.bincount(row, minlength=block_count) for row in resampled_blocks),
        ]
        return csr_array(
            (np.ones(len(block_indices)), (block_indices, np.arange(len(block_indices))))
        ), np.array(block_weights)


def get_duplicate_groups(posts: pl.DataFrame) -> pl.Series:
    """Return the duplicate group id of each post."""
    return posts.select(DUPLICATE_GROUP).to_series()


def is_unseen(posts: pl.DataFrame, fitted_keys: NDArray[np.uint64]) -> pl.Series:
    """Return a mask of the posts whose duplicate group is not in `fitted_keys`."""
    return ~get_duplicate_groups(posts).is_in(
        get_duplicate_groups(pl.DataFrame({"copy_key": fitted_keys})).implode()
    )
