"""The learner of the networks that train on an embedding matrix from the embed stage."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, override

from moodvane.architectures.options import BALANCE_RANGE
from moodvane.architectures.registry import Architecture, get_architecture
from moodvane.embeddings.matrix import EmbeddingMatrix
from moodvane.settings.choices import Language
from moodvane.settings.training import Contender
from moodvane.training.export.tensorflow_process import run_under_tensorflow
from moodvane.training.learners.base import (
    EpochCallback,
    Examples,
    ExportedGraph,
    FitResult,
    Learner,
    LearnerContext,
)
from moodvane.training.learners.registry import register_learner

if TYPE_CHECKING:
    from moodvane.text.featurizers.sequence import SequenceFeaturizer


@register_learner
class NeuralLearner(Learner):
    """Trains a Keras network on word or character sequences."""

    kind = "network"
    requires_embeddings = True
    requires_gpu = True
    search_space: ClassVar[Mapping[str, Any]] = {
        "learning_rate": {"low": 3e-4, "high": 4e-3, "log": True},
        "balance": BALANCE_RANGE,
    }

    featurizer: SequenceFeaturizer

    def __init__(
        self,
        contender: Contender,
        train: Examples,
        validation: Examples,
        class_count: int,
        language: Language,
        embeddings: EmbeddingMatrix,
        *,
        use_gpu: bool = False,
        architecture: Architecture | None = None,
    ) -> None:
        from moodvane.text.featurizers.sequence import SequenceFeaturizer
        from moodvane.training.keras_trainer import KerasTrainer

        architecture = architecture or get_architecture(contender.architecture)
        self.featurizer = SequenceFeaturizer.fit(
            embeddings.vocabulary,
            train.texts,
            contender.recipe,
            language,
            architecture.inputs,
            contender.train.max_length,
            architecture.fixed_length,
        )
        self.trainer = KerasTrainer.from_examples(
            architecture, self.featurizer, embeddings.vectors, train, validation, class_count, use_gpu=use_gpu
        )

    @classmethod
    @override
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        if context.embeddings_directory is None:
            raise ValueError(f"Contender {contender.name!r} requires context.embeddings_directory, got None.")
        return cls(
            contender,
            context.train,
            context.validation,
            context.class_count,
            context.dataset.language,
            EmbeddingMatrix.read(context.embeddings_directory),
            use_gpu=context.use_gpu,
            architecture=context.architecture,
        )

    @override
    def fit(self, contender: Contender, on_epoch: EpochCallback) -> FitResult:
        return self.trainer.fit(contender, on_epoch)

    @override
    @run_under_tensorflow
    def export(self, contender: Contender, fit_result: FitResult) -> ExportedGraph:
        from moodvane.training.export.keras_onnx import export_network

        with self.trainer.restore_network(contender, fit_result.weights) as network:
            return ExportedGraph(export_network(network), network.parameter_count)
