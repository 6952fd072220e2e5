"""The client for a Mastodon server's hashtag timelines, on Mastodon.py."""

import logging
import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import mastodon
import orjson
import polars as pl

from moodvane.collection.pagination import Record, paginate_timeline
from moodvane.collection.query import filter_posts, get_cursor_name, get_start_time
from moodvane.collection.retry import RateLimitError, TransientError, call_with_retries
from moodvane.collection.store import CollectionWriter
from moodvane.errors import InfrastructureError, SettingsError
from moodvane.posts.readers.platform_records import build_posts_frame, parse_mastodon_post
from moodvane.settings.collect import CollectSettings

logger = logging.getLogger(__name__)

TOKEN_VARIABLE = "MASTODON_ACCESS_TOKEN"
_MAX_PAGE_SIZE = 40
_LOOKUP_BATCH_SIZE = 20


def fetch_posts(writer: CollectionWriter, settings: CollectSettings) -> None:
    """Fetch the hashtag timeline of each term, round-robin so that no hashtag exhausts `max_posts`."""
    client, server = _create_client(settings), settings.mastodon.address
    # A disabled timeline returns empty pages, which cannot be told from a hashtag without posts.
    if not client.timeline_is_available("hashtag", with_auth=bool(client.access_token)):
        raise InfrastructureError(
            f"The hashtag timelines of {server} are not accessible. "
            f"Set {TOKEN_VARIABLE} to a token for that server, or change collect.mastodon.address."
        )
    hashtags = list(dict.fromkeys(re.sub(r"\W", "", term.lower()) for term in settings.terms))
    page_size = min(_MAX_PAGE_SIZE, math.ceil(settings.max_posts / len(hashtags)))
    start_id = _convert_time_to_id(get_start_time(settings, timedelta(days=7)))
    end_id = _convert_time_to_id(settings.until) if settings.until else None

    def fetch_page(hashtag: str, lower_id: str, upper_id: str | None) -> list[Any]:
        try:
            return client.timeline_hashtag(hashtag, since_id=lower_id, max_id=upper_id, limit=page_size)
        except mastodon.MastodonNotFoundError:
            logger.warning(f"Hashtag #{hashtag} was not found on {server}.")
            return []

    def fetch_pages(hashtag: str, lower_id: str, upper_id: str | None) -> Iterator[list[Record]]:
        upper_id = upper_id or end_id
        while statuses := _call_api(client, partial(fetch_page, hashtag, lower_id, upper_id), settings):
            yield statuses
            upper_id = statuses[-1]["id"]

    def save_statuses(statuses: list[Record]) -> None:
        links = {status["uri"]: f"{_get_link_prefix(settings)}{status['id']}" for status in statuses}
        posts = build_posts_frame(
            parse_mastodon_post(status) for status in statuses if not status.get("reblog")
        )
        writer.add_posts(filter_posts(posts, settings).with_columns(link=pl.col("id").replace(links)))

    timelines = deque(
        paginate_timeline(
            writer,
            get_cursor_name(settings, server, hashtag),
            start_id,
            partial(fetch_pages, hashtag),
            save_statuses,
        )
        for hashtag in hashtags
    )
    while writer.remaining_count and timelines:
        if next(timelines[0], False):
            timelines.rotate(-1)
        else:
            timelines.popleft()


def find_deleted_ids(posts: pl.DataFrame, settings: CollectSettings) -> Iterator[str]:
    """Yield the ids that the server no longer returns. Status ids are valid only on their own server."""
    if not settings.mastodon.address:
        raise SettingsError("collect.mastodon.address is not set. Set it to the posts' source server.")
    client, link_prefix = _create_client(settings), _get_link_prefix(settings)
    server_posts = posts.filter(pl.col("link").str.starts_with(link_prefix))
    if skipped_count := posts.height - server_posts.height:
        logger.warning(
            f"Not checked: {skipped_count:,} posts from a server other than "
            f"collect.mastodon.address ({settings.mastodon.address})."
        )
    for batch in server_posts.iter_slices(_LOOKUP_BATCH_SIZE):
        status_ids = batch["link"].str.strip_prefix(link_prefix).to_list()
        statuses = _call_api(client, partial(client.statuses, status_ids), settings)
        yield from set(batch["id"]) - {status["uri"] for status in statuses}


def _get_link_prefix(settings: CollectSettings) -> str:
    return f"{settings.mastodon.address}/api/v1/statuses/"


def _create_client(settings: CollectSettings) -> mastodon.Mastodon:
    if not re.fullmatch(r"[!-~]*", token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise SettingsError(f"{TOKEN_VARIABLE} must be an access token: printable ASCII without whitespace.")
    return mastodon.Mastodon(
        api_base_url=settings.mastodon.address,
        access_token=token or None,
        ratelimit_method="throw",
        request_timeout=settings.patience,
    )


def _call_api(
    client: mastodon.Mastodon, request: Callable[[], Any], settings: CollectSettings
) -> list[Record]:
    """Call `request` with retries, and convert its statuses to plain JSON values."""
    server = str(settings.mastodon.address)

    def send_request() -> list[Record]:
        try:
            return orjson.loads(orjson.dumps(list(request()), default=str))
        except mastodon.MastodonRatelimitError:
            raise RateLimitError(server, client.ratelimit_reset) from None
        except (mastodon.MastodonNetworkError, mastodon.MastodonServerError) as error:
            raise TransientError(f"The request to {server} failed ({type(error).__name__}).") from None
        except mastodon.MastodonAPIError as error:
            # A server that requires authentication returns 422.
            is_unauthorized = {401, 422} & set(error.args)
            hint = f" Set {TOKEN_VARIABLE} to a valid token for that server." if is_unauthorized else ""
            detail = " ".join(str(argument) for argument in error.args if argument)[:300]
            raise InfrastructureError(f"{server}: {detail}.{hint}") from None

    return call_with_retries(send_request, settings.patience)


def _convert_time_to_id(timestamp: datetime) -> str:
    """Return the lowest Snowflake id at `timestamp`. An id's high bits are Unix milliseconds."""
    return str(int(timestamp.timestamp() * 1000) << 16)
