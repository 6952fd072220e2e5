import polars as pl
import pytest

from moodvane.indicator.assets import AssetMatcher
from moodvane.posts.spam import SpamDetector
from moodvane.posts.term_matching import normalize_for_matching
from moodvane.settings.indicator import IndicatorSettings


def match_assets(text, declared=None, language="en", **settings):
    matcher = AssetMatcher(IndicatorSettings(**settings), language)
    assignments = matcher.assign_assets(
        pl.Series([None, declared], dtype=pl.String), normalize_for_matching(pl.Series(["nothing", text]))
    )
    assert set(assignments["row"]) <= {1}
    return sorted(assignments["asset"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$SOL is up", ["SOL"]),
        ("sol tarafta dur, #sol parti", []),
        ("#Solana and $eth", ["ETH", "SOL"]),
        ("BİTCOİN uçuyor", ["BTC"]),
        ("BITCOIN, Bitcoin'in fiyatı, $BTC", ["BTC"]),
        ("#btc#eth $XRP$CHZ", ["BTC", "CHZ", "ETH", "XRP"]),
        ("$BIST ve $BİST", ["BIST"]),
        ("$BTC.X $BRK.B $TSLA.Buy", ["BRK.B", "BTC", "TSLA"]),
        ("$bitcoin", ["BTC"]),
        ("$BTCUSD, $ETHUSDT, $EURUSD and $XU100", ["BTC", "ETH", "EURUSD", "XU100"]),
        ("$5 to $6, US$20, A$AP and Ke$ha", []),
        ("@bitcoin https://example.com/btc method bitcointalk", []),
        ("Bitcoin Cash is up", []),
        ("$BTC beats Bitcoin Cash", ["BTC"]),
        ("an avalanche of news", []),
        ("#Avalanche win in Colorado", []),
        ("#Avalanche subnets", ["AVAX"]),
        ("", []),
    ],
)
def test_assets_are_matched_in_text(text, expected):
    assert match_assets(text) == expected


def test_turkish_suffixes_match_without_apostrophe():
    assert match_assets("bitcoinin ve solanada", language="tr") == ["BTC", "SOL"]
    assert match_assets("solda, bitcin", language="tr") == []


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("btc", ["BTC"]),
        ("\uff22\uff34\uff23, ETH.", ["BTC", "ETH"]),
        ("Bitcoin; $eth", ["BTC", "ETH"]),
        ("$AAPL $TSLA", ["AAPL", "TSLA"]),
        ("BRK-B,BTC-USD", ["BRK.B", "BTC"]),
        ("Virgin America", ["VIRGIN AMERICA"]),
        (" ", ["XRP"]),
    ],
)
def test_declared_asset_takes_precedence_over_text(declared, expected):
    assert match_assets("$XRP", declared) == expected


def test_custom_assets_apply_include_and_exclude_terms():
    settings = {
        "assets": {"aapl": {"include": ["Apple", "Tim Cook"], "exclude": ["pie"]}},
        "any_cashtag": False,
    }
    assert match_assets("tim  cook on $MSFT and $BTC", **settings) == ["AAPL", "BTC"]
    assert match_assets("#apple", **settings) == ["AAPL"]
    assert match_assets("apple pie", **settings) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Huge #airdrop, join today", True),
        ("Use my code MOON for $BTC", True),
        ("ÇEKİLİŞ! Takip et, kazan", True),
        ("$A $B $C $D $E $F", True),
        ("moon club is open", True),
        ("Free cash flow is up https://example.com", False),
        ("That airdrop was a scam", False),
        ("free free free fall", False),
        ("$AAPL $MSFT $AMZN all red", False),
        ("", False),
    ],
)
def test_spam_detection(text, expected):
    assert SpamDetector(["Moon Club"]).detect_spam(normalize_for_matching(pl.Series([text]))).tolist() == [
        expected
    ]
