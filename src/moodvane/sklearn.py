"""A scikit-learn estimator for any contender."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from moodvane.api.child_process import call_in_child_process
from moodvane.api.training import convert_settings
from moodvane.inference.frames import read_texts
from moodvane.inference.model import Model
from moodvane.settings.base import LABELS
from moodvane.settings.loading import validate_settings
from moodvane.settings.schema import Settings
from moodvane.utils.environment import SINGLE_THREAD_ENVIRONMENT

__all__ = ["SentimentClassifier"]


class SentimentClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of raw texts that trains one contender as the pipeline does.

    `fit` runs in a child process on one core, and writes nothing to MLflow or the working directory. It holds
    out a tenth of each class for early stopping and calibration, and does not tune: use `GridSearchCV`.

    Args:
        architecture: An id from `moodvane architectures`, including those in `./networks`.
        options: The architecture's options, such as `{"filters": 64}`.
        train: Keys of the `train` section, such as `{"max_epochs": 3}`.
        embed: Keys of the `embed` section.
        recipe: The text recipe. The default is the architecture's.
        base_models: The architectures that an ensemble or a student is built from, in addition to `linear`.
        language: The language of the texts, or `auto` to detect it.
        random_state: The seed. The same seed and data give the same model.
        verbose: Whether `fit` prints its progress to `sys.stderr`.

    Attributes:
        classes_: The sorted distinct values of `y`, in the column order of `predict_proba`.
        model_: The fitted `Model`. Its labels are those of `y` if they are among `negative`, `neutral` and
            `positive`, and otherwise `class0`, `class1` and so on, in the order of `classes_`.
    """

    def __init__(
        self,
        architecture: str = "linear",
        *,
        options: Mapping[str, Any] | None = None,
        train: Mapping[str, Any] | None = None,
        embed: Mapping[str, Any] | None = None,
        recipe: str | None = None,
        base_models: Sequence[str] = (),
        language: str = "auto",
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.architecture = architecture
        self.options = options
        self.train = train
        self.embed = embed
        self.recipe = recipe
        self.base_models = base_models
        self.language = language
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Train the contender.

        Args:
            X: A sequence of texts, an array or frame with one column, or a frame with the column `text` and
                optionally `target`.
            y: The class of each text, as strings, integers or booleans.

        Returns:
            This estimator.

        Raises:
            SettingsError: If a parameter is invalid.
            DataFormatError: If `X` does not contain texts, or there are too few to train on.
            ValueError: If `y` does not contain one class per text, or has fewer than two classes.
        """
        (texts, targets), y = _read_samples(X), column_or_1d(y, warn=True)
        check_consistent_length(texts, y)
        check_classification_targets(y)
        classes, class_indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"`y` must contain at least 2 classes, got {len(classes)}.")
        labels = _get_labels(classes)
        posts = pl.DataFrame({"text": texts, "label": pl.Series(labels).gather(class_indices)})
        if targets:
            posts = posts.with_columns(target=pl.Series(targets, dtype=pl.String))
        bundle = call_in_child_process(
            "moodvane.api.fitting:fit_contender",
            posts,
            self._build_settings(labels),
            self.architecture,
            verbose=self.verbose,
            environment=SINGLE_THREAD_ENVIRONMENT,
        )
        self.classes_, self.model_ = classes, Model(bundle)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Compute calibrated probabilities.

        Args:
            X: The texts, as in `fit`.

        Returns:
            An array with one row per text and one column per element of `classes_`.
        """
        check_is_fitted(self)
        model_probabilities, labels = self.model_.probabilities(*_read_samples(X)), _get_labels(self.classes_)
        # The model lacks a class whose texts were all blank, or duplicates of another class's.
        probabilities = np.zeros((len(model_probabilities), len(labels)))
        probabilities[:, [labels.index(label) for label in self.model_.labels]] = model_probabilities
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        """Classify texts.

        Args:
            X: The texts, as in `fit`.

        Returns:
            The most probable element of `classes_` for each text.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        return tags

    def _build_settings(self, labels: list[str]) -> Settings:
        entry = {"options": self.options, "train": self.train, "embed": self.embed, "recipe": self.recipe}
        contenders: dict[str, Any] = {name: {} for name in self.base_models} | {
            self.architecture: {key: value for key, value in entry.items() if value}
        }
        params = {"contenders": contenders, "language": self.language, "seed": self.random_state}
        if not set(labels) <= set(LABELS):
            params["scrape"] = {"classes": labels}
        return validate_settings(Settings, convert_settings(params))


def _get_labels(classes: NDArray[Any]) -> list[str]:
    """Return the model's label for each class."""
    values = classes.tolist()
    return values if set(values) <= set(LABELS) else [f"class{index}" for index in range(len(values))]


def _read_samples(X: Any) -> tuple[list[str], list[str | None] | None]:
    """Return the texts and the targets of `X`."""
    if not hasattr(X, "columns"):
        X = pd.DataFrame(column_or_1d(np.asarray(X, dtype=object), input_name="X"), columns=["text"])
    return read_texts(X, X.columns[0] if len(X.columns) == 1 else "text")
