"""The statistics of the promotion gate, on arrays of predictions.

Predictions may have leading axes, so that a simulation evaluates many independent gates in one call.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from moodvane.evaluation.metrics import ClassIndices, FloatArray, compute_macro_f1_from_confusion

type Mask = NDArray[np.bool_]
type Subset = Literal["all", "new", "older", "unused", "used", "newest"]

RISK_BUDGET = 0.1
"""The maximum probability that any number of attempts on the same test posts promotes an equal model."""
VETO_ALPHA = 0.025
MIN_SUBSET_SIZE = 20
_OVERALL_ALPHA_FRACTION = 0.3
"""The fraction of alpha for the test on all posts. Subsets get the rest, since they have fewer posts."""


@dataclass(frozen=True)
class PostHistory:
    """What is known of each test post before an attempt."""

    use_counts: NDArray[np.integer]
    """The number of earlier attempts that used the post."""
    is_new: Mask
    """Whether the post arrived after the champion was trained."""
    is_newest: Mask
    """Whether the post is in the fraction `register.newest` by date."""


@dataclass(frozen=True)
class Gain:
    """The challenger's macro-F1 minus the champion's on `post_count` posts, with one-sided p-values."""

    value: FloatArray
    gain_p_value: FloatArray
    loss_p_value: FloatArray
    post_count: int


@dataclass(frozen=True)
class PairedPredictions:
    """The class indices of the test posts, along the last axis."""

    targets: ClassIndices
    challenger: ClassIndices
    champion: ClassIndices
    groups: NDArray[np.integer]
    """The duplicate group of each post, in ascending order."""
    class_count: int

    def estimate_gain(self, mask: Mask) -> Gain:
        """Test the macro-F1 difference on the posts in `mask`.

        This is the normal approximation to the permutation test that swaps the two models' predictions
        within each duplicate group: McNemar's test, with posts weighted by the gradient of macro-F1.
        A bootstrap cannot resolve the small alphas of later attempts.
        """
        batch_shape, cell_count = self.targets.shape[:-1], self.class_count**2
        batch_size = int(np.prod(batch_shape))
        offsets = np.arange(batch_size).reshape(*batch_shape, 1) * cell_count
        row_indices = offsets + self.targets[..., mask] * self.class_count
        cell_indices = [row_indices + predicted[..., mask] for predicted in (self.challenger, self.champion)]
        challenger_counts, champion_counts = (
            np.bincount(indices.ravel(), minlength=batch_size * cell_count).reshape(
                *batch_shape, self.class_count, self.class_count
            )
            for indices in cell_indices
        )
        gradient = _compute_macro_f1_gradient((challenger_counts + champion_counts) / 2).ravel()
        group_starts = np.unique(self.groups[mask], return_index=True)[1]
        differences = np.add.reduceat(gradient[cell_indices[0]] - gradient[cell_indices[1]], group_starts, -1)
        total, squares = differences.sum(axis=-1), differences**2
        variance = np.maximum(squares.sum(axis=-1), 1e-30)
        # The continuity correction matters when the models disagree on few posts.
        correction = (squares * np.abs(differences)).sum(axis=-1) / variance / 2
        return Gain(
            value=compute_macro_f1_from_confusion(challenger_counts)
            - compute_macro_f1_from_confusion(champion_counts),
            gain_p_value=ndtr((correction - total) / np.sqrt(variance)),
            loss_p_value=ndtr((correction + total) / np.sqrt(variance)),
            post_count=int(mask.sum()),
        )


@dataclass(frozen=True)
class Comparison:
    """The gain on each subset of the test posts, and the decision."""

    gains: dict[Subset, Gain]
    alphas: dict[Subset, float]
    """The significance level of each subset on which a gain can promote. The others can only veto."""
    previous_attempt_count: int
    """The largest number of earlier attempts that used one post."""

    @cached_property
    def is_gain(self) -> dict[Subset, Mask]:
        """Whether the gain is significant, by subset."""
        return {subset: self.gains[subset].gain_p_value < alpha for subset, alpha in self.alphas.items()}

    @cached_property
    def is_loss(self) -> dict[Subset, Mask]:
        """Whether the loss is significant, by subset."""
        return {subset: gain.loss_p_value < VETO_ALPHA for subset, gain in self.gains.items()}

    @property
    def passed(self) -> Any:
        """Whether any gain and no loss is significant: a boolean with the predictions' leading axes."""
        return np.any(list(self.is_gain.values()), axis=0) & ~np.any(list(self.is_loss.values()), axis=0)


def compare_predictions(predictions: PairedPredictions, history: PostHistory) -> Comparison:
    """Test for a gain on all, new and unused posts, and for a loss on those, the rest and the newest."""
    is_unused = history.use_counts == 0
    candidates: dict[Subset, Mask] = {
        "new": history.is_new,
        "older": ~history.is_new,
        "unused": is_unused,
        "used": ~is_unused,
        "newest": history.is_newest,
    }
    masks: dict[Subset, Mask] = {"all": np.ones_like(is_unused)}
    for subset, mask in candidates.items():
        is_distinct = not any(np.array_equal(mask, other) for other in masks.values())
        if is_distinct and len(np.unique(predictions.groups[mask])) >= MIN_SUBSET_SIZE:
            masks[subset] = mask
    # A Bonferroni split, so that the tests of one attempt together keep its alpha.
    promoting_subsets = [subset for subset in masks if subset in ("new", "unused")]
    fractions: dict[Subset, float] = {"all": _OVERALL_ALPHA_FRACTION if promoting_subsets else 1}
    fractions |= {subset: (1 - fractions["all"]) / len(promoting_subsets) for subset in promoting_subsets}
    return Comparison(
        gains={subset: predictions.estimate_gain(mask) for subset, mask in masks.items()},
        alphas={
            subset: fraction * compute_alpha(history.use_counts[masks[subset]])
            for subset, fraction in fractions.items()
        },
        previous_attempt_count=int(history.use_counts.max()),
    )


def compute_alpha(use_counts: NDArray[np.integer]) -> float:
    """Compute the alpha that posts with these `use_counts` can spend.

    A post's k-th use spends `RISK_BUDGET / (k (k + 1))`, a series that sums to `RISK_BUDGET`. A test gets
    the mean over its posts, so unused posts restore alpha in proportion to their number.
    """
    return float(np.mean(RISK_BUDGET / ((use_counts + 1) * (use_counts + 2))))


def _compute_macro_f1_gradient(counts: FloatArray) -> FloatArray:
    """Differentiate macro-F1 by each cell of the confusion matrices, up to a factor, at fixed row sums."""
    support = counts.sum(axis=-1)
    weights = (support > 0) / np.maximum(support + counts.sum(axis=-2), 1)
    f1_scores = 2 * np.diagonal(counts, 0, -2, -1) * weights
    return (2 * np.eye(counts.shape[-1]) - f1_scores[..., None, :]) * weights[..., None, :]
