import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from moodvane.evaluation.calibration import fit_calibration
from moodvane.evaluation.metrics import compute_macro_f1, compute_metrics
from moodvane.evaluation.report.curves import compute_roc_curve
from moodvane.inference.calibration import calibrate_logits
from moodvane.inference.model import softmax
from moodvane.settings.base import LABELS


@given(st.integers(0, 10_000), st.integers(2, 3), st.integers(0, 60))
def test_metrics_agree_with_scikit_learn(seed, class_count, extra_count):
    rng, labels = np.random.default_rng(seed), LABELS[:class_count]
    targets = np.concatenate([np.arange(class_count), rng.integers(class_count, size=extra_count)])
    probabilities = softmax(rng.integers(3, size=(len(targets), class_count)).astype(float))  # With ties.
    predicted, metrics = probabilities.argmax(axis=1), compute_metrics(targets, probabilities, labels)
    expected = {"accuracy": reference.accuracy_score(targets, predicted)}
    for average in ("macro", "weighted", None):
        reference_values = reference.precision_recall_fscore_support(
            targets, predicted, average=average, zero_division=0
        )
        for name, value in zip(("precision", "recall", "f1"), reference_values, strict=False):
            groups = {average: value} if average else dict(zip(labels, value, strict=True))
            expected |= {f"{group}_{name}": score for group, score in groups.items()}
    expected["roc_auc"] = reference.roc_auc_score(np.eye(class_count)[targets], probabilities)
    expected["tnr"] = np.mean(
        [(predicted[targets != class_index] != class_index).mean() for class_index in range(class_count)]
    )
    if class_count == 2:
        true_negatives, false_positives = reference.confusion_matrix(targets, predicted)[0]
        expected["tnr"] = true_negatives / (true_negatives + false_positives)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert compute_macro_f1(targets, predicted, class_count) == pytest.approx(expected["macro_f1"])


def test_calibration_error_is_mean_absolute_confidence_residual():
    probabilities = np.array([[0.95, 0.05]] * 4 + [[0.35, 0.65]] * 4)
    metrics = compute_metrics(np.array([0, 0, 0, 1, 1, 1, 1, 1]), probabilities, ["negative", "positive"])
    assert metrics["calibration_error"] == pytest.approx((0.20 + 0.35) / 2)


def test_absent_class_is_excluded_from_macro_averages():
    metrics = compute_metrics(np.array([0, 0, 2, 2]), np.eye(3)[[0, 1, 2, 2]], LABELS)
    assert metrics["neutral_f1"] is None
    assert metrics["macro_f1"] == pytest.approx((2 / 3 + 1) / 2)


def test_roc_curve_integrates_to_auc():
    rng = np.random.default_rng(0)
    is_positive = rng.random(2000) < 0.3
    probability = rng.normal(is_positive * 1.0)
    false_rates, true_rates = compute_roc_curve(is_positive, probability)
    assert (false_rates[0], true_rates[0], false_rates[-1], true_rates[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(true_rates, false_rates) == pytest.approx(
        reference.roc_auc_score(is_positive, probability), abs=0.002
    )


@pytest.mark.parametrize("balance", [0.5, 1])
def test_calibration_undoes_class_weights_and_keeps_labels(balance):
    rng, frequencies = np.random.default_rng(0), np.array([0.15, 0.65, 0.2])
    targets = rng.choice(3, 8000, p=frequencies)
    log_likelihoods = 2 * (2 * np.eye(3)[targets] + rng.normal(size=(8000, 3)))
    logits = log_likelihoods + (1 - balance) * np.log(frequencies)
    calibrated_logits = calibrate_logits(logits[4000:], *fit_calibration(logits[:4000], targets[:4000]))
    expected = np.bincount(targets[4000:]) / 4000
    assert softmax(logits[4000:]).mean(axis=0) != pytest.approx(expected, abs=0.02)
    assert softmax(calibrated_logits).mean(axis=0) == pytest.approx(expected, abs=0.01)
    np.testing.assert_array_equal(calibrated_logits.argmax(axis=1), logits[4000:].argmax(axis=1))


def test_temperature_recovers_logit_scale():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_calibration(3 * logits, targets)[0] == pytest.approx(3, rel=0.06)


def test_smoothing_bounds_confidence_on_small_separable_sample():
    targets = np.array([0, 1] * 4)
    logits = np.eye(2)[targets]
    assert softmax(logits / fit_calibration(logits, targets)[0]).max() == pytest.approx(0.9, abs=0.01)
