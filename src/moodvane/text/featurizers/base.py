"""The interface between raw text and a model's ONNX graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from moodvane.settings.choices import Language
from moodvane.settings.text import RecipeName
from moodvane.text.support import Coverage

Batch = dict[str, NDArray[np.int32] | NDArray[np.float32]]


class Encoded(Protocol):
    """A collection of encoded, unpadded posts."""

    @property
    def lengths(self) -> NDArray[np.integer]:
        """The sequence length of each post, after truncation."""

    @property
    def truncated(self) -> NDArray[np.bool_]:
        """Whether each post exceeded the model's maximum length."""

    def get_batch(self, row_indices: NDArray[np.integer]) -> Batch:
        """Return the input tensors of the posts at `row_indices`, right-padded with zeros."""


class Featurizer(BaseModel, ABC):
    """Converts raw text to input tensors.

    The fields are the complete state, which a bundle stores as JSON. Their order and their aliases are
    part of the bundle format.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True)

    recipe: RecipeName
    language: Language

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Encoded:
        """Encode `texts`. The encoding of a text does not depend on the other texts."""

    @abstractmethod
    def count_words(self, texts: Sequence[str]) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Count the tokens of each text, and those among them that were not seen in training."""

    @abstractmethod
    def get_coverage(self, word: str) -> Coverage:
        """Return how well the vocabulary represents one raw word, emoji or emoticon."""
