"""The loop over the folds and seeds of one contender."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from moodvane.evaluation.training_result import EpochMetrics, Repeat, get_bundle_directory
from moodvane.paths import CROSS_FITTED_SUFFIX
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.training import Contender
from moodvane.training.base_models import find_base_models
from moodvane.training.bundling import build_bundle
from moodvane.training.callbacks import ignore_epoch, log_epoch
from moodvane.training.learners.base import FitResult, Learner
from moodvane.training.learners.registry import ModelSpec


@dataclass(frozen=True)
class RepeatResult:
    """A finished repeat, with the size of its model and the number of training posts that it dropped."""

    repeat: Repeat
    parameter_count: int
    dropped_count: int


def train_repeats(
    contender: Contender,
    spec: ModelSpec,
    dataset_directory: Path,
    embeddings_directory: Path,
    checkpoint_path: Path | None,
    output_directory: Path,
    on_epoch: Callable[[EpochMetrics], None] = log_epoch,
) -> Iterator[RepeatResult]:
    """Train `contender` for each fold and seed, and write each bundle under `output_directory`.

    The first repeat reuses the weights at `checkpoint_path` if they exist, and is the only one whose learning
    curves go to `on_epoch`. Base models are read from the sibling directories of `output_directory`.
    """
    for fold_index in range(contender.folds):
        dataset = PreprocessedDataset(dataset_directory, fold_index)
        create_learner = partial(spec.create_learner, fold_index=fold_index)
        for seed_index in range(contender.train.seeds):
            seeded = contender.model_copy(update={"seed": contender.seed + seed_index})
            if seed_index == 0 or contender.base_models:  # Base models differ by seed.
                base_models = find_base_models(seeded, output_directory.parent, fold_index)
                learner = create_learner(seeded, dataset, embeddings_directory, base_models=base_models)
            repeat_index = fold_index * contender.train.seeds + seed_index
            if repeat_index == 0:
                fit_result = _load_or_fit(learner, seeded, checkpoint_path, on_epoch)
            else:
                fit_result = learner.fit(seeded, ignore_epoch)
            graph, summary = learner.export(seeded, fit_result), fit_result.summary
            bundle_directory = get_bundle_directory(output_directory, repeat_index)
            build_bundle(seeded, learner.featurizer, graph.onnx, dataset, graph.lineage).write(
                bundle_directory
            )
            if graph.out_of_fold_probabilities is not None:
                np.save(bundle_directory.with_suffix(CROSS_FITTED_SUFFIX), graph.out_of_fold_probabilities)
            repeat = Repeat(
                seed=seeded.seed,
                fold=fold_index,
                seconds=summary.seconds,
                macro_f1=summary.macro_f1,
                best_epoch=summary.best_epoch,
                history=summary.history,
            )
            yield RepeatResult(repeat, graph.parameter_count, graph.dropped_count)


def _load_or_fit(
    learner: Learner,
    contender: Contender,
    checkpoint_path: Path | None,
    on_epoch: Callable[[EpochMetrics], None],
) -> FitResult:
    if not (checkpoint_path and checkpoint_path.exists()):
        return learner.fit(contender, on_epoch)
    fit_result = FitResult.read(checkpoint_path)
    for metrics in fit_result.summary.history:
        on_epoch(metrics)
    return fit_result
