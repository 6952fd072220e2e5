"""The sampling error of a shift: its bounds, and the sample size that resolves it against a limit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ALARM_Z = 2.0
_UPPER_BOUND_Z = 1.645
_POWER_Z = 0.842
"""The normal quantile of 80% power."""


@dataclass(frozen=True)
class ShiftEstimate:
    """A shift that is the maximum of `differences`, each between the reference and the current sample."""

    differences: NDArray[np.float64]
    reference_variances: NDArray[np.float64]
    current_variances: NDArray[np.float64]
    post_count: int
    """The size of the current sample."""
    max_variances: tuple[float, float]
    """Bounds on `reference_variances` and `current_variances`. They make an alarm conservative."""

    @classmethod
    def from_proportions(
        cls,
        reference: ArrayLike,
        current: ArrayLike,
        reference_count: int,
        current_count: int,
        variance_factor: float = 1,
    ) -> ShiftEstimate:
        """Estimate the largest increase from the proportions `reference` to the proportions `current`.

        `variance_factor` scales `max_variances`.
        """
        return cls(
            np.atleast_1d(np.subtract(current, reference)),
            compute_proportion_variance(reference, reference_count),
            compute_proportion_variance(current, current_count),
            current_count,
            (0.25 * variance_factor / reference_count, 0.25 * variance_factor / current_count),
        )

    @property
    def value(self) -> float:
        """The point estimate."""
        return max(0.0, float(self.differences.max()))

    @property
    def sampling_error(self) -> float:
        """Two standard errors of `value`, which an alarm subtracts from it."""
        return _ALARM_Z * sum(self.max_variances) ** 0.5

    @property
    def upper_bound(self) -> float:
        """The one-sided 95% bound. As an intersection-union test, it needs no multiplicity correction."""
        standard_errors = np.sqrt(self.reference_variances + self.current_variances)
        return float(np.clip((self.differences + _UPPER_BOUND_Z * standard_errors).max(), 0, 1))

    def estimate_required_post_count(self, limit: float) -> int | None:
        """Estimate the sample size at which the shift is resolved against `limit`.

        For a shift past `limit`, that is the size at which it would raise an alarm. Otherwise it is the size
        that would rule out drift at the observed shift, and with 80% power at a true shift of 0. Return None
        if the reference's own sampling error prevents that.
        """
        variances, excess = (self.reference_variances, self.current_variances), self.value - limit
        if excess > 0 and (alarm_count := self._solve_for_post_count(excess / _ALARM_Z, *self.max_variances)):
            return max(alarm_count, self.post_count + 1)
        post_count = max(
            self._solve_for_post_count(np.maximum(limit - self.differences, 0) / _UPPER_BOUND_Z, *variances),
            self._solve_for_post_count(limit / (_UPPER_BOUND_Z + _POWER_Z), *variances),
        )
        return post_count if post_count > self.post_count else None

    def _solve_for_post_count(
        self, max_standard_errors: ArrayLike, reference_variances: ArrayLike, current_variances: ArrayLike
    ) -> int:
        """Return the size that gives `max_standard_errors`, rounded up to tens, or 0 if no size does."""
        available_variances = np.subtract(np.square(max_standard_errors), reference_variances)
        if np.any(available_variances <= 0):
            return 0
        return int(
            np.ceil(np.max(np.divide(current_variances, available_variances)) * self.post_count / 10) * 10
        )


def compute_proportion_variance(proportions: ArrayLike, sample_sizes: ArrayLike) -> NDArray[np.float64]:
    """Compute the variance of sample proportions, smoothed so that it is positive at 0 and 1."""
    sizes = np.asarray(sample_sizes)
    smoothed = (np.atleast_1d(proportions) * sizes + 1) / (sizes + 2)
    return smoothed * (1 - smoothed) / sizes
