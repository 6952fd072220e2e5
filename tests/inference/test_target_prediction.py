"""Prediction towards a target, by bundles that were trained with and without targets."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import moodvane
from moodvane.cli.commands.predict import command
from moodvane.errors import DataFormatError
from moodvane.evaluation.dataset_scoring import score_dataset
from moodvane.inference.explain import explain_prediction
from moodvane.posts.targets import TARGET_MARKER
from tests.support.bundles import train_linear_bundle
from tests.support.targets import generate_target_posts

TEXT = "we see $XRP soaring and $DOT crashing"


@pytest.fixture(scope="module")
def target_bundle(tmp_path_factory):
    return train_linear_bundle(generate_target_posts(400), tmp_path_factory.mktemp("targets"))


@pytest.fixture(scope="module")
def model(target_bundle):
    return moodvane.load(target_bundle)


def test_model_predicts_one_label_per_unseen_target(model):
    assert model.manifest.uses_targets
    assert [item.label for item in model.predict([TEXT, TEXT], ["xrp", "$DOT"])] == ["positive", "negative"]
    assert score_dataset(model, generate_target_posts(500))["unseen"]["accuracy"] > 0.9


def test_model_without_targets_scores_clause_about_target(bundle):
    model, text = moodvane.load(bundle), "$ETH is great but $BTC is awful"
    assert not model.manifest.uses_targets
    assert [item.label for item in model.predict([text, text], ["ETH", "BTC"])] == ["positive", "negative"]


def test_missing_or_unmentioned_target_scores_whole_text(model):
    logits = model.logits([TEXT] * 4, [None, float("nan"), "", "BTC"])
    np.testing.assert_array_equal(logits, model.logits([TEXT] * 4))


def test_marker_in_input_text_has_no_effect_of_target(model):
    assert not np.allclose(model.logits(TEXT.replace("$XRP", TARGET_MARKER)), model.logits(TEXT, "XRP"))


@pytest.mark.parametrize(("targets", "message"), [(["a", "b"], "2 targets for 1 texts"), ([3], "type int")])
def test_invalid_targets_are_rejected(model, targets, message):
    with pytest.raises(DataFormatError, match=message):
        model.predict([TEXT], targets)


def test_explanation_depends_on_target_and_omits_its_mentions(model):
    for target, keyword in (("XRP", "soaring"), ("DOT", "crashing")):
        weights = {item.word: item.weight for item in explain_prediction(model, TEXT, target)}
        assert max(weights, key=weights.get) == keyword
        assert f"${target}" not in weights


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], [("XRP", "positive"), ("DOT", "negative")]), (["--target", "DOT"], [("DOT", "negative")] * 2)],
)
def test_predict_command_reads_target_from_column_or_option(target_bundle, tmp_path, options, expected):
    (path := tmp_path / "posts.csv").write_text(f"text,target\n{TEXT},XRP\n{TEXT},DOT\n")
    result = CliRunner().invoke(
        command, ["--model", str(target_bundle), "--input", str(path), "--jsonl", *options]
    )
    assert [(row["target"], row["label"]) for row in map(json.loads, result.stdout.splitlines())] == expected
