"""Hyperparameter sampling by Bayesian optimization with a Gaussian process, or by grid search."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from moodvane.settings.training import Range, Space

Hyperparameters = dict[str, Any]
Observation = tuple[Hyperparameters, float]
"""The hyperparameters of a finished trial, and its score."""

_CANDIDATE_COUNT = 512
_STARTUP_TRIAL_COUNT = 2
_GRID_STEP_COUNT = 3


def suggest_hyperparameters(
    method: str, space: Space, observations: Sequence[Observation], seed: int
) -> Hyperparameters | None:
    """Return the hyperparameters of the next trial, or None if `space` is exhausted.

    The result depends only on the arguments, so an interrupted search resumes identically.
    """
    rng = np.random.default_rng([seed, 0 if method == "grid" else len(observations)])
    candidates = _build_shuffled_grid(space, rng) if method == "grid" else _sample_candidates(space, rng)
    evaluated = [hyperparameters for hyperparameters, _ in observations]
    unevaluated = (candidate for candidate in candidates if candidate not in evaluated)
    if method == "grid" or len(observations) < _STARTUP_TRIAL_COUNT:
        return next(unevaluated, None)
    return _maximize_expected_improvement(space, list(unevaluated), observations)


def _maximize_expected_improvement(
    space: Space, candidates: list[Hyperparameters], observations: Sequence[Observation]
) -> Hyperparameters | None:
    if not candidates:
        return None
    evaluated, scores = zip(*observations, strict=True)
    # The bounds keep the kernel from overfitting a few noisy trials.
    kernel = Matern(0.5, length_scale_bounds=(0.25, 3), nu=2.5) + WhiteKernel(0.05, (1e-3, 0.5))
    surrogate = GaussianProcessRegressor(kernel, normalize_y=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        surrogate.fit(_encode_points(space, evaluated), scores)
    mean, std = surrogate.predict(_encode_points(space, candidates), return_std=True)
    z_score = (mean - max(scores)) / std
    return candidates[np.argmax(std * (z_score * norm.cdf(z_score) + norm.pdf(z_score)))]


def _sample_candidates(space: Space, rng: np.random.Generator) -> list[Hyperparameters]:
    return [
        {name: _interpolate_value(space[name], quantile) for name, quantile in zip(space, row, strict=True)}
        for row in rng.random((_CANDIDATE_COUNT, len(space)))
    ]


def _build_shuffled_grid(space: Space, rng: np.random.Generator) -> list[Hyperparameters]:
    """Return the grid in random order, so that a budget smaller than the grid covers it evenly."""
    quantiles = np.linspace(0, 1, _GRID_STEP_COUNT)
    axes = [
        [_interpolate_value(axis, quantile) for quantile in quantiles] if isinstance(axis, Range) else axis
        for axis in space.values()
    ]
    grid = list(itertools.product(*axes))
    return [dict(zip(space, grid[index], strict=True)) for index in rng.permutation(len(grid))]


def _interpolate_value(axis: Range | list[Any], quantile: float) -> Any:
    if isinstance(axis, list):
        return axis[int(quantile * len(axis))]
    low, high = axis.low, axis.high
    value = low * (high / low) ** quantile if axis.log else low + (high - low) * quantile
    return round(value) if isinstance(low + high, int) else float(f"{value:.3g}")


def _encode_points(space: Space, points: Sequence[Mapping[str, Any]]) -> list[list[float]]:
    """Map `points` into the unit hypercube: ranges are min-max scaled, and lists are one-hot encoded."""
    return [
        [coordinate for name, axis in space.items() for coordinate in _encode_value(axis, point[name])]
        for point in points
    ]


def _encode_value(axis: Range | list[Any], value: Any) -> list[float]:
    if isinstance(axis, list):
        return [(value == choice) / 2 for choice in axis]
    low, high, position = map(math.log if axis.log else float, (axis.low, axis.high, value))
    return [(position - low) / (high - low)]
