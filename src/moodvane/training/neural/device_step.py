"""The training step for a GPU, in Keras' API, under TensorFlow or JAX.

The posts, the embeddings and the optimizers stay on the device. A call sends only row indices and learning
rates, and runs many steps in one XLA program. Each step branches to the smallest padded length that fits
its batch, so batches of different lengths stay shuffled.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import batched, chain
from typing import Any, cast, override

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from moodvane.architectures.nn.recurrence import RecurrentMode, override_recurrent_mode
from moodvane.architectures.nn.sequence import Tensor
from moodvane.architectures.nn.static_shapes import STATIC_SHAPES
from moodvane.settings.training import TrainSettings
from moodvane.text.featurizers.base import Encoded
from moodvane.text.featurizers.batching import RowIndices, create_training_batches
from moodvane.text.featurizers.sequence import EncodedSequences
from moodvane.text.featurizers.vocabulary import UNKNOWN
from moodvane.training.neural import xla
from moodvane.training.neural.device_embeddings import DeviceEmbeddings
from moodvane.training.neural.device_posts import Arrays, DevicePosts
from moodvane.training.neural.network import Network
from moodvane.training.neural.train_step import MAX_GRADIENT_NORM, TOKEN_INPUTS, EncodedSplit, TrainStep

_TRAINING_QUANTILES, _SCORING_QUANTILES = (0.5, 0.8, 0.95, 1), (0.8, 1)
"""The quantiles of post length to which batches are padded. Each is one compiled shape."""
_SCORING_BATCH_FACTOR = 4
"""Scoring stores no activations, so its batches are this many times larger."""


class DeviceTrainStep(TrainStep):
    """Runs up to `steps_per_call` steps on the current device without returning to the host."""

    steps_per_call = 64

    def __init__(
        self,
        network: Network,
        train: EncodedSplit,
        settings: TrainSettings,
        class_weights: NDArray[np.floating],
        seed: int,
    ) -> None:
        super().__init__(network, settings, class_weights)
        xla.disable_uncompilable_kernels(network.body)
        self.train_posts = DevicePosts(cast(EncodedSequences, train.posts), _TRAINING_QUANTILES)
        self.targets = ops.convert_to_tensor(self.convert_to_probabilities(train.targets))
        # The batches of an epoch differ in size by at most 1, and every epoch has the same sizes.
        batches = create_training_batches(train.posts.lengths, settings.batch_size, np.random.default_rng(0))
        self.batch_size = max(map(len, batches))
        self.embeddings = {name: DeviceEmbeddings(lookup) for name, lookup in network.lookups.items()}
        self.trainable_embeddings = {
            name: entry for name, entry in self.embeddings.items() if entry.trainable
        }
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.variables = [
            *network.body.variables,
            *self.optimizer.variables,
            *chain.from_iterable(embeddings.variables for embeddings in self.embeddings.values()),
            self.seed_generator.state,
        ]
        self._run_steps = xla.compile_loop(self._run_step, self.variables, output_size=2)
        self._scorer: tuple[DevicePosts, list[xla.Function]] | None = None

    @override
    def train_on_batches(
        self, batches: Sequence[RowIndices], learning_rates: Sequence[float]
    ) -> NDArray[np.floating]:
        columns = {
            # A short batch repeats its first post, which the loss ignores.
            "row_indices": np.array([np.resize(rows, self.batch_size) for rows in batches], np.int32),
            "post_count": np.array(list(map(len, batches)), np.int32),
            "bucket": np.array(list(map(self.train_posts.find_bucket, batches)), np.int32),
            "learning_rate": np.array(learning_rates, np.float32),
        }
        schedule = {
            name: np.resize(column, (self.steps_per_call, *column.shape[1:]))
            for name, column in columns.items()
        }
        step_count = np.array(len(batches), np.int32)
        totals = self._run_steps(step_count, schedule, self.train_posts.arrays, self.targets)
        return ops.convert_to_numpy(totals)

    @override
    def compute_logits(self, posts: Encoded) -> NDArray[np.float32]:
        """Compute the logits of `posts`, which stay on the device until a call with other posts."""
        if self._scorer is None or self._scorer[0].posts is not posts:
            device_posts = DevicePosts(cast(EncodedSequences, posts), _SCORING_QUANTILES)
            functions = [partial(self._score_batch, device_posts, n) for n in device_posts.padded_lengths]
            self._scorer = device_posts, [xla.compile_function(f, self.variables) for f in functions]
        device_posts, compiled = self._scorer
        order = np.argsort(posts.lengths).astype(np.int32)
        batch_size = min(len(order), _SCORING_BATCH_FACTOR * self.batch_size)
        outputs = [
            compiled[device_posts.find_bucket(rows)](device_posts.arrays, np.resize(rows, batch_size))
            for rows in map(np.array, batched(order, batch_size, strict=False))
        ]
        return np.concatenate(list(map(ops.convert_to_numpy, outputs)))[order.argsort()]

    @override
    def get_weights(self) -> list[NDArray[Any]]:
        matrices = [embeddings.matrix.numpy() for embeddings in self.trainable_embeddings.values()]
        return [*self.network.body.get_weights(), *matrices]

    def _run_step(
        self, index: Tensor, schedule: dict[str, Tensor], arrays: Arrays, targets: Tensor
    ) -> Tensor:
        step = {name: ops.take(column, index, axis=0) for name, column in schedule.items()}
        is_post = ops.cast(ops.arange(self.batch_size, dtype="int32") < step["post_count"], "float32")
        batch_targets = ops.take(targets, step["row_indices"], axis=0) * is_post[:, None]
        arguments = arrays, step["row_indices"], batch_targets, is_post, self.seed_generator.next()
        branches = [
            partial(self._compute_gradients, length, *arguments) for length in self.train_posts.padded_lengths
        ]
        totals, gradients, ids, states = ops.switch(step["bucket"], branches)

        norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
        gradients = [
            gradient * (MAX_GRADIENT_NORM / ops.maximum(norm, MAX_GRADIENT_NORM)) for gradient in gradients
        ]
        self.optimizer.learning_rate = step["learning_rate"]
        self.optimizer.apply(gradients[len(ids) :])
        step_number = ops.cast(self.optimizer.iterations, "float32")
        for embeddings, row_ids, gradient in zip(
            self.trainable_embeddings.values(), ids, gradients, strict=False
        ):
            embeddings.apply_gradient(row_ids, gradient, step["learning_rate"], step_number)
        for variable, state in zip(self.network.body.non_trainable_variables, states, strict=True):
            variable.assign(state)
        return totals

    def _compute_gradients(
        self, length: int, arrays: Arrays, row_indices: Tensor, targets: Tensor, is_post: Tensor, seed: Tensor
    ) -> tuple[Tensor, list[Tensor], list[Tensor], list[Tensor]]:
        """Run one batch forward and backward at the padded `length`, without assigning a variable.

        Returns the totals, the gradients of the embedding rows and then of the layers, the ids of those rows,
        and the layers' new non-trainable values. Their shapes do not depend on `length`.
        """
        batch = self.train_posts.gather_batch(arrays, row_indices, length)
        if self.word_dropout:
            batch |= {
                name: self._apply_word_dropout(batch[name], seed) for name in TOKEN_INPUTS if name in batch
            }
        inputs, names = self._build_inputs(batch), list(self.trainable_embeddings)

        def compute_loss(tensors: list[Tensor]) -> tuple[Tensor, tuple[Tensor, list[Tensor]]]:
            rows = dict(zip(names, tensors, strict=False))
            logits, states, penalties = self._call_body(tensors[len(names) :], inputs | rows, training=True)
            losses = -targets * ops.log_softmax(logits)
            is_correct = ops.equal(ops.argmax(logits, axis=1), ops.argmax(targets, axis=1))
            totals = ops.stack([ops.sum(losses), ops.sum(ops.cast(is_correct, "float32") * is_post)])
            return ops.sum(losses * self.class_weights) / ops.sum(is_post) + sum(penalties), (totals, states)

        gradients, (totals, states) = xla.compute_gradients(
            compute_loss,
            [*(inputs[name] for name in names), *_read_values(self.network.body.trainable_variables)],
        )
        ids = []
        longest_batch = self.train_posts.gather_batch(
            arrays, row_indices, self.train_posts.padded_lengths[-1]
        )
        for index, embeddings in enumerate(self.trainable_embeddings.values()):
            row_ids = ops.reshape(batch[embeddings.source], (-1,))
            padding = (0, math.prod(longest_batch[embeddings.source].shape) - row_ids.shape[0])
            ids.append(ops.pad(row_ids, [padding], constant_values=-1))
            gradients[index] = ops.pad(
                ops.reshape(gradients[index], (row_ids.shape[0], -1)), [padding, (0, 0)]
            )
        return totals, gradients, ids, states

    def _apply_word_dropout(self, ids: Tensor, seed: Tensor) -> Tensor:
        # Under TensorFlow, `seed` cannot be a tensor. The scope discards the generator's update.
        with keras.StatelessScope([(self.seed_generator.state, seed)]):
            is_dropped = (
                keras.random.uniform(ids.shape, dtype="float32", seed=self.seed_generator) < self.word_dropout
            )
        return ops.where(is_dropped, ops.minimum(ids, UNKNOWN), ids)

    def _score_batch(self, posts: DevicePosts, length: int, arrays: Arrays, row_indices: Tensor) -> Tensor:
        inputs = self._build_inputs(posts.gather_batch(arrays, row_indices, length))
        return self._call_body(_read_values(self.network.body.trainable_variables), inputs, training=False)[0]

    def _build_inputs(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        rows = {
            name: ops.take(embeddings.matrix, batch[embeddings.source], axis=0)
            for name, embeddings in self.embeddings.items()
        }
        return {name: (batch | rows)[name] for name in self.network.inputs}

    def _call_body(self, weights: list[Tensor], inputs: dict[str, Tensor], training: bool) -> Any:
        """Return the logits, the new non-trainable values and the regularization losses."""
        body = self.network.body
        states = _read_values(body.non_trainable_variables)
        with STATIC_SHAPES.set(True), override_recurrent_mode(body, RecurrentMode.KERAS):
            return body.stateless_call(weights, states, inputs, training=training, return_losses=True)


def _read_values(variables: Sequence[keras.Variable]) -> list[Tensor]:
    return [ops.copy(variable.value) for variable in variables]
