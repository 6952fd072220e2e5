"""A plain Keras baseline of CGWELSTM: fixed-length padding, and the embedding matrix inside Keras.

It uses the stock `Embedding`, `Conv1D` and `LSTM` layers, and dense Adam updates of the whole matrix.
"""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from moodvane.architectures.nn.inputs import Text
from moodvane.architectures.nn.sequence import Steps
from moodvane.architectures.registry import get_architecture
from moodvane.text.featurizers.base import Batch, Featurizer
from moodvane.text.featurizers.sequence import SequenceFeaturizer

_MIN_PADDED_LENGTH = 40


class PlainText(Text):
    def look_up(self, vectors: NDArray[np.floating], trainable: bool, source: str = "ids") -> Steps:
        ids = self.input(source)
        embedding = keras.layers.Embedding(*vectors.shape, embeddings_initializer="zeros", weights=[vectors])
        return Steps(embedding(ids), keras.ops.cast(ids > 0, "float32")[..., None])


@dataclass(frozen=True)
class PaddedPosts:
    """Posts padded to one length, which makes length bucketing yield random batches."""

    ids: NDArray[np.int32]
    truncated: NDArray[np.bool_]

    @classmethod
    def from_texts(cls, featurizer: SequenceFeaturizer, texts: list[str]) -> PaddedPosts:
        encoded = featurizer.encode(texts)
        return cls(encoded.ids.pad_rows(np.arange(len(texts)), featurizer.max_length), encoded.truncated)

    @property
    def lengths(self) -> NDArray[np.intp]:
        return np.full(len(self.ids), self.ids.shape[1])

    def get_batch(self, rows: NDArray[np.integer]) -> Batch:
        return {"ids": self.ids[rows]}


def create_padding_featurizer(featurizer: Featurizer, texts: list[str]) -> SequenceFeaturizer:
    """Copy `featurizer` with a fixed length: 40 tokens, or the 99th percentile of `texts` if larger."""
    assert isinstance(featurizer, SequenceFeaturizer)
    length = max(_MIN_PADDED_LENGTH, int(np.quantile(featurizer.encode(texts).lengths, 0.99)))
    return featurizer.model_copy(update={"max_length": length, "fixed_length": True})


def create_plain_text(
    featurizer: SequenceFeaturizer, vectors: Any, class_count: int, seed: int = 0
) -> PlainText:
    """Create the network input that uses a stock `Embedding` layer."""
    return PlainText(
        featurizer,
        vectors,
        PaddedPosts.from_texts(featurizer, [""]),
        np.zeros(1, int),
        class_count,
        seed=seed,
    )


def build_plain_model(featurizer: SequenceFeaturizer, vectors: Any, class_count: int) -> keras.Model:
    """Build CGWELSTM from stock Keras layers."""
    keras.utils.set_random_seed(0)
    text = create_plain_text(featurizer, vectors, class_count)
    features = get_architecture("cgwelstm").build(text)
    return keras.Model(text.inputs["ids"], keras.layers.Dense(class_count)(features))


def load_plain_model(featurizer: SequenceFeaturizer, weights: list[NDArray[Any]]) -> keras.Model:
    """Build the plain model from moodvane's `weights`, in which the embedding matrix is last."""
    *layer_weights, vectors = weights
    model = build_plain_model(featurizer, vectors, len(layer_weights[-1]))
    model.set_weights([vectors, *layer_weights])
    return model
