"""The built-in market model, its corpus, and its use as the default model."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import moodvane
from moodvane.builtin import MARKET_CORPUS_FILE, MARKET_MODEL_URI
from moodvane.errors import SettingsError
from moodvane.indicator import sentiment_index
from moodvane.posts.targets import find_mentions
from moodvane.settings.loading import load_settings
from tests.support.servers import run_cli


@pytest.fixture(scope="module")
def model():
    return moodvane.load(MARKET_MODEL_URI)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bullish on $BTC", "positive"),
        ("bearish on $BTC", "negative"),
        ("Bitcoin plunges 12% after exchange hack", "negative"),
        ("$NVDA 🚀🚀", "positive"),
        ("loading up on $SPY puts", "negative"),
        ("Acme to report second-quarter results on Tuesday", "neutral"),
    ],
)
def test_market_text_has_expected_label(model, text, expected):
    (prediction,) = model.predict(text)
    assert (prediction.label, prediction.supported) == (expected, True)


def test_result_does_not_depend_on_batch(model):
    text = "not convinced by this bounce"
    batched = model.probabilities([text, "a much longer post about the market " * 10])[0]
    assert batched == pytest.approx(model.probabilities([text])[0], abs=1e-5)


def test_bundle_is_small_and_declares_model_made_labels(model):
    assert sum(map(len, model.bundle.files.values())) <= 30_000_000
    assert model.manifest.origin.label_origins.keys() == {"model"}


def test_index_without_workspace_scores_each_asset_separately(in_tmp, capsys):
    posts = pl.DataFrame(
        {"text": ["$ETH looks amazing but $BTC is dead"], "created_at": ["2024-01-01 10:00"]}
    )
    values = dict(sentiment_index(posts).select("asset", "value").rows())
    assert values["ETH"] > 0.5 > -0.5 > values["BTC"]
    assert MARKET_MODEL_URI in capsys.readouterr().err


def test_default_model_is_builtin_until_champion_exists(in_tmp, bundle, model):
    result = run_cli("predict", "--jsonl", "great day")
    assert MARKET_MODEL_URI in result.stderr
    assert json.loads(result.stdout)["score"] == pytest.approx(model.predict("great day")[0].score)
    shutil.copytree(bundle, "models/champion")
    assert MARKET_MODEL_URI not in run_cli("predict", "great day").stderr
    assert moodvane.load().version == moodvane.load(bundle).version


def test_missing_explicit_model_does_not_fall_back(in_tmp):
    assert "models/champion" in run_cli("predict", "--model", "models/champion", "up", fails=True).stderr
    with pytest.raises(SettingsError, match="builtin:markets"):
        moodvane.load("builtin:markets")


def test_corpus_is_model_labelled_and_mentions_its_targets():
    corpus = pl.read_csv(MARKET_CORPUS_FILE, infer_schema=False)
    assert corpus["label_origin"].unique().to_list() == ["model"]
    assert corpus["text"].n_unique() >= 10_000
    assert corpus.group_by("text").len().filter(pl.col("len") > 1).height >= 1_500
    rows = corpus.drop_nulls("target").select("text", "target").rows()
    assert [target for text, target in rows if not find_mentions(text, target)] == []


def test_init_example_market_creates_workspace(in_tmp):
    run_cli("init", "market", "--example", "market")
    assert load_settings(Path("market/params.yaml")).study == "market"
    assert [file.name for file in Path("market/data").iterdir()] == [MARKET_CORPUS_FILE.name]
