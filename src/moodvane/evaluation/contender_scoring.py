"""Scoring of a contender's exported bundles from raw text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from moodvane.errors import BundleError
from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.leaderboard import LeaderboardEntry, Metrics, RepeatScore, Timings
from moodvane.evaluation.metrics import FloatArray, compute_metrics, round_metric
from moodvane.evaluation.significance import BootstrapEstimates, compute_intervals
from moodvane.evaluation.throughput import measure_speed
from moodvane.evaluation.training_result import EpochMetrics, TrainingResult
from moodvane.inference.model import Model
from moodvane.paths import CROSS_FITTED_SUFFIX
from moodvane.settings.evaluation import SpeedLimits


@dataclass(frozen=True)
class ScoredContender:
    """A leaderboard entry with the arrays that the significance tests and plots need."""

    entry: LeaderboardEntry
    bundle_directory: Path
    probabilities: list[FloatArray] = field(repr=False)
    """The predicted probabilities of each repeat on the test split."""
    macro_f1: BootstrapEstimates = field(repr=False)
    history: Sequence[EpochMetrics]
    """The per-epoch metrics of the first repeat."""
    has_attention: bool


def score_contender(
    result: TrainingResult,
    bundle_directories: Sequence[Path],
    get_validation_sample: Callable[[int], BootstrapSample],
    test: BootstrapSample,
    limits: SpeedLimits,
) -> ScoredContender:
    """Score each repeat of `result` on the validation split of its fold and on the test split."""
    repeats = result.repeats
    validation_metrics, test_probabilities = [], []
    for repeat, directory in zip(repeats, bundle_directories, strict=True):
        model, sample = Model(directory), get_validation_sample(repeat.fold)
        cross_fitted_path = directory.with_suffix(CROSS_FITTED_SUFFIX)
        validation_probabilities = (
            np.load(cross_fitted_path)
            if cross_fitted_path.exists()
            else _predict_probabilities(model, sample)
        )
        validation_metrics.append(compute_metrics(sample.targets, validation_probabilities, sample.labels))
        test_probabilities.append(_predict_probabilities(model, test))
        if len(test_probabilities) == 1:
            first_model, speed = model, measure_speed(model, sample.texts, limits)
    resampled = [test.resample_metrics(probabilities) for probabilities in test_probabilities]
    estimates = {name: np.array([metrics[name] for metrics in resampled]) for name in resampled[0]}
    test_metrics = {name: round_metric(values[:, 0].mean()) for name, values in estimates.items()}
    training_seconds = round(float(np.mean([repeat.seconds for repeat in repeats])), 2)
    entry = LeaderboardEntry.from_training_result(result)
    entry.megabytes = round(sum(map(len, first_model.bundle.files.values())) / 1e6, 2)
    entry.validation = _average_metrics(validation_metrics)
    entry.test = test_metrics
    entry.intervals = compute_intervals(estimates)
    entry.repeats = [
        RepeatScore(
            seed=repeat.seed,
            fold=repeat.fold,
            validation_macro_f1=metrics["macro_f1"],
            test_macro_f1=round(test_macro_f1, 6),
        )
        for repeat, metrics, test_macro_f1 in zip(
            repeats, validation_metrics, estimates["macro_f1"][:, 0], strict=True
        )
    ]
    entry.speed_violation = speed.describe_violation(limits)
    entry.timings = Timings(**speed.model_dump(), training_seconds=training_seconds)
    return ScoredContender(
        entry=entry,
        bundle_directory=bundle_directories[0],
        probabilities=test_probabilities,
        macro_f1=estimates["macro_f1"],
        history=repeats[0].history,
        has_attention=first_model.attention(test.texts[0]) is not None,
    )


def _predict_probabilities(model: Model, sample: BootstrapSample) -> FloatArray:
    if list(model.labels) != list(sample.labels):
        raise BundleError(f"The bundle must have the labels {list(sample.labels)}, got {list(model.labels)}.")
    probabilities = model.probabilities(sample.texts, sample.target_names)
    if not np.isfinite(probabilities).all():
        raise BundleError("The bundle's probabilities must be finite, got NaN or infinity.")
    return probabilities


def _average_metrics(repeats: Sequence[Metrics]) -> Metrics:
    return {
        name: round_metric(np.array([metrics[name] for metrics in repeats], float).mean())
        for name in repeats[0]
    }
