"""The learner that selects and weights an ensemble of trained contenders."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Self, override

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from moodvane.settings.base import Section
from moodvane.settings.training import Contender
from moodvane.training.learners.base import (
    EpochCallback,
    ExportedGraph,
    FitResult,
    Learner,
    LearnerContext,
    Lineage,
    TrainingSummary,
    parse_learner_options,
)
from moodvane.training.learners.registry import register_learner

if TYPE_CHECKING:
    from moodvane.inference.bundle import Bundle
    from moodvane.training.base_models import BaseModelResult


class EnsembleOptions(Section):
    """The maximum number of members, and the candidates (by default, all base models)."""

    size: Annotated[int, Field(ge=2)] = 3
    members: tuple[str, ...] = ()


@register_learner
@dataclass
class EnsembleLearner(Learner):
    """Fits a weighted sum of logits on the validation split. `fit` sets the members and the featurizer."""

    kind = "ensemble"
    options_schema = EnsembleOptions
    phase = 1
    base_models_option = "members"

    context: LearnerContext
    members: list[BaseModelResult] = field(init=False)
    bundles: list[Bundle] = field(init=False)
    out_of_fold_probabilities: NDArray[np.float64] = field(init=False)

    @classmethod
    @override
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        return cls(context)

    @override
    def fit(self, contender: Contender, on_epoch: EpochCallback) -> FitResult:
        from scipy.special import softmax

        from moodvane.evaluation.bootstrap import get_duplicate_groups
        from moodvane.text.featurizers.ensemble import EnsembleFeaturizer
        from moodvane.training.ensembling.weights import compute_out_of_fold_logits, select_members

        start_time, context = time.perf_counter(), self.context
        texts, targets = context.validation.texts, context.validation.targets
        # Uncalibrated, since each candidate's temperature was fitted on the whole validation split.
        logits = np.array([candidate.load_model().logits(texts) for candidate in context.base_models])
        class_weights = context.train.compute_class_weights(context.class_count, contender.train.balance)
        max_size = parse_learner_options(EnsembleOptions, contender).size
        ensemble = select_members(logits, targets, class_weights, max_size)
        groups = get_duplicate_groups(context.dataset.validation).to_numpy()
        self.out_of_fold_probabilities = softmax(
            compute_out_of_fold_logits(logits, targets, class_weights, max_size, groups), axis=1
        )
        self.members = [context.base_models[index] for index in ensemble.member_indices]
        self.bundles = [member.read_bundle() for member in self.members]
        self.featurizer = EnsembleFeaturizer.model_validate(
            {
                "recipe": contender.recipe,
                "language": context.dataset.language,
                "members": [bundle.featurizer for bundle in self.bundles],
            }
        )
        seconds = time.perf_counter() - start_time
        summary = TrainingSummary.from_scores(self.out_of_fold_probabilities, targets, seconds)
        return FitResult([ensemble.weights, ensemble.bias], summary)

    @override
    def export(self, contender: Contender, fit_result: FitResult) -> ExportedGraph:
        from moodvane.inference.bundle import GRAPH_FILE
        from moodvane.training.ensembling.graph import compose_graphs

        weights, bias = fit_result.weights
        member_names = [member.name for member in self.members]
        return ExportedGraph(
            compose_graphs([bundle.files[GRAPH_FILE] for bundle in self.bundles], weights, bias),
            sum(member.parameter_count for member in self.members),
            Lineage(
                {"members": dict(zip(member_names, weights.round(4).tolist(), strict=True))},
                np.concatenate([bundle.fitted_keys for bundle in self.bundles]),
            ),
            self.out_of_fold_probabilities,
        )
