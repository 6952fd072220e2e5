"""Per-post text statistics, common to the reference profile, `monitor` and the server's metrics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from moodvane.inference.model import Model
from moodvane.posts.language_detection import detect_languages

LANGUAGES = ("en", "tr", "other", "undetermined")

# Inclusive upper bounds of the histogram bins, as in Prometheus.
LENGTH_EDGES = (2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 28, 32, 40, 48, 64, 96, 128, 192, 256, 512)
UNKNOWN_EDGES = tuple(step / 20 for step in range(20))
CONFIDENCE_EDGES = (*(step / 20 for step in range(8, 20)), 0.98)


@dataclass(frozen=True)
class TextStatistics:
    """The statistics of a batch, with one element per text."""

    length: NDArray[np.integer]
    """The number of tokens under the model's recipe."""
    unknown: NDArray[np.floating]
    """The fraction of tokens that were not seen in training."""
    language: list[str]


def measure_texts(model: Model, texts: Sequence[str]) -> TextStatistics:
    """Compute the length, out-of-vocabulary rate and language of each of `texts`."""
    token_counts, unknown_counts = model.featurizer.count_words(texts)
    languages = detect_languages(pl.Series(texts, dtype=pl.String)).cast(pl.String).fill_null("undetermined")
    return TextStatistics(
        length=token_counts,
        unknown=unknown_counts / np.maximum(token_counts, 1),
        language=[language if language in LANGUAGES else "other" for language in languages],
    )
