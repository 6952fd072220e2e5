"""Active learning: margin sampling, diversity sampling and label error detection."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from moodvane.settings.choices import Language
from moodvane.text.featurizers.ngrams import NgramFeaturizer

RowIndices = NDArray[np.intp]

_FOLD_COUNT = 5
_REDUNDANCY_THRESHOLD = 0.5
"""The cosine similarity above which two posts are redundant, such as two alerts from one bot."""
_CANDIDATES_PER_SELECTION = 10


def vectorize_texts(
    texts: Sequence[str], language: Language, fitting_texts: Sequence[str] | None = None
) -> csr_matrix:
    """Return the L2-normalized n-gram features of the linear contender, one row per text."""
    featurizer = NgramFeaturizer.fit(fitting_texts or texts, "default", language)
    # Counting unknown n-grams would shrink the word block more than the character block, and so make
    # different posts look redundant.
    return normalize(featurizer.model_copy(update={"unknown_idf": 0.0}).encode_sparse(texts))


def create_linear_svm() -> LinearSVC:
    """Create a linear SVM, which is fast enough to refit on the new annotations before each batch."""
    return LinearSVC(class_weight="balanced", tol=1e-3, random_state=0)


def compute_margins(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the difference between each row's two highest scores. A small margin means uncertainty."""
    sorted_scores = np.sort(_expand_binary_scores(scores), axis=1)
    return sorted_scores[:, -1] - sorted_scores[:, -2]


def select_diverse_rows(features: csr_matrix, ranking: RowIndices, count: int) -> RowIndices:
    """Greedily select `count` rows from `ranking`, deferring those similar to an already selected row."""
    ranking = ranking[: count * _CANDIDATES_PER_SELECTION]
    candidates = features[ranking]
    transposed = candidates.T.tocsr()
    max_similarity, is_selected = np.zeros(len(ranking)), np.zeros(len(ranking), dtype=bool)
    for _ in range(min(count, len(ranking))):
        index = np.where(is_selected, np.inf, np.maximum(max_similarity, _REDUNDANCY_THRESHOLD)).argmin()
        is_selected[index] = True
        max_similarity = np.maximum(max_similarity, (candidates[index] @ transposed).toarray()[0])
    return ranking[is_selected]


def find_label_errors(features: csr_matrix, labels: NDArray[np.str_]) -> RowIndices:
    """Return the rows whose cross-validated prediction contradicts their label, most confident first."""
    classes, class_counts = np.unique(labels, return_counts=True)
    classes = classes[class_counts >= _FOLD_COUNT]
    row_indices = np.flatnonzero(np.isin(labels, classes))
    if len(classes) < 2:
        return row_indices[:0]
    folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=0)
    scores = _expand_binary_scores(
        cross_val_predict(
            create_linear_svm(),
            features[row_indices],
            labels[row_indices],
            cv=folds,
            method="decision_function",
        )
    )
    score_deficit = (
        scores.max(axis=1)
        - scores[np.arange(len(row_indices)), np.searchsorted(classes, labels[row_indices])]
    )
    # Within the SVM's unit margin, the model is uncertain and does not contradict the label.
    return row_indices[np.argsort(-score_deficit)[: (score_deficit > 1).sum()]]


def _expand_binary_scores(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return one column per class; scikit-learn returns a single column for binary problems."""
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
