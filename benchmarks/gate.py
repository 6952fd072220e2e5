"""Error rates and power of the promotion gate, simulated with the product's `compare_predictions`.

    python benchmarks/gate.py [--simulations 4000]

Posts have three classes in the ratio 3:2:5. The two models share most of their errors, as retrained models
do: at equal accuracy, exactly one of them is correct on about 14% of the posts.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from moodvane.registry.comparison import PairedPredictions, PostHistory, compare_predictions
from moodvane.settings.evaluation import RegisterSettings

CLASS_PRIORS = (0.3, 0.2, 0.5)
BATCH_SIZE = 250


@dataclass(frozen=True)
class Segment:
    """Consecutive test posts, in order of arrival."""

    post_count: int
    challenger_accuracy: float = 0.73
    champion_accuracy: float = 0.73
    is_new: bool = False
    use_count: int = 0


@dataclass(frozen=True)
class Scenario:
    """`attempt_count` independent challengers against one champion, on the same test posts."""

    segments: Sequence[Segment]
    attempt_count: int = 1
    independent_fraction: float = 0.35
    """The fraction of posts on which the two models err independently."""


def build_weekly_segments(week_count: int, **last_week_accuracies: float) -> list[Segment]:
    """Build the test split of a champion that has survived a weekly retraining, with 100 new posts a week."""
    earlier_weeks = [Segment(100, is_new=True, use_count=count) for count in range(week_count - 1, 0, -1)]
    last_week = Segment(100, is_new=True, **last_week_accuracies)  # type: ignore[arg-type]
    return [Segment(2388, use_count=week_count - 1), *earlier_weeks, last_week]


DRIFTED = partial(Segment, champion_accuracy=0.5, is_new=True)
EQUAL_SCENARIOS = {
    "382 posts": Scenario([Segment(382)]),
    "382 older and 60 new posts": Scenario([Segment(382), Segment(60, is_new=True)]),
    "2,388 older and 100 new posts": Scenario([Segment(2388), Segment(100, is_new=True)]),
    "100 posts, models that rarely disagree": Scenario([Segment(100)], independent_fraction=0.1),
    "Week 26 of weekly retraining": Scenario(build_weekly_segments(26)),
    "Any of 20 attempts on 382 posts": Scenario([Segment(382)], attempt_count=20),
    "Any of 20 attempts on 382 older and 60 new posts": Scenario(
        [Segment(382), Segment(60, is_new=True)], attempt_count=20
    ),
}
BETTER_SCENARIOS = {
    "73% against 50% on 60 new posts, equal on 382 older": Scenario([Segment(382), DRIFTED(60)]),
    "The same, with independent errors": Scenario([Segment(382), DRIFTED(60)], independent_fraction=1),
    "73% against 50% on 100 new posts, equal on 2,388 older": Scenario([Segment(2388), DRIFTED(100)]),
    "The same, after 20 attempts on the older posts": Scenario([Segment(2388, use_count=20), DRIFTED(100)]),
    "The same, in week 26 of weekly retraining": Scenario(build_weekly_segments(26, champion_accuracy=0.5)),
    "76% against 73% on 2,388 posts": Scenario([Segment(2388, 0.76)]),
    "The same, at the 20th attempt": Scenario([Segment(2388, 0.76, use_count=19)]),
    "76% against 73% on 382 posts": Scenario([Segment(382, 0.76)]),
}
REGRESSED_SCENARIOS = {
    "73% against 50% on 60 new posts, 63% against 73% on 382 older": Scenario(
        [Segment(382, 0.63), DRIFTED(60)]
    ),
    "78% against 73% on 2,388 older posts, 50% against 73% on 100 new": Scenario(
        [Segment(2388, 0.78), Segment(100, 0.5, is_new=True)]
    ),
}


def simulate_promotion_rate(scenario: Scenario, simulation_count: int, seed: int = 0) -> float:
    """Return the fraction of simulations in which any attempt is promoted."""
    rng = np.random.default_rng(seed)
    batch_sizes = np.diff([*range(0, simulation_count, BATCH_SIZE), simulation_count])
    return float(np.concatenate([_simulate_batch(scenario, size, rng) for size in batch_sizes]).mean())


def _simulate_batch(scenario: Scenario, batch_size: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    def expand_field(name: str) -> NDArray[np.generic]:
        segments = scenario.segments
        return np.repeat([getattr(item, name) for item in segments], [item.post_count for item in segments])

    use_counts, class_count = expand_field("use_count").astype(int), len(CLASS_PRIORS)
    post_indices = np.arange(len(use_counts))
    shape = (batch_size, len(post_indices))
    targets = rng.choice(class_count, shape, p=CLASS_PRIORS)
    wrong_classes = (targets + rng.integers(1, class_count, shape)) % class_count
    difficulties, is_independent = rng.random(shape), rng.random(shape) < scenario.independent_fraction

    def sample_predictions(accuracy_field: str) -> NDArray[np.integer]:
        model_difficulties = np.where(is_independent, rng.random(shape), difficulties)
        return np.where(model_difficulties < expand_field(accuracy_field), targets, wrong_classes)

    champion, is_promoted = sample_predictions("champion_accuracy"), np.zeros(batch_size, bool)
    is_newest = post_indices >= len(post_indices) * (1 - RegisterSettings().newest)
    for attempt_index in range(scenario.attempt_count):
        challenger = sample_predictions("challenger_accuracy")
        is_promoted |= compare_predictions(
            PairedPredictions(targets, challenger, champion, post_indices, class_count),
            PostHistory(use_counts + attempt_index, expand_field("is_new").astype(bool), is_newest),
        ).passed
    return is_promoted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=4000)
    simulation_count = parser.parse_args().simulations
    print("| Challenger | Test posts and accuracies | Promoted |\n|---|---|--:|")
    for kind, scenarios in (
        ("Equal", EQUAL_SCENARIOS),
        ("Better", BETTER_SCENARIOS),
        ("Regressed", REGRESSED_SCENARIOS),
    ):
        for name, scenario in scenarios.items():
            rate = simulate_promotion_rate(scenario, simulation_count)
            print(f"| {kind} | {name} | {rate:.1%} |", flush=True)


if __name__ == "__main__":
    main()
