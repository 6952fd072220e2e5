"""Paired tests of the ablations that `evaluate.ablations` declares."""

from collections.abc import Mapping
from dataclasses import dataclass

from moodvane.evaluation.contender_scoring import ScoredContender
from moodvane.evaluation.leaderboard import LeaderboardEntry
from moodvane.evaluation.significance import Difference, compute_differences


@dataclass(frozen=True)
class AblationResult:
    """The test macro-F1 gain of a full model over the variant that lacks `component`."""

    component: str
    variant: LeaderboardEntry
    gain: Difference


def compare_ablations(
    ablations: Mapping[str, Mapping[str, str]], contenders: Mapping[str, ScoredContender]
) -> list[tuple[LeaderboardEntry, list[AblationResult]]]:
    """Test each full model against its variants, skipping those that are not in `contenders`.

    The p-values are Holm-corrected within the variants of one full model.
    """
    comparisons = []
    for name, components in ablations.items():
        variants = [contenders[variant] for variant in components if variant in contenders]
        if name in contenders and variants:
            full_model = contenders[name]
            gains = compute_differences([(full_model.macro_f1, variant.macro_f1) for variant in variants])
            results = [
                AblationResult(components[variant.entry.name], variant.entry, gain)
                for variant, gain in zip(variants, gains, strict=True)
            ]
            comparisons.append((full_model.entry, results))
    return comparisons
