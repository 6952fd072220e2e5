"""The learner that fine-tunes a pretrained transformer encoder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, override

import numpy as np

from moodvane.architectures.options import Size
from moodvane.builtin import resolve_model_path
from moodvane.embeddings.exported_encoder import ExportedEncoder, open_checkpoint
from moodvane.errors import SettingsError
from moodvane.settings.base import Section
from moodvane.settings.choices import Language
from moodvane.settings.training import Contender
from moodvane.training.export.tensorflow_process import run_under_tensorflow
from moodvane.training.learners.base import (
    EpochCallback,
    ExportedGraph,
    FitResult,
    Learner,
    LearnerContext,
    Lineage,
    get_builder_options,
    parse_learner_options,
)
from moodvane.training.learners.registry import register_learner

if TYPE_CHECKING:
    from moodvane.text.featurizers.subword import SubwordFeaturizer
    from moodvane.training.keras_trainer import KerasTrainer

_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_PRESETS: dict[str, dict[Language, dict[str, Any]]] = {
    "small": {
        "en": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
        "tr": {"model": _MULTILINGUAL_MODEL, "layers": 6},
    },
    "medium": {"en": {"model": "intfloat/e5-small-v2"}, "tr": {"model": _MULTILINGUAL_MODEL}},
    "base": {"en": {"model": "FacebookAI/roberta-base"}, "tr": {"model": "dbmdz/bert-base-turkish-cased"}},
}
_EMBEDDINGS_NAME = "embeddings.word_embeddings.weight"
_CPU_TOKEN_BUDGET, _GPU_TOKEN_BUDGET = 1_000_000, 100_000_000
_CPU_MAX_LENGTH, _GPU_MAX_LENGTH = 128, 256
_REFERENCE_HIDDEN_SIZE = 384
"""The hidden size to which `train.learning_rate` applies unscaled."""


class EncoderOptions(Section):
    """The default checkpoint's size on a CPU, the token budget over all epochs, and the weight storage."""

    cpu_size: Literal["small", "medium", "base"] = "small"
    max_pieces: Size | None = None
    int8_weights: bool = False


@register_learner
@dataclass
class EncoderLearner(Learner):
    """Fine-tunes a BERT or RoBERTa checkpoint within a token budget."""

    kind = "encoder"
    options_schema = EncoderOptions
    requires_gpu = True
    is_long_running = True

    featurizer: SubwordFeaturizer
    trainer: KerasTrainer
    preset: dict[str, Any]
    """Values for the builder options that the contender leaves unset."""
    max_epochs: int
    """The number of epochs that fit into the token budget."""
    lineage: Lineage

    @classmethod
    @override
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        from moodvane.text.featurizers.subword import SubwordFeaturizer
        from moodvane.training.keras_trainer import KerasTrainer
        from moodvane.training.warm_start import load_warm_start

        architecture, language, use_gpu = context.architecture, context.dataset.language, context.use_gpu
        options = parse_learner_options(EncoderOptions, contender)
        builder_options = architecture.validate_options(get_builder_options(architecture, contender))
        preset = (
            {} if builder_options["model"] else _PRESETS["base" if use_gpu else options.cpu_size][language]
        )
        checkpoint = open_checkpoint(builder_options["model"] or preset["model"])
        if (builder_options["layers"] or 0) > checkpoint.config.layer_count:
            raise SettingsError(
                f"options.layers must be at most {checkpoint.config.layer_count} for {checkpoint.model}. "
                f"Received options.layers={builder_options['layers']}."
            )
        max_length = contender.train.max_length or (_GPU_MAX_LENGTH if use_gpu else _CPU_MAX_LENGTH)
        max_length = max(3, min(max_length, len(checkpoint.positions)))  # It includes two special tokens.
        warm_start = None
        if isinstance(checkpoint, ExportedEncoder):
            warm_start = load_warm_start(checkpoint, context, max_length)
            featurizer, embeddings = warm_start.featurizer, checkpoint[_EMBEDDINGS_NAME]
        else:
            featurizer = SubwordFeaturizer.fit(
                checkpoint.tokenizer, context.train.texts, language, max_length
            )
            embeddings = featurizer.build_embedding_matrix(checkpoint[_EMBEDDINGS_NAME])

        token_budget = options.max_pieces or (_GPU_TOKEN_BUDGET if use_gpu else _CPU_TOKEN_BUDGET)
        token_counts = featurizer.encode(context.train.texts).lengths
        train = context.train.subsample_to_budget(token_counts, token_budget, contender, "max_pieces")
        trainer = KerasTrainer.from_examples(
            architecture,
            featurizer,
            embeddings,
            train,
            context.validation,
            context.class_count,
            use_gpu=use_gpu,
        )
        max_epochs = max(1, round(token_budget / token_counts.sum()))
        if warm_start:
            trainer = replace(trainer, initial_output_weights=warm_start.output_weights)
            return cls(featurizer, trainer, preset, max_epochs, Lineage(fitted_keys=warm_start.fitted_keys))
        return cls(featurizer, trainer, preset, max_epochs, Lineage())

    @override
    def fit(self, contender: Contender, on_epoch: EpochCallback) -> FitResult:
        """Fine-tune, with the learning rate divided by the square of the relative hidden size."""
        width_ratio = min(1, _REFERENCE_HIDDEN_SIZE / self.trainer.embeddings.shape[1])
        overrides = {
            "max_epochs": min(contender.train.max_epochs, self.max_epochs),
            "learning_rate": contender.train.learning_rate * width_ratio**2,
        }
        contender = self.apply_preset(contender).apply_hyperparameters(overrides)
        return self.trainer.fit(contender, on_epoch, allow_cpu_bfloat16=True)

    @override
    @run_under_tensorflow
    def export(self, contender: Contender, fit_result: FitResult) -> ExportedGraph:
        from moodvane.embeddings.int8_weights import store_weights_as_int8
        from moodvane.training.export.encoder_onnx import build_encoder_graph
        from moodvane.training.export.keras_onnx import export_network

        contender = self.apply_preset(contender)
        with self.trainer.restore_network(contender, fit_result.weights) as network:
            # The graph stores float16 embeddings, and the export compares its logits with the network's.
            for lookup in network.lookups.values():
                lookup.vectors[:] = lookup.vectors.astype(np.float16)
            graph = export_network(network, build_encoder_graph)
            int8_weights = parse_learner_options(EncoderOptions, contender).int8_weights
            return ExportedGraph(
                store_weights_as_int8(graph) if int8_weights else graph,
                network.parameter_count,
                replace(self.lineage, metadata={"encoder": contender.options["model"]}),
                dropped_count=self.trainer.train_examples.dropped_count,
            )

    def apply_preset(self, contender: Contender) -> Contender:
        """Return a copy of `contender` with its unset options taken from the preset."""
        options = {name: contender.options.get(name) or default for name, default in self.preset.items()}
        return contender.apply_hyperparameters(options)

    @classmethod
    @override
    def list_referenced_files(cls, options: Mapping[str, Any]) -> list[Path]:
        """Return the checkpoint directory. A Hugging Face id is returned as a path that does not exist."""
        return [resolve_model_path(options["model"])] if options["model"] else []
