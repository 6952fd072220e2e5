"""The training loop: epochs, weight averaging and early stopping."""

import math
import time
from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from moodvane.errors import MoodvaneError
from moodvane.evaluation.metrics import compute_macro_f1
from moodvane.evaluation.training_result import EpochMetrics
from moodvane.settings.training import Contender, TrainSettings
from moodvane.text.featurizers.batching import RowIndices, create_training_batches
from moodvane.training.learners.base import EpochCallback, FitResult, TrainingSummary
from moodvane.training.neural.device_step import DeviceTrainStep
from moodvane.training.neural.network import Network
from moodvane.training.neural.train_step import EncodedSplit, TrainStep
from moodvane.utils.logging import log_progress

_SNAPSHOT_COUNT = 8
_WARMUP_FRACTION = 0.1


def train_network(
    network: Network,
    train: EncodedSplit,
    validation: EncodedSplit,
    class_weights: NDArray[np.floating],
    contender: Contender,
    on_epoch: EpochCallback,
    *,
    on_device: bool = False,
) -> FitResult:
    """Train with early stopping on `validation`, and return the weights of the best epoch.

    `on_device` selects the step that XLA compiles for the current device, instead of the CPU's kernels.
    """
    start_time, settings = time.perf_counter(), contender.train
    rng = np.random.default_rng(contender.seed)
    step: TrainStep
    if on_device:
        step = DeviceTrainStep(network, train, settings, class_weights, contender.seed)
    else:
        from moodvane.training.neural.cpu_step import CpuTrainStep  # It imports TensorFlow.

        step = CpuTrainStep(network, train, settings, class_weights, rng)
    history: list[EpochMetrics] = []
    for epoch_number in range(1, settings.max_epochs + 1):
        batches: list[RowIndices] = []
        while len(batches) < settings.min_steps:
            batches += create_training_batches(train.posts.lengths, settings.batch_size, rng)
        learning_rates = _compute_learning_rates(settings, epoch_number, len(batches))
        snapshot_interval = math.ceil(len(batches) / _SNAPSHOT_COUNT) if settings.averaging else len(batches)
        totals, snapshots = np.zeros(2), []
        for start, stop in _split_epoch(len(batches), snapshot_interval, step.steps_per_call):
            totals += step.train_on_batches(batches[start:stop], learning_rates[start:stop])
            if not math.isfinite(totals[0]):
                raise MoodvaneError(
                    f"The loss became NaN in epoch {epoch_number}. "
                    f"Lower train.learning_rate, which is {settings.learning_rate}."
                )
            if settings.averaging and (len(batches) - stop) % snapshot_interval == 0:
                snapshots.append(network.body.get_weights())
            log_progress(f"{contender.name}: epoch {epoch_number}, {stop / len(batches):.0%}")

        if snapshots:
            network.body.set_weights(_average_weights(snapshots))
        loss, accuracy = totals / sum(map(len, batches))
        history.append(
            EpochMetrics(
                epoch=epoch_number,
                loss=loss,
                accuracy=accuracy,
                **_compute_validation_metrics(step, validation),
            )
        )
        on_epoch(history[-1])
        best = _find_best_epoch(history, settings.monitor)
        if best.epoch == epoch_number:
            weights = step.get_weights()
        if epoch_number - max(best.epoch, _find_best_epoch(history, "loss").epoch) >= settings.patience:
            break
        if snapshots:
            network.body.set_weights(snapshots[-1])
    seconds = time.perf_counter() - start_time
    return FitResult(
        weights,
        TrainingSummary(best.validation_macro_f1, best.validation_accuracy, seconds, best.epoch, history),
    )


def _split_epoch(step_count: int, snapshot_interval: int, steps_per_call: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each call. One stops at every snapshot, counted from the last step."""
    for stop in reversed(range(step_count, 0, -snapshot_interval)):
        for steps in batched(range(max(0, stop - snapshot_interval), stop), steps_per_call, strict=False):
            yield steps[0], steps[-1] + 1


def _compute_learning_rates(settings: TrainSettings, epoch_number: int, step_count: int) -> list[float]:
    if settings.schedule == "constant":
        return [settings.learning_rate] * step_count
    epochs = (epoch_number - 1 + (index + 0.5) / step_count for index in range(step_count))
    return [settings.learning_rate * _compute_cosine_factor(epoch / settings.max_epochs) for epoch in epochs]


def _compute_cosine_factor(progress: float) -> float:
    """Return the learning rate factor of a linear warmup followed by cosine decay."""
    if progress < _WARMUP_FRACTION:
        return progress / _WARMUP_FRACTION
    return (1 + math.cos(math.pi * (progress - _WARMUP_FRACTION) / (1 - _WARMUP_FRACTION))) / 2


def _average_weights(snapshots: list[list[NDArray[Any]]]) -> list[NDArray[Any]]:
    """Average an epoch's weight snapshots, with linearly increasing coefficients."""
    coefficients = np.arange(1, len(snapshots) + 1, dtype=np.float32)
    return [np.average(versions, axis=0, weights=coefficients) for versions in zip(*snapshots, strict=True)]


def _compute_validation_metrics(step: TrainStep, validation: EncodedSplit) -> dict[str, float]:
    logits, targets = step.compute_logits(validation.posts), validation.targets
    predicted = logits.argmax(axis=1)
    return {
        "validation_loss": -log_softmax(logits, axis=1)[np.arange(len(targets)), targets].mean(),
        "validation_accuracy": (predicted == targets).mean(),
        "validation_macro_f1": compute_macro_f1(targets, predicted, logits.shape[1]),
    }


def _find_best_epoch(history: list[EpochMetrics], monitor: str) -> EpochMetrics:
    """Return the best epoch by `monitor`, breaking ties by the lowest validation loss."""
    sign = -1 if monitor == "loss" else 1
    return max(
        history, key=lambda epoch: (sign * getattr(epoch, f"validation_{monitor}"), -epoch.validation_loss)
    )
