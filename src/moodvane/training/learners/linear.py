"""The learners of the two baselines, which both export a linear model over n-grams."""

import time
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Self, override

import numpy as np
from numpy.typing import NDArray

from moodvane.architectures.options import Size
from moodvane.settings.base import Section
from moodvane.settings.training import Contender
from moodvane.training.learners.base import (
    EpochCallback,
    Examples,
    ExportedGraph,
    FitResult,
    Learner,
    LearnerContext,
    TrainingSummary,
    get_builder_options,
    parse_learner_options,
)
from moodvane.training.learners.registry import register_learner

if TYPE_CHECKING:
    from moodvane.text.featurizers.ngrams import NgramFeaturizer

LINEAR_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
linear (int32[posts, grams] ids, float[posts, grams] weights) => (float[posts, classes] logits)
<int64[1] second = {1}>
{
    rows = Gather(table, ids)
    stacked = Unsqueeze(weights, second)
    products = MatMul(stacked, rows)
    sums = Squeeze(products, second)
    logits = Add(sums, bias)
}
"""


Coefficients = tuple[NDArray[np.floating], NDArray[np.floating]]
"""A weight matrix of shape (n-grams, classes) and a bias per class."""


class NgramLearner(Learner):
    """Fits the architecture's scikit-learn estimator on TF-IDF features."""

    featurizer: NgramFeaturizer

    def __init__(self, contender: Contender, context: LearnerContext, train: Examples) -> None:
        from moodvane.text.featurizers.ngrams import NgramFeaturizer

        self.context, self.train = context, train
        self.featurizer = NgramFeaturizer.fit(train.texts, contender.recipe, context.dataset.language)
        self.train_features = self.featurizer.encode_sparse(train.texts)
        self.validation_features = self.featurizer.encode_sparse(context.validation.texts)

    @override
    def fit(self, contender: Contender, on_epoch: EpochCallback) -> FitResult:
        start_time, architecture = time.perf_counter(), self.context.architecture
        estimator = architecture.build(
            **architecture.validate_options(get_builder_options(architecture, contender))
        )
        estimator.set_params(random_state=contender.seed)
        weights, bias = self._fit_estimator(estimator, contender)
        logits = self.validation_features @ weights + bias
        seconds = time.perf_counter() - start_time
        summary = TrainingSummary.from_scores(logits, self.context.validation.targets, seconds)
        return FitResult([weights.astype(np.float32), bias.astype(np.float32)], summary)

    @override
    def export(self, contender: Contender, fit_result: FitResult) -> ExportedGraph:
        from onnx import numpy_helper, parser

        model = parser.parse_model(LINEAR_GRAPH)
        model.graph.initializer.extend(
            map(numpy_helper.from_array, fit_result.weights, ("table", "bias"), strict=True)
        )
        parameter_count = (len(self.featurizer.idf) + 1) * self.context.class_count
        return ExportedGraph(
            model.SerializeToString(), parameter_count, dropped_count=self.train.dropped_count
        )

    @abstractmethod
    def _fit_estimator(self, estimator: Any, contender: Contender) -> Coefficients: ...


class LinearOptions(Section):
    """The character budget of the training posts, whose features are all held in memory."""

    max_characters: Size = 30_000_000


@register_learner
class LinearLearner(NgramLearner):
    """Fits a linear classifier with class weights."""

    kind = "linear"
    options_schema = LinearOptions

    @classmethod
    @override
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        budget = parse_learner_options(LinearOptions, contender).max_characters
        lengths = np.array(list(map(len, context.train.texts)))
        train = context.train.subsample_to_budget(lengths, budget, contender, "max_characters")
        return cls(contender, context, train)

    @override
    def _fit_estimator(self, estimator: Any, contender: Contender) -> Coefficients:
        class_weights = self.train.compute_class_weights(self.context.class_count, contender.train.balance)
        estimator.fit(self.train_features, self.train.targets, class_weights[self.train.targets])
        signs = np.array([-1, 1]) if self.context.class_count == 2 else 1  # A binary SVM has one margin.
        return estimator.coef_.T * signs, estimator.intercept_ * signs


@register_learner
class MajorityLearner(NgramLearner):
    """Fits the class prior, as a linear model with an empty vocabulary."""

    kind = "majority"
    can_be_base_model = False

    @classmethod
    @override
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        return cls(contender, context, Examples([""] * len(context.train.texts), context.train.targets))

    @override
    def _fit_estimator(self, estimator: Any, contender: Contender) -> Coefficients:
        estimator.fit(self.train_features, self.train.targets)
        return np.zeros((1, self.context.class_count)), np.log(estimator.class_prior_)
