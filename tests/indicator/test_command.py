import json
import statistics
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from moodvane.errors import MoodvaneError
from moodvane.indicator import sentiment_index
from moodvane.indicator.aggregation import INTERVAL_DURATIONS
from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from tests.support.bundles import generate_posts

pytestmark = pytest.mark.usefixtures("in_tmp")
START = datetime(2025, 1, 6, tzinfo=UTC)


@pytest.fixture(scope="module")
def successor(model):
    """A second model version, whose scores differ."""
    files = {name: model.bundle.files[name] for name in model.manifest.files}
    return Model(Bundle.build(model.manifest.model_copy(update={"temperature": 3.0}), files))


@pytest.fixture(scope="module")
def posts():
    """Four days of posts about two assets, with duplicates and prolific authors."""
    rng, texts = np.random.default_rng(0), generate_posts(300, seed=5)["text"]
    minutes = np.sort(rng.integers(4 * 24 * 60, size=400)).tolist()
    return pl.DataFrame(
        {
            "id": [str(number) for number in range(400)],
            "text": texts.gather(rng.integers(300, size=400)),
            "created_at": [START + timedelta(minutes=minute) for minute in minutes],
            "asset": rng.choice(["BTC", "ETH", "BTC,ETH"], 400),
            "author": [f"author-{number}" for number in rng.integers(40, size=400)],
        }
    )


def test_mixed_timezones_are_bucketed_in_utc(run_indicator, model):
    texts = {
        "2025-03-09T23:59:59.999Z": "$BTC is great and soaring",
        "2025-03-10T02:59:59+03:00": "$BTC is weak for this week",
        "2025-03-09T19:00:00-05:00": "$BTC and $ETH are crashing now",
        "2025-03-10T06:29:59+05:30": "$BTC is flat today",
        "2025-03-10 06:00:00": "$BTC is strong again",
    }
    pl.DataFrame({"date": list(texts), "text": list(texts.values())}).write_csv("posts.csv")
    scores = [prediction.score for prediction in model.predict(texts.values())]
    run_indicator("posts.csv", "--timezone", "Europe/Istanbul", "--output", "hourly.csv")
    index = pl.read_csv("hourly.csv")
    assert ",".join(index.columns) == (
        "asset,start,end,value,count,low,high,model_version,in_sample,"
        "weight,bullish,bearish,smoothed,change,z_score"
    )
    assert index.select("asset", "start", "end", "count").rows() == [
        ("BTC", "2025-03-09T23:00:00Z", "2025-03-10T00:00:00Z", 2),
        ("BTC", "2025-03-10T00:00:00Z", "2025-03-10T01:00:00Z", 2),
        ("BTC", "2025-03-10T03:00:00Z", "2025-03-10T04:00:00Z", 1),
        ("ETH", "2025-03-10T00:00:00Z", "2025-03-10T01:00:00Z", 1),
    ]
    expected = [statistics.fmean(scores[:2]), statistics.fmean(scores[2:4]), scores[4], scores[2]]
    assert index["value"].to_list() == pytest.approx(expected, abs=1e-6)
    assert set(index["model_version"]) == {model.version}

    run_indicator("posts.csv", "--frame", "1w", "--asset", "bitcoin", "--output", "weekly.parquet")
    assert [
        (start.day, count) for start, count in pl.read_parquet("weekly.parquet")["start", "count"].rows()
    ] == [
        (3, 2),
        (10, 3),
    ]


def test_excluded_posts_are_counted_by_reason(run_indicator):
    Path("posts.csv").write_text(
        "created_at,author,text\n"
        "2025-01-06T10:00Z,a,$BTC is great\n"
        "2025-01-06T10:01Z,b,RT @a: $BTC is great\n"
        "2025-01-06T10:02Z,a,$BTC is soaring\n"
        "2025-01-06T10:03Z,c,$BTC airdrop! Join now\n"
        "2025-01-06T10:04Z,d,$BTC bugün çok güzel yükseliyor\n"
        "2025-01-06T10:05Z,e,the weather is great\n"
        ",f,$BTC is awful\n",
        encoding="utf-8",
    )
    output = run_indicator("posts.csv")
    assert "7 distinct posts, of which 3 were scored" in output
    assert "1 without a date, 1 about no asset, 1 spam, 1 in another language" in output
    assert "counted once: 1.\nPosts down-weighted by the author cap: 2." in output
    assert pl.read_csv("reports/indicator/index.csv")["count"].to_list() == [2]


def test_unsupported_posts_are_excluded_and_counted(run_indicator):
    Path("posts.csv").write_text(
        "created_at,asset,text\n2025-01-06T10:00Z,A,great\n2025-01-06T10:01Z,A,zxqv!\n"
    )
    for scored_count in (2, 0):
        output = run_indicator("posts.csv", "--history", "history")
        assert f"of which {scored_count} were scored" in output
        assert "1 unsupported by the model" in output
        assert pl.read_csv("reports/indicator/index.csv")["count"].to_list() == [1]


def test_edge_case_posts_count_once_and_are_escaped(run_indicator):
    Path("posts.csv").write_text(
        "id,created_at,asset,text\n"
        '1790000000000000123,2025-01-06T10:00Z,A,"up,\n""great"" day"\n'
        '1790000000000000124,2025-01-06T10:00Z,A,"up,\n""great"" day"\n'
        ",2025-01-06T10:00Z,B,NA\n,2025-01-06T10:00Z,B,null\n,2025-01-06T10:00Z,B,nan\n"
        ",2025-01-06T10:00Z,C,@user https://example.com\n"
        ",2025-01-06T10:00Z,=1+1,</script><script>alert(1)</script> $5 to $6 is great\n"
    )
    output = run_indicator("posts.csv")
    assert "7 distinct posts" in output
    assert "4 unsupported by the model" in output
    index = pl.read_csv("reports/indicator/index.csv")
    assert index.select("asset", "count").rows() == [("'=1+1", 1), ("A", 1)]
    assert index["value"].is_between(-1, 1).all(ignore_nulls=False)
    report = Path("reports/indicator/index.html").read_text(encoding="utf-8")
    assert "alert(1)" in report
    assert "<script>alert" not in report


def test_pandas_and_polars_inputs_give_same_index(posts, model):
    assert_frame_equal(sentiment_index(posts.to_pandas(), model), sentiment_index(posts, model))


def test_later_posts_do_not_change_earlier_rows(posts, model):
    boundary = START + timedelta(days=2)
    earlier_index = sentiment_index(posts.filter(pl.col("created_at") < boundary), model, "6h")
    assert_frame_equal(earlier_index, sentiment_index(posts, model, "6h").filter(pl.col("end") <= boundary))


def test_intervals_up_to_training_cutoff_are_in_sample(model):
    index = sentiment_index(generate_posts(1600), model, "1d")
    assert index.filter("in_sample")["start"].max() == datetime(2024, 3, 3, tzinfo=UTC)
    assert index.filter(~pl.col("in_sample"))["start"].min() == datetime(2024, 3, 4, tzinfo=UTC)


def test_incremental_updates_equal_full_run_and_score_only_new_posts(
    posts, model, run_indicator, monkeypatch
):
    scored_texts, original_predict = [], Model.predict

    def record_texts(self, texts, *arguments):
        scored_texts.extend(texts)
        return original_predict(self, texts, *arguments)

    monkeypatch.setattr(Model, "predict", record_texts)
    shuffled = posts.sample(fraction=1, shuffle=True, seed=1)
    for batch in (shuffled[:150], shuffled[100:399], shuffled[399:]):
        batch.write_csv("batch.csv")
        run_indicator("batch.csv", "--publish", "updated")
    assert len(scored_texts) == posts["asset"].str.split(",").list.len().sum()
    posts.write_csv("all.csv")
    run_indicator("all.csv", "--publish", "full")
    for interval in INTERVAL_DURATIONS:
        assert Path(f"updated/{interval}.json").read_bytes() == Path(f"full/{interval}.json").read_bytes()
    assert "of which 0 were scored now" in run_indicator("all.csv", "--publish", "updated")


def test_new_champion_preserves_published_rows_until_backfill(posts, model, successor):
    boundary = START + timedelta(days=2)
    early = posts.filter(pl.col("created_at") < boundary)
    published = sentiment_index(early[::2], model, "1d", history="history")
    for _ in range(2):  # Half of the early posts arrive late.
        index = sentiment_index(posts, successor, "1d", history="history")
        assert_frame_equal(index.filter(pl.col("start") < boundary), published)
        assert set(index.filter(pl.col("start") >= boundary)["model_version"]) == {successor.version}
    backfilled = sentiment_index(posts, successor, "1d", history="history", backfill=True)
    assert_frame_equal(backfilled, sentiment_index(posts, successor, "1d"), check_exact=True)


def test_open_interval_combines_model_versions(posts, model, successor):
    current = posts.with_columns(created_at=datetime.now(UTC) + timedelta(minutes=4), asset=pl.lit("BTC"))
    sentiment_index(current[:3], model, history="history")
    index = sentiment_index(current[3:6], successor, history="history")
    assert index.select("count", "model_version").rows() == [(6, f"{model.version}+{successor.version}")]


def test_history_and_published_files_contain_no_text_or_author(posts, run_indicator):
    posts.write_csv("posts.csv")
    run_indicator("posts.csv", "--publish", "site", "--history", "history", "--frame", "1d")
    manifest = json.loads(Path("site/indicator.json").read_text())
    assert manifest["assets"] == ["BTC", "ETH"]
    daily = json.loads(Path("site", manifest["frames"]["1d"]).read_text())["assets"]["ETH"]
    assert daily == pl.read_csv("reports/indicator/index.csv").filter(asset="ETH").drop("asset").to_dicts()
    stored_scores = pl.read_parquet("history/scores.parquet").write_csv()
    assert "soaring" not in stored_scores
    assert "author-" not in stored_scores
    assert "--backfill" in run_indicator(
        "posts.csv", "--publish", "site", "--history", "another", exit_code=1
    )


@pytest.mark.slow
def test_index_is_published_to_s3(posts, run_indicator, minio):
    posts.write_csv("posts.csv")
    run_indicator("posts.csv", "--publish", f"{minio.uri}/site/")
    response = minio.client.get_object(Bucket=minio.name, Key="site/1d.json")
    assert response["ContentType"] == "application/json"
    assert len(json.load(response["Body"])["assets"]["BTC"]) == 4


def test_date_only_timestamps_reject_hourly_intervals(posts, model):
    date_only = posts.with_columns(pl.col("created_at").dt.date())
    index = sentiment_index(date_only, model)
    assert set(index["end"] - index["start"]) == {timedelta(days=1)}
    with pytest.raises(MoodvaneError, match="without a time of day"):
        sentiment_index(date_only, model, "1h")


def test_demo_writes_separately_named_outputs(run_indicator):
    assert "ACME" in run_indicator("--demo")
    file_names = sorted(path.name for path in Path("reports/indicator").iterdir())
    assert file_names == ["made-up-correlations.csv", "made-up.csv", "made-up.html"]
    assert pl.read_csv("reports/indicator/made-up.csv")["price"].count() == 2 * 28
    assert pl.read_csv("reports/indicator/made-up-correlations.csv").height == 2 * 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("undated.csv", "1 without a date"),
        ("empty.csv", "There are no posts"),
        ("posts.csv --asset BTX", "BTC"),
        ("posts.csv --output posts.csv", "overlaps the input"),
        ("*.csv --output index.csv", "overlaps the input"),
        ("posts.csv --output report.csv", "would overwrite report.html"),
        ("posts.csv --output index.txt", ".csv or .parquet"),
        ("posts.csv --history broken", "truncated or corrupt"),
    ],
)
def test_invalid_invocation_fails_without_modifying_files(run_indicator, arguments, message):
    Path("broken").mkdir()
    files = {
        "posts.csv": "created_at,text\n2025-01-06T10:00Z,$BTC is great\n",
        "undated.csv": "text\n$BTC is great\n",
        "empty.csv": "created_at,text\n",
        "report.html": "<title>Mine</title>",
        "broken/scores.parquet": "PAR1",
    }
    for name, content in files.items():
        Path(name).write_text(content)
    assert message in run_indicator(*arguments.split(), exit_code=1)
    assert {name: Path(name).read_text() for name in files} == files
