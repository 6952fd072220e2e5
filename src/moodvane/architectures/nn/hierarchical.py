"""Hierarchical encoding: one shared encoder over every region (sentence) of every post."""

from collections.abc import Callable

from keras import KerasTensor, layers, ops

from moodvane.architectures.nn.sequence import Steps, Tensor
from moodvane.architectures.nn.static_shapes import STATIC_SHAPES


def encode_regions(embeddings: Tensor, mask: Tensor, encode: Callable[[Steps], Tensor]) -> Steps:
    """Encode `embeddings` (batch, regions, tokens, channels) to one step per region; skip empty ones."""
    vectors = encode(Steps(*PackRegions()(embeddings, mask)))
    return Steps(UnpackRegions()(vectors, mask), mask[:, :, 0])


def _select_regions(mask: Tensor) -> Tensor:
    """Select the non-empty regions and each post's first, so that the encoder never gets an empty batch."""
    is_first = ops.equal(ops.arange(ops.shape(mask)[1], dtype="int32"), 0)
    return ops.logical_or(mask[:, :, 0, 0] > 0, is_first)


class PackRegions(layers.Layer):
    def call(self, embeddings: Tensor, mask: Tensor) -> list[Tensor]:
        if STATIC_SHAPES.get():  # Empty regions are encoded too.
            return [ops.reshape(tensor, (-1, *tensor.shape[2:])) for tensor in (embeddings, mask)]
        selected = ops.nonzero(ops.reshape(_select_regions(mask), (-1,)))[0]
        return [
            ops.take(ops.reshape(tensor, (-1, *ops.shape(tensor)[2:])), selected, axis=0)
            for tensor in (embeddings, mask)
        ]

    def compute_output_spec(self, embeddings: Tensor, mask: Tensor) -> list[Tensor]:
        return [KerasTensor((None, *tensor.shape[2:]), self.compute_dtype) for tensor in (embeddings, mask)]


class UnpackRegions(layers.Layer):
    def call(self, vectors: Tensor, mask: Tensor) -> Tensor:
        if STATIC_SHAPES.get():
            return ops.reshape(vectors, (*mask.shape[:2], -1))
        selected = ops.cast(_select_regions(mask), "int32")
        indices = ops.cumsum(ops.reshape(selected, (-1,))) - 1
        return ops.take(vectors, ops.reshape(indices, ops.shape(selected)), axis=0)

    def compute_output_spec(self, vectors: Tensor, mask: Tensor) -> Tensor:
        return KerasTensor((None, None, vectors.shape[1]), self.compute_dtype)
