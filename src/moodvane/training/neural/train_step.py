"""The interface between the epoch loop and the implementations of gradient descent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np
from numpy.typing import NDArray

from moodvane.settings.training import TrainSettings
from moodvane.text.featurizers.base import Encoded
from moodvane.text.featurizers.batching import RowIndices
from moodvane.training.neural.network import Network

MAX_GRADIENT_NORM = 5.0
TOKEN_INPUTS = ("ids", "regions")
"""The inputs to which word dropout applies."""


@dataclass(frozen=True)
class EncodedSplit:
    """The encoded posts of a split and their targets."""

    posts: Encoded
    targets: NDArray[Any]
    """A class index per post, or a row of teacher probabilities for distillation."""


class TrainStep(ABC):
    """Trains a network on one split: its layers with `optimizer`, and its embeddings with sparse Adam."""

    steps_per_call: ClassVar[int]
    """The maximum number of batches that `train_on_batches` takes."""

    def __init__(
        self, network: Network, settings: TrainSettings, class_weights: NDArray[np.floating]
    ) -> None:
        self.network, self.word_dropout = network, settings.word_dropout
        self.class_weights = class_weights.astype(np.float32)
        self.optimizer = keras.optimizers.get(
            {"class_name": settings.optimizer, "config": {"learning_rate": settings.learning_rate}}
        )
        self.optimizer.build(network.body.trainable_weights)

    @abstractmethod
    def train_on_batches(
        self, batches: Sequence[RowIndices], learning_rates: Sequence[float]
    ) -> NDArray[np.floating]:
        """Take one step per batch of the split. Return the summed loss and the correct prediction count."""

    @abstractmethod
    def compute_logits(self, posts: Encoded) -> NDArray[np.float32]:
        """Compute the logits of `posts` with the current weights, in inference mode."""

    def get_weights(self) -> list[NDArray[Any]]:
        """Return a copy of the current weights, in the order of `Network.get_weights`."""
        return self.network.get_weights()

    def convert_to_probabilities(self, targets: NDArray[Any]) -> NDArray[np.float32]:
        """Return a row of class probabilities per post, which is one-hot for a class index."""
        probabilities = np.eye(len(self.class_weights))[targets] if targets.ndim == 1 else targets
        return probabilities.astype(np.float32)
