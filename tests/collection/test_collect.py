import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from moodvane.cli import main
from moodvane.collection.collect import collect_posts
from moodvane.collection.platforms.bluesky import compile_term_pattern
from moodvane.collection.platforms.x import build_search_query
from moodvane.collection.store import CollectionState, lock_collection
from moodvane.errors import MoodvaneError
from moodvane.posts.annotation.votes import read_data
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.loading import parse_settings
from tests.support.platforms import (
    TEN_MINUTES,
    TOKEN,
    generate_texts,
    get_ids,
    read_collected,
    read_stored_ids,
)


def test_collected_posts_preserve_text_and_metadata(platforms, source, tmp_path):
    texts = ["#btc <b>up</b> & =1+1 yükseliş 🚀", "#BTC " + "long " * 58 + "end"]
    posts = platforms.publish_posts(texts, TEN_MINUTES)
    platforms.publish_posts(["about cats"], TEN_MINUTES * 2)
    platforms.publish_posts(["#btc again"], TEN_MINUTES * 3, repost=True)

    assert collect_posts(tmp_path, platforms.build_settings(source)) == {source: 2}

    stored_posts = read_collected(tmp_path).sort("id")
    assert stored_posts.select("id", "text", "language", "source").rows() == [
        (post.ids[source], post.text, "en", source) for post in posts
    ]
    assert abs(stored_posts["created_at"][0] - posts[0].timestamp) < timedelta(seconds=1)
    assert stored_posts["author"].str.contains("^a[0-9a-f]{15}$").all()


def test_repeated_runs_add_only_new_posts(platforms, source, tmp_path):
    settings = platforms.build_settings(source)
    platforms.publish_posts(generate_texts(110), TEN_MINUTES)
    assert collect_posts(tmp_path, settings) == {source: 110}
    assert collect_posts(tmp_path, settings) == {source: 0}
    platforms.publish_posts(generate_texts(3))
    assert collect_posts(tmp_path, settings) == {source: 3}
    assert read_stored_ids(tmp_path) == get_ids(platforms.posts, source)
    assert CollectionState.read(tmp_path).x_read_count == (113 if source == "x" else 0)


def test_runs_limited_by_max_posts_skip_no_post(platforms, source, tmp_path):
    settings = platforms.build_settings(source, max_posts=7)
    platforms.publish_posts(generate_texts(12), TEN_MINUTES)
    counts = [collect_posts(tmp_path, settings)[source]]
    platforms.publish_posts(generate_texts(10))
    counts += [collect_posts(tmp_path, settings)[source] for _ in range(3)]
    assert counts == [7, 7, 7, 1]
    assert read_stored_ids(tmp_path) == get_ids(platforms.posts, source)


def test_known_posts_in_page_do_not_consume_max_posts(platforms, source, tmp_path):
    platforms.publish_posts(generate_texts(5, "#eth"), TEN_MINUTES * 2)
    platforms.publish_posts(generate_texts(7, "#btc #eth"), TEN_MINUTES)
    collect_posts(tmp_path, platforms.build_settings(source))
    assert collect_posts(tmp_path, platforms.build_settings(source, terms=["#eth"], max_posts=6)) == {
        source: 5
    }


def test_language_and_time_range_filter_posts(platforms, source, tmp_path):
    now = datetime.now(UTC)
    for hours in (1, 5):
        platforms.publish_posts(["#btc yükseliyor"], timedelta(hours=hours), language="tr")
    platforms.publish_posts(["#btc is rising"], timedelta(hours=2.5))
    expected_posts = platforms.publish_posts(["#btc düşüyor"], timedelta(hours=3), language="tr")
    window = {"since": now - timedelta(hours=4), "until": now - timedelta(hours=2)}
    collect_posts(tmp_path, platforms.build_settings(source, language="tr", **window))
    assert read_stored_ids(tmp_path) == get_ids(expected_posts, source)


@pytest.mark.parametrize("declared", [None, "en"])
def test_default_or_missing_language_is_detected(platforms, declared, tmp_path):
    texts = ["#btc bugün çok güzel yükseldi ve herkes mutlu", "#btc is going up and everyone is happy"]
    platforms.publish_posts(texts, TEN_MINUTES, language=declared)
    collect_posts(tmp_path, platforms.build_settings("bluesky", language="tr"))
    assert read_collected(tmp_path)["text"].to_list() == texts[:1]


def test_changed_terms_use_new_cursor(platforms, source, tmp_path):
    platforms.publish_posts(["#eth first", "#btc and #eth", "#btc last"], TEN_MINUTES)
    collect_posts(tmp_path, platforms.build_settings(source))
    assert collect_posts(tmp_path, platforms.build_settings(source, terms=["#btc", "#eth"])) == {source: 1}
    assert read_stored_ids(tmp_path) == get_ids(platforms.posts, source)


@pytest.mark.parametrize("injected_error", ["drop", 503])
def test_transient_error_is_retried(platforms, source, injected_error, tmp_path):
    platforms.publish_posts(generate_texts(8), TEN_MINUTES)
    platforms.injected_errors = [injected_error]
    collect_posts(tmp_path, platforms.build_settings(source))
    assert len(platforms.requests) > 1
    assert read_stored_ids(tmp_path) == get_ids(platforms.posts, source)


def test_rate_limit_delays_retry_until_reset(platforms, source, retry_delays, tmp_path):
    platforms.publish_posts(generate_texts(3), TEN_MINUTES)
    platforms.injected_errors = [429]
    assert collect_posts(tmp_path, platforms.build_settings(source)) == {source: 3}
    assert retry_delays == [pytest.approx(25, abs=8)]


def test_rejected_token_is_not_retried_or_printed(platforms, source, tmp_path):
    platforms.injected_errors = [401]
    with pytest.raises(MoodvaneError, match="401") as error:
        collect_posts(tmp_path, platforms.build_settings(source))
    assert len(platforms.requests) == 1
    assert TOKEN not in str(error.value)


@pytest.mark.parametrize(
    ("source", "variable"), [("x", "X_BEARER_TOKEN"), ("mastodon", "MASTODON_ACCESS_TOKEN")]
)
def test_malformed_token_is_not_printed(platforms, source, variable, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, f"{TOKEN}\nmore")
    with pytest.raises(MoodvaneError, match=variable) as error:
        collect_posts(tmp_path, platforms.build_settings(source))
    assert TOKEN not in str(error.value)


def test_failing_source_keeps_saved_pages_and_other_sources_run(platforms, retry_delays, tmp_path):
    platforms.publish_posts(generate_texts(105), TEN_MINUTES)
    platforms.injected_errors = [None, *[500] * 6]
    with pytest.raises(MoodvaneError, match="x: X returned HTTP 500"):
        collect_posts(tmp_path, platforms.build_settings("x", "bluesky", patience=30))
    assert retry_delays == [1, 2, 4, 8, 15]
    assert dict(read_collected(tmp_path)["source"].value_counts().rows()) == {"x": 100, "bluesky": 105}
    assert collect_posts(tmp_path, platforms.build_settings("x")) == {"x": 5}


def test_stream_timeout_ends_run_and_next_run_resumes(platforms, tmp_path):
    platforms.publish_posts(generate_texts(9), TEN_MINUTES)
    platforms.injected_errors = ["hang"]
    with pytest.raises(MoodvaneError, match="sent no event"):
        collect_posts(tmp_path, platforms.build_settings("bluesky", patience=1))
    platforms.injected_errors = []
    collect_posts(tmp_path, platforms.build_settings("bluesky"))
    assert read_stored_ids(tmp_path) == get_ids(platforms.posts, "bluesky")


def test_pagination_continues_after_empty_page(platforms, tmp_path):
    platforms.publish_posts(generate_texts(120), TEN_MINUTES)
    platforms.injected_errors = ["empty", None, "empty"]
    assert collect_posts(tmp_path, platforms.build_settings("x")) == {"x": 120}


def test_x_reads_at_most_max_total(platforms, tmp_path):
    platforms.publish_posts(generate_texts(60), TEN_MINUTES)
    settings = platforms.build_settings("x", max_posts=20, x={"max_total": 35})
    assert [collect_posts(tmp_path, settings)["x"] for _ in range(3)] == [20, 15, 0]
    assert platforms.billed_count == 35


def test_x_posts_older_than_seven_days_require_archive(platforms, tmp_path, capsys):
    platforms.publish_posts(generate_texts(2), timedelta(days=20))
    since = datetime.now(UTC) - timedelta(days=30)
    assert collect_posts(tmp_path, platforms.build_settings("x", since=since)) == {"x": 0}
    assert "collect.x.archive" in capsys.readouterr().err
    assert collect_posts(tmp_path, platforms.build_settings("x", since=since, x={"archive": True})) == {
        "x": 2
    }


def test_outdated_stream_cursor_logs_gap(platforms, tmp_path, capsys):
    collect_posts(tmp_path, platforms.build_settings("bluesky", since=datetime.now(UTC) - timedelta(days=3)))
    assert "has a gap" in capsys.readouterr().err


def test_malformed_record_does_not_block_stream(platforms, tmp_path):
    posts = platforms.publish_posts(generate_texts(5), TEN_MINUTES)
    for post, overrides in zip(
        posts, [{"langs": 5}, {"langs": [{}]}, {"createdAt": "soon"}, {"text": 5}], strict=False
    ):
        post.record_overrides = overrides
    collect_posts(tmp_path, platforms.build_settings("bluesky"))
    assert read_stored_ids(tmp_path) == get_ids([*posts[:3], posts[4]], "bluesky")
    assert read_collected(tmp_path)["created_at"].null_count() == 0


@pytest.mark.parametrize("field_noun", ["post", "tweet"])
def test_edited_post_replaces_previous_version(platforms, field_noun, tmp_path):
    platforms.field_noun = field_noun
    first, other = platforms.publish_posts(["#btc to the mon", "#btc is flat"], TEN_MINUTES)
    collect_posts(tmp_path, platforms.build_settings("x"))
    edited = platforms.publish_posts(["#btc to the moon"], edit_of=first)
    collect_posts(tmp_path, platforms.build_settings("x"))
    assert read_stored_ids(tmp_path) == get_ids([other, *edited], "x")


def test_inaccessible_timeline_raises_error(platforms, tmp_path, monkeypatch):
    platforms.publish_posts(generate_texts(1), TEN_MINUTES)
    platforms.hashtag_feeds = "authenticated"
    assert collect_posts(tmp_path, platforms.build_settings("mastodon")) == {"mastodon": 1}
    monkeypatch.delenv("MASTODON_ACCESS_TOKEN")
    with pytest.raises(MoodvaneError, match=r"hashtag timelines of .* are not accessible"):
        collect_posts(tmp_path, platforms.build_settings("mastodon"))


@pytest.mark.parametrize("field_noun", ["post", "tweet"])
def test_long_post_is_complete_under_either_field_name(platforms, field_noun, tmp_path):
    (post,) = platforms.publish_posts(["#btc " + "long " * 70 + "end"], TEN_MINUTES)
    platforms.field_noun = field_noun
    collect_posts(tmp_path, platforms.build_settings("x"))
    assert read_collected(tmp_path)["text"].to_list() == [post.text]


def test_unknown_hashtag_does_not_stop_other_hashtags(platforms, tmp_path, capsys):
    platforms.publish_posts(generate_texts(2), TEN_MINUTES)
    platforms.injected_errors = [404]
    assert collect_posts(tmp_path, platforms.build_settings("mastodon", terms=["#bitci", "#btc"])) == {
        "mastodon": 2
    }
    assert "#bitci was not found" in capsys.readouterr().err


def test_scrape_reads_collected_posts(platforms, tmp_path):
    posts = platforms.publish_posts(["#btc NA", "#btc yükseliş 🚀"], TEN_MINUTES)
    collect_posts(tmp_path / "collected", platforms.build_settings("x", "bluesky", "mastodon"))
    scraped_posts = read_data(tmp_path, ScrapeSettings(columns={"text": None})).posts
    assert set(scraped_posts.select("id", "text", "source").rows()) == {
        (post_id, post.text, source) for post in posts for source, post_id in post.ids.items()
    }
    assert set(scraped_posts["author"]) == set(read_collected(tmp_path / "collected")["author"])


def test_hashtags_are_fetched_round_robin(platforms, tmp_path):
    platforms.publish_posts(generate_texts(30), TEN_MINUTES)
    platforms.publish_posts(generate_texts(3, "#düşüş"), TEN_MINUTES * 2)
    collect_posts(tmp_path, platforms.build_settings("mastodon", terms=["#btc", "#Düşüş"], max_posts=10))
    assert read_collected(tmp_path)["text"].str.contains("#düşüş").to_list().count(True) == 3
    assert len(read_stored_ids(tmp_path)) == 10


def test_stream_delete_events_remove_posts(platforms, tmp_path):
    old, kept = platforms.publish_posts(generate_texts(2), TEN_MINUTES)
    collect_posts(tmp_path, platforms.build_settings("bluesky"))
    (short_lived,) = platforms.publish_posts(["#btc oops"])
    old.deleted_at = datetime.now(UTC)
    short_lived.deleted_at = old.deleted_at + timedelta(microseconds=2)
    assert collect_posts(tmp_path, platforms.build_settings("bluesky")) == {"bluesky": 0}
    assert read_collected(tmp_path)["id"].to_list() == get_ids([kept], "bluesky")


def test_lost_cursor_does_not_duplicate_posts(platforms, source, tmp_path):
    platforms.publish_posts(generate_texts(5), TEN_MINUTES)
    collect_posts(tmp_path, platforms.build_settings(source))
    (tmp_path / ".state.json").unlink()
    assert collect_posts(tmp_path, platforms.build_settings(source)) == {source: 0}
    assert read_stored_ids(tmp_path) == get_ids(platforms.posts, source)


@pytest.mark.slow
def test_killed_command_resumes(platforms, source, in_tmp):
    platforms.publish_posts(generate_texts(110), TEN_MINUTES)
    platforms.injected_errors = ["hang"] if source == "bluesky" else [None, "hang"]
    (in_tmp / "params.yaml").write_text(json.dumps({"collect": platforms.build_params(source)}))
    with subprocess.Popen([sys.executable, "-m", "moodvane", "collect"]) as process:
        try:
            assert platforms.is_hanging.wait(120)
        finally:
            process.kill()
    result = CliRunner().invoke(main, ["collect"])
    assert result.exit_code == 0, result.output
    assert read_stored_ids(in_tmp / "data/collected") == get_ids(platforms.posts, source)
    assert not any(TOKEN.encode() in file.read_bytes() for file in in_tmp.rglob("*") if file.is_file())


def test_concurrent_run_is_rejected(platforms, tmp_path):
    with lock_collection(tmp_path), pytest.raises(MoodvaneError, match="Another"):
        collect_posts(tmp_path, platforms.build_settings("x"))


def test_cli_options_override_settings(platforms, in_tmp):
    platforms.publish_posts(generate_texts(12, "#eth"), TEN_MINUTES)
    (in_tmp / "params.yaml").write_text(json.dumps({"collect": platforms.build_params()}))
    assert "No source is selected" in CliRunner().invoke(main, ["collect"]).output
    result = CliRunner().invoke(main, ["collect", "x", "--term", "crypto-paper", "--max-posts", "11"])
    assert result.exit_code == 0, result.output
    assert len(read_stored_ids(in_tmp / "data/collected")) == 11
    assert platforms.requests[0][1]["query"].count("#") == 14


def test_search_query_quotes_operators(platforms):
    settings = platforms.build_settings(terms=["#btc", "$ETH", "buy OR sell", "from:x"], language="tr")
    assert build_search_query(settings) == '(#btc OR $ETH OR "buy OR sell" OR "from:x") -is:retweet lang:tr'


@pytest.mark.parametrize(
    ("term", "text", "expected"),
    [
        ("bitcoin", "BİTCOİN'in günü", True),
        ("bitcoin", "#Bitcoin", True),
        ("altın", "ALTIN uçtu", True),
        ("$btc", "long $BTC.", True),
        ("bull run", "a bull\nrun", True),
        ("#btc", "#btcusd", False),
        ("#btc", "btc", False),
        ("eth", "method", False),
    ],
)
def test_terms_match_whole_words_case_insensitively(term, text, expected):
    assert bool(compile_term_pattern([term]).search(text)) is expected


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"terms": [None]}, "hashtags in quotes"),
        ({"terms": "#btc #eth"}, "separate list item"),
        ({"terms": ["bitcoin, ether"]}, "separate list item"),
        ({"terms": ['a" OR "b']}, "no quotation mark"),
        ({"mastodon": {"address": "mastodon.example"}}, "starting with https://"),
        ({"sources": ["x"]}, "`terms` must not be empty"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "before `until`"),
        ({"sources": ["mastodon"], "terms": ["btc"]}, "`mastodon.address` must be set"),
        ({"x": {"archive": True}}, "require `since`"),
        ({"x": {"token": "secret"}}, "no such setting"),
    ],
)
def test_invalid_settings_are_rejected(section, message):
    with pytest.raises(MoodvaneError, match=message):
        parse_settings({"collect": section})
