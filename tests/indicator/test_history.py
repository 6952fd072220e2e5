import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from moodvane.collection.store import CollectionState
from moodvane.errors import InfrastructureError, SettingsError
from moodvane.indicator import sentiment_index
from moodvane.indicator.reconciliation import InputScope
from moodvane.indicator.runner import update_index
from moodvane.indicator.storage import lock_store
from moodvane.posts.schema import conform_to_schema
from moodvane.settings.indicator import IndicatorSettings
from moodvane.utils import s3_store
from tests.support.bundles import generate_posts

pytestmark = pytest.mark.usefixtures("in_tmp")
START = datetime(2025, 1, 6, 9, tzinfo=UTC)
FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"

FIELD_STRATEGIES = {
    "text": st.sampled_from(
        [
            "$BTC great",
            "$BTC GREAT!!!",
            "RT @a: $BTC great",
            "$BTC and $ETH are crashing after the news",
            "$ETH is weak this week",
            "$BTC airdrop! Join now",
            "the weather is great",
        ]
    ),
    "created_at": st.integers(0, 100).map(lambda hours: START + timedelta(hours=hours))
    | st.sampled_from([None, datetime(2200, 1, 1, 9, tzinfo=UTC)]),
    "author": st.sampled_from([None, "a", "b"]),
    "asset": st.sampled_from([None, "BTC", "ETH,SOL"]),
}
# A run maps post numbers to changed fields, or to None for a deletion.
RUN_STRATEGY = st.dictionaries(
    st.integers(0, 11), st.none() | st.fixed_dictionaries({}, optional=FIELD_STRATEGIES), max_size=6
)


def create_posts(count, asset="BTC", seed=0):
    times = [START + timedelta(minutes=70 * number) for number in range(count)]
    return generate_posts(count, seed).select("text", created_at=pl.Series(times), asset=pl.lit(asset))


def read_published_assets(directory):
    return list(json.loads(Path(directory, "1d.json").read_text())["assets"])


@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(RUN_STRATEGY, st.booleans()), min_size=2, max_size=4))
def test_any_sequence_of_changes_equals_fresh_run(model, runs):
    def publish_posts(posts, directory, **scope):
        batch = conform_to_schema(pl.DataFrame([anchor_post, *posts]))
        locations = {"history_location": f"{directory}/history", "target": f"{directory}/site"}
        indicator = update_index([batch], model, IndicatorSettings(), InputScope(**scope), **locations)
        files = {path.name: path.read_bytes() for path in Path(directory, "site").glob("*.json")}
        return files, indicator.post_count, indicator.excluded_counts, indicator.duplicate_counts

    def create_post(number):
        """Ten of these posts are a flood."""
        text = f"$BTC is great, I love it {number}"
        return dict.fromkeys(FIELD_STRATEGIES) | {"id": f"post-{number}", "text": text, "created_at": START}

    anchor_post = create_post(99)
    posts, deleted_ids = {number: create_post(number) for number in range(10)}, set()
    with TemporaryDirectory() as updated, TemporaryDirectory() as fresh:
        publish_posts(posts.values(), updated)
        for changes, is_complete in runs:
            for number, fields in changes.items():
                post = posts.pop(number, create_post(number))
                deleted_ids.add(post["id"])
                if fields is not None:
                    posts[number] = post | fields
                    deleted_ids.remove(post["id"])
            if is_complete:
                result = publish_posts(posts.values(), updated, is_complete=True)
            else:
                changed_posts = [posts[number] for number in changes if number in posts]
                result = publish_posts(changed_posts, updated, deleted_ids=deleted_ids)
        assert result == publish_posts(posts.values(), fresh)


@pytest.mark.parametrize("post_id", ["1", "1790000000000000123", ""])
@pytest.mark.parametrize(
    ("row", "arguments"),
    [
        ("2025-01-06 10:00,$BTC is awful", ""),
        ("2025-01-06 10:00,$BTC is awful", "--backfill"),
        ("2025-01-08 10:00,$BTC is great", ""),
        ("2025-01-06 10:00,$BTC is great", "--timezone America/New_York"),
    ],
)
def test_changed_post_replaces_stored_version(run_indicator, post_id, row, arguments):
    Path("posts.csv").write_text(f"id,created_at,text\n{post_id},2025-01-06 10:00,$BTC is great\n")
    run_indicator("posts.csv", "--publish", "updated")
    Path("posts.csv").write_text(f"id,created_at,text\n{post_id},{row}\n")
    for target in ("updated", "fresh"):
        run_indicator("posts.csv", "--publish", target, *arguments.split())
    assert Path("updated/1h.json").read_text() == Path("fresh/1h.json").read_text()


def test_rows_removed_from_revised_file_are_deleted(model):
    posts = create_posts(20)
    for revision in (posts, pl.concat([posts[:5], posts[7:19]])):
        revision.write_csv("posts.csv")
        index = sentiment_index("posts.csv", model, history="history")
    assert_frame_equal(index, sentiment_index(revision, model))


def test_rolling_window_and_renumbered_batches_keep_earlier_posts(model):
    posts = create_posts(30)
    for window in (posts[:10], posts[2:12], posts[11:20], posts[20:]):
        window.with_row_index("id").write_csv("posts.csv")
        index = sentiment_index("posts.csv", model, history="history")
    assert index["count"].sum() == 30
    assert_frame_equal(index, sentiment_index(posts, model))
    assert sentiment_index("posts.csv", model, history="history", complete=True)["count"].sum() == 10


def test_exports_for_different_assets_may_share_post(model):
    for asset in ("BTC", "ETH"):
        create_posts(1, asset).with_columns(id=pl.lit("shared")).write_csv(f"{asset}.csv")
        index = sentiment_index(f"{asset}.csv", model, history="history")
    assert index["asset"].to_list() == ["BTC", "ETH"]


def test_purged_posts_are_removed(model):
    posts = create_posts(3).with_columns(id=pl.Series(["x:1", "x:2", "x:3"]))
    sentiment_index(posts, model, history="history")
    CollectionState(deleted=["x:1"]).write(Path("data/collected"))
    assert_frame_equal(
        sentiment_index(posts[2:], model, history="history"), sentiment_index(posts[1:], model)
    )


def test_future_post_is_excluded_and_counted(run_indicator):
    Path("posts.csv").write_text("created_at,text\n2025-01-06 10:00,$BTC gem\n2205-01-06 10:00,$BTC weak\n")
    assert "1 dated in the future" in run_indicator("posts.csv")
    assert pl.read_csv("reports/indicator/index.csv").height == 1


def test_posts_without_time_fill_only_daily_and_longer_intervals(model):
    posts = create_posts(41).with_columns(
        created_at=pl.when(pl.int_range(pl.len()) > 0)
        .then(pl.col("created_at").dt.truncate("1d"))
        .otherwise(START)
    )
    assert sentiment_index(posts, model, "1h").select("start", "count").rows() == [(START, 1)]
    assert sentiment_index(posts, model)["count"].sum() == 41


def test_single_date_is_distinguished_from_midnight(model):
    Path("posts.csv").write_text(
        "created_at,text\n2025-01-06,$BTC is weak\n"
        "2025-01-07 00:00,$BTC is great\n2025-01-07 09:00,$BTC is flat\n"
    )
    assert [start.day for start in sentiment_index("posts.csv", model)["start"]] == [7, 7]
    assert sentiment_index("posts.csv", model, "1d")["count"].to_list() == [1, 2]


def test_asset_option_keeps_published_assets(run_indicator):
    pl.concat(create_posts(2, asset) for asset in ("BTC", "ETH", "SOL")).write_csv("posts.csv")
    for asset, expected in (("ETH", ["ETH"]), ("BTC", ["BTC", "ETH"])):
        run_indicator("posts.csv", "--publish", "site", "--asset", asset)
        assert read_published_assets("site") == expected
        assert set(pl.read_csv("reports/indicator/index.csv")["asset"]) == {asset}


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.slow)])
def root(request):
    return request.getfixturevalue("minio").uri if request.param == "s3" else "."


def publish_concurrently(model, root, histories_by_asset):
    """Return the error of each run by asset, and the published assets."""
    with ThreadPoolExecutor() as executor:
        futures = {
            asset: executor.submit(
                update_index,
                [conform_to_schema(create_posts(5, asset))],
                model,
                IndicatorSettings(),
                InputScope(),
                history_location=f"{root}/{history}",
                target=f"{root}/site",
            )
            for asset, history in histories_by_asset.items()
        }
    with lock_store(f"{root}/site", ".publish.lock") as store:
        assets = list(json.loads(store.read_file("1d.json"))["assets"])
    return {asset: future.exception() for asset, future in futures.items()}, assets


def test_overlapping_publishes_lose_nothing(model, root):
    errors, assets = publish_concurrently(model, root, dict.fromkeys("ABCD", "history"))
    assert (errors, assets) == (dict.fromkeys("ABCD"), list("ABCD"))


def test_overlapping_publish_from_another_history_is_rejected(model, root):
    errors, (asset,) = publish_concurrently(model, root, {"A": "first", "B": "second"})
    assert errors.pop(asset) is None
    assert isinstance(errors.popitem()[1], SettingsError)


def test_outdated_copy_of_history_cannot_publish(run_indicator):
    for asset in "AB":
        create_posts(2, asset).write_csv(f"{asset}.csv")
    run_indicator("A.csv", "--publish", "site", "--history", "history")
    shutil.copytree("history", "copy")
    run_indicator("B.csv", "--publish", "site", "--history", "history")
    assert "--history" in run_indicator("A.csv", "--publish", "site", "--history", "copy", exit_code=1)
    assert read_published_assets("site") == ["A", "B"]


@pytest.mark.slow
def test_expired_s3_lease_is_taken_over_and_its_holder_cannot_write(minio, monkeypatch):
    monkeypatch.setattr(s3_store, "_LEASE_SECONDS", 0.3)
    stalled = s3_store.S3Store(minio.client, minio.uri, ".lock")
    stalled.acquire_lease()
    with lock_store(minio.uri, ".lock") as store:
        store.write_file("file", b"new")
        with pytest.raises(InfrastructureError, match="took over the lock"):
            stalled.write_file("file", b"old")
        stalled.release_lease()
        assert store.read_file(".lock")
        assert store.read_file("file") == b"new"


def test_format_1_history_is_migrated(run_indicator):
    """The archive has posts, and the history and index that the champion of `workspace-1` made of them.

    Post 1 was published, edited and published again, so format 1 stored both versions.
    """
    for name in ("workspace-1", "history-1"):
        with tarfile.open(FORMATS_DIRECTORY / f"{name}.tar.xz") as archive:
            archive.extractall(filter="data")

    def publish_file(name, *arguments, target="site"):
        run_indicator(name, "--publish", target, "--history", f"{target}-history", *arguments)
        return json.loads(Path(target, "1d.json").read_text())["assets"]

    def select_stored_fields(assets):
        fields = stored["BTC"][0]
        return {
            asset: [{name: row[name] for name in fields} for row in rows] for asset, rows in assets.items()
        }

    stored = json.loads(Path("site/1d.json").read_text())["assets"]
    champion = ("--model", "workspace/models/champion")
    Path("new.csv").write_text("id,created_at,text\n99,2025-02-03 10:00,$SOL is great today\n")
    for arguments in (champion, ()):
        migrated = publish_file("new.csv", *arguments)
        assert migrated.pop("SOL")
        assert select_stored_fields(migrated) == stored
        assert all(row["bullish"] is None and row["smoothed"] is not None for row in migrated["BTC"])
    updated, fresh = (publish_file("posts.csv", *champion, target=target) for target in ("site", "fresh"))
    assert updated["BTC"] == fresh["BTC"]
    assert select_stored_fields(updated)["BTC"] != stored["BTC"]


def test_exports_may_reuse_prefixed_row_numbers(model):
    posts = create_posts(4)
    for name, export in (("a.csv", posts[:2]), ("b.csv", posts[2:])):
        export.with_columns(id=pl.Series(["tweet_1", "tweet_2"])).write_csv(name)
        index = sentiment_index(name, model, history="history")
    assert index["count"].sum() == 4


def test_asset_option_keeps_published_prices(run_indicator):
    pl.concat(create_posts(2, asset) for asset in ("BTC", "ETH")).write_csv("posts.csv")
    Path("prices.csv").write_text("date,asset,open\n2025-01-07,BTC,1\n2025-01-07,ETH,2\n")
    for options in ([], ["--asset", "BTC"]):
        run_indicator("posts.csv", "--publish", "site", "--prices", "prices.csv", *options)
    assert json.loads(Path("site/1d.json").read_text())["assets"]["ETH"][0]["price"] == 2
