import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from moodvane.settings.training import Range
from moodvane.training.tuning.sampler import suggest_hyperparameters

SPACE = {
    "rate": Range(low=1e-4, high=1e-1, log=True),
    "units": Range(low=8, high=64),
    "cell": ["gru", "lstm"],
}


def run_search(method, space, objective, trial_count, seed=0):
    observations = []
    while len(observations) < trial_count and (
        point := suggest_hyperparameters(method, space, observations, seed)
    ):
        observations.append((point, objective(point)))
    return observations


def compute_objective(point):
    return -((math.log10(point["rate"]) + 2.5) ** 2) - ((point["units"] - 40) / 20) ** 2


@given(st.sampled_from(["bayesian", "grid"]), st.integers(0, 1000))
@settings(max_examples=10)
def test_suggestions_are_distinct_and_within_bounds(method, seed):
    points = [point for point, _ in run_search(method, SPACE, compute_objective, 5, seed)]
    assert len({tuple(point.values()) for point in points}) == 5
    for point in points:
        assert 1e-4 <= point["rate"] <= 1e-1
        assert point["units"] in range(8, 65)
        assert point["cell"] in SPACE["cell"]


def test_bayesian_search_outperforms_random_search_with_equal_budget():
    def get_best_score(observations):
        return max(score for _, score in observations)

    bayesian_scores = [
        get_best_score(run_search("bayesian", SPACE, compute_objective, 15, seed)) for seed in range(5)
    ]
    random_scores = [
        max(
            compute_objective(suggest_hyperparameters("bayesian", SPACE, [], 100 * seed + index))
            for index in range(15)
        )
        for seed in range(5)
    ]
    assert np.mean(bayesian_scores) > np.mean(random_scores) / 2


def test_resumed_search_matches_uninterrupted_search():
    observations = run_search("bayesian", SPACE, compute_objective, 5)
    assert suggest_hyperparameters("bayesian", SPACE, observations[:4], 0) == observations[4][0]


def test_search_stops_when_space_is_exhausted():
    space = {"a": [1, 2], "b": [[3], [4, 5]]}
    for method in ("grid", "bayesian"):
        assert len(run_search(method, space, lambda point: 0.5, 10)) == 4
