import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.metrics import compute_macro_f1, compute_metrics
from moodvane.evaluation.significance import (
    apply_holm_correction,
    compute_differences,
    compute_interval,
    compute_intervals,
)
from moodvane.inference.model import softmax
from moodvane.settings.base import LABELS
from tests.support.synthetic_models import generate_keyword_posts


def simulate_probabilities(targets, rng, signal=1.5):
    return softmax(signal * np.eye(3)[targets] + rng.normal(size=(len(targets), 3)))


def resample_macro_f1(sample, *repeats):
    return np.array([sample.resample_metrics(probabilities)["macro_f1"] for probabilities in repeats])


@pytest.fixture(scope="module")
def sample():
    return BootstrapSample(generate_keyword_posts(300), LABELS)


@pytest.mark.slow
def test_intervals_have_nominal_coverage(sample):
    rng = np.random.default_rng(0)
    population_targets = np.arange(300_000) % 3
    population_f1 = compute_macro_f1(
        population_targets, simulate_probabilities(population_targets, rng).argmax(axis=1), 3
    )
    intervals = [
        compute_interval(resample_macro_f1(sample, simulate_probabilities(sample.targets, rng)))
        for _ in range(200)
    ]
    assert 0.91 <= np.mean([low <= population_f1 <= high for low, high in intervals]) <= 0.99


def test_proportion_near_one_gets_wilson_interval():
    small_sample = BootstrapSample(generate_keyword_posts(30), LABELS)
    one_error_probabilities = np.eye(3)[np.append(small_sample.targets[:-1], 0)]
    interval = compute_interval(small_sample.resample_metrics(one_error_probabilities)["accuracy"][None])
    assert interval == pytest.approx(binomtest(29, 30).proportion_ci(method="wilson"), abs=0.01)


def test_family_wise_error_rate_is_controlled_for_twenty_contenders(sample):
    rng = np.random.default_rng(1)
    contenders = [resample_macro_f1(sample, simulate_probabilities(sample.targets, rng)) for _ in range(120)]
    studies = [[contenders[index] for index in rng.choice(120, 20, replace=False)] for _ in range(150)]
    study_differences = [
        compute_differences([(other, first) for other in others]) for first, *others in studies
    ]
    assert (
        np.mean(
            [
                any(difference.is_significant for difference in differences)
                for differences in study_differences
            ]
        )
        <= 0.08
    )
    assert (
        np.mean(
            [
                any(difference.low > 0 or difference.high < 0 for difference in differences)
                for differences in study_differences
            ]
        )
        > 0.2
    )


def test_difference_test_is_paired(sample):
    weaker = simulate_probabilities(sample.targets, np.random.default_rng(2))
    stronger = weaker.copy()
    corrected_rows = np.flatnonzero(weaker.argmax(axis=1) != sample.targets)[:10]
    stronger[corrected_rows] = np.eye(3)[sample.targets[corrected_rows]]
    first, second = resample_macro_f1(sample, stronger), resample_macro_f1(sample, weaker)
    assert compute_interval(first)[0] < second[0, 0]
    assert compute_differences([(first, second)])[0].is_significant
    assert compute_differences([(first, first)])[0].p == 1


def test_seed_variance_reduces_significance(sample):
    def simulate_repeats(*signals):
        return resample_macro_f1(
            sample,
            *(simulate_probabilities(sample.targets, np.random.default_rng(3), signal) for signal in signals),
        )

    low_variance, high_variance = compute_differences(
        [
            (simulate_repeats(2, 2, 2), simulate_repeats(1.5)),
            (simulate_repeats(1.2, 2, 3.5), simulate_repeats(1.5)),
        ]
    )
    assert low_variance.is_significant
    assert high_variance.value > 0.05 and not high_variance.is_significant


def test_duplicates_do_not_narrow_interval(sample):
    probabilities = simulate_probabilities(sample.targets, np.random.default_rng(4))
    duplicated = BootstrapSample(pl.concat([sample.posts] * 5), LABELS)
    assert compute_interval(
        resample_macro_f1(duplicated, np.tile(probabilities, (5, 1)))
    ) == compute_interval(resample_macro_f1(sample, probabilities))


@pytest.mark.parametrize("metric", ["macro_f1", "roc_auc"])
def test_block_bootstrap_matches_row_bootstrap(metric):
    large, rng = BootstrapSample(generate_keyword_posts(2400), LABELS), np.random.default_rng(5)
    probabilities = simulate_probabilities(large.targets, rng)
    resampled_rows = rng.integers(2400, size=(250, 2400))
    reference_estimates = [
        compute_metrics(large.targets[rows], probabilities[rows], LABELS)[metric] for rows in resampled_rows
    ]
    assert large.resample_metrics(probabilities)[metric][1:].std() == pytest.approx(
        np.std(reference_estimates), rel=0.15
    )


def test_holm_correction_matches_reference_values():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_calibration_error_has_no_interval():
    estimates = np.random.default_rng(0).uniform(0.02, 0.06, (1, 100))
    assert list(compute_intervals({"accuracy": estimates, "calibration_error": estimates})) == ["accuracy"]
