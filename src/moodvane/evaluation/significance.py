"""Confidence intervals and paired tests that include both sampling and between-repeat variance.

`BootstrapEstimates` has one row per repeat (seed or fold). Column 0 is the point estimate. The other
columns are the estimates on the resamples of a `BootstrapSample`, which are shared, so any two models are
paired.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtr, stdtrit

from moodvane.evaluation.metrics import FloatArray

BootstrapEstimates = FloatArray
ALPHA = 0.05


class Difference(BaseModel):
    """A difference in macro-F1, with an uncorrected 95% interval and a two-sided p-value."""

    value: float
    low: float
    high: float
    p: float

    @property
    def is_significant(self) -> bool:
        """Whether `p` is below `ALPHA`."""
        return self.p < ALPHA


def compute_intervals(estimates: Mapping[str, BootstrapEstimates]) -> dict[str, tuple[float, float]]:
    """Compute the 95% confidence interval of each defined metric.

    Calibration error has none: its estimate is biased upwards, so a bootstrap interval rarely covers it.
    """
    return {
        name: compute_interval(values)
        for name, values in estimates.items()
        if name != "calibration_error" and not np.isnan(values[:, 0]).any()
    }


def compute_interval(estimates: BootstrapEstimates) -> tuple[float, float]:
    """Compute the 95% confidence interval of the mean of a metric in [0, 1].

    It is the Wilson interval at the bootstrap's standard error, because a symmetric interval undercovers
    near 0 and 1.
    """
    standard_error, degrees_of_freedom = _estimate_standard_error(_average_repeats(estimates), [estimates])
    mean, margin = estimates[:, 0].mean(), stdtrit(degrees_of_freedom, 1 - ALPHA / 2) * standard_error
    shrinkage = margin**2 / max(mean * (1 - mean), 1e-12)
    bounds = (mean + shrinkage / 2 + np.array([-1, 1]) * np.hypot(margin, shrinkage / 2)) / (1 + shrinkage)
    low, high = np.clip(bounds, 0, 1).round(6)
    return float(low), float(high)


def compute_differences(pairs: Sequence[tuple[BootstrapEstimates, BootstrapEstimates]]) -> list[Difference]:
    """Test the difference `first - second` of each pair, with Holm-corrected p-values."""
    statistics = []
    for first, second in pairs:
        differences = _average_repeats(first) - _average_repeats(second)
        standard_error, degrees_of_freedom = _estimate_standard_error(differences, [first, second])
        margin = stdtrit(degrees_of_freedom, 1 - ALPHA / 2) * standard_error
        p = 2 * stdtr(degrees_of_freedom, -abs(differences[0]) / max(standard_error, 1e-9))
        statistics.append((differences[0], differences[0] - margin, differences[0] + margin, p))
    values, lows, highs, p_values = np.reshape(statistics, (-1, 4)).T
    rows = np.column_stack([values, lows, highs, apply_holm_correction(p_values)]).round(6)
    return [Difference(value=value, low=low, high=high, p=p) for value, low, high, p in rows]


def apply_holm_correction(p_values: FloatArray) -> FloatArray:
    """Adjust `p_values` to control the family-wise error rate (Holm 1979)."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(corrected, 1)


def _average_repeats(estimates: BootstrapEstimates) -> FloatArray:
    return estimates.mean(axis=0)


def _estimate_standard_error(
    resampled: FloatArray, model_estimates: Sequence[BootstrapEstimates]
) -> tuple[float, float]:
    """Return the standard error and its Welch-Satterthwaite degrees of freedom."""
    repeat_variances = [
        (estimates[:, 0].var(ddof=1) / len(estimates), len(estimates) - 1)
        for estimates in model_estimates
        if len(estimates) > 1
    ]
    variance = np.nanvar(resampled[1:]) + sum(repeat_variance for repeat_variance, _ in repeat_variances)
    denominator = sum(
        repeat_variance**2 / degrees_of_freedom for repeat_variance, degrees_of_freedom in repeat_variances
    )
    return float(np.sqrt(variance)), variance**2 / denominator if denominator > 1e-30 else np.inf
