"""The training step for a CPU: a TensorFlow graph of dynamic shape, with the embeddings in NumPy."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from moodvane.embeddings.sparse_adam import SparseAdam
from moodvane.settings.training import TrainSettings
from moodvane.text.featurizers.base import Batch, Encoded
from moodvane.text.featurizers.batching import RowIndices
from moodvane.text.featurizers.vocabulary import UNKNOWN
from moodvane.training.neural.network import Network, trace_function
from moodvane.training.neural.train_step import (
    MAX_GRADIENT_NORM,
    TOKEN_INPUTS,
    EncodedSplit,
    TrainStep,
)


class CpuTrainStep(TrainStep):
    """Updates the Keras weights in TensorFlow, and the batch's embedding rows with sparse Adam."""

    steps_per_call = 1

    def __init__(
        self,
        network: Network,
        train: EncodedSplit,
        settings: TrainSettings,
        class_weights: NDArray[np.floating],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(network, settings, class_weights)
        self.train, self.rng, self.learning_rate = train, rng, settings.learning_rate
        self.embedding_optimizers = {
            name: SparseAdam(lookup.vectors, settings.learning_rate)
            for name, lookup in network.lookups.items()
            if lookup.trainable
        }
        signature = [
            network.signature,
            {name: tf.TensorSpec([None], tf.int32) for name in self.embedding_optimizers},
        ]
        self._step_graph = trace_function(
            self._apply_gradients, *signature, tf.TensorSpec([None, len(class_weights)])
        )

    @override
    def train_on_batches(
        self, batches: Sequence[RowIndices], learning_rates: Sequence[float]
    ) -> NDArray[np.floating]:
        totals = np.zeros(2)
        for rows, learning_rate in zip(batches, learning_rates, strict=True):
            if learning_rate != self.learning_rate:
                self.learning_rate = self.optimizer.learning_rate = learning_rate
                for optimizer in self.embedding_optimizers.values():
                    optimizer.learning_rate = learning_rate
            batch = self._apply_word_dropout(self.train.posts.get_batch(rows))
            totals += self.train_on_batch(batch, self.train.targets[rows])
        return totals

    @override
    def compute_logits(self, posts: Encoded) -> NDArray[np.float32]:
        return self.network.compute_logits(posts)

    def train_on_batch(self, batch: Batch, targets: NDArray[Any]) -> tuple[float, float]:
        """Train on `batch` and return its summed loss and its number of correct predictions.

        `targets` holds either a class index or a row of class probabilities per post.
        """
        target_probabilities = self.convert_to_probabilities(targets)
        unique_ids, row_indices = {}, {}
        for name in self.embedding_optimizers:
            ids = batch[self.network.lookups[name].source].ravel().astype(np.intp)
            unique_ids[name], inverse = np.unique(ids, return_inverse=True)
            row_indices[name] = inverse.astype(np.int32)
        loss, correct_count, gradients = self._step_graph(
            self.network.build_inputs(batch), row_indices, target_probabilities
        )
        for name, optimizer in self.embedding_optimizers.items():
            optimizer.apply_gradient(unique_ids[name], gradients[name].numpy())
        return float(loss), float(correct_count)

    def _apply_word_dropout(self, batch: Batch) -> Batch:
        dropped = {
            name: np.where(self.rng.random(ids.shape) < self.word_dropout, np.minimum(ids, UNKNOWN), ids)
            for name, ids in batch.items()
            if name in TOKEN_INPUTS
        }
        return batch | dropped

    def _apply_gradients(
        self, inputs: dict[str, Any], row_indices: dict[str, Any], target_probabilities: Any
    ) -> tuple[Any, ...]:
        body = self.network.body
        rows = [inputs[name] for name in self.embedding_optimizers]
        with tf.GradientTape() as tape:
            tape.watch(rows)
            logits = body(inputs, training=True)
            losses = -target_probabilities * tf.nn.log_softmax(logits)
            loss = tf.reduce_mean(tf.reduce_sum(losses * self.class_weights, axis=1)) + sum(body.losses)
        gradients = tape.gradient(loss, [*rows, *body.trainable_weights], unconnected_gradients="zero")
        gradients, _ = tf.clip_by_global_norm(list(map(tf.convert_to_tensor, gradients)), MAX_GRADIENT_NORM)
        self.optimizer.apply(gradients[len(rows) :])
        row_gradients = {
            name: tf.math.unsorted_segment_sum(
                tf.reshape(gradient, (-1, gradient.shape[-1])),
                row_indices[name],
                tf.reduce_max(row_indices[name]) + 1,
            )
            for name, gradient in zip(self.embedding_optimizers, gradients, strict=False)
        }
        correct_count = tf.math.count_nonzero(
            tf.argmax(logits, axis=1) == tf.argmax(target_probabilities, axis=1)
        )
        return tf.reduce_sum(losses), correct_count, row_gradients
