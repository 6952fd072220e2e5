"""Closing of idle HTTP connections. This is the only use of the hooks of Uvicorn's protocol class.

Uvicorn has no timeout before the end of a request's headers, and its `limit_concurrency` counts idle
connections and rejects probes too.
"""

import asyncio
from typing import ClassVar, override

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from moodvane.serving.limits import MAX_CONCURRENT_REQUESTS

MAX_CONNECTIONS = 2 * MAX_CONCURRENT_REQUESTS
_HEADER_TIMEOUT_SECONDS = 10


class IdleTimeoutProtocol(HttpToolsProtocol):
    """Closes a connection that sends no complete headers in time, and the longest idle one at the limit."""

    _idle_timers: ClassVar[dict[IdleTimeoutProtocol, asyncio.TimerHandle]] = {}

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer(_HEADER_TIMEOUT_SECONDS)
        if len(self.connections) > MAX_CONNECTIONS:
            next(iter(self._idle_timers))._abort_connection()

    @override
    def on_headers_complete(self) -> None:
        self._stop_timer()
        super().on_headers_complete()

    @override
    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and self in self.connections:  # No pipelined request follows.
            self._start_timer(self.timeout_keep_alive + _HEADER_TIMEOUT_SECONDS)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _start_timer(self, timeout_seconds: float) -> None:
        self._stop_timer()
        self._idle_timers[self] = self.loop.call_later(timeout_seconds, self._abort_connection)

    def _stop_timer(self) -> None:
        if timer := self._idle_timers.pop(self, None):
            timer.cancel()

    def _abort_connection(self) -> None:
        self._stop_timer()
        self.transport.abort()
