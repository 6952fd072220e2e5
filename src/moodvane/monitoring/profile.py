"""Aggregate statistics of posts under a model. A bundle stores those of its validation split."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from moodvane.inference.model import Model
from moodvane.monitoring.text_statistics import (
    CONFIDENCE_EDGES,
    LANGUAGES,
    LENGTH_EDGES,
    UNKNOWN_EDGES,
    measure_texts,
)


class Histogram(BaseModel):
    """The bin counts and the mean of one statistic."""

    edges: list[float]
    """The inclusive upper bound of each bin. A final overflow bin counts the values above the last."""
    counts: list[int]
    mean: float

    @classmethod
    def from_values(cls, values: NDArray[np.number], edges: Sequence[float]) -> Self:
        """Count `values` in the bins that `edges` define."""
        counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
        return cls(edges=list(edges), counts=counts.tolist(), mean=round(float(values.mean()), 6))


class Profile(BaseModel):
    """The schema of a bundle's `reference.json`. It contains counts only, and no text."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    post_count: int = Field(alias="posts")
    unknown: Histogram
    """The out-of-vocabulary rate per post."""
    length: Histogram
    confidence: Histogram
    language: dict[str, int]
    classes: dict[str, int]
    confusion: list[list[int]]
    """Labelled posts by true class (rows) and predicted class, in the order of `classes`."""


def compute_profile(
    model: Model, texts: Sequence[str], labels: Sequence[str | None], reference: Profile | None = None
) -> Profile:
    """Profile `texts`, with the bins of `reference` if any. Labels unknown to `model` count as missing."""
    statistics = measure_texts(model, texts)
    probabilities = model.probabilities(texts)
    predictions = probabilities.argmax(axis=1)
    class_indices: dict[str | None, int] = {label: index for index, label in enumerate(model.labels)}
    targets = np.array([class_indices.get(label, -1) for label in labels])
    confusion = np.zeros((len(class_indices), len(class_indices)), dtype=int)
    np.add.at(confusion, (targets[targets >= 0], predictions[targets >= 0]), 1)
    unknown_edges = reference.unknown.edges if reference else UNKNOWN_EDGES
    length_edges = reference.length.edges if reference else LENGTH_EDGES
    confidence_edges = reference.confidence.edges if reference else CONFIDENCE_EDGES
    return Profile(
        post_count=len(texts),
        unknown=Histogram.from_values(statistics.unknown, unknown_edges),
        length=Histogram.from_values(statistics.length, length_edges),
        confidence=Histogram.from_values(probabilities.max(axis=1), confidence_edges),
        language={language: statistics.language.count(language) for language in LANGUAGES},
        classes={label: int((predictions == index).sum()) for index, label in enumerate(model.labels)},
        confusion=confusion.tolist(),
    )


def build_reference(model: Model, texts: Sequence[str], labels: Sequence[str]) -> dict[str, Any]:
    """Build the content of `reference.json` from the calibrated `model` and its validation posts."""
    return compute_profile(model, texts, labels).model_dump()
