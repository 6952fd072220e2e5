"""`Model.predict_frame`, and the pickling of a `Model`."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest

import moodvane
from moodvane.errors import DataFormatError

TEXTS = ["the market is soaring today", "this coin is a scam", "the fund is unchanged"]
PROBABILITY_COLUMNS = ["probability_negative", "probability_neutral", "probability_positive"]
ADDED_COLUMNS = ["label", "score", *PROBABILITY_COLUMNS, "supported", "truncated"]


@pytest.fixture(scope="module")
def model(bundle):
    return moodvane.load(bundle)


@pytest.mark.parametrize("library", [pd, pl])
def test_predict_frame_matches_predict(model, library):
    frame = library.DataFrame({"body": TEXTS, "likes": [1, 2, 3]})
    scored, expected = model.predict_frame(frame, "body"), model.predict(TEXTS)
    assert type(scored) is type(frame)
    assert list(scored.columns) == ["body", "likes", *ADDED_COLUMNS]
    assert list(frame.columns) == ["body", "likes"]
    for name in ("label", "score", "supported", "truncated"):
        assert list(scored[name]) == [getattr(prediction, name) for prediction in expected]
    assert np.array_equal(scored[PROBABILITY_COLUMNS].to_numpy(), model.probabilities(TEXTS))


def test_predict_frame_keeps_duplicate_index_and_dtypes(model):
    index = pd.MultiIndex.from_tuples([("b", 1), ("a", 2), ("b", 1)])
    frame = pd.DataFrame({"text": pd.Categorical(TEXTS), 0: pd.array([1, None, 3])}, index=index)
    scored = model.predict_frame(frame)
    pd.testing.assert_frame_equal(scored[frame.columns], frame)
    assert scored["label"].tolist() == ["positive", "negative", "neutral"]


@pytest.mark.parametrize("library", [pd, pl])
def test_conflicting_input_columns_are_kept(model, library):
    frame = library.DataFrame({"text": TEXTS[:1], "label": ["a"], "predicted_label": ["b"], "score": [7]})
    scored = model.predict_frame(frame)
    names = ("label", "predicted_label", "score", "predicted_predicted_label")
    assert [scored[name][0] for name in names] == ["a", "b", 7, "positive"]
    assert scored["predicted_score"][0] > 0


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"text": [np.nan, TEXTS[0]]}),
        pd.DataFrame({"text": pd.array([None, TEXTS[0]], dtype="string")}),
        pl.DataFrame({"text": [None, TEXTS[0]]}),
    ],
)
def test_missing_text_is_unsupported(model, frame):
    assert list(model.predict_frame(frame)["supported"]) == [False, True]


@pytest.mark.parametrize("library", [pd, pl])
def test_empty_frame_gets_all_columns(model, library):
    scored = model.predict_frame(library.DataFrame({"text": TEXTS}).head(0))
    assert (list(scored.columns), len(scored)) == (["text", *ADDED_COLUMNS], 0)


def test_target_column_is_used_only_if_it_contains_targets(model):
    texts = ["$ETH is soaring, but $BTC is a terrible scam"] * 2
    frame = pl.DataFrame({"text": texts, "target": ["ETH", "BTC"]})
    assert model.predict_frame(frame)["label"].to_list() == ["positive", "negative"]
    renamed = model.predict_frame(frame.rename({"target": "coin"}), target_column="coin")
    assert renamed["label"].to_list() == ["positive", "negative"]
    assert model.predict_frame(frame.with_columns(target=1))["score"].n_unique() == 1


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"texts": TEXTS}), "Did you mean texts"),
        (pd.DataFrame([TEXTS[:2]], columns=["text", "text"]), "2 columns have that name"),
        (pl.DataFrame({"text": [1]}), "row 0 has type int"),
        (TEXTS, "got list"),
    ],
)
def test_invalid_frame_is_rejected(model, frame, message):
    with pytest.raises(DataFormatError, match=message):
        model.predict_frame(frame)


def test_pickled_model_scores_identically_in_another_process(model):
    expected = model.probabilities(TEXTS)
    assert pickle.loads(pickle.dumps(model)).version == model.version
    (actual,) = joblib.Parallel(n_jobs=2)([joblib.delayed(model.probabilities)(TEXTS)])
    assert np.array_equal(actual, expected)
