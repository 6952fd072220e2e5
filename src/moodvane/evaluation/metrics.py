"""Classification metrics from additive per-post statistics, so that resampling is a matrix product."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moodvane.inference.columns import prefix_reserved_names

ClassIndices = NDArray[np.integer]
FloatArray = NDArray[np.float64]

MAX_MATRIX_CLASSES = 10
"""With more classes, the most frequent confusions are displayed in place of the confusion matrix."""

_CONFIDENCE_BIN_COUNT = 10
_MAX_LISTED_CONFUSIONS = 15


def compute_metrics(
    targets: ClassIndices, probabilities: NDArray[np.floating], labels: Sequence[str]
) -> dict[str, Any]:
    """Compute all metrics by name, e.g. `accuracy` or `negative_recall`; an undefined metric is None."""
    sums = compute_row_statistics(targets, probabilities).sum(axis=0)
    return {name: round_metric(value) for name, value in compute_metrics_from_sums(sums, labels).items()}


def compute_macro_f1(targets: ClassIndices, predicted: ClassIndices, class_count: int) -> float:
    """Compute the mean F1 of the classes that occur in `targets`."""
    return float(compute_macro_f1_from_confusion(compute_confusion_matrix(targets, predicted, class_count)))


def compute_macro_f1_from_confusion(counts: NDArray[Any]) -> FloatArray:
    """Compute the macro-F1 of each confusion matrix in the last two axes of `counts`."""
    support = counts.sum(axis=-1)
    return _compute_weighted_mean(
        _divide_or_zero(2 * np.diagonal(counts, 0, -2, -1), support + counts.sum(axis=-2)), support > 0
    )


def compute_confusion_matrix(
    targets: ClassIndices, predicted: ClassIndices, class_count: int
) -> NDArray[np.intp]:
    """Count posts by true class (rows) and predicted class (columns)."""
    cell_indices = np.asarray(targets, np.intp) * class_count + predicted
    return np.bincount(cell_indices, minlength=class_count**2).reshape(class_count, class_count)


def list_frequent_confusions(
    counts: Sequence[Sequence[int]], labels: Sequence[str]
) -> list[tuple[str, str, int]]:
    """Return the true class, predicted class and count of the largest off-diagonal cells of `counts`."""
    cells = [
        (label, predicted, count)
        for label, row in zip(labels, counts, strict=True)
        for predicted, count in zip(labels, row, strict=True)
        if count and label != predicted
    ]
    return sorted(cells, key=lambda cell: -cell[2])[:_MAX_LISTED_CONFUSIONS]


def get_metric_prefixes(labels: Sequence[str]) -> list[str]:
    """Return the prefix of each class's metric names. A class named `macro` must not replace `macro_f1`."""
    return prefix_reserved_names(labels, ("macro", "weighted"), "class_")


def compute_row_statistics(targets: ClassIndices, probabilities: NDArray[np.floating]) -> FloatArray:
    """Compute each post's additive statistics: class indicators, placement values, calibration residual."""
    targets, class_count = np.asarray(targets, np.intp), probabilities.shape[1]
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    bin_indices = np.minimum((confidence * _CONFIDENCE_BIN_COUNT).astype(np.intp), _CONFIDENCE_BIN_COUNT - 1)
    class_masks = targets[:, None] == np.arange(class_count)
    placements = np.column_stack(
        [_compute_placement_values(*pair) for pair in zip(probabilities.T, class_masks.T, strict=True)]
    )
    class_aucs = _divide_or_zero((placements * class_masks).sum(axis=0), class_masks.sum(axis=0))
    return np.hstack(
        [
            class_masks & (predicted == targets)[:, None],
            class_masks,
            predicted[:, None] == np.arange(class_count),
            placements * class_masks,
            (placements - class_aucs) * ~class_masks,
            np.eye(_CONFIDENCE_BIN_COUNT)[bin_indices] * (confidence - (predicted == targets))[:, None],
        ]
    )


def compute_metrics_from_sums(sums: FloatArray, labels: Sequence[str]) -> dict[str, FloatArray]:
    """Compute metrics from summed row statistics, over any leading axes. Means cover the classes present."""
    class_count = len(labels)
    *class_sums, calibration_residuals = np.split(sums, class_count * np.arange(1, 6), axis=-1)
    true_positives, support, predicted_counts, positive_placements, negative_placements = class_sums
    post_count = support.sum(axis=-1, keepdims=True)
    negative_counts = post_count - support
    by_class = {
        "precision": _divide_or_zero(true_positives, predicted_counts),
        "recall": _divide_or_zero(true_positives, support),
        "f1": _divide_or_zero(2 * true_positives, support + predicted_counts),
        "tnr": _divide_or_zero(negative_counts - predicted_counts + true_positives, negative_counts),
        "roc_auc": _divide_or_zero(positive_placements, support)
        + _divide_or_zero(negative_placements, negative_counts),
    }
    metrics = {"accuracy": true_positives.sum(axis=-1) / post_count[..., 0]}
    for name in ("precision", "recall", "f1"):
        metrics[f"macro_{name}"] = _compute_weighted_mean(by_class[name], support > 0)
        metrics[f"weighted_{name}"] = _compute_weighted_mean(by_class[name], support)
    for name in ("tnr", "roc_auc"):
        metrics[name] = _compute_weighted_mean(by_class[name], (support > 0) & (negative_counts > 0))
    if class_count == 2:  # The mean over both classes would equal macro recall.
        metrics["tnr"] = np.where(support[..., 0] > 0, by_class["recall"][..., 0], np.nan)
    metrics["calibration_error"] = np.abs(calibration_residuals).sum(axis=-1) / post_count[..., 0]
    for index, prefix in enumerate(get_metric_prefixes(labels)):
        for name in ("precision", "recall", "f1"):
            metrics[f"{prefix}_{name}"] = np.where(
                support[..., index] > 0, by_class[name][..., index], np.nan
            )
    return metrics


def round_metric(value: Any) -> float | None:
    """Round `value` for JSON, hiding floating-point summation noise; NaN becomes None."""
    return None if np.isnan(value) else round(float(value), 6)


def _compute_placement_values(values: NDArray[np.floating], is_positive: NDArray[np.bool_]) -> FloatArray:
    """Compute the fraction of the opposite class that each post is ranked correctly against (DeLong 1988)."""

    def compute_fraction_below(reference_values: NDArray[np.floating]) -> FloatArray:
        sorted_values = np.sort(reference_values)
        return (sorted_values.searchsorted(values, "left") + sorted_values.searchsorted(values, "right")) / (
            2 * max(len(reference_values), 1)
        )

    return np.where(
        is_positive,
        compute_fraction_below(values[~is_positive]),
        1 - compute_fraction_below(values[is_positive]),
    )


def _divide_or_zero(numerator: NDArray[Any], denominator: NDArray[Any]) -> FloatArray:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)


def _compute_weighted_mean(values: FloatArray, weights: NDArray[Any]) -> FloatArray:
    with np.errstate(invalid="ignore"):
        return (values * weights).sum(axis=-1) / weights.sum(axis=-1)
