"""A built architecture: its Keras model and the embedding matrices stored outside it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from moodvane.architectures.nn.inputs import Text
from moodvane.architectures.nn.recurrence import RecurrentMode, list_recurrent_layers
from moodvane.architectures.registry import Architecture
from moodvane.errors import SettingsError
from moodvane.text.featurizers.base import Batch, Encoded
from moodvane.text.featurizers.batching import create_scoring_batches


class Network:
    """An architecture with a logits layer, initialized from `text.seed`."""

    def __init__(self, architecture: Architecture, options: Mapping[str, Any], text: Text) -> None:
        keras.utils.set_random_seed(text.seed)
        features = architecture.build(text, **architecture.validate_options(options))
        if not isinstance(features, keras.KerasTensor) or features.ndim != 2:
            raise SettingsError(
                f"The architecture {architecture.name} must return one vector for each post, "
                f"but returned {features!r}. "
                "End it with a block such as nn.max_over_time, nn.attend or nn.final_state."
            )
        logits = keras.layers.Dense(text.classes, dtype="float32", name="logits")(features)
        self.body = keras.Model(text.inputs, logits)
        for layer in list_recurrent_layers(self.body):
            layer.mode = RecurrentMode.CPU
        self.posts, self.lookups, self.inputs = text.posts, text.lookups, text.inputs

    @cached_property
    def signature(self) -> dict[str, Any]:
        """The TensorFlow specification of each Keras input."""
        import tensorflow as tf

        return {name: tf.TensorSpec(tensor.shape, tensor.dtype, name) for name, tensor in self.inputs.items()}

    @property
    def parameter_count(self) -> int:
        """The parameter count, including the embedding matrices."""
        return self.body.count_params() + sum(lookup.vectors.size for lookup in self.lookups.values())

    def build_inputs(self, batch: Batch) -> dict[str, NDArray[Any]]:
        """Return the Keras inputs for `batch`: its arrays, and the embedding rows that they index."""
        rows = {
            name: lookup.vectors.take(batch[lookup.source].astype(np.intp), axis=0)
            for name, lookup in self.lookups.items()
        }
        return {name: rows[name] if name in rows else batch[name] for name in self.inputs}

    def compute_logits(self, posts: Encoded) -> NDArray[np.float32]:
        """Compute the logits of all `posts`, in length-bucketed batches, with TensorFlow."""
        logits = np.empty((len(posts.lengths), self.body.output.shape[-1]), dtype=np.float32)
        for rows in create_scoring_batches(posts.lengths):
            logits[rows] = self.compute_batch_logits(posts.get_batch(rows))
        return logits

    def compute_batch_logits(self, batch: Batch) -> NDArray[np.float32]:
        """Compute the logits of one batch in inference mode."""
        return self._inference_graph(self.build_inputs(batch)).numpy()

    def get_weights(self) -> list[NDArray[Any]]:
        """Return a copy of the Keras weights, followed by the trainable embedding matrices."""
        return [*self.body.get_weights(), *(matrix.copy() for matrix in self._trainable_matrices)]

    def set_weights(self, weights: list[NDArray[Any]]) -> None:
        """Load `weights`, in the order of `get_weights`."""
        keras_weight_count = len(self.body.weights)
        self.body.set_weights(weights[:keras_weight_count])
        for matrix, values in zip(self._trainable_matrices, weights[keras_weight_count:], strict=True):
            matrix[:] = values

    @property
    def _trainable_matrices(self) -> list[NDArray[np.float32]]:
        return [lookup.vectors for lookup in self.lookups.values() if lookup.trainable]

    @cached_property
    def _inference_graph(self) -> Any:
        return trace_function(self.body, self.signature)


def trace_function(function: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
    """Trace `function` into a graph that takes NumPy arrays.

    Calling a `tf.function` instead would convert and match the arguments three times per call.
    """
    import tensorflow as tf

    graph = tf.function(lambda *inputs: function(*inputs), autograph=False).get_concrete_function(*signature)
    return lambda *arrays: graph(*tf.nest.map_structure(tf.constant, arrays))
