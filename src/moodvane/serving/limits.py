"""Admission control, shared by HTTP and gRPC. It runs in the event loop, so it needs no locks."""

import asyncio
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus

from moodvane.serving.errors import RequestError, create_overload_error

MAX_CONCURRENT_REQUESTS = 2048
_CHARACTERS_PER_LOAD_UNIT = 300
_UPLOAD_TIMEOUT_SECONDS = 60
_MAX_BUFFERED_BYTES = 32 * 2**20
_SMALL_REQUEST_BYTES = 2**14


def estimate_load(character_count: int) -> int:
    """Return the scoring cost of a text of `character_count` characters, in ordinary posts."""
    return 1 + character_count // _CHARACTERS_PER_LOAD_UNIT


class LoadLimiter:
    """Bounds the pending load, without letting large requests lock out small ones.

    A request is rejected if the pending requests of its order of magnitude or less total `max_load`.
    """

    def __init__(self, max_load: int) -> None:
        self._max_load = max_load
        self._load_by_digit_count: Counter[int] = Counter()

    def check_capacity(self, load: int = 1) -> None:
        """Raise a 429 `RequestError` if a request of `load` would be rejected."""
        pending_load = sum(self._load_by_digit_count[count] for count in range(1, len(str(load)) + 1))
        if pending_load >= self._max_load:
            raise create_overload_error()

    @contextmanager
    def reserve_load(self, load: int) -> Iterator[None]:
        """Count `load` as pending during the block, or raise a 429 `RequestError`."""
        self.check_capacity(load)
        self._load_by_digit_count[len(str(load))] += load
        try:
            yield
        finally:
            self._load_by_digit_count[len(str(load))] -= load


class BufferLimiter:
    """Bounds the total size of the request bodies in memory. Small bodies are bounded by their count."""

    def __init__(self, max_request_bytes: int) -> None:
        self._max_bytes = _MAX_BUFFERED_BYTES + max_request_bytes
        self._buffered_bytes = 0

    @contextmanager
    def allocate_body(self) -> Iterator[bytearray]:
        """Yield an empty body for `append_chunk`, and release its bytes after the block."""
        body = bytearray()
        try:
            yield body
        except BaseException as error:
            # A traceback in a reference cycle would keep the parsed request until a garbage collection.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            self._buffered_bytes -= len(body)
            body.clear()

    def append_chunk(self, body: bytearray, chunk: bytes) -> None:
        """Append `chunk` to `body`, and raise a 429 `RequestError` if the total exceeds the limit."""
        body += chunk
        self._buffered_bytes += len(chunk)
        if self._buffered_bytes > self._max_bytes and len(body) > _SMALL_REQUEST_BYTES:
            raise create_overload_error()


@asynccontextmanager
async def limit_upload_time(timeout_seconds: float = _UPLOAD_TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """Raise a 408 `RequestError` if the block takes longer than `timeout_seconds`."""
    try:
        async with asyncio.timeout(timeout_seconds):
            yield
    except TimeoutError:
        message = f"The request body was not received within {timeout_seconds} seconds."
        raise RequestError(message, HTTPStatus.REQUEST_TIMEOUT) from None
