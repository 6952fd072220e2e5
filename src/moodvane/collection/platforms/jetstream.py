"""An iterator over Jetstream that raises an error where the client would reconnect indefinitely."""

import logging
import queue
import threading
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from typing import Any

from atproto_jetstream import JetstreamClient
from atproto_jetstream.exceptions import JetstreamError

from moodvane.collection.retry import RateLimitError, TransientError
from moodvane.errors import InfrastructureError
from moodvane.settings.collect import CollectSettings

logger = logging.getLogger(__name__)


def stream_post_events(settings: CollectSettings, since: datetime) -> Generator[Any]:
    """Yield the commit events of posts, and all account events, from `since` on.

    The cursor is a timestamp, which is valid on any server, unlike a sequence number.
    """
    server, cursor = settings.bluesky.stream, round(since.timestamp() * 1e6)
    client = JetstreamClient(
        {"collections": ["app.bsky.feed.post"], "kinds": ["commit", "account"], "cursor": cursor},
        f"{server}/xrpc",
    )
    events: queue.Queue[Any] = queue.Queue(maxsize=1000)

    def receive_events() -> None:
        try:
            client.start(events.put)
            events.put(TransientError(f"{server} closed the stream."))
        except JetstreamError as error:
            events.put(_convert_error(error, server))

    threading.Thread(target=receive_events, daemon=True).start()
    try:
        while True:
            event = events.get(timeout=settings.patience)
            if isinstance(event, InfrastructureError):
                raise event
            if event.py_type.endswith(("#commit", "#account")):
                yield event
            elif event.py_type.endswith("#info") and event.name == "OutdatedCursor":
                logger.warning(
                    f"Bluesky: {since:%Y-%m-%d %H:%M} is before the stream's retention window, "
                    "so the collection has a gap."
                )
    except queue.Empty:
        raise InfrastructureError(
            f"Timed out: {server} sent no event for {settings.patience:g} s (collect.patience)."
        ) from None
    finally:
        client.stop()
        with suppress(queue.Empty):  # Unblock the receiver thread if the queue is full.
            while True:
                events.get_nowait()


def _convert_error(error: JetstreamError, server: str) -> InfrastructureError:
    response = getattr(error.__cause__, "response", None)
    if response is None:
        return TransientError(f"The connection to {server} failed: {error}")
    if response.status_code == 429:
        return RateLimitError(server, float(response.headers.get("ratelimit-reset", 0)))
    return InfrastructureError(
        f"{server} returned HTTP {response.status_code}. "
        "collect.bluesky.stream must be a public Jetstream server of version 2."
    )
