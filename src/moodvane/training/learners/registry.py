"""Discovery of learner classes, and resolution of an architecture id to its learner."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moodvane.architectures.registry import Architecture, get_architecture, list_architectures
from moodvane.errors import InfrastructureError, SettingsError
from moodvane.settings.base import Section
from moodvane.settings.loading import suggest_name, validate_settings
from moodvane.settings.training import Contender
from moodvane.training import learners
from moodvane.training.learners.base import Examples, Learner, LearnerContext
from moodvane.training.neural.runtime import get_backend_name, initialize_backend

if TYPE_CHECKING:
    from moodvane.posts.preprocessed_dataset import PreprocessedDataset
    from moodvane.training.base_models import BaseModelResult

_LEARNER_CLASSES: dict[str, type[Learner]] = {}


@dataclass(frozen=True)
class ModelSpec:
    """An architecture together with the learner class that trains it."""

    architecture: Architecture
    learner_class: type[Learner]

    @property
    def default_options(self) -> dict[str, Any]:
        """The default value of each learner and builder option, or `...` for a required option."""
        fields = self._options_schema.model_fields
        return {name: ... if field.is_required() else field.default for name, field in fields.items()}

    def validate_options(self, values: Mapping[str, Any], section: str = "options") -> dict[str, Any]:
        """Validate `values`, and return all learner and builder options. Errors name `section`."""
        return dict(validate_settings(self._options_schema, values, section))

    def create_learner(
        self,
        contender: Contender,
        dataset: PreprocessedDataset,
        embeddings_directory: Path,
        *,
        fold_index: int = 0,
        max_train_examples: int | None = None,
        base_models: Sequence[BaseModelResult] = (),
    ) -> Learner:
        """Create the learner of `contender` on `dataset`, which is the fold with index `fold_index`."""
        train_posts = dataset.train
        if max_train_examples and train_posts.height > max_train_examples:
            train_posts = train_posts.sample(max_train_examples, seed=contender.seed)
        embedding_job = contender.get_embedding_job(fold_index) if contender.embed else None
        context = LearnerContext(
            self.architecture,
            dataset,
            train=Examples.from_posts(train_posts, dataset.labels),
            validation=Examples.from_posts(dataset.validation, dataset.labels),
            embeddings_directory=embeddings_directory / embedding_job.name if embedding_job else None,
            base_models=base_models,
            use_gpu=self.learner_class.requires_gpu and _initialize_device(contender.train.device),
        )
        return self.learner_class.from_context(contender, context)

    @cached_property
    def _options_schema(self) -> type[Section]:
        return self.architecture.create_schema(self.learner_class.options_schema)


def register_learner[T: Learner](learner_class: type[T]) -> type[T]:
    """Register the decorated class as the learner of the architectures with its `kind`."""
    _LEARNER_CLASSES[learner_class.kind] = learner_class
    return learner_class


@cache
def discover_learners() -> None:
    """Import every module of this package, which registers its learners and any architectures."""
    for module in pkgutil.iter_modules(learners.__path__, f"{learners.__name__}."):
        importlib.import_module(module.name)


def get_model_spec(architecture_name: str) -> ModelSpec:
    """Return the architecture with the id `architecture_name` and its learner, or raise `SettingsError`."""
    discover_learners()
    architecture = get_architecture(architecture_name)
    if (kind := architecture.kind) not in _LEARNER_CLASSES:
        raise SettingsError(
            f"Architecture {architecture_name!r} has kind={kind!r}, for which no learner is registered. "
            f"{suggest_name(kind, _LEARNER_CLASSES)}"
        )
    return ModelSpec(architecture, _LEARNER_CLASSES[kind])


def is_independent_network(architecture_name: str) -> bool:
    """Return whether the id names a neural network that is trained without other contenders."""
    discover_learners()
    architecture = list_architectures().get(architecture_name)
    learner_class = _LEARNER_CLASSES.get(architecture.kind) if architecture else None
    return bool(learner_class and learner_class.requires_gpu and not learner_class.phase)


def create_learner(contender: Contender, dataset: PreprocessedDataset, embeddings_directory: Path) -> Learner:
    """Create the learner of a contender without base models, on the first fold."""
    return get_model_spec(contender.architecture).create_learner(contender, dataset, embeddings_directory)


def _initialize_device(device: str) -> bool:
    """Initialize Keras' backend, and return whether it uses a GPU. No failure here is due to a contender."""
    try:
        return initialize_backend(device)
    except InfrastructureError:
        raise
    except Exception as error:
        raise InfrastructureError(
            f"{'JAX' if get_backend_name() == 'jax' else 'TensorFlow'} failed to initialize with "
            f"train.device={device!r}. "
            f"{type(error).__name__}: {error}\n"
            'Install or repair the "train" extra, and run again.'
        ) from error
