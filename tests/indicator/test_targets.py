from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from moodvane.indicator import builder, sentiment_index
from moodvane.indicator.input_drift import check_input_drift
from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from moodvane.posts.targets import TARGET_MARKER
from moodvane.settings.schema import Settings

pytestmark = pytest.mark.usefixtures("in_tmp")
START = datetime(2025, 1, 6, 9, tzinfo=UTC)


@pytest.fixture(scope="module")
def target_model(model):
    files = {name: model.bundle.files[name] for name in model.manifest.files}
    return Model(Bundle.build(model.manifest.model_copy(update={"uses_targets": True}), files))


def compute_values(model, text, **columns):
    index = sentiment_index(pl.DataFrame({"text": [text], "created_at": START, **columns}), model)
    return dict(index.select("asset", "value").iter_rows())


@pytest.mark.parametrize(
    "text",
    [
        "$ETH is great but $BTC is awful",
        "#ethereum is great but #BTC is awful",
        "Ethereum is great. BİTCOİN is awful",
    ],
)
@pytest.mark.parametrize("asset", [None, "BTC,ETH"])
def test_post_is_scored_towards_each_asset(model, text, asset):
    values = compute_values(model, text, asset=asset)
    assert values["ETH"] > 0.5 > -0.5 > values["BTC"]


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        (
            "$BTC.X up, Bitcoin #btc great, $ETH weak",
            {},
            ["* up, * * great, $ETH weak", "$BTC.X up, Bitcoin #btc great, * weak"],
        ),
        (
            "$LOW is low, LOW #low, $T don't",
            {},
            ["* is low, * * , $T don't", "$LOW is low, LOW #low, * don't"],
        ),
        ("$BTC beats Bitcoin Cash and $ETH", {"asset": "BTC"}, ["* beats Bitcoin Cash and $ETH"]),
        ("$BTC is great, Bitcoin is strong", {}, ["$BTC is great, Bitcoin is strong"]),
        ("$BTC and $ETH are great", {"asset": "SOL"}, ["$BTC and $ETH are great"]),
        (
            "Gold is great and oil is weak",
            {"asset": "gold,oil"},
            ["* is great and oil is weak", "Gold is great and * is weak"],
        ),
        (
            "Autopilot is awful, $TSLA is great",
            {"asset": "TSLA", "target": "Autopilot"},
            ["* is awful, $TSLA is great"],
        ),
        ("Bitcoin is great, buy $BTC", {"target": "Bitcoin"}, ["* is great, buy *"]),
    ],
)
def test_every_spelling_of_asset_is_marked(target_model, monkeypatch, text, columns, expected):
    marked_texts, check_support = [], target_model._check_support
    drift_model = Model(target_model.bundle)  # The drift check scores the posts again, without targets.
    monkeypatch.setattr(
        builder,
        "check_input_drift",
        lambda posts, _, settings: check_input_drift(posts, drift_model, settings),
    )
    monkeypatch.setattr(
        target_model, "_check_support", lambda texts: marked_texts.extend(texts) or check_support(texts)
    )
    compute_values(target_model, text, **columns)
    assert sorted(marked.replace(TARGET_MARKER, "*") for marked in marked_texts) == sorted(expected)


@pytest.mark.parametrize("asset", ["", "gold;oil"])
def test_target_column_names_assets(run_indicator, asset):
    rows = (f"7,2025-01-06 10:00,Gold is great while oil is awful,{asset},{name}" for name in ("Gold", "oil"))
    Path("posts.csv").write_text("\n".join(["id,created_at,text,asset,target", *rows]))
    for _ in range(2):
        run_indicator("posts.csv", "--history", "history")
        index = pl.read_csv("reports/indicator/index.csv")
        assert index.select("asset", "count", pl.col("value") > 0).rows() == [
            ("GOLD", 1, True),
            ("OIL", 1, False),
        ]


def test_stored_score_is_replaced_when_its_target_changes(model):
    posts = pl.DataFrame({"text": ["$BTC is great but Acme is awful"], "created_at": START})
    settings = Settings.model_validate({"indicator": {"assets": {"ACME": {"include": ["acme"]}}}})
    before = sentiment_index(posts, model, history="history")
    after = sentiment_index(posts, model, history="history", settings=settings)
    assert_frame_equal(after, sentiment_index(posts, model, settings=settings))
    assert after.filter(asset="BTC")["value"].item() > before["value"].item()
