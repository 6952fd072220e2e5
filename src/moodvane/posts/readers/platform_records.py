"""Parsers for platform API and export records, shared by the file readers and live collection.

A parsed post is a dict of schema fields, with its date still in the platform's format.
"""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from moodvane.posts.readers.date_parser import parse_dates
from moodvane.posts.schema import POST_SCHEMA, conform_to_schema, hash_author

Record = Mapping[str, Any]
Post = dict[str, str | None]

PLATFORM_FIELDS = frozenset({"id", "text", "created_at", "author", "language", "source"})
DELETED_MARKERS = ("[deleted]", "[removed]")
"""Reddit's placeholders for a deleted text or author."""
RETWEET_PREFIX_PATTERN = r"^(RT @\w+: )"
_X_TEXT_KEYS = ("full_text", "fullText", "rawContent", "content", "text")
_X_KEYS = {"id_str", "edit_history_tweet_ids", "note_tweet", "note_post", "__twarc", "retweetCount"}
_TELEGRAM_KEYS = {"date_unixtime", "from_id", "actor"}
_X_STREAM_NOTICES = {"delete", "limit", "scrub_geo", "status_withheld", "disconnect", "warning"}


def parse_x_post(tweet: Record) -> Post:
    """Parse a post from the X API (v2 or v1.1), the X archive or a scraper. A retweet gets its full text."""
    text, user = _get_x_text(tweet), tweet.get("user")
    if (prefix := re.match(RETWEET_PREFIX_PATTERN, text)) and (original := _get_retweeted_text(tweet)):
        text = prefix[1] + original
    user_id = _get_first_value(user, "id_str", "id", "username") if isinstance(user, Mapping) else None
    return _build_post(
        "x",
        id=_get_first_value(tweet, "id_str", "id"),
        text=html.unescape(text),
        created_at=_get_first_value(tweet, "created_at", "date"),
        author=tweet.get("author_id") or user_id,
        language=tweet.get("lang"),
    )


def _get_x_text(tweet: Record) -> str:
    note = tweet.get("note_tweet") or tweet.get("note_post") or {}
    full_text = note.get("text") or (tweet.get("extended_tweet") or {}).get("full_text")
    return full_text or _get_first_value(tweet, *_X_TEXT_KEYS) or ""


def _get_retweeted_text(tweet: Record) -> str:
    candidates = [
        _get_first_value(tweet, "retweeted_status", "retweetedTweet", "retweeted_tweet", "retweet"),
        *(
            reference
            for reference in tweet.get("referenced_tweets") or []
            if isinstance(reference, Mapping) and reference.get("type") == "retweeted"
        ),
    ]
    return next((_get_x_text(original) for original in candidates if isinstance(original, Mapping)), "")


def parse_bluesky_post(item: Record) -> Post:
    """Parse a Jetstream post creation event, or a post from the Bluesky API."""
    if commit := item.get("commit"):
        author, record = item["did"], commit["record"]
        uri = f"at://{author}/{commit['collection']}/{commit['rkey']}"
    else:
        record, uri = item.get("record") or item["value"], item["uri"]
        author = uri.removeprefix("at://").partition("/")[0]
    return _build_post(
        "bluesky",
        id=uri,
        text=record.get("text"),
        created_at=_get_first_value(record, "createdAt", "created_at"),
        author=author,
        language=(record.get("langs") or [None])[0],
    )


def parse_mastodon_post(status: Record) -> Post:
    """Parse a status or an archive note. The post id is its `uri`, because `id` is server-local."""
    status = status.get("reblog") or status
    account = status.get("account") or {}
    content = re.sub(r"<br\s*/?>|</p>", "\n", status["content"] or "")
    return _build_post(
        "mastodon",
        id=_get_first_value(status, "uri", "id"),
        text=html.unescape(re.sub(r"<[^<>]*>", "", content)).strip(),
        created_at=_get_first_value(status, "created_at", "published"),
        author=_get_first_value(account, "url", "acct") or status.get("attributedTo"),
        language=status.get("language"),
    )


def parse_reddit_post(item: Record) -> Post:
    """Parse a comment, or a submission with its title. Deleted content yields empty text."""
    deleted_values = (None, "", *DELETED_MARKERS)
    parts = [item[key] for key in ("title", "selftext", "body") if item.get(key) not in deleted_values]
    return _build_post(
        "reddit",
        id=item.get("id"),
        text=html.unescape("\n".join(parts)),
        created_at=item["created_utc"],
        author=None if item.get("author") in deleted_values else item["author"],
    )


def parse_stocktwits_post(message: Record) -> Post:
    """Parse a message. Its label is the author's own Bullish or Bearish tag."""
    sentiment = (message.get("entities") or {}).get("sentiment") or {}
    fields = {
        "label": sentiment.get("basic"),
        "asset": ",".join(symbol["symbol"] for symbol in message.get("symbols") or []),
    }
    return _build_post(
        "stocktwits",
        id=message.get("id"),
        text=html.unescape(message["body"] or ""),
        created_at=message.get("created_at"),
        author=_get_first_value(message["user"], "id", "username"),
        **{field: value for field, value in fields.items() if value},
    )


def parse_telegram_post(message: Record) -> Post:
    """Parse a message of a Telegram Desktop export. Its `date` is in the exporting computer's time zone."""
    text = join_fragments(message["text"]) if isinstance(message["text"], list) else message["text"]
    if not text:  # A service message, or media without a caption.
        return _build_post("telegram")
    return _build_post(
        "telegram",
        id=message.get("id"),
        text=text,
        created_at=_get_first_value(message, "date_unixtime", "date"),
        author=_get_first_value(message, "from_id", "from"),
    )


def join_fragments(fragments: list[Any]) -> str:
    """Join the strings and `{"text": …}` objects of a formatted text, or else tokens or sentences."""
    separator = "" if any(isinstance(fragment, dict) for fragment in fragments) else " "
    return separator.join(
        str((fragment.get("text") if isinstance(fragment, dict) else fragment) or "")
        for fragment in fragments
    )


def parse_platform_record(record: Record) -> Post | None:
    """Detect the platform of `record` and parse it, or return None if no platform matches."""
    keys = record.keys()
    if {"did", "kind"} <= keys:
        commit = record.get("commit") or {}
        creates_post = commit.get("collection") == "app.bsky.feed.post" and "record" in commit
        return parse_bluesky_post(record) if creates_post else _build_post("bluesky")
    if str(record.get("uri")).startswith("at://") and keys & {"record", "value"}:
        return parse_bluesky_post(record)
    if {"content", "uri", "account"} <= keys or {"content", "attributedTo"} <= keys:
        return parse_mastodon_post(record)
    if {"created_utc", "subreddit"} <= keys and keys & {"body", "title"}:
        return parse_reddit_post(record)
    if "body" in keys and keys & {"symbols", "entities"} and _has_stocktwits_types(record):
        return parse_stocktwits_post(record)
    if {"text", "date"} <= keys and record.get("type") in ("message", "service") and keys & _TELEGRAM_KEYS:
        return parse_telegram_post(record)
    if len(keys) == 1 and keys & _X_STREAM_NOTICES and isinstance(next(iter(record.values())), Mapping):
        return _build_post("x")
    is_x_post = (
        keys & _X_KEYS
        or str(record.get("author_id")).isdigit()
        or str(record.get("_type")).startswith("snscrape.modules.twitter")
    )
    has_text = any(isinstance(record.get(key), str) for key in _X_TEXT_KEYS)
    return parse_x_post(record) if is_x_post and has_text else None


def _has_stocktwits_types(record: Record) -> bool:
    entities, symbols = record.get("entities") or {}, record.get("symbols") or []
    if not isinstance(entities, Mapping):
        return False
    objects = (record.get("user"), entities.get("sentiment") or {}, *symbols)
    return all(isinstance(value, Mapping) for value in objects)


def build_posts_frame(posts: Iterable[Post]) -> pl.DataFrame:
    """Build a DataFrame in the post schema, with UTC timestamps and hashed authors."""
    rows = [post | {"author": (name := post.get("author")) and hash_author(name)} for post in posts]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(POST_SCHEMA, pl.String))
    return conform_to_schema(frame.with_columns(parse_dates(frame["created_at"])))


def _build_post(source: str, **fields: object) -> Post:
    values = {name: None if value is None else str(value) for name, value in fields.items()}
    return {"text": None, **values, "source": source}


def _get_first_value(record: Record, *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)
