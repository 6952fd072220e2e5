import numpy as np
import pytest

from moodvane.training.ensembling.weights import compute_out_of_fold_logits, select_members

UNIFORM_WEIGHTS = np.ones(3)


def generate_logits(targets, signal_strengths, seed=0):
    """Return logits with independent errors, one array per signal strength."""
    noise = np.random.default_rng(seed).normal(size=(len(signal_strengths), len(targets), 3))
    return np.multiply.outer(signal_strengths, np.eye(3)[targets]) + noise


def compute_accuracy(logits, targets):
    return (logits.argmax(axis=1) == targets).mean()


def test_selection_excludes_redundant_and_uninformative_candidates():
    targets = np.arange(900) % 3
    logits = generate_logits(targets, [0, 1, 1.5])
    logits = np.concatenate([logits, logits[2:]])
    ensemble = select_members(logits, targets, UNIFORM_WEIGHTS, max_size=4)
    assert ensemble.member_indices == [2, 1]
    assert ensemble.weights == pytest.approx([1.5, 1], abs=0.25)
    assert (
        compute_accuracy(ensemble.combine_logits(logits), targets)
        > compute_accuracy(logits[2], targets) + 0.03
    )


def test_max_size_limits_member_count():
    targets = np.arange(300) % 3
    assert (
        len(
            select_members(
                generate_logits(targets, [1] * 4), targets, UNIFORM_WEIGHTS, max_size=2
            ).member_indices
        )
        == 2
    )


def test_out_of_fold_logits_are_independent_of_own_duplicate_group_targets():
    targets, duplicate_groups = np.arange(60) % 3, np.arange(60) // 2
    logits, modified_targets = generate_logits(targets, [1, 1, 0.5]), np.concatenate([[2, 2], targets[2:]])
    before, after = (
        compute_out_of_fold_logits(logits, labels, UNIFORM_WEIGHTS, 3, duplicate_groups)
        for labels in (targets, modified_targets)
    )
    np.testing.assert_array_equal(before[:2], after[:2])
    assert not np.allclose(before[2:], after[2:])


def test_selection_on_noise_inflates_only_in_sample_accuracy():
    targets = np.arange(60) % 3
    logits = generate_logits(targets, [0] * 12)
    out_of_fold_accuracy = compute_accuracy(
        compute_out_of_fold_logits(logits, targets, UNIFORM_WEIGHTS, 3, np.arange(60)), targets
    )
    assert (
        out_of_fold_accuracy
        < compute_accuracy(
            select_members(logits, targets, UNIFORM_WEIGHTS, 3).combine_logits(logits), targets
        )
        - 0.05
    )
