"""Forward selection and weighting of ensemble members on the validation split."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = NDArray[np.float64]

_FOLD_COUNT = 5
_MIN_RELATIVE_IMPROVEMENT = 0.005
"""The fraction by which an additional member must reduce the loss."""
_L2_PENALTY = 1.0
"""About as strong as one example. It keeps the weights and biases finite on separable data."""


@dataclass(frozen=True)
class EnsembleWeights:
    """The selected candidates, with a weight per member and a bias per class."""

    member_indices: list[int]
    weights: Floats
    bias: Floats
    loss: float

    def combine_logits(self, logits: Floats) -> Floats:
        """Reduce `logits` of shape (candidates, posts, classes) to shape (posts, classes)."""
        return np.tensordot(self.weights, logits[self.member_indices], 1) + self.bias


def select_members(
    logits: Floats, targets: NDArray[np.integer], class_weights: NDArray[np.floating], max_size: int
) -> EnsembleWeights:
    """Add the candidate that reduces the log loss most, repeatedly (Caruana et al. 2004)."""

    def add_best_candidate(members: list[int]) -> EnsembleWeights:
        candidates = (index for index in range(len(logits)) if index not in members)
        ensembles = (_fit_weights(logits, [*members, index], targets, class_weights) for index in candidates)
        return min(ensembles, key=attrgetter("loss"))

    best = add_best_candidate([])
    while len(best.member_indices) < min(max_size, len(logits)):
        extended = add_best_candidate(best.member_indices)
        if extended.loss > best.loss * (1 - _MIN_RELATIVE_IMPROVEMENT):
            break
        best = extended
    return best


def compute_out_of_fold_logits(
    logits: Floats,
    targets: NDArray[np.integer],
    class_weights: NDArray[np.floating],
    max_size: int,
    duplicate_groups: NDArray[np.integer],
) -> Floats:
    """Return each post's logits from an ensemble that was fitted without the post's duplicate group."""
    fold_indices = np.unique(duplicate_groups, return_inverse=True)[1] % _FOLD_COUNT
    out_of_fold_logits = np.empty(logits.shape[1:])
    for fold_index in np.unique(fold_indices):
        in_fold = fold_indices == fold_index
        ensemble = select_members(logits[:, ~in_fold], targets[~in_fold], class_weights, max_size)
        out_of_fold_logits[in_fold] = ensemble.combine_logits(logits[:, in_fold])
    return out_of_fold_logits


def _fit_weights(
    logits: Floats, members: Sequence[int], targets: NDArray[np.integer], class_weights: NDArray[np.floating]
) -> EnsembleWeights:
    """Fit a multinomial regression with a non-negative weight per member and a bias per class."""
    member_logits, member_count, class_count = logits[list(members)], len(members), logits.shape[2]
    weighted_targets = np.eye(class_count)[targets] * class_weights

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        weights, bias = parameters[:member_count], parameters[member_count:]
        log_probabilities = log_softmax(np.tensordot(weights, member_logits, 1) + bias, axis=1)
        residuals = np.exp(log_probabilities) * weighted_targets.sum(axis=1, keepdims=True) - weighted_targets
        gradient = np.concatenate([np.tensordot(member_logits, residuals, 2), residuals.sum(axis=0)])
        loss = -(weighted_targets * log_probabilities).sum() + _L2_PENALTY * parameters @ parameters / 2
        return loss, gradient + _L2_PENALTY * parameters

    bounds = [(0, None)] * member_count + [(None, None)] * class_count
    result = minimize(compute_loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return EnsembleWeights(list(members), result.x[:member_count], result.x[member_count:], result.fun)
