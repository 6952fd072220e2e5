"""Packaging of an exported graph as a calibrated bundle."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from moodvane.evaluation.calibration import fit_calibration
from moodvane.inference import bundle
from moodvane.inference.bundle import Bundle, Manifest, Origin
from moodvane.inference.model import Model
from moodvane.monitoring.profile import build_reference
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.training import Contender
from moodvane.text.featurizers.base import Featurizer
from moodvane.text.featurizers.ngrams import NgramFeaturizer
from moodvane.training.learners.base import Examples, Lineage


def build_bundle(
    contender: Contender,
    featurizer: Featurizer,
    graph: bytes,
    dataset: PreprocessedDataset,
    lineage: Lineage | None = None,
) -> Bundle:
    """Build a bundle, with the calibration and drift reference fitted to `graph` on raw validation text."""
    lineage = lineage or Lineage()
    is_inherited = pl.col("copy_key").is_in(pl.Series(lineage.fitted_keys).implode())
    unlabelled = dataset.unlabelled if contender.embed else dataset.unlabelled.filter(is_inherited)
    splits = (dataset.train, dataset.validation, unlabelled)
    fitted_posts = pl.concat(split.select("copy_key", "created_at") for split in splits)
    cutoff = fitted_posts["created_at"].dt.strftime("%Y-%m-%dT%H:%M:%SZ").max()
    keys_buffer = io.BytesIO()
    np.save(keys_buffer, np.union1d(fitted_posts["copy_key"].to_numpy(), lineage.fitted_keys))
    files = {
        bundle.GRAPH_FILE: graph,
        bundle.FEATURIZER_FILE: featurizer.model_dump_json().encode(),
        bundle.FITTED_KEYS_FILE: keys_buffer.getvalue(),
    }
    manifest = Manifest(
        name=contender.name,
        labels=dataset.labels,
        class_values=dataset.summary.class_values,
        language=dataset.language,
        # Normalized n-gram weights make a linear model confident about any text, even one punctuation mark.
        prior=_compute_prior(dataset) if isinstance(featurizer, NgramFeaturizer) and featurizer.idf else (),
        uses_targets=dataset.summary.uses_targets,
        origin=Origin(
            architecture=contender.architecture,
            settings=_strip_directories(contender.dump_settings() | lineage.metadata),
            data_hash=dataset.summary.data_hash,
            cutoff=cutoff and str(cutoff),
            weak_labels=dataset.summary.weak_labels,
            label_origins=dataset.summary.origin_counts,
        ),
    )
    validation = Examples.from_posts(dataset.validation, dataset.labels)
    logits = Model(Bundle.build(manifest, files), threads=1).logits(validation.texts)
    temperature, bias = fit_calibration(logits, validation.targets)
    manifest = manifest.model_copy(update={"temperature": temperature, "bias": bias})
    calibrated_model = Model(Bundle.build(manifest, files), threads=1)
    reference = build_reference(calibrated_model, validation.texts, dataset.validation["label"].to_list())
    return Bundle.build(manifest, files | {bundle.REFERENCE_FILE: orjson.dumps(reference)})


def _compute_prior(dataset: PreprocessedDataset) -> tuple[float, ...]:
    """Return the class frequencies of the training split, with a pseudo-count of 1."""
    counts = [1 + int((dataset.train["label"] == label).sum()) for label in dataset.labels]
    return tuple(count / sum(counts) for count in counts)


def _strip_directories(value: Any) -> Any:
    """Replace each absolute path in `value` with its base name, recursively."""
    if isinstance(value, dict):
        return {key: _strip_directories(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strip_directories, value))
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
