"""The learner that trains a small student network by knowledge distillation."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, override

import numpy as np
from pydantic import NonNegativeInt

from moodvane.architectures.options import Size
from moodvane.settings.base import Section
from moodvane.settings.training import Contender
from moodvane.training.export.tensorflow_process import run_under_tensorflow
from moodvane.training.learners.base import (
    EpochCallback,
    Examples,
    ExportedGraph,
    FitResult,
    Learner,
    LearnerContext,
    Lineage,
    parse_learner_options,
)
from moodvane.training.learners.registry import register_learner

if TYPE_CHECKING:
    from moodvane.text.featurizers.base import Featurizer
    from moodvane.training.keras_trainer import KerasTrainer


class DistillationOptions(Section):
    """The teacher, the augmentations per post, the teacher's word budget and the embedding size."""

    teacher: str | None = None
    altered: NonNegativeInt = 5
    max_words: Size = 800_000
    dimensions: Size = 128


@register_learner
@dataclass
class DistillationLearner(Learner):
    """Trains a student on the soft targets of the best base model."""

    kind = "distilled"
    options_schema = DistillationOptions
    requires_gpu = True
    phase = 2
    base_models_option = "teacher"

    featurizer: Featurizer
    trainer: KerasTrainer
    projection_size: int | None
    """The size to which the teacher's embeddings are projected. Unseen words share the learned projection."""
    lineage: Lineage
    preparation_seconds: float
    """Mostly the teacher's inference, which counts as training time."""

    @classmethod
    @override
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        from moodvane.training.distillation.examples import build_distillation_examples
        from moodvane.training.distillation.teacher import (
            create_random_embeddings,
            extract_embeddings,
            load_teacher,
        )
        from moodvane.training.keras_trainer import KerasTrainer

        start_time, dataset, teacher = time.perf_counter(), context.dataset, context.base_models[0]
        options, bundle = parse_learner_options(DistillationOptions, contender), teacher.read_bundle()
        examples = build_distillation_examples(
            dataset, load_teacher(bundle, dataset), options.altered, options.max_words, contender.seed
        )
        featurizer, embeddings = extract_embeddings(bundle) or create_random_embeddings(
            contender, dataset, options.dimensions
        )
        trainer = KerasTrainer.from_examples(
            context.architecture,
            featurizer,
            embeddings,
            Examples(examples.texts, examples.soft_targets.argmax(axis=1)),
            context.validation,
            context.class_count,
            use_gpu=context.use_gpu,
            soft_targets=examples.soft_targets,
        )
        default_projection_size = options.dimensions if options.dimensions < embeddings.shape[1] else None
        projection_size = contender.train.projection or default_projection_size
        # Marking a target changes the duplicate key of a text.
        marked_keys = dataset.unlabelled.drop_nulls("target")["copy_key"].to_numpy()
        lineage = Lineage(
            {"teacher": teacher.name, "lessons": len(examples.texts)},
            np.concatenate([bundle.fitted_keys, examples.duplicate_keys, marked_keys]),
        )
        return cls(featurizer, trainer, projection_size, lineage, time.perf_counter() - start_time)

    @override
    def fit(self, contender: Contender, on_epoch: EpochCallback) -> FitResult:
        result = self.trainer.fit(self._apply_projection(contender), on_epoch)
        seconds = result.summary.seconds + self.preparation_seconds
        return FitResult(result.weights, replace(result.summary, seconds=seconds))

    @override
    @run_under_tensorflow
    def export(self, contender: Contender, fit_result: FitResult) -> ExportedGraph:
        """Export with the projection fused into the embeddings, so that it adds no latency or size."""
        from moodvane.training.export.keras_onnx import export_network

        with self.trainer.restore_network(self._apply_projection(contender), fit_result.weights) as trained:
            network = self.trainer.fuse_projection(trained, contender) if self.projection_size else trained
            return ExportedGraph(export_network(network), network.parameter_count, self.lineage)

    def _apply_projection(self, contender: Contender) -> Contender:
        return contender.apply_hyperparameters({"projection": self.projection_size})
