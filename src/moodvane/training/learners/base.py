"""The `Learner` interface of the tune and train stages, and the data that it takes and returns."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from moodvane.architectures.registry import Architecture
from moodvane.evaluation.training_result import EpochMetrics
from moodvane.settings.base import Section
from moodvane.settings.training import Contender
from moodvane.utils.atomic_io import write_file_atomically

if TYPE_CHECKING:
    import polars as pl

    from moodvane.posts.preprocessed_dataset import PreprocessedDataset
    from moodvane.text.featurizers.base import Featurizer
    from moodvane.training.base_models import BaseModelResult

logger = logging.getLogger(__name__)

EpochCallback = Callable[[EpochMetrics], None]


@dataclass(frozen=True)
class Examples:
    """Texts, in which any target is marked, with their class indices."""

    texts: list[str]
    targets: NDArray[np.integer]
    dropped_count: int = 0
    """The number of posts that `subsample_to_budget` dropped."""

    @classmethod
    def from_posts(cls, posts: pl.DataFrame, labels: Sequence[str]) -> Self:
        """Create examples from labelled `posts`, with each label encoded as its index in `labels`."""
        from moodvane.posts.preprocessed_dataset import mark_targets

        targets = posts["label"].replace_strict(list(labels), range(len(labels)))
        return cls(mark_targets(posts), targets.to_numpy().astype(np.int32))

    def subsample_to_budget(
        self, sizes: NDArray[np.integer], budget: int, contender: Contender, option_name: str
    ) -> Examples:
        """Return a random subset whose `sizes` sum to about `budget`, or all examples if they fit."""
        order = np.random.default_rng(contender.seed).permutation(len(sizes))
        indices = np.sort(order[: np.searchsorted(sizes[order].cumsum(), budget) + 1])
        if dropped_count := len(order) - len(indices):
            logger.info(
                f"  {contender.name}: training on {len(indices):,} of {len(order):,} posts "
                f"(options.{option_name}={budget})."
            )
        return Examples([self.texts[index] for index in indices], self.targets[indices], dropped_count)

    def compute_class_weights(self, class_count: int, balance: float) -> NDArray[np.floating]:
        """Return `frequency ** -balance` per class, normalized to a mean example weight of 1."""
        counts = np.maximum(np.bincount(self.targets, minlength=class_count), 1)
        weights = np.float_power(counts, -balance)
        return weights / np.average(weights, weights=counts)


@dataclass(frozen=True)
class TrainingSummary:
    """The validation metrics and duration of one training run."""

    macro_f1: float
    accuracy: float
    seconds: float
    best_epoch: int | None = None
    history: list[EpochMetrics] = field(default_factory=list)

    @classmethod
    def from_scores(cls, scores: NDArray[np.floating], targets: NDArray[np.integer], seconds: float) -> Self:
        """Summarize a run without epochs from its validation `scores` of shape (posts, classes)."""
        from moodvane.evaluation.metrics import compute_macro_f1

        predictions = scores.argmax(axis=1)
        macro_f1 = compute_macro_f1(targets, predictions, scores.shape[1])
        return cls(macro_f1, (predictions == targets).mean(), seconds)


@dataclass(frozen=True)
class FitResult:
    """Trained weights, in an order that their learner defines, and the summary of the run."""

    weights: list[NDArray[Any]]
    summary: TrainingSummary

    def write(self, path: Path) -> None:
        """Write the result to an .npz file atomically."""
        with write_file_atomically(path) as temporary_path:
            np.savez(temporary_path, TypeAdapter(TrainingSummary).dump_json(self.summary), *self.weights)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a result from an .npz file."""
        with np.load(path) as arrays:
            summary, *weights = arrays.values()
        return cls(weights, TypeAdapter(TrainingSummary).validate_json(summary.item()))


@dataclass(frozen=True)
class Lineage:
    """The provenance of a model that was built from other models."""

    metadata: dict[str, Any] = field(default_factory=dict)
    """Entries for the settings in the bundle's manifest."""
    fitted_keys: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """The duplicate keys of all texts that influenced it through those models."""


@dataclass(frozen=True)
class ExportedGraph:
    """A serialized ONNX graph from the featurizer's batches to `logits`, with its metadata."""

    onnx: bytes
    parameter_count: int
    lineage: Lineage = field(default_factory=Lineage)
    out_of_fold_probabilities: NDArray[np.float64] | None = None
    """The cross-fitted validation predictions of a model that was fitted on the validation split."""
    dropped_count: int = 0
    """The number of training posts that it was not trained on."""


@dataclass(frozen=True)
class LearnerContext:
    """The inputs of a learner on one fold."""

    architecture: Architecture
    dataset: PreprocessedDataset
    train: Examples
    validation: Examples
    embeddings_directory: Path | None = None
    """The contender's embedding matrix, if its learner requires one."""
    base_models: Sequence[BaseModelResult] = ()
    """By descending validation macro-F1."""
    use_gpu: bool = False

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.dataset.labels)


class Learner(ABC):
    """Trains and exports one kind of contender. Decorate a subclass with `register_learner`.

    The class attributes are all that planning knows about a kind. An instance holds the encoded posts of one
    fold, which the trials and seeds of a contender share.
    """

    kind: ClassVar[str]
    """The value of `Architecture.kind` that selects this class."""
    options_schema: ClassVar[type[Section]] = Section
    """The options that the learner reads. All others are arguments of the architecture's builder."""
    search_space: ClassVar[Mapping[str, Any]] = {}
    """The default search space of all architectures of this kind."""
    requires_embeddings: ClassVar[bool] = False
    """Whether the embed stage must build an embedding matrix for it."""
    requires_gpu: ClassVar[bool] = False
    """Whether it trains with TensorFlow, and so on a GPU if `train.device` allows one."""
    phase: ClassVar[int] = 0
    """The training phase. Above 0, the contenders of earlier phases are its candidate base models."""
    base_models_option: ClassVar[str | None] = None
    """The option that restricts its base models to one name or a tuple of names."""
    can_be_base_model: ClassVar[bool] = True
    is_long_running: ClassVar[bool] = False
    """Whether to schedule it first in its phase."""

    featurizer: Featurizer

    @classmethod
    @abstractmethod
    def from_context(cls, contender: Contender, context: LearnerContext) -> Self:
        """Create a learner, and encode its posts."""

    @abstractmethod
    def fit(self, contender: Contender, on_epoch: EpochCallback) -> FitResult:
        """Train with the hyperparameters and the seed of `contender`."""

    @abstractmethod
    def export(self, contender: Contender, fit_result: FitResult) -> ExportedGraph:
        """Convert the trained weights to an ONNX graph."""

    @classmethod
    def list_referenced_files(cls, options: Mapping[str, Any]) -> list[Path]:
        """Return the files and directories that the validated `options` refer to."""
        values = (
            item for value in options.values() for item in (value if isinstance(value, tuple) else [value])
        )
        return [value for value in values if isinstance(value, Path)]


def parse_learner_options[T: Section](schema: type[T], contender: Contender) -> T:
    """Return those options of `contender` that `schema` declares, with its defaults."""
    options = contender.options
    return schema.model_validate({name: options[name] for name in schema.model_fields if name in options})


def get_builder_options(architecture: Architecture, contender: Contender) -> dict[str, Any]:
    """Return those options of `contender` that are arguments of the builder of `architecture`."""
    return {name: value for name, value in contender.options.items() if name in architecture.defaults}
