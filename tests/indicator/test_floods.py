import string
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from moodvane.indicator import sentiment_index
from moodvane.indicator.fingerprints import compute_fingerprints
from moodvane.posts.term_matching import normalize_for_matching
from tests.support.bundles import generate_posts

pytestmark = pytest.mark.usefixtures("in_tmp")
START = datetime(2025, 1, 6, 1, tzinfo=UTC)


def create_posts(texts, has_authors=True, spacing=timedelta(seconds=30)):
    posts = pl.DataFrame({"text": texts, "asset": "BTC"})
    row_index = pl.int_range(pl.len())
    posts = posts.with_columns(created_at=START + row_index * spacing, author=pl.format("user{}", row_index))
    return posts if has_authors else posts.drop("author")


def fill_template(template, count):
    rng = np.random.default_rng(0)

    def sample_text(alphabet):
        return "".join(rng.choice(list(alphabet), 6))

    return [
        template.format(
            number=number,
            token=sample_text(string.ascii_lowercase),
            other_token=sample_text(string.ascii_lowercase),
            emoji=sample_text("🚀🔥💎🌙💰🎉"),
        )
        for number in range(count)
    ]


@pytest.mark.parametrize("has_authors", [True, False])
@pytest.mark.parametrize(
    "template",
    [
        "$BTC is great, I love it {number}",
        "$BTC is great, I love it {emoji}",
        "$BTC is great, I love it {token} {other_token}",
        "{token} $BTC is great, I love it {other_token}",
        "$BTC is great, {token} I love it #{other_token}",
        "up {number}% and the {token} chart is great, and we have it soaring for this week {emoji}",
        "$BTC great {number}",
        "@{token} $BTC great",
        "$BTC great https://example.com/{token}",
    ],
)
def test_templated_flood_does_not_move_index(model, template, has_authors):
    texts = generate_posts(200, seed=2)["text"].to_list()
    expected = sentiment_index(create_posts(texts, has_authors), model, "1d")
    flooded = sentiment_index(create_posts(texts + fill_template(template, 300), has_authors), model, "1d")
    assert flooded["value"].item() == pytest.approx(expected["value"].item(), abs=0.02)
    assert 0 <= flooded["count"].item() - expected["count"].item() <= 1


def test_flood_is_counted_across_incremental_runs(run_indicator):
    posts = create_posts(fill_template("$BTC is great, I love it {number}", 12), spacing=timedelta(minutes=5))
    for batch, expected_count in ((posts[:6], 0), (posts[6:], 11)):
        batch.write_csv("posts.csv")
        assert f" {expected_count} in a templated flood" in run_indicator("posts.csv", "--history", "history")


def test_replayed_flood_is_detected_again(model):
    posts = create_posts(fill_template("$BTC is great, I love it {number}", 20))
    replayed = posts.with_columns(pl.col("created_at") + timedelta(days=30))
    assert sentiment_index(pl.concat([posts, replayed]), model, "1d")["count"].to_list() == [1]


def test_slow_flood_is_detected_over_several_days(model):
    posts = create_posts(fill_template("$BTC is great, I love it {number}", 60), spacing=timedelta(hours=6))
    assert sentiment_index(posts, model, "1d")["count"].sum() < 10


@pytest.mark.parametrize("has_authors", [True, False])
def test_independent_posts_of_same_phrase_all_count(model, has_authors):
    texts = [f"$BTC great{'!' * (n % 3)}{'🚀' * (n % 15)}" for n in range(100)] + ["$BTC is awful and weak"]
    index = sentiment_index(create_posts(texts, has_authors), model, "1d")
    assert index["count"].item() == 101
    assert index["value"].item() > 0.5


@pytest.mark.parametrize("quotation", ["RT @a: the chart is flat today", "“@a: the chart is flat today”"])
def test_comments_on_same_post_are_no_flood(model, quotation):
    posts = create_posts(fill_template(f"{{token}} {quotation}", 30))
    assert sentiment_index(posts, model, "1d")["count"].item() == 30


def test_reposts_of_phrase_count_once(model):
    posts = create_posts(["RT @a: $BTC great", "$BTC great", "RT @a: $BTC great"])
    assert sentiment_index(posts, model, "1d")["count"].item() == 1


def test_only_truncated_posts_match_by_prefix(model):
    prefix = (
        "after the news from this week and the open today we still just have it here again and the market is"
    )
    texts = [f"RT @a: {prefix} gr…", f"{prefix} great and soaring", f"{prefix} awful and crashing"]
    index = sentiment_index(create_posts(texts), model, "1d")
    assert index["count"].item() == 2
    assert index["value"].item() == pytest.approx(
        np.mean([p.score for p in model.predict(texts[1:])]), abs=1e-5
    )


def test_stored_fingerprints_are_stable():
    texts = pl.Series(["", "RT @a: $BTC çok iyi, and the chart is great 🚀 42…"])
    fingerprints = compute_fingerprints(texts, normalize_for_matching(texts))
    assert fingerprints.row(1) == (
        17804228533259475709,
        7,
        True,
        True,
        831630968,
        2052466103,
        1470614187,
        2103300091,
        2899948128,
        3960773901,
    )
