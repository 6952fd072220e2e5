import json
import statistics
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from moodvane.indicator import sentiment_index
from moodvane.indicator.trends import add_trend_columns
from moodvane.settings.indicator import IndicatorSettings
from tests.support.bundles import generate_posts

pytestmark = pytest.mark.usefixtures("in_tmp")
START = datetime(2025, 1, 6, tzinfo=UTC)
DAY = timedelta(days=1)


def compute_trends(days, values, weights=1.0, model_versions="a", **overrides):
    starts = [START + day * DAY for day in days]
    columns = {"start": starts, "value": values, "weight": weights, "model_version": model_versions}
    index = pl.DataFrame(columns | {"asset": "A", "count": 50})
    return add_trend_columns(index, "1d", IndicatorSettings(**overrides))


def test_smoothed_series_weights_by_posts_and_decays_over_empty_intervals():
    trends = compute_trends([0, 1, 3], [1.0, -1.0, 0.0], [8.0, 1.0, 1.0], half_life=1)
    assert trends["smoothed"].to_list() == pytest.approx([1, 3 / 5, 0.75 / 2.25], abs=1e-6)
    assert trends["change"].to_list() == pytest.approx([None, -0.4, 1 / 3 - 0.6], abs=1e-6)


def test_z_score_compares_with_previous_rows_only():
    trends = compute_trends(range(20), np.random.default_rng(0).uniform(-1, 1, 20), z_score_window=12)
    *previous, latest = trends["smoothed"].tail(13)
    expected = (latest - statistics.fmean(previous)) / statistics.stdev(previous)
    assert trends["z_score"][-1] == pytest.approx(expected, abs=1e-3)
    assert trends["z_score"].null_count() == 10
    assert compute_trends(range(20), [0.3] * 20)["z_score"][-1] == 0


def test_new_model_starts_new_series():
    trends = compute_trends(range(4), [0.9, 0.9, 0.1, 0.1], model_versions=["a", "a", "a+b", "b"])
    assert trends.select("smoothed", "change").rows() == [(0.9, None), (0.9, 0), (0.1, None), (0.1, 0)]


@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    seed=st.integers(0, 1000),
    interval=st.sampled_from(["1h", "6h", "1d", "2d", "1w"]),
    boundary_hour=st.integers(24 * 15, 24 * 35),
    price_fields=st.sampled_from([("open",), ("close",), ("open", "close")]),
    bar=st.sampled_from(["hour", "day", "session"]),
)
def test_no_column_depends_on_later_posts_or_prices(model, seed, interval, boundary_hour, price_fields, bar):
    rng, boundary = np.random.default_rng(seed), START + timedelta(hours=boundary_hour)
    posts = generate_posts(200, seed).select(
        "text",
        created_at=pl.Series([START + DAY * day for day in rng.uniform(0, 40, 200)]),
        asset=pl.Series(rng.choice(["BTC", "ETH", "BTC,ETH"], 200)),
        author=pl.Series(rng.choice(list("abcdefgh"), 200)),
    )
    duration = timedelta(hours=1) if bar == "hour" else DAY
    bars = pl.datetime_range(START, START + 42 * DAY, duration, eager=True).to_frame("time")
    bars = bars.filter(pl.col("time").dt.weekday() < (6 if bar == "session" else 8))
    bars = bars.with_columns(pl.Series(field, rng.integers(100, 200, len(bars))) for field in price_fields)
    # The time from a bar's timestamp until its price exists.
    session_delays = {"open": timedelta(hours=14.5), "close": timedelta(hours=21)}
    delays = session_delays if bar == "session" else {"open": timedelta(0), "close": duration}
    changed_bars = bars.with_columns(
        pl.when(pl.col("time") + delays[field] > boundary).then(999).otherwise(field).alias(field)
        for field in price_fields
    )
    # `price` is by definition the first one after the interval.
    full, truncated = (
        sentiment_index(input_posts, model, interval, prices=prices.with_columns(asset=pl.lit("BTC")))
        .filter(pl.col("end") <= boundary)
        .drop("price")
        for input_posts, prices in (
            (posts, bars),
            (posts.filter(pl.col("created_at") < boundary), changed_bars),
        )
    )
    assert full["last_price"].count()
    assert_frame_equal(full, truncated, check_exact=True)


@pytest.fixture
def posts():
    return pl.DataFrame({"text": "$AAPL is great", "created_at": [START + day * DAY for day in (0, 4, 5)]})


@pytest.fixture
def prices():
    days = pd.bdate_range("2025-01-06", periods=7, tz="America/New_York", name="Date")
    return pd.DataFrame({"Open": np.arange(10.0, 17), "Close": np.arange(10.5, 17)}, days)


@pytest.mark.parametrize(
    "convert",
    [
        lambda prices: prices,
        lambda prices: prices.rename_axis(None),
        lambda prices: prices.reset_index(),
        lambda prices: pd.concat({"AAPL": prices}, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1),
        lambda prices: pd.concat({"AAPL": prices}, names=["Ticker"]),
        lambda prices: pl.from_pandas(prices.reset_index()),
        lambda prices: pl.from_pandas(prices.reset_index()).with_columns(pl.col("Date").dt.date()),
    ],
)
def test_price_dataframes_give_next_open_and_last_close(model, posts, prices, convert):
    index = sentiment_index(posts, model, "1d", prices=convert(prices))
    assert index.select("price", "last_price").rows() == [(11, 10.5), (15, 14.5), (15, 14.5)]


def test_published_rows_have_prices(run_indicator, posts, prices):
    posts.write_csv("posts.csv")
    prices.to_csv("prices.csv")
    run_indicator("posts.csv", "--prices", "prices.csv", "--publish", "site")
    rows = json.loads(Path("site/1d.json").read_text())["assets"]["AAPL"]
    assert [row["last_price"] for row in rows] == [10.5, 14.5, 14.5]
