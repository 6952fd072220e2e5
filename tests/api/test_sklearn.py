"""`SentimentClassifier` with scikit-learn's tools."""

import logging
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from moodvane.errors import SettingsError
from moodvane.sklearn import SentimentClassifier
from tests.support.bundles import generate_posts

POSTS = generate_posts(150).to_pandas()


def test_fit_predicts_classes_and_leaves_process_state_unchanged(in_tmp):
    def get_process_state():
        return dict(os.environ), Path.cwd(), logging.root.level, list(logging.root.handlers)

    state, classifier = get_process_state(), SentimentClassifier().fit(POSTS["text"].tolist(), POSTS["label"])
    assert get_process_state() == state
    assert list(in_tmp.iterdir()) == []
    held_out = generate_posts(60, seed=1).to_pandas()
    assert (
        classifier.classes_.tolist() == list(classifier.model_.labels) == ["negative", "neutral", "positive"]
    )
    assert classifier.score(held_out["text"], held_out["label"]) > 0.9
    restored, expected = pickle.loads(pickle.dumps(classifier)), classifier.predict_proba(held_out["text"])
    for samples in (
        held_out,
        held_out[["text"]].to_numpy(),
        held_out[["text"]].rename(columns={"text": "body"}),
    ):
        assert np.array_equal(restored.predict_proba(samples), expected)


@pytest.mark.slow
def test_grid_search_over_pipeline_with_integer_classes(in_tmp):
    grades = POSTS["label"].map({"negative": 10, "neutral": 2, "positive": -1})
    grades = grades.where(~POSTS["text"].str.contains("BTC|ETH|coin") | (grades != 2), 7)
    pipeline = Pipeline(
        [("select", FunctionTransformer(lambda frame: frame["text"])), ("model", SentimentClassifier())]
    )
    split = [(np.arange(120), np.arange(120, 150))]
    grid = {"model__architecture": ["majority", "linear"]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=split, error_score="raise").fit(
        POSTS, grades
    )
    assert search.best_params_ == {"model__architecture": "linear"}
    assert search.classes_.tolist() == [-1, 2, 7, 10]
    assert (search.predict(POSTS) == grades).mean() > 0.9


def test_clone_keeps_parameters_and_is_unfitted():
    classifier = SentimentClassifier("cnn", options={"filters": 8}, train={"max_epochs": 1}, random_state=3)
    assert clone(classifier).get_params() == classifier.get_params()
    with pytest.raises(NotFittedError):
        clone(classifier).predict(["great"])


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1, 1], "at least 2 classes"), ([0.5, 1.5], "Unknown label type"), ([0, 1, 0], "inconsistent")],
)
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        SentimentClassifier().fit(pd.Series(["great", "awful"]), labels)


def test_settings_error_of_child_process_keeps_its_type():
    with pytest.raises(SettingsError, match="Did you mean linear"):
        SentimentClassifier("lineer").fit(POSTS["text"], POSTS["label"])
