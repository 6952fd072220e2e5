"""Bias-corrected temperature scaling (Alexandari et al. 2020), constrained to keep each predicted label."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from moodvane.inference.calibration import calibrate_logits

_TEMPERATURE_BOUNDS = (0.02, 50.0)
_MAX_PSEUDO_COUNT_SUM = 3
_MAX_ITERATIONS, _TOLERANCE = 50, 1e-3


def fit_calibration(
    logits: NDArray[np.floating], targets: NDArray[np.integer]
) -> tuple[float, tuple[float, ...]]:
    """Return the temperature and the per-class bias for `calibrate_logits`.

    The temperature minimizes the cross-entropy with `targets`, and the bias makes the mean probability of
    each class equal its frequency, by iterative proportional fitting. Targets are smoothed with a
    pseudo-count of 1, as in Platt scaling, so that a small sample without errors does not drive the
    temperature to 0. The pseudo-counts sum to at most 3, or many classes would make the model underconfident.
    """
    post_count, class_count = logits.shape
    if np.ptp(logits, axis=1).max(initial=0) == 0:
        return 1.0, ()
    pseudo_count = min(1, _MAX_PSEUDO_COUNT_SUM / class_count)
    smoothed_counts = np.eye(class_count)[targets] * post_count + pseudo_count
    smoothed_targets = smoothed_counts / (post_count + pseudo_count * class_count)
    bias = np.zeros(class_count)

    def compute_loss(log_temperature: float) -> float:
        calibrated_logits = calibrate_logits(logits, np.exp(log_temperature), bias)
        return -(smoothed_targets * log_softmax(calibrated_logits, axis=1)).sum()

    for _ in range(_MAX_ITERATIONS):
        result = minimize_scalar(compute_loss, bounds=np.log(_TEMPERATURE_BOUNDS), method="bounded")
        temperature = float(np.exp(result.x))
        probabilities = softmax(calibrate_logits(logits, temperature, bias), axis=1)
        step = np.log(smoothed_targets.mean(axis=0) / np.maximum(probabilities.mean(axis=0), 1e-9))
        if np.abs(step).max() < _TOLERANCE:
            break
        bias += step - step.mean()
    return round(temperature, 4), tuple(bias.round(4).tolist())
