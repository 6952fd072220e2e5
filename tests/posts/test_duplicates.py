import polars as pl
import pytest

from moodvane.posts.duplicates import compute_duplicate_groups, compute_duplicate_keys

LONG_TEXT = (
    "The central bank left its rate unchanged on Thursday, and said that inflation should ease by the summer"
)


def compute_keys(*texts):
    return compute_duplicate_keys(pl.Series(texts)).to_list()


def test_duplicate_keys_are_stable():
    """Bundles store these keys, and splits are derived from them."""
    assert compute_keys("Bitcoin is up :)", "Yükseliş sürüyor 🚀", "word " * 30) == [
        13841893030976976895,
        826976486917146250,
        4652807735631060580,
    ]


@pytest.mark.parametrize(
    ("post", "duplicate"),
    [
        ("Bitcoin is up", "RT @ann: RT @bob: Bitcoin is up"),
        ("@ann Bitcoin is up https://t.co/1", "@bob bitcoin  is\nUP! https://t.co/2 via @news"),
        ("Bitcoin is up", "#Bitcoin is uppic.twitter.com/a1"),
        ("S&P isn't up ❤", "S&amp;P isn’t up ❤️"),
        ("İYİ DEĞİL, SIKINTI", "iyi degil sıkıntı"),
        ("fine film", "(3 (4 fine) (2 film))"),
    ],
)
def test_duplicates_have_equal_keys(post, duplicate):
    assert len(set(compute_keys(post, duplicate))) == 1


@pytest.mark.parametrize(
    ("post", "other_post"),
    [
        ("closed +5%", "closed -5%"),
        ("up 1.5", "up 15"),
        ("awww...:)", "awww...:("),
        ("https://t.co/1📈", "https://t.co/1📉"),
        ("$BTC is up", "$ETH is up"),
        (f"{LONG_TEXT}. Good.", f"{LONG_TEXT}. Bad."),
    ],
)
def test_semantically_different_posts_have_different_keys(post, other_post):
    assert len(set(compute_keys(post, other_post))) == 2


def test_truncated_retweet_is_in_same_duplicate_group():
    frame = pl.DataFrame(
        {"key": compute_duplicate_keys(pl.Series([LONG_TEXT, f"RT @ann: {LONG_TEXT[:92]}…", LONG_TEXT[:60]]))}
    )
    original_group, truncated_group, other_group = frame.select(
        compute_duplicate_groups(pl.col("key"))
    ).to_series()
    assert original_group == truncated_group != other_group
