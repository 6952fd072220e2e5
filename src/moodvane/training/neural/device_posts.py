"""Encoded posts in device memory, stored unpadded and gathered into batches of a few static shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from moodvane.architectures.nn.sequence import Tensor
from moodvane.text.featurizers.ragged import Ragged
from moodvane.text.featurizers.sequence import EncodedSequences

Arrays = dict[str, tuple[Tensor, Tensor, Tensor]]
"""The values, starts and lengths of each ragged array."""

_LENGTH_MULTIPLE = 8
"""Tensor cores need dimensions that are a multiple of this."""


class DevicePosts:
    """A copy of `posts` on the device, with one padded length for each of the length `quantiles`."""

    def __init__(self, posts: EncodedSequences, quantiles: Sequence[float]) -> None:
        self.posts = posts
        self.padded_lengths = _select_padded_lengths(posts, quantiles)
        ragged_arrays = posts.per_token | {"tokens": posts.ids}
        if posts.regions:
            ragged_arrays |= zip(("region_offsets", "region_sizes"), posts.regions, strict=True)
        if posts.tree:
            ragged_arrays |= zip(("tree_left", "tree_right", "tree_height"), posts.tree, strict=True)
        self.arrays: Arrays = {name: _upload_ragged(ragged) for name, ragged in ragged_arrays.items()}
        """Pass these to a compiled function as an argument: JAX would compile captured ones as constants."""

    def find_bucket(self, row_indices: NDArray[np.integer]) -> int:
        """Return the index of the shortest of `padded_lengths` that fits the posts at `row_indices`."""
        return int(np.searchsorted(self.padded_lengths, self.posts.lengths[row_indices].max()))

    def gather_batch(self, arrays: Arrays, row_indices: Tensor, length: int) -> dict[str, Tensor]:
        """Compute `posts.get_batch(row_indices)` on the device, padded to `length`."""

        def gather_rows(name: str, width: int) -> Tensor:
            values, starts, lengths = arrays[name]
            return _gather_spans(values, ops.take(starts, row_indices), ops.take(lengths, row_indices), width)

        batch = {name: gather_rows(name, length) for name in self.posts.per_token}
        tokens, starts, lengths = arrays["tokens"]
        if self.posts.regions:
            _, sizes = self.posts.regions
            region_count = min(length, int(sizes.lengths.max(initial=1)))
            batch["regions"] = _gather_spans(
                tokens,
                ops.take(starts, row_indices)[:, None] + gather_rows("region_offsets", region_count),
                gather_rows("region_sizes", region_count),
                self.posts.fixed_region_length or min(length, int(sizes.values.max(initial=1))),
            )
        if self.posts.tree:
            node_count, leaf_counts = max(length - 1, 1), ops.take(lengths, row_indices)[:, None]
            for name in ("tree_left", "tree_right"):
                nodes = gather_rows(name, node_count)
                batch[name] = ops.where(nodes < 0, length - nodes, nodes)
            batch["tree_height"] = gather_rows("tree_height", node_count)
            batch["tree_root"] = ops.where(leaf_counts > 1, length + leaf_counts - 1, leaf_counts)
        return {
            name: tensor if name == "weights" else ops.cast(tensor, "int32") for name, tensor in batch.items()
        }


def _select_padded_lengths(posts: EncodedSequences, quantiles: Sequence[float]) -> list[int]:
    if posts.fixed_length:
        return [posts.fixed_length]
    lengths = np.ceil(np.quantile(posts.lengths, quantiles) / _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
    # No length exceeds that of the longest post, for which a position embedding is known to exist.
    return np.unique(lengths.clip(1, posts.lengths.max(initial=1))).astype(int).tolist()


def _upload_ragged(ragged: Ragged) -> tuple[Tensor, Tensor, Tensor]:
    """Copy `ragged` to the device, with a zero after its values for padding to read."""
    return _upload(np.pad(ragged.values, (0, 1))), _upload(ragged.starts), _upload(ragged.lengths)


def _upload(array: NDArray[Any]) -> Tensor:
    # "int" is int64 under TensorFlow, which keeps int32 tensors in host memory.
    return ops.convert_to_tensor(array, "int" if array.dtype.kind == "i" else "float32")


def _gather_spans(values: Tensor, starts: Tensor, lengths: Tensor, width: int) -> Tensor:
    positions = ops.arange(width, dtype=starts.dtype)
    indices = ops.where(positions < lengths[..., None], starts[..., None] + positions, values.shape[0] - 1)
    return ops.take(values, indices)
