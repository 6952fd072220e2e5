import math
import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moodvane.indicator import aggregation
from moodvane.posts.schema import TIMESTAMP_DTYPE
from moodvane.settings.indicator import IndicatorSettings


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def compute_index(
    times, scores, interval="1h", authors=None, duplicate_groups=None, cutoff=None, **overrides
):
    posts = pl.DataFrame(
        {
            "created_at": pl.Series(times, dtype=TIMESTAMP_DTYPE),
            "score": pl.Series(scores, dtype=pl.Float64),
            "author": pl.Series(authors or [None] * len(times), dtype=pl.String),
            "copy_key": pl.Series(
                [key << 32 for key in duplicate_groups or range(len(times))], dtype=pl.UInt64
            ),
        }
    ).with_columns(asset=pl.lit("BTC"), model_version=pl.lit("v"), cutoff=pl.lit(cutoff, TIMESTAMP_DTYPE))
    posts = posts.with_columns(
        polarity=pl.col("score").sign(), has_time=True, word_count=10, is_repost=False, is_truncated=False
    )
    settings = IndicatorSettings(**overrides)
    bucketed = aggregation.bucket_posts(posts.sort("created_at"), interval, settings)
    return aggregation.aggregate_scores(bucketed, interval, settings.author_cap)


@pytest.mark.parametrize(
    ("interval", "start_time", "end_time"),
    [
        ("1h", "2024-03-10T04:00", "2024-03-10T05:00"),
        ("2h", "2024-03-10T04:00", "2024-03-10T06:00"),
        ("4h", "2024-03-10T20:00", "2024-03-11T00:00"),
        ("6h", "2024-03-10T12:00", "2024-03-10T18:00"),
        ("1d", "2024-02-29T00:00", "2024-03-01T00:00"),
        ("2d", "2023-12-31T00:00", "2024-01-02T00:00"),  # Days 19,722 and 19,724 since 1970.
        ("1w", "2024-12-23T00:00", "2024-12-30T00:00"),  # Mondays.
    ],
)
def test_interval_includes_start_and_excludes_end(interval, start_time, end_time):
    index = compute_index(
        [parse_utc(end_time) - timedelta(microseconds=1), parse_utc(end_time)], [-0.5, 0.25], interval
    )
    assert index.select("start", "value").rows() == [
        (parse_utc(start_time), -0.5),
        (parse_utc(end_time), 0.25),
    ]
    assert index["end"][0] == parse_utc(end_time)


@given(
    st.lists(st.tuples(st.integers(0, 30 * 24 * 4), st.floats(-1, 1)), min_size=1, max_size=30),
    st.sampled_from(list(aggregation.INTERVAL_DURATIONS)),
)
def test_index_matches_reference_implementation(posts, interval):
    duration = {"h": 3600, "d": 86_400, "w": 604_800}[interval[1]] * int(interval[0])
    first_monday = 4 * 86_400 if interval == "1w" else 0
    seconds = [1_700_000_100 + 900 * step for step, _ in posts]
    expected = defaultdict(list)
    for second, (_, score) in zip(seconds, posts, strict=True):
        expected[second - (second - first_monday) % duration].append(score)
    index = compute_index(
        [datetime.fromtimestamp(second, UTC) for second in seconds], [score for _, score in posts], interval
    )
    assert [start.timestamp() for start in index["start"]] == sorted(expected)
    for row in index.iter_rows(named=True):
        scores = expected[row["start"].timestamp()]
        assert row["count"] == len(scores)
        assert row["value"] == pytest.approx(statistics.fmean(scores), abs=1e-6)
        assert -1 <= row["low"] <= row["value"] <= row["high"] <= 1


def test_confidence_interval_matches_closed_form():
    # Mean 0.2. Squared deviations: 20 of 0.16, and 0.64 and 1.44 for the two pseudo-observations.
    margin = 1.96 * math.sqrt((3.2 + 0.64 + 1.44) / 19 / 20)
    index = compute_index([parse_utc("2024-01-01")] * 20, [0.6, -0.2] * 10)
    assert index.select("low", "high").row(0) == pytest.approx((0.2 - margin, 0.2 + margin), abs=1e-4)
    assert compute_index([parse_utc("2024-01-01")], [0.9]).select("low", "high").row(0) == (-1, 1)


@pytest.mark.parametrize(("post_count", "positive_fraction"), [(5, 0.5), (20, 0.9), (200, 0.7)])
def test_confidence_interval_covers_true_mean(post_count, positive_fraction):
    scores = np.where(np.random.default_rng(0).random(post_count * 600) < positive_fraction, 0.95, -0.95)
    index = compute_index(
        [parse_utc("2024-01-01") + timedelta(hours=i // post_count) for i in range(len(scores))], scores
    )
    true_mean = 0.95 * (2 * positive_fraction - 1)
    assert ((index["low"] <= true_mean) & (true_mean <= index["high"])).mean() > 0.92


def test_duplicates_count_once_per_interval():
    times = [
        parse_utc("2024-01-01T00:10"),
        parse_utc("2024-01-01T00:20"),
        parse_utc("2024-01-01T00:30"),
        parse_utc("2024-01-01T01:00"),
    ]
    posts = {"times": times, "scores": [1, 1, 0, 1], "duplicate_groups": [7, 7, 8, 7]}
    assert compute_index(**posts).select("value", "count").rows() == [(0.5, 2), (1, 1)]
    assert compute_index(**posts, interval="2h").select("value", "count").rows() == [(0.5, 2)]
    assert compute_index(**posts, interval="2h", count_copies_once=False).select("value", "count").rows() == [
        (0.75, 4)
    ]


def test_author_cap_limits_weight_of_author_cluster():
    posts = {
        "times": [parse_utc("2024-01-01")] * 52,
        "scores": [1] * 50 + [-1, -1],
        "authors": ["a"] * 50 + ["b", None],
    }
    assert compute_index(**posts).select("value", "count", "low").row(0) == (-0.333333, 52, -1)
    assert compute_index(**posts, author_cap=3)["value"][0] == 0.2


def test_interval_containing_cutoff_is_in_sample():
    times = [parse_utc(f"2024-01-01T0{hour}:30") for hour in range(3)]
    assert compute_index(times, [0] * 3, cutoff=parse_utc("2024-01-01T01:00"))["in_sample"].to_list() == [
        True,
        True,
        False,
    ]
    assert not compute_index(times, [0] * 3)["in_sample"].any()


def test_class_fractions_are_weighted_by_author_cap():
    index = compute_index([parse_utc("2024-01-01")] * 7, [1, 1, 1, -1, -1, 0, 1], authors=[*"aaaabc", None])
    assert index.select("weight", "bullish", "bearish").row(0) == (4, 1.75 / 4, 1.25 / 4)
