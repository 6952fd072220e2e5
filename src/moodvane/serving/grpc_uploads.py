"""The memory bound of gRPC requests, which the library would receive for all calls at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from moodvane.serving.errors import RequestError
from moodvane.serving.limits import BufferLimiter, limit_upload_time

FLOW_CONTROL_OPTIONS = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 2**14)]
"""A fixed, small flow control window, so that a message stays with the client until a handler reads it."""

_MAX_CONCURRENT_UPLOADS = 8
_UPLOAD_TIMEOUT_SECONDS = 10


class UploadInterceptor(grpc.aio.ServerInterceptor):
    """Receives a few messages at a time, and counts each towards `buffer_limiter` until it is answered."""

    def __init__(self, buffer_limiter: BufferLimiter) -> None:
        self._buffer_limiter = buffer_limiter
        self._upload_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_UPLOADS)

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        """Wrap a unary handler in a streaming one, which is the same on the wire but reads on demand."""
        handler = await continuation(handler_call_details)

        async def handle_call(_: object, context: Any) -> Any:
            with self._buffer_limiter.allocate_body() as body:
                await self._read_message(context, body)
                return await handler.unary_unary(handler.request_deserializer(bytes(body)), context)

        return handler and grpc.stream_unary_rpc_method_handler(
            handle_call, response_serializer=handler.response_serializer
        )

    async def _read_message(self, context: Any, body: bytearray) -> None:
        async with self._upload_semaphore, limit_upload_time(_UPLOAD_TIMEOUT_SECONDS):
            message = await context.read()
        if not isinstance(message, bytes):
            raise RequestError("The call must have one request message, but has none.")
        self._buffer_limiter.append_chunk(body, message)
