"""Drift signals: effect sizes between the reference profile and the profile of new posts.

A significance test would raise an alarm on every large batch, since no two samples have exactly the same
distribution. Instead, a signal raises an alarm if its shift minus the sampling error exceeds a fixed limit.
The absence of an alarm is not evidence: `no drift` requires every shift's upper bound to be within its limit.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from moodvane.monitoring.profile import Histogram, Profile
from moodvane.monitoring.shift_estimate import ShiftEstimate, compute_proportion_variance
from moodvane.settings.monitor import Limits

type DriftStatus = Literal["drift", "no drift", "inconclusive"]

MIN_POST_COUNT = 100
"""The minimum sample size for `no drift`, since the bounds use a normal approximation."""
_MIN_CLASS_SUPPORT = 10
_MAX_LISTED_VALUES = 6
_SIGNAL_TITLES = {"unknown": "Unknown words", "classes": "Predicted classes"}


@dataclass(frozen=True)
class Signal:
    """The shift of one statistic between the reference posts and the new posts."""

    name: str
    reference_summary: str
    current_summary: str
    estimate: ShiftEstimate
    limit: float

    @property
    def title(self) -> str:
        """The display name."""
        return _SIGNAL_TITLES.get(self.name, self.name.capitalize())

    @property
    def shift(self) -> float:
        """The point estimate of the shift."""
        return self.estimate.value

    @property
    def alarm(self) -> bool:
        """Whether `shift` exceeds `limit` by more than its sampling error."""
        return self.shift - self.estimate.sampling_error > self.limit

    @property
    def verdict(self) -> DriftStatus:
        """Whether a shift past `limit` is established, ruled out, or neither."""
        if self.alarm:
            return "drift"
        return "no drift" if self.estimate.upper_bound <= self.limit else "inconclusive"

    @property
    def required_post_count(self) -> int | None:
        """The estimated sample size that resolves an inconclusive signal, or None if no size does."""
        if self.verdict != "inconclusive":
            return None
        return self.estimate.estimate_required_post_count(self.limit)

    @property
    def reason(self) -> str:
        """A description of the shift and, if it is inconclusive, of what would resolve it."""
        change = f"{self.title}: was {self.reference_summary}; is now {self.current_summary}"
        if self.verdict != "inconclusive":
            return f"{change} (shift {self.shift:.2f}, limit {self.limit:.2f})."
        if post_count := self.required_post_count:
            requirement = f"about {post_count:,} {'labelled ' if self.name == 'quality' else ''}posts"
        else:
            requirement = "a model with more validation posts"
        return (
            f"{change} (shift {self.shift:.2f}, at most {self.estimate.upper_bound:.2f}, "
            f"limit {self.limit:.2f}). Resolving it requires {requirement}."
        )

    def to_dict(self) -> dict[str, Any]:
        """Serialize the signal with the keys of `verdict.json`."""
        return {
            "name": self.name,
            "reference": self.reference_summary,
            "now": self.current_summary,
            "shift": self.shift,
            "chance": self.estimate.sampling_error,
            "limit": self.limit,
            "alarm": self.alarm,
            "upper_bound": self.estimate.upper_bound,
            "verdict": self.verdict,
            "required_posts": self.required_post_count,
        }


@dataclass(frozen=True)
class DriftResult:
    """The two profiles of a drift check and the signals between them."""

    reference: Profile
    current: Profile | None
    """None if the model was fitted on all of the posts."""
    signals: list[Signal]
    unknown_words: dict[str, int] = field(default_factory=dict)
    """The number of posts with each common out-of-vocabulary word. It is only for the local report."""

    @property
    def post_count(self) -> int:
        """The number of distinct new posts."""
        return self.current.post_count if self.current else 0

    @property
    def reasons(self) -> list[str]:
        """The description of each signal that caused a `drift` or `inconclusive` verdict."""
        if self.verdict == "no drift":
            return []
        if self.verdict == "inconclusive" and self.post_count < MIN_POST_COUNT:
            return [
                f"Only {self.post_count} distinct posts are new to the model. "
                f"Ruling out drift requires at least {self.required_post_count:,}."
            ]
        return [signal.reason for signal in self.signals if signal.verdict == self.verdict]

    @property
    def verdict(self) -> DriftStatus:
        """The overall status, as published in `verdict.json` and MLflow."""
        verdicts = {signal.verdict for signal in self.signals}
        if "drift" in verdicts:
            return "drift"
        return (
            "no drift" if verdicts == {"no drift"} and self.post_count >= MIN_POST_COUNT else "inconclusive"
        )

    @property
    def required_post_count(self) -> int | None:
        """The estimated sample size that resolves every inconclusive signal that more posts can resolve."""
        if self.verdict != "inconclusive":
            return None
        post_counts = [signal.required_post_count or 0 for signal in self.signals]
        return max([*post_counts, MIN_POST_COUNT if self.post_count < MIN_POST_COUNT else 0]) or None


def compare_profiles(reference: Profile, current: Profile, limits: Limits) -> DriftResult:
    """Compute every drift signal. `quality` is included only if both profiles have enough labels."""
    main_language = max(("en", "tr"), key=reference.language.__getitem__)
    total_variation = _compute_total_variation(reference.classes, current.classes)
    proportions: dict[str, list[ArrayLike]] = {
        # One-sided: a lower out-of-vocabulary rate is harmless.
        "unknown": [1 - _compute_cdf(profile.unknown) for profile in (reference, current)],
        "length": [_compute_both_tails(profile.length) for profile in (reference, current)],
        "language": [_compute_foreign_fraction(profile, main_language) for profile in (reference, current)],
        # Total variation is the largest increase over all sets of classes. Assume the maximum variance.
        "classes": [0.5 - total_variation / 2, 0.5 + total_variation / 2],
        "confidence": [_compute_both_tails(profile.confidence) for profile in (reference, current)],
    }
    reference_summaries, current_summaries = _summarize_profile(reference), _summarize_profile(current)
    signals = [
        Signal(
            name=name,
            reference_summary=reference_summaries[name],
            current_summary=current_summaries[name],
            estimate=ShiftEstimate.from_proportions(
                reference_proportions,
                current_proportions,
                reference.post_count,
                current.post_count,
                # Sampling noise alone gives K classes a total variation that is proportional to sqrt(K).
                variance_factor=max(1, len(reference.classes) / 3) if name == "classes" else 1,
            ),
            limit=getattr(limits, name),
        )
        for name, (reference_proportions, current_proportions) in proportions.items()
    ]
    if quality := _compute_quality_signal(reference, current, limits.quality):
        signals.append(quality)
    return DriftResult(reference, current, signals)


def compute_fractions(counts: list[int] | dict[str, int]) -> NDArray[np.float64]:
    """Normalize `counts` to sum to 1. All-zero counts remain zero."""
    values = np.array(list(counts.values()) if isinstance(counts, dict) else counts, dtype=float)
    return values / max(values.sum(), 1)


def _compute_cdf(histogram: Histogram) -> NDArray[np.float64]:
    return np.cumsum(compute_fractions(histogram.counts))


def _compute_both_tails(histogram: Histogram) -> NDArray[np.float64]:
    """Compute the fractions below and above each edge. Their largest increase is the Kolmogorov distance."""
    cdf = _compute_cdf(histogram)
    return np.concatenate([cdf, 1 - cdf])


def _compute_total_variation(reference: dict[str, int], current: dict[str, int]) -> float:
    return float(np.abs(compute_fractions(reference) - compute_fractions(current)).sum() / 2)


def _compute_foreign_fraction(profile: Profile, main_language: str) -> float:
    """Compute the fraction of posts detected as a language other than `main_language`."""
    return 1 - (profile.language[main_language] + profile.language["undetermined"]) / profile.post_count


def _compute_quality_signal(reference: Profile, current: Profile, limit: float) -> Signal | None:
    """Compute the decrease in macro recall, which unlike accuracy or F1 is invariant to the class priors."""
    confusion_matrices = np.array([reference.confusion, current.confusion])
    support = confusion_matrices.sum(axis=2)
    class_mask = (support >= _MIN_CLASS_SUPPORT).all(axis=0)
    if not class_mask.any():
        return None
    true_positives = confusion_matrices.diagonal(axis1=1, axis2=2)[:, class_mask]
    support = support[:, class_mask]
    reference_recall, current_recall = (true_positives / support).mean(axis=1).tolist()
    variances = (
        compute_proportion_variance(true_positives / support, support).sum(axis=1) / class_mask.sum() ** 2
    )
    estimate = ShiftEstimate(
        np.array([reference_recall - current_recall]),
        variances[:1],
        variances[1:],
        int(support[1].sum()),
        tuple(variances.tolist()),
    )
    return Signal(
        name="quality",
        reference_summary=f"mean recall {reference_recall:.2f}",
        current_summary=f"mean recall {current_recall:.2f} on {support[1].sum():,} labelled posts",
        estimate=estimate,
        limit=limit,
    )


def _summarize_profile(profile: Profile) -> dict[str, str]:
    return {
        "unknown": f"{profile.unknown.mean:.0%} of words",
        "length": f"{profile.length.mean:.0f} tokens a post",
        "language": _format_distribution(profile.language),
        "classes": _format_distribution(profile.classes),
        "confidence": f"{profile.confidence.mean:.2f} on average",
    }


def _format_distribution(counts: dict[str, int]) -> str:
    fractions = list(zip(counts, compute_fractions(counts), strict=True))
    if len(fractions) > _MAX_LISTED_VALUES:
        fractions = sorted(fractions, key=lambda item: -item[1])[: _MAX_LISTED_VALUES - 1]
        fractions.append(("others", 1 - sum(fraction for _, fraction in fractions)))
    return ", ".join(f"{fraction:.0%} {name}" for name, fraction in fractions if fraction >= 0.005)
