"""A small seeded version of `benchmarks/gate.py`, and the test statistic against an exact test."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.gate import (
    BETTER_SCENARIOS,
    EQUAL_SCENARIOS,
    REGRESSED_SCENARIOS,
    simulate_promotion_rate,
)
from moodvane.registry.comparison import RISK_BUDGET, PairedPredictions, compute_alpha


@pytest.mark.parametrize(
    ("name", "simulation_count", "max_rate"),
    [
        ("382 older and 60 new posts", 2000, 0.05),
        ("100 posts, models that rarely disagree", 2000, 0.05),
        ("Any of 20 attempts on 382 posts", 1000, 0.1),
    ],
)
def test_equal_model_is_rarely_promoted(name, simulation_count, max_rate):
    assert simulate_promotion_rate(EQUAL_SCENARIOS[name], simulation_count) <= max_rate


@pytest.mark.parametrize(
    "name",
    [
        "73% against 50% on 60 new posts, equal on 382 older",
        "73% against 50% on 100 new posts, equal on 2,388 older",
        "The same, after 20 attempts on the older posts",
        "The same, in week 26 of weekly retraining",
    ],
)
def test_gain_on_new_posts_is_usually_promoted(name):
    assert simulate_promotion_rate(BETTER_SCENARIOS[name], 400) >= 0.8


@pytest.mark.parametrize("name", REGRESSED_SCENARIOS)
def test_clear_loss_on_other_posts_is_vetoed(name):
    assert simulate_promotion_rate(REGRESSED_SCENARIOS[name], 250) <= 0.05


def test_alphas_sum_to_risk_budget_and_unused_posts_restore_them_proportionally():
    alphas = [compute_alpha(np.array([use_count])) for use_count in range(1000)]
    assert alphas[0] == pytest.approx(0.05)
    assert 0.99 * RISK_BUDGET < sum(alphas) < RISK_BUDGET
    assert compute_alpha(np.array([0] + [999] * 99)) == pytest.approx(0.05 / 100, rel=0.01)


@pytest.mark.parametrize("duplicate_count", [1, 10])
def test_p_value_matches_mcnemar_mid_p_and_counts_duplicates_once(duplicate_count):
    targets, challenger, champion = (np.tile([0, 1], 100) for _ in range(3))
    champion[:20], challenger[20:30] = 1 - targets[:20], 1 - targets[20:30]
    arrays = (np.repeat(array, duplicate_count) for array in (targets, challenger, champion, np.arange(200)))
    gain = PairedPredictions(*arrays, class_count=2).estimate_gain(np.ones(200 * duplicate_count, bool))
    assert gain.value == pytest.approx(0.05)
    assert binom.sf(19, 30, 0.5) - binom.pmf(20, 30, 0.5) / 2 <= gain.gain_p_value <= binom.sf(19, 30, 0.5)
