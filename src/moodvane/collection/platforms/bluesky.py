"""The Bluesky client, on atproto. Jetstream carries every post, so terms are matched locally."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import httpx
import polars as pl
from atproto_client.client.raw import ClientRaw
from atproto_client.exceptions import NetworkError, RequestErrorBase

from moodvane.collection.pagination import Record
from moodvane.collection.platforms.jetstream import stream_post_events
from moodvane.collection.query import filter_posts, get_cursor_name, get_start_time
from moodvane.collection.retry import RateLimitError, TransientError, call_with_retries
from moodvane.collection.store import CollectionWriter
from moodvane.errors import InfrastructureError
from moodvane.posts.readers.platform_records import build_posts_frame, parse_bluesky_post
from moodvane.settings.collect import CollectSettings

_FLUSH_INTERVAL_SECONDS = 2
_LOOKUP_BATCH_SIZE = 25
_HOST_ERROR_STATUSES = ("desynchronized", "throttled")
"""The account statuses that describe a host's problem, and do not withdraw the account's posts."""


def fetch_posts(writer: CollectionWriter, settings: CollectSettings) -> None:
    """Replay the stream from the cursor to `settings.until` or the start of this run."""
    end_time = min(filter(None, (settings.until, datetime.now(UTC))))
    call_with_retries(partial(_replay_stream, writer, settings, end_time), settings.patience)


def compile_term_pattern(terms: list[str]) -> re.Pattern[str]:
    """Compile a case-insensitive whole-word pattern. `re.IGNORECASE` also equates Turkish İ, I, ı and i."""
    alternatives = (r"\s+".join(map(re.escape, term.split())) for term in terms)
    return re.compile(rf"(?<!\w)(?:{'|'.join(alternatives)})(?!\w)", re.IGNORECASE)


def find_deleted_ids(posts: pl.DataFrame, settings: CollectSettings) -> Iterator[str]:
    """Yield the ids that the AppView no longer returns, including deletions that no run saw in the stream."""
    client = ClientRaw(base_url=f"{settings.bluesky.address}/xrpc")
    # The AppView may not have indexed the most recent posts yet.
    is_recent = (pl.col("created_at") > datetime.now(UTC) - timedelta(hours=1)).fill_null(False)
    for batch in posts.filter(~is_recent).iter_slices(_LOOKUP_BATCH_SIZE):
        request = partial(_fetch_existing_uris, client, batch["id"].to_list(), settings)
        yield from set(batch["id"]) - call_with_retries(request, settings.patience)


def _replay_stream(writer: CollectionWriter, settings: CollectSettings, end_time: datetime) -> None:
    cursor_name = get_cursor_name(settings, "bluesky", sorted(settings.terms))
    term_pattern = compile_term_pattern(settings.terms)
    cursor = writer.state.cursors.get(cursor_name)
    cursor_time = datetime.fromisoformat(cursor) if cursor else get_start_time(settings, timedelta(hours=1))
    buffer: dict[str, Record] = {}
    inactive_dids = set[str]()

    def flush_buffer() -> None:
        if inactive_dids:
            writer.mark_deleted(uri for uri in writer.known_ids if _get_did(uri) in inactive_dids)
            inactive_dids.clear()
        writer.add_posts(filter_posts(build_posts_frame(map(parse_bluesky_post, buffer.values())), settings))
        buffer.clear()
        writer.save_cursor(cursor_name, cursor_time.isoformat())

    if cursor_time >= end_time:
        return
    last_flush_time = time.monotonic()
    try:
        with closing(stream_post_events(settings, cursor_time)) as events:
            for event in events:
                if (event_time := datetime.fromisoformat(event.witnessed_at or event.time)) >= end_time:
                    cursor_time = end_time
                    return
                if event.py_type.endswith("#account"):
                    if not event.account.active and event.account.status not in _HOST_ERROR_STATUSES:
                        inactive_dids.add(event.did)
                        buffer = {uri: post for uri, post in buffer.items() if _get_did(uri) != event.did}
                elif event.operation == "delete":
                    buffer.pop(uri := _build_uri(event), None)
                    writer.mark_deleted([uri])
                elif event.operation == "create" and _matches_terms(event.record, term_pattern):
                    buffer[_build_uri(event)] = _build_record(event)
                cursor_time = event_time
                is_flush_due = time.monotonic() - last_flush_time > _FLUSH_INTERVAL_SECONDS
                if len(buffer) >= writer.remaining_count or is_flush_due:
                    flush_buffer()
                    last_flush_time = time.monotonic()
                    if not writer.remaining_count:
                        return
    finally:
        flush_buffer()


def _build_uri(event: Any) -> str:
    return f"at://{event.did}/{event.collection}/{event.rkey}"


def _get_did(uri: str) -> str:
    return uri.removeprefix("at://").partition("/")[0]


def _matches_terms(record: Any, term_pattern: re.Pattern[str]) -> bool:
    """Search the record's text. Records are not validated by the network, so `text` may have any type."""
    text = getattr(record, "text", None)
    return isinstance(text, str) and term_pattern.search(text) is not None


def _build_record(event: Any) -> Record:
    """Build a post record with the stream's timestamp, because the author's app controls `createdAt`."""
    codes = getattr(event.record, "langs", None)
    languages = [code for code in codes if isinstance(code, str)] if isinstance(codes, list) else []
    return {
        "uri": _build_uri(event),
        "record": {"text": event.record.text, "createdAt": event.time, "langs": languages},
    }


def _fetch_existing_uris(client: ClientRaw, uris: list[str], settings: CollectSettings) -> set[str]:
    server = settings.bluesky.address
    try:
        return {post.uri for post in client.app.bsky.feed.get_posts({"uris": uris}).posts}
    except (NetworkError, httpx.TransportError) as error:
        raise TransientError(f"The request to {server} failed ({type(error).__name__}).") from None
    except RequestErrorBase as error:
        status = error.response.status_code if error.response else 0
        if status == 429:
            raise RateLimitError(server, float(error.response.headers.get("ratelimit-reset", 0))) from None
        error_type = TransientError if status >= 500 else InfrastructureError
        raise error_type(f"{server} returned HTTP {status}.") from None
