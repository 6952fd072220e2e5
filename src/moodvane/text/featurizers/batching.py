"""Length bucketing: batches of posts of similar length, which minimize padding."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

RowIndices = NDArray[np.intp]


_MAX_PADDING_STEPS, _MAX_PADDING_FRACTION = 48, 0.1
"""The overhead of an extra batch is about this many padded steps, or this fraction of a large batch."""


def create_scoring_batches(lengths: NDArray[np.integer], max_steps: int = 1024) -> Iterator[RowIndices]:
    """Yield each row index once, longest first, in low-padding batches of up to about `max_steps`."""
    order = np.argsort(lengths, kind="stable")[::-1]
    sorted_lengths, start = lengths[order], 0
    while start < len(order):
        max_length = max(1, int(sorted_lengths[start]))
        max_batch_size = max(16, max_steps // max_length)
        padding = (max_length - sorted_lengths[start : start + max_batch_size]).cumsum()
        batch_size = padding.searchsorted(
            max(_MAX_PADDING_STEPS, _MAX_PADDING_FRACTION * max_length * len(padding)), "right"
        )
        yield order[start : start + batch_size]
        start += int(batch_size)


def split_by_budget(costs: Sequence[int], max_cost: int, max_count: int) -> Iterator[slice]:
    """Yield consecutive slices of up to `max_count` items and `max_cost` in total, or one costlier item."""
    start = total_cost = 0
    for index, cost in enumerate(costs):
        if index > start and (total_cost + cost > max_cost or index - start == max_count):
            yield slice(start, index)
            start, total_cost = index, 0
        total_cost += cost
    if costs:
        yield slice(start, len(costs))


def create_training_batches(
    lengths: NDArray[np.integer], batch_size: int, rng: np.random.Generator
) -> list[RowIndices]:
    """Return the shuffled batches of one epoch. Lengths are jittered, so batches differ between epochs."""
    order = np.argsort(lengths * rng.uniform(0.9, 1.1, len(lengths)) + rng.random(len(lengths)))
    batches = np.array_split(order, max(1, round(len(order) / batch_size)))
    return [batches[index] for index in rng.permutation(len(batches))]
