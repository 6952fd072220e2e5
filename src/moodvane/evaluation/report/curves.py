"""Data for the ROC and reliability curves of the report and of `dvc plots`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.contender_scoring import ScoredContender
from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.evaluation.metrics import ClassIndices, FloatArray

_MAX_ROC_POINT_COUNT = 120
_RELIABILITY_BIN_COUNT = 8


def compute_roc_curve(is_positive: NDArray[np.bool_], scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute downsampled false and true positive rates. Both are empty if only one class is present."""
    if is_positive.all() or not is_positive.any():
        return np.empty(0), np.empty(0)
    false_positive_rates, true_positive_rates, _ = roc_curve(is_positive, scores, drop_intermediate=False)
    indices = np.unique(
        np.linspace(0, len(true_positive_rates) - 1, _MAX_ROC_POINT_COUNT).round().astype(int)
    )
    return false_positive_rates[indices], true_positive_rates[indices]


def compute_reliability_curve(
    targets: ClassIndices, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compute the mean confidence and the accuracy in quantile bins of confidence."""
    accuracies, confidences = calibration_curve(
        probabilities.argmax(axis=1) == targets,
        probabilities.max(axis=1),
        pos_label=True,
        n_bins=_RELIABILITY_BIN_COUNT,
        strategy="quantile",
    )
    return confidences, accuracies


def write_plots(
    output_directory: Path, leaderboard: Leaderboard, scored: Sequence[ScoredContender], test: BootstrapSample
) -> None:
    """Write the CSV files for the `plots` of dvc.yaml. All but `contenders.csv` describe the winner."""
    output_directory.mkdir(parents=True, exist_ok=True)
    winner = next(contender for contender in scored if contender.entry.name == leaderboard.winner)
    probabilities = winner.probabilities[0]
    predicted = pl.Series(test.labels).gather(probabilities.argmax(axis=1))
    roc_frames = [
        pl.DataFrame(
            compute_roc_curve(test.targets == index, probabilities[:, index]),
            schema=["false_positive_rate", "true_positive_rate"],
            orient="col",
        ).select(pl.repeat(label, pl.len()).alias("label"), pl.all())
        for index, label in enumerate(test.labels)
    ]
    confidences, accuracies = compute_reliability_curve(test.targets, probabilities)
    frames = {
        "confusion": test.posts.select(actual="label", predicted=predicted),
        "roc": pl.concat(roc_frames),
        "calibration": pl.DataFrame({"confidence": confidences, "accuracy": accuracies}),
        "contenders": pl.DataFrame(
            {"contender": entry.name, "test_macro_f1": entry.test["macro_f1"]}
            for entry in leaderboard.finished
        ),
    }
    for name, frame in frames.items():
        frame.write_csv(output_directory / f"{name}.csv", float_precision=5)
