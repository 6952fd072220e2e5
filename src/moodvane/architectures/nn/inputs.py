"""The input of an architecture: symbolic tensors for a batch, and the training corpus."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from moodvane.architectures.nn.hierarchical import encode_regions
from moodvane.architectures.nn.sequence import Steps, Tensor
from moodvane.errors import SettingsError
from moodvane.text.featurizers.base import Encoded
from moodvane.text.featurizers.sequence import SequenceFeaturizer

_GLOVE_STD = 0.4
"""The approximate standard deviation of the entries of the published GloVe vectors."""


class Lookup(NamedTuple):
    """An embedding matrix kept outside the Keras model, so that a step updates only its batch's rows."""

    source: str
    """The name of the input whose ids index the rows."""
    vectors: NDArray[np.float32]
    trainable: bool


@dataclass
class Text:
    """The first argument of an architecture, which creates the model's inputs and embedding lookups."""

    featurizer: SequenceFeaturizer
    vectors: NDArray[np.float32]
    """The embedding matrix from the embed stage."""
    posts: Encoded
    """The training split, for statistics that an architecture derives. Never validation or test posts."""
    targets: NDArray[np.integer]
    classes: int
    thaw: bool = True
    """Whether to unfreeze an embedding matrix that the paper freezes, for lack of pretrained vectors."""
    projection: int | None = None
    seed: int = 0
    inputs: dict[str, Tensor] = field(default_factory=dict)
    lookups: dict[str, Lookup] = field(default_factory=dict)

    def embed(self, trainable: bool = True, weighted: bool = False) -> Steps:
        """Embed the tokens with a new copy of the embedding matrix, scaled by TF-IDF if `weighted`."""
        embeddings = self.look_up(self.vectors, trainable)
        if weighted:
            embeddings = embeddings.with_values(
                layers.Multiply()([embeddings.values, self.input("weights")[..., None]])
            )
        return self._apply_projection(embeddings)

    def noise(self, deviation: float) -> layers.Layer:
        """Create a Gaussian noise layer, with `deviation` rescaled from GloVe to `vectors`."""
        return layers.GaussianNoise(deviation * float(self.vectors.std()) / _GLOVE_STD)

    def look_up(self, vectors: NDArray[np.floating], trainable: bool, source: str = "ids") -> Steps:
        """Gather the rows of the matrix `vectors` by the ids of the input named `source`."""
        name = f"table_{len(self.lookups)}"
        ids = self.input(source)
        self.lookups[name] = Lookup(source, vectors.astype(np.float32), trainable)
        self.inputs[name] = keras.Input((*ids.shape[1:], vectors.shape[1]), name=name)
        return Steps(self.inputs[name], ops.cast(ids > 0, "float32")[..., None], tokens_per_step=1, ids=ids)

    def within_regions(self, encode: Callable[[Steps], Tensor], trainable: bool = True) -> Steps:
        """Encode each sentence into one step with `encode`, whose weights all sentences share."""
        embeddings = self._apply_projection(self.look_up(self.vectors, trainable, "regions"))
        return encode_regions(embeddings.values, embeddings.mask, encode)

    def positions(self) -> Tensor:
        """Return each token's 1-based position in its post."""
        return ops.cumsum(ops.ones_like(self.input("ids")), axis=1)

    def tree(self) -> list[Tensor]:
        """Return the tree tensors that `TreeLSTM` takes."""
        return [self.input(f"tree_{suffix}") for suffix in ("left", "right", "height", "root")]

    def input(self, name: str) -> Tensor:
        """Return the Keras input for the featurizer's array `name`, creating it on first use."""
        if name not in self.inputs:
            example = self.posts.get_batch(np.arange(1))
            if name not in example:
                raise SettingsError(f"The architecture reads {name!r}, so its `inputs` must name that.")
            _, *inner_sizes, length = example[name].shape
            shape = (*(None for _ in inner_sizes), length if self.featurizer.fixed_length else None)
            self.inputs[name] = keras.Input(shape, dtype=example[name].dtype.name, name=name)
        return self.inputs[name]

    def _apply_projection(self, embeddings: Steps) -> Steps:
        return embeddings.through(layers.Dense(self.projection)) if self.projection else embeddings
