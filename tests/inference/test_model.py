"""Input validation, unsupported texts and the size bounds of `Model`."""

import json

import numpy as np
import polars as pl
import pytest

import moodvane
from moodvane.errors import DataFormatError
from moodvane.inference.model import MAX_TEXT_LENGTH
from moodvane.text.featurizers.ngrams import NgramFeaturizer
from moodvane.text.tokenization.normalization import normalize_unicode
from tests.support.servers import run_cli

UNSUPPORTED_TEXTS = ["Bankrupt!", "💸💸💸!", "Рынок сегодня ужасный! 🚀", "@ann https://example.com", ""]


@pytest.fixture(scope="module")
def model(bundle):
    return moodvane.load(bundle)


@pytest.mark.parametrize("kind", ["dict", "polars", "pandas"])
def test_table_is_rejected_instead_of_scoring_its_column_names(model, kind):
    import pandas as pd

    table = {"dict": dict, "polars": pl.DataFrame, "pandas": pd.DataFrame}[kind]({"text": ["great", "awful"]})
    with pytest.raises(DataFormatError, match="Pass one column"):
        model.predict(table)
    assert [prediction.label for prediction in model.predict(table["text"])] == ["positive", "negative"]


def test_linear_model_returns_prior_for_unsupported_texts(model):
    texts = [*UNSUPPORTED_TEXTS, "$BTC 🚀"]
    predictions, probabilities = model.predict(texts), model.probabilities(texts)
    expected = [False] * len(UNSUPPORTED_TEXTS) + [True]
    assert [prediction.supported for prediction in predictions] == expected
    assert model.check_support(texts).tolist() == expected
    np.testing.assert_allclose(probabilities[:-1], 1 / 3, atol=0.05)
    np.testing.assert_allclose([list(row.probabilities.values()) for row in predictions], probabilities)
    assert predictions[-1].score > 0.5


def test_cli_marks_unsupported_texts(bundle):
    arguments = ["predict", "--model", bundle, "Bankrupt!", "great"]
    assert ["[unsupported" in line for line in run_cli(*arguments).stdout.splitlines()] == [True, False]
    lines = run_cli(*arguments, "--jsonl").stdout.splitlines()
    assert [json.loads(line)["supported"] for line in lines] == [False, True]


@pytest.mark.parametrize(("pattern", "truncated"), [("great ", False), ("\ufdfa", True)])
def test_featurizer_input_is_bounded_by_normalized_characters(model, monkeypatch, pattern, truncated):
    batches, encode = [], NgramFeaturizer.encode

    def record_batch(featurizer, texts):
        batches.append([len(normalize_unicode(text)) for text in texts])
        return encode(featurizer, ["great"] * len(texts))

    monkeypatch.setattr(NgramFeaturizer, "encode", record_batch)
    predictions = model.predict([f"{index} {pattern * 15_000}" for index in range(7)])
    assert [prediction.truncated for prediction in predictions] == [truncated] * 7
    assert max(map(max, batches)) <= MAX_TEXT_LENGTH
    assert max(map(sum, batches)) <= 2 * MAX_TEXT_LENGTH
