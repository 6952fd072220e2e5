"""The training split as labelled token trigrams, from which word-level sentiment is estimated."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from moodvane.text.featurizers.base import Encoded
from moodvane.text.featurizers.batching import create_scoring_batches


def extract_trigrams(
    posts: Encoded, targets: NDArray[np.integer]
) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """Return the ids of every token and its two neighbours, as (tokens, 3), and the class of its post."""
    trigrams, trigram_targets = [], []
    for rows in create_scoring_batches(posts.lengths, 1 << 16):
        ids = posts.get_batch(rows)["ids"]
        windows = sliding_window_view(np.pad(ids, ((0, 0), (1, 1))), 3, axis=1)
        trigrams.append(windows[ids > 0])
        trigram_targets.append(np.repeat(targets[rows], (ids > 0).sum(axis=1)))
    return np.concatenate(trigrams), np.concatenate(trigram_targets)
