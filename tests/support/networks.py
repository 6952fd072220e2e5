"""A synthetic word-order task, and networks built for it as in the train stage."""

from contextlib import suppress
from itertools import product

import numpy as np
import polars as pl

from moodvane.architectures.registry import get_architecture, list_architectures
from moodvane.embeddings.builder import build_embedding_matrix
from moodvane.inference import bundle
from moodvane.inference.bundle import Bundle, Manifest, Origin
from moodvane.settings.schema import Settings
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.training import plan
from moodvane.training.learners.base import Examples, FitResult
from moodvane.training.neural.runtime import initialize_backend

NETWORKS = [name for name, entry in list_architectures().items() if entry.kind == "network"]
LABELS = ("negative", "positive")
FAST_TRAIN_SETTINGS = {
    "learning_rate": 0.02,
    "batch_size": 23,
    "min_steps": 12,
    "max_epochs": 40,
    "patience": 40,
}
_TINY_OPTIONS = {"filters": 8, "units": 8, "groups": 2, "span": 4}
_PREFIXES = ["", "so", "we go", "it is", "so.", "ok, we", "it is ok.", "go"]
_SUFFIXES = ["", "so", "ok", "!", ". go", ", ok", "we", "it"]


def _create_examples(pairs):
    return Examples([text for pair in pairs for text in pair], np.tile([0, 1], len(pairs)))


_CONTEXTS = np.random.default_rng(0).permutation(list(product(_PREFIXES, _SUFFIXES)))
_PAIRS = [
    [f"{prefix} {pair} {suffix}".strip() for pair in ("hi lo", "lo hi")] for prefix, suffix in _CONTEXTS
]
# Each pair of posts has the same words and opposite labels, so a bag of words has 50% accuracy.
# The empty and single-token posts would make the weights NaN if their gradients were not finite.
TRAIN = _create_examples([*_PAIRS[:44], ["", ""], ["hi", "hi"]])
VALIDATION, TEST = _create_examples(_PAIRS[44:52]), _create_examples(_PAIRS[52:])


class _ConvergedError(Exception):
    pass


class NetworkUnderTest:
    """An untrained network, built from the settings of one `contenders` entry in params.yaml."""

    def __init__(self, name, validation=VALIDATION, **entry):
        initialize_backend("cpu")
        from moodvane.training.learners.neural import NeuralLearner

        self.contender = contender = plan.resolve_contenders(Settings(contenders={name: entry}))[0]
        tokens = pl.Series(list(map(get_tokenizer(contender.recipe, "en"), TRAIN.texts)))
        embed_settings = contender.embed.model_copy(update={"method": "random"})
        matrix = build_embedding_matrix(tokens, embed_settings, contender.recipe, "en", contender.seed)
        self.learner = NeuralLearner(contender, TRAIN, validation, len(LABELS), "en", matrix)
        self.featurizer, self.network = self.learner.featurizer, self.learner.trainer.build_network(contender)

    @classmethod
    def create_tiny(cls, name, validation=VALIDATION, **options):
        """Create a network with narrow layers, and settings under which it converges in a few steps."""
        train = FAST_TRAIN_SETTINGS | {"word_dropout": 0, "max_length": 24}
        return cls(
            name, validation, options=get_tiny_options(name) | options, embed={"dimensions": 8}, train=train
        )

    def train_until_converged(self):
        """Train until validation accuracy is 1 and validation loss is low."""
        from moodvane.training.neural.trainer import train_network

        def stop_if_converged(epoch):
            if epoch.validation_accuracy == 1 and epoch.validation_loss < 0.2:
                raise _ConvergedError

        splits = self.learner.trainer.train, self.learner.trainer.validation
        with suppress(_ConvergedError):
            train_network(self.network, *splits, np.ones(len(LABELS)), self.contender, stop_if_converged)

    def write_bundle(self, directory):
        """Export the weights through a newly built network, as the train stage does, and write the bundle."""
        name = self.contender.name
        origin = Origin(architecture=name, settings={}, data_hash="made-up", cutoff=None, weak_labels=False)
        parts = {
            bundle.GRAPH_FILE: self.learner.export(
                self.contender, FitResult(self.network.get_weights(), None)
            ).onnx,
            bundle.FEATURIZER_FILE: self.featurizer.model_dump_json().encode(),
        }
        Bundle.build(Manifest(name=name, labels=LABELS, language="en", origin=origin), parts).write(directory)
        return directory

    def get_layers(self, kind):
        return [layer for layer in self.network.body.layers if get_layer_type(layer) == kind]

    def get_batch(self, *texts):
        return self.featurizer.encode(texts).get_batch(np.arange(len(texts)))

    def compute_output(self, batch, tensor=None, training=False):
        """Return the logits of `batch`, or the value of the intermediate `tensor`."""
        import keras

        body = self.network.body
        model = body if tensor is None else keras.Model(body.input, tensor)
        return np.asarray(model(self.network.build_inputs(batch), training=training))


def get_layer_type(layer):
    """Return the class name of `layer`, or of the Keras layer that a `Recurrent` wraps."""
    return type(getattr(layer, "rnn", layer)).__name__


def get_tiny_options(name):
    """Return options for narrow layers, which do not converge with a dropout rate above 0.5."""
    defaults = get_architecture(name).defaults
    sizes = {option: size for option, size in _TINY_OPTIONS.items() if option in defaults}
    return sizes | ({"dropout": 0.2} if defaults.get("dropout", 0) > 0.5 else {})
