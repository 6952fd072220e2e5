import json
import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from moodvane.cli import main
from moodvane.evaluation.behavioral_tests import run_behavioral_tests
from moodvane.inference.explain import explain_prediction, format_influences
from moodvane.inference.model import Model
from tests.support.synthetic_models import build_keyword_bundle, generate_keyword_posts

MODEL = Model(build_keyword_bundle(range(5), words={"🚀": "positive", "awful": "negative"}))


def test_explanation_has_positive_and_negative_attributions():
    influences = explain_prediction(MODEL, "Today: posa, 🚀 but awful")
    weights = {result.word: result.weight for result in influences}
    assert weights["posa"] > 0 and weights["🚀"] > 0 and weights["awful"] < 0 and weights["Today"] == 0
    assert re.fullmatch(
        r"for: “\w+” [\d.]+, “🚀” [\d.]+; against: “awful” [\d.]+", format_influences(influences)
    )
    assert format_influences(explain_prediction(MODEL, "")) == "no influential words"


@given(st.text() | st.just("posa " * 1000))
def test_explanation_covers_any_text_with_at_most_200_spans(text):
    influences = explain_prediction(MODEL, text)
    assert len(influences) <= 200
    assert "".join("".join(result.word for result in influences).split()) == "".join(text.split())
    assert all(
        text[result.start : result.end] == result.word and np.isfinite(result.weight) for result in influences
    )


def test_behavioral_tests_report_pass_counts():
    words = {"good": "positive", "😡": "negative", "😍": "positive"}
    results = {
        result.name: result
        for result in run_behavioral_tests(
            Model(build_keyword_bundle([], words=words)), ["$AAPL now", "@a hi"]
        )
    }
    assert results["Negation"].pass_count == 0
    assert 0 < results["Emoji"].pass_count < results["Emoji"].case_count
    assert (results["Swapped handle"].pass_count, results["Swapped handle"].worst_failure) == (25, None)
    assert results["Swapped ticker"].worst_failure is None


@pytest.mark.slow
def test_invariance_test_detects_ticker_sensitivity():
    biased_model = Model(build_keyword_bundle([], words={"aapl": "positive"}, recipe="acr-sa"))
    swapped = next(
        result
        for result in run_behavioral_tests(biased_model, ["$AAPL now"])
        if result.name == "Swapped ticker"
    )
    assert [text for text, _ in swapped.worst_failure] == ["$AAPL now", "$MSFT now"]


def run_score(*options):
    return CliRunner().invoke(main, ["score", "posts.csv", "--model", "model", *options])


def test_score_reports_unseen_posts_separately(in_tmp):
    seen, new = (
        generate_keyword_posts(30, "old", keywords=[0]),
        generate_keyword_posts(60, "new", keywords=[9]),
    )
    build_keyword_bundle([0], fitted=seen).write(in_tmp / "model")
    pl.concat([seen, new]).select("text", "label").write_csv("posts.csv")
    scores = json.loads(run_score("--json").stdout)
    assert (scores["posts"], scores["accuracy"]) == (90, pytest.approx(50 / 90))
    assert (scores["unseen"]["posts"], scores["unseen"]["accuracy"]) == (60, pytest.approx(1 / 3, abs=1e-6))
    assert "60 unseen posts" in run_score().stdout


def test_score_counts_class_missing_from_model_as_errors(in_tmp):
    build_keyword_bundle(range(10), labels=("negative", "positive")).write(in_tmp / "model")
    generate_keyword_posts(30).select("text", "label").write_csv("posts.csv")
    result = run_score("--json")
    assert json.loads(result.stdout)["confusion"] == [[10, 0, 0], [10, 0, 0], [0, 0, 10]]
    assert "no neutral class" in result.stderr


def test_score_counts_predictions_of_class_missing_from_file_as_errors(in_tmp):
    build_keyword_bundle(range(10), words={"posa": "neutral"}).write(in_tmp / "model")
    generate_keyword_posts(40, labels=("negative", "positive")).select("text", "label").write_csv("posts.csv")
    result = run_score("--json")
    assert json.loads(result.stdout)["accuracy"] == 38 / 40 and "2 such predictions" in result.stderr


def test_score_rejects_file_without_labels(in_tmp):
    build_keyword_bundle([0]).write(in_tmp / "model")
    generate_keyword_posts(30).select("text").write_csv("posts.csv")
    assert "has a label" in run_score().stderr


def test_parse_tree_explanation_matches_plain_text():
    parsed = explain_prediction(MODEL, "(S (NN Today) (VP (JJ posa) (CC but) (JJ awful)))")
    plain = explain_prediction(MODEL, "Today posa but awful")
    assert [(result.word, result.weight) for result in parsed] == [
        (result.word, result.weight) for result in plain
    ]
    assert any(result.weight for result in parsed)
