"""Building and fitting of Keras networks on encoded posts. Import it after `initialize_backend`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import keras
import numpy as np
from numpy.typing import NDArray

from moodvane.architectures.nn.inputs import Text
from moodvane.architectures.registry import Architecture
from moodvane.embeddings.matrix import Vectors
from moodvane.settings.training import Contender
from moodvane.text.featurizers.sequence import SequenceFeaturizer
from moodvane.text.featurizers.subword import SubwordFeaturizer
from moodvane.training.learners.base import EpochCallback, Examples, FitResult, get_builder_options
from moodvane.training.neural import trainer
from moodvane.training.neural.network import Network
from moodvane.training.neural.runtime import get_backend_name, has_bfloat16
from moodvane.training.neural.train_step import EncodedSplit


@dataclass(frozen=True)
class KerasTrainer:
    """An architecture with its initial embeddings and its encoded training and validation splits."""

    architecture: Architecture
    featurizer: SequenceFeaturizer | SubwordFeaturizer
    embeddings: Vectors
    train_examples: Examples
    train: EncodedSplit
    validation: EncodedSplit
    class_count: int
    use_gpu: bool
    initial_output_weights: list[Vectors] | None = None
    """The kernel and bias from which the output layer starts, instead of random values."""

    @classmethod
    def from_examples(
        cls,
        architecture: Architecture,
        featurizer: SequenceFeaturizer | SubwordFeaturizer,
        embeddings: Vectors,
        train: Examples,
        validation: Examples,
        class_count: int,
        *,
        use_gpu: bool,
        soft_targets: NDArray[np.floating] | None = None,
    ) -> Self:
        """Encode both splits. `soft_targets` replace the targets of `train` in the loss."""
        return cls(
            architecture,
            featurizer,
            embeddings,
            train,
            EncodedSplit(
                featurizer.encode(train.texts), train.targets if soft_targets is None else soft_targets
            ),
            EncodedSplit(featurizer.encode(validation.texts), validation.targets),
            class_count,
            use_gpu,
        )

    def build_network(self, contender: Contender, mixed_precision: bool = False) -> Network:
        """Build an untrained network with the options and the seed of `contender`."""
        keras.backend.clear_session(free_memory=False)
        # bfloat16 has the exponent range of float32, so the loss needs no scaling.
        keras.config.set_dtype_policy("mixed_bfloat16" if mixed_precision else "float32")
        is_pretrained = contender.embed is not None and contender.embed.method == "pretrained"
        text = Text(
            cast(SequenceFeaturizer, self.featurizer),  # Only word-level networks access the vocabulary.
            self.embeddings,
            self.train.posts,
            self.train.targets,
            self.class_count,
            thaw=contender.train.thaw and not is_pretrained,
            projection=contender.train.projection,
            seed=contender.seed,
        )
        network = Network(self.architecture, get_builder_options(self.architecture, contender), text)
        if self.initial_output_weights:
            network.body.get_layer("logits").set_weights(self.initial_output_weights)
        return network

    def fit(
        self, contender: Contender, on_epoch: EpochCallback, *, allow_cpu_bfloat16: bool = False
    ) -> FitResult:
        """Train a new network.

        Set `allow_cpu_bfloat16` only for a large one: in a small one, the casts cost more than they save.
        """
        class_weights = self.train_examples.compute_class_weights(self.class_count, contender.train.balance)
        mixed_precision = contender.train.mixed_precision and (self.use_gpu or allow_cpu_bfloat16)
        on_device = self.use_gpu or get_backend_name() == "jax"  # The CPU's kernels need TensorFlow.
        with keras.device("gpu:0" if self.use_gpu else "cpu:0"):
            network = self.build_network(contender, mixed_precision and has_bfloat16(self.use_gpu))
            return trainer.train_network(
                network, self.train, self.validation, class_weights, contender, on_epoch, on_device=on_device
            )

    @contextmanager
    def restore_network(self, contender: Contender, weights: list[NDArray[Any]]) -> Iterator[Network]:
        """Yield a float32 network with `weights`, with the CPU as the current device."""
        with keras.device("cpu:0"):
            network = self.build_network(contender)
            network.set_weights(weights)
            yield network

    def fuse_projection(self, network: Network, contender: Contender) -> Network:
        """Return an equivalent of `network` whose embedding matrix is multiplied by the projection layer."""
        (lookup,) = network.lookups.values()
        projection = next(layer for layer in network.body.layers if isinstance(layer, keras.layers.Dense))
        embeddings = lookup.vectors @ projection.kernel.numpy() + projection.bias.numpy()
        weights_by_layer = {layer.name: layer.get_weights() for layer in network.body.layers}
        unprojected = contender.apply_hyperparameters({"projection": None})
        fused = replace(self, embeddings=embeddings).build_network(unprojected)
        for layer in fused.body.layers:
            if layer.weights:
                layer.set_weights(weights_by_layer[layer.name])
        return fused
