"""Parsing of platform export formats, on synthetic records."""

import json

import pytest

from moodvane.posts.readers.reader import read_posts
from moodvane.settings.data import ScrapeSettings
from tests.support.reading import get_rows, read_sample, write_sample

ID, TEXT, ESCAPED, TIMESTAMP = "1790000000000000123", "up & away", "up &amp; away", "2024-01-31T14:30:00.000Z"
X_V2_POST = {
    "id": ID,
    "text": ESCAPED,
    "created_at": TIMESTAMP,
    "author_id": "12",
    "edit_history_tweet_ids": [ID],
}
X_V1_POST = {
    "id": int(ID),
    "id_str": ID,
    "full_text": ESCAPED,
    "created_at": "Wed Jan 31 14:30:00 +0000 2024",
}
X_ARCHIVE_SCRIPT = "window.YTD.tweets.part0 = " + json.dumps([{"tweet": X_V1_POST}], indent=2)
BLUESKY_URI, MASTODON_URI = (
    "at://did:plc:abc/app.bsky.feed.post/3k",
    "https://social.example/users/a/statuses/1",
)
BLUESKY_RECORD = {"$type": "app.bsky.feed.post", "text": TEXT, "createdAt": TIMESTAMP, "langs": ["en"]}
COMMIT = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": "3k", "record": BLUESKY_RECORD}
EVENT = {"did": "did:plc:abc", "time_us": 1, "kind": "commit", "commit": COMMIT}
SNSCRAPE = {"_type": "snscrape.modules.twitter.Tweet", "id": int(ID), "date": "2024-01-31T14:30:00+00:00"}
HTML = '<p>up &amp; <a href="https://social.example/tags/away"><span>away</span></a></p>'
NOTE = {
    "id": MASTODON_URI,
    "content": HTML,
    "published": TIMESTAMP,
    "attributedTo": "https://social.example/users/a",
}
STATUS = {"id": "1", "uri": MASTODON_URI, "content": HTML, "created_at": TIMESTAMP, "account": {}}
REDDIT = {"id": "k1", "subreddit": "stocks", "author": "a", "created_utc": 1706711400}

EXPORTS = {
    "x page": (
        {"data": [X_V2_POST], "includes": {"users": [{"id": "12"}]}, "meta": {"result_count": 1}},
        ID,
        "x",
    ),
    "x stream": ({"data": X_V2_POST, "matching_rules": []}, ID, "x"),
    "x long post": (X_V2_POST | {"text": "up &amp;…", "note_tweet": {"text": ESCAPED}}, ID, "x"),
    "twarc2 flattened": (X_V2_POST | {"author": {"username": "a"}, "__twarc": {}}, ID, "x"),
    "x 1.1": ({"statuses": [X_V1_POST]}, ID, "x"),
    "snscrape": (SNSCRAPE | {"rawContent": ESCAPED, "user": {"username": "a"}}, ID, "x"),
    "old snscrape": (SNSCRAPE | {"content": ESCAPED}, ID, "x"),
    "jetstream": (EVENT, BLUESKY_URI, "bluesky"),
    "bluesky feed": (
        {"feed": [{"post": {"uri": BLUESKY_URI, "record": BLUESKY_RECORD}}], "cursor": "c"},
        BLUESKY_URI,
        "bluesky",
    ),
    "mastodon": ([STATUS], MASTODON_URI, "mastodon"),
    "mastodon archive": ({"orderedItems": [{"type": "Create", "object": NOTE}]}, MASTODON_URI, "mastodon"),
    "reddit comment": (REDDIT | {"body": ESCAPED}, "k1", "reddit"),
    "reddit submission": (REDDIT | {"title": ESCAPED, "selftext": "[removed]"}, "k1", "reddit"),
    "reddit listing": ({"data": {"children": [{"data": REDDIT | {"body": TEXT}}]}}, "k1", "reddit"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_platform_export_is_parsed(tmp_path, name):
    record, post_id, source = EXPORTS[name]
    result = read_sample(tmp_path, json.dumps(record), "export.jsonl")
    assert get_rows(result, "id", "text", "created_at", "source") == [
        (post_id, TEXT, "2024-01-31 14:30", source)
    ]


@pytest.mark.parametrize("subpath", ["", "data", "data/tweets.js"])
def test_x_archive_reads_only_posts(tmp_path, subpath):
    write_sample(tmp_path, X_ARCHIVE_SCRIPT, "data/tweets.js")
    write_sample(tmp_path, "window.__THAR_CONFIG = {}", "data/manifest.js")
    write_sample(
        tmp_path, 'window.YTD.direct_messages.part0 = [{"text": "private"}]', "data/direct-messages.js"
    )
    write_sample(tmp_path, "<html>", "Your archive.html")
    assert get_rows(read_posts(tmp_path / subpath, ScrapeSettings()), "id", "text") == [(ID, TEXT)]


def test_x_archive_without_manifest_excludes_direct_messages(tmp_path):
    write_sample(tmp_path, X_ARCHIVE_SCRIPT, "tweets.js")
    write_sample(tmp_path, 'window.YTD.direct_messages.part0 = [{"text": "private"}]', "direct-messages.js")
    assert get_rows(read_posts(tmp_path, ScrapeSettings()), "text") == [(TEXT,)]


def test_empty_pages_and_non_post_events_are_not_errors(tmp_path):
    like = EVENT | {"commit": COMMIT | {"collection": "app.bsky.feed.like"}}
    lines = [{"meta": {"result_count": 0}}, like, EVENT, REDDIT | {"body": "[deleted]"}]
    result = read_sample(tmp_path, "\n".join(map(json.dumps, lines)), "export.jsonl")
    assert get_rows(result, "id") == [(BLUESKY_URI,)]
    assert result.dropped.select("line", "reason").rows() == [(2, "non-post events"), (4, "blank")]


def test_label_added_to_export_is_kept(tmp_path):
    result = read_sample(tmp_path, json.dumps(X_V2_POST | {"sentiment": "bullish"}), "export.json")
    assert get_rows(result) == [(TEXT, "positive")]
