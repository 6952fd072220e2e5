"""The two baselines that every study includes."""

from typing import Any

from pydantic import PositiveFloat

from moodvane.architectures import architecture
from moodvane.architectures.options import BALANCE_RANGE


@architecture(
    "majority",
    kind="majority",
    summary="Always the most frequent class of the training posts.",
    is_baseline=True,
    is_constant=True,
)
def build_majority_classifier() -> Any:
    """Return an unfitted estimator of the class prior."""
    from sklearn.dummy import DummyClassifier

    return DummyClassifier(strategy="prior")


@architecture(
    "linear",
    kind="linear",
    summary="A linear SVM on TF-IDF of word 1-2-grams and character 2-5-grams.",
    space={"balance": BALANCE_RANGE, "c": {"low": 0.03, "high": 3.0, "log": True}},
    is_baseline=True,
)
def build_linear_svm(*, c: PositiveFloat = 0.3) -> Any:
    """Return an unfitted linear SVM with the regularization parameter `c`."""
    from sklearn.svm import LinearSVC

    return LinearSVC(C=c, tol=1e-3)
