"""The X API v2 client, on xdk."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import polars as pl
import requests
import xdk
from pydantic import ValidationError

from moodvane.collection.pagination import Record, paginate_timeline
from moodvane.collection.platforms.xdk_adapter import create_xdk_client
from moodvane.collection.query import get_cursor_name, get_start_time
from moodvane.collection.retry import RateLimitError, TransientError, call_with_retries
from moodvane.collection.store import CollectionWriter
from moodvane.errors import InfrastructureError, SettingsError
from moodvane.posts.readers.platform_records import build_posts_frame, parse_x_post
from moodvane.settings.collect import CollectSettings

logger = logging.getLogger(__name__)

TOKEN_VARIABLE = "X_BEARER_TOKEN"
_RECENT_SEARCH_WINDOW = timedelta(days=7) - timedelta(hours=1)  # The margin covers delays between pages.
_SNOWFLAKE_EPOCH_MS = 1288834974657
_MIN_PAGE_SIZE = 10
_LOOKUP_BATCH_SIZE = 100
_DELETED_ERROR_TYPES = ("resource-not-found", "not-authorized-for-resource", "resource-unavailable")


def fetch_posts(writer: CollectionWriter, settings: CollectSettings) -> None:
    """Search for the terms, newest first, within the quota `x.max_total`."""
    client, state, use_archive = _create_client(settings), writer.state, settings.x.archive
    search = client.posts.search_all if use_archive else client.posts.search_recent
    query, max_page_size = build_search_query(settings), 500 if use_archive else 100
    # The API bounds a search by id or by time, never both, so times are converted to ids.
    start_id = _convert_time_to_id(get_start_time(settings, _RECENT_SEARCH_WINDOW))
    until = settings.until
    end_id = _convert_time_to_id(until) if until and until < datetime.now(UTC) else None

    def get_remaining_quota() -> int:
        return settings.x.max_total - state.x_read_count

    def fetch_pages(lower_id: str, upper_id: str | None) -> Iterator[list[Record]]:
        upper_id, next_token = upper_id or end_id, None
        if not use_archive:
            lower_id = _clamp_to_recent_window(lower_id)
        while upper_id is None or int(lower_id) < int(upper_id):
            time.sleep(1 if use_archive else 0)  # Full-archive search allows one request per second.
            required_count = min(writer.remaining_count, get_remaining_quota())
            parameters = {
                "since_id": lower_id,
                "until_id": upper_id,
                "max_results": min(max(_MIN_PAGE_SIZE, required_count), max_page_size),
                "pagination_token": next_token,
            }
            page = _call_api(partial(_fetch_page, search, query, parameters), settings)
            state.x_read_count += len(page.get("data", []))
            yield page.get("data", [])
            if not (next_token := page.get("meta", {}).get("next_token")):
                return

    def save_records(records: list[Record]) -> None:
        writer.add_posts(build_posts_frame(map(parse_x_post, records)))
        writer.mark_deleted(post_id for record in records for post_id in _get_superseded_ids(record))

    cursor_name = get_cursor_name(settings, "x", use_archive, sorted(settings.terms))
    timeline = paginate_timeline(writer, cursor_name, start_id, fetch_pages, save_records)
    while writer.remaining_count and get_remaining_quota() >= _MIN_PAGE_SIZE and next(timeline, False):
        pass
    if get_remaining_quota() < _MIN_PAGE_SIZE:
        logger.warning(
            f"X: {state.x_read_count:,} posts have been read in total. "
            f"To read more, increase collect.x.max_total ({settings.x.max_total:,})."
        )


def find_deleted_ids(posts: pl.DataFrame, settings: CollectSettings) -> Iterator[str]:
    """Yield the ids of deleted, protected and suspended posts. Other lookup errors do not count."""
    client = _create_client(settings)
    for batch in posts.iter_slices(_LOOKUP_BATCH_SIZE):
        response = _call_api(partial(client.posts.get_by_ids, batch["id"].to_list()), settings)
        for error in response.get("errors", []):
            if error["type"].endswith(_DELETED_ERROR_TYPES):
                yield error.get("resource_id") or error.get("value")


def build_search_query(settings: CollectSettings) -> str:
    """Build the query string. Keywords and phrases are quoted, so that they cannot act as operators."""
    terms = (term if re.fullmatch(r"[#$@]\w+", term) else f'"{term}"' for term in settings.terms)
    language = f" lang:{settings.language}" if settings.language else ""
    return f"({' OR '.join(terms)}) -is:retweet{language}"


def _clamp_to_recent_window(lower_id: str) -> str:
    """Raise `lower_id` to the oldest id that recent search accepts."""
    window_start = datetime.now(UTC) - _RECENT_SEARCH_WINDOW
    if _convert_id_to_time(lower_id) < window_start - timedelta(minutes=1):
        logger.warning(f"X: posts before {window_start:%Y-%m-%d} require collect.x.archive, and are skipped.")
    return max(lower_id, _convert_time_to_id(window_start), key=int)


def _get_superseded_ids(record: Record) -> list[str]:
    """Return the ids of a post's earlier edits. The history is oldest first, under either of two keys."""
    return (record.get("edit_history_post_ids") or record.get("edit_history_tweet_ids") or [])[:-1]


def _fetch_page(search: Callable[..., Iterator[Any]], query: str, parameters: dict[str, Any]) -> Any:
    """Fetch a single page, because xdk's paginator cannot resume after an error."""
    fields = ["created_at", "lang", "note_post"]
    pages = search(query, sort_order="recency", post_fields=fields, expansions=["author_id"], **parameters)
    return next(pages)


def _create_client(settings: CollectSettings) -> xdk.Client:
    if not re.fullmatch(r"[!-~]+", token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise SettingsError(
            f"{TOKEN_VARIABLE} must be set to your X app's bearer token: printable ASCII without whitespace."
        )
    return create_xdk_client(settings.x.address, token, timeout_seconds=settings.patience)


def _call_api(request: Callable[[], Any], settings: CollectSettings) -> Record:
    """Call `request` with retries, and convert its response to a dictionary."""
    server = settings.x.address

    def send_request() -> Record:
        try:
            return request().model_dump(exclude_none=True)
        except requests.HTTPError as error:
            raise _convert_http_error(error.response) from None
        except requests.RequestException as error:
            raise TransientError(f"The request to {server} failed ({type(error).__name__}).") from None
        except ValidationError:
            raise InfrastructureError(f"The response of {server} does not match X API v2's schema.") from None

    return call_with_retries(send_request, settings.patience)


def _convert_http_error(response: Any) -> InfrastructureError:
    status = response.status_code
    if status == 429 and "usage-capped" not in response.text:
        return RateLimitError("X", float(response.headers.get("x-rate-limit-reset", 0)))
    if status == 401:
        return InfrastructureError(f"X rejected the token in {TOKEN_VARIABLE} (HTTP 401).")
    error_type = TransientError if status >= 500 else InfrastructureError
    return error_type(f"X returned HTTP {status}: {response.text[:500]}")


def _convert_time_to_id(timestamp: datetime) -> str:
    """Return the lowest Snowflake id at `timestamp`. An id's high bits are milliseconds since the epoch."""
    return str(max(int(timestamp.timestamp() * 1000) - _SNOWFLAKE_EPOCH_MS, 1) << 22)


def _convert_id_to_time(post_id: str) -> datetime:
    return datetime.fromtimestamp(((int(post_id) >> 22) + _SNOWFLAKE_EPOCH_MS) / 1000, UTC)
