"""The state that fine-tuning inherits from an encoder bundle, such as `builtin:market`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from moodvane.embeddings.exported_encoder import ExportedEncoder
from moodvane.embeddings.matrix import Vectors
from moodvane.errors import SettingsError
from moodvane.inference.bundle import Bundle
from moodvane.text.featurizers.subword import SubwordFeaturizer
from moodvane.text.featurizers.vocabulary import UNKNOWN
from moodvane.training.learners.base import LearnerContext


@dataclass(frozen=True)
class WarmStart:
    """A bundle's featurizer, output layer and duplicate keys, adapted to a new dataset."""

    featurizer: SubwordFeaturizer
    output_weights: list[Vectors] | None
    """The kernel and bias for the dataset's classes, or None if the bundle lacks one of them."""
    fitted_keys: NDArray[np.uint64]


def load_warm_start(checkpoint: ExportedEncoder, context: LearnerContext, max_length: int) -> WarmStart:
    """Read the bundle of `checkpoint`, and add the training posts' tokens to those seen in training."""
    bundle, dataset = Bundle.read(checkpoint.directory), context.dataset
    featurizer, labels = bundle.featurizer, bundle.manifest.labels
    if not isinstance(featurizer, SubwordFeaturizer) or bundle.manifest.language != dataset.language:
        raise SettingsError(
            f"options.model must be an encoder for the language {dataset.language}. Received "
            f"options.model={checkpoint.model!r}, for the language {bundle.manifest.language}."
        )
    new_ids = featurizer.encode(context.train.texts).ids.values.tolist()
    overrides = {"seen_ids": sorted({*featurizer.seen_ids, *new_ids} - {UNKNOWN}), "max_length": max_length}
    fields = {name: getattr(featurizer, name) for name in SubwordFeaturizer.model_fields}
    output_weights = None
    if set(dataset.labels) <= set(labels):
        columns = [labels.index(label) for label in dataset.labels]
        output_weights = [checkpoint["logits.weight"].T[:, columns], checkpoint["logits.bias"][columns]]
    return WarmStart(SubwordFeaturizer(**fields | overrides), output_weights, bundle.fitted_keys)
