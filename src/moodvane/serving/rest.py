"""The HTTP application: KServe's health, metadata and metrics endpoints, and custom inference endpoints.

KServe's inference endpoints accept bodies of unlimited size, return 500 for many malformed requests, and
spend more time on routing than a network spends on one post.
"""

import asyncio
from collections.abc import Coroutine, Mapping
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI
from kserve.constants.constants import INFERENCE_CONTENT_LENGTH_HEADER as JSON_LENGTH_HEADER
from kserve.errors import ModelNotFound, model_not_found_handler
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.rest.server import metrics_handler
from kserve.protocol.rest.v1_endpoints import register_v1_endpoints
from kserve.protocol.rest.v2_endpoints import register_v2_endpoints
from prometheus_client import Counter
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from moodvane.serving import protocol
from moodvane.serving.errors import RequestError, create_overload_error, create_size_error
from moodvane.serving.kserve_model import SentimentModel
from moodvane.serving.limits import MAX_CONCURRENT_REQUESTS, limit_upload_time

_REQUESTS = Counter("moodvane_http_requests", "Inference requests over HTTP, by status.", ["status"])


class RestApp:
    """The ASGI application. Only inference accepts POST, so clients cannot unload the model."""

    def __init__(self, model: SentimentModel, data_plane: DataPlane) -> None:
        self._model = model
        self._request_count = 0
        self._v1_path, self._v2_path = f"/v1/models/{model.name}:predict", f"/v2/models/{model.name}/infer"
        self._kserve_app = FastAPI(openapi_url=None)
        self._kserve_app.add_api_route("/", data_plane.live)
        self._kserve_app.add_api_route("/metrics", metrics_handler)
        register_v1_endpoints(self._kserve_app, data_plane, None)
        register_v2_endpoints(self._kserve_app, data_plane, None)
        for error_type in (ModelNotFound, NotImplementedError):  # The latter is raised for `versions/`.
            self._kserve_app.add_exception_handler(error_type, model_not_found_handler)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            await self._kserve_app(scope, receive, send)
            return
        try:
            response = await self._handle_inference(scope["path"], Request(scope, receive))
        except RequestError as error:
            headers = {"retry-after": "1"} if error.status == HTTPStatus.TOO_MANY_REQUESTS else None
            response = _create_json_response({"error": error.details}, error.status, headers)
        except ClientDisconnect:
            return
        except asyncio.CancelledError:  # Uvicorn cancels the requests that outlast its shutdown timeout.
            message = "The server is shutting down. Retry the request."
            response = _create_json_response({"error": message}, HTTPStatus.SERVICE_UNAVAILABLE)
        _REQUESTS.labels(response.status_code).inc()
        await response(scope, receive, send)

    async def _handle_inference(self, path: str, request: Request) -> Response:
        if path not in (self._v1_path, self._v2_path):
            raise RequestError(
                f"Unknown path {path!r}. Send POST requests to {self._v1_path} or {self._v2_path}.",
                HTTPStatus.NOT_FOUND,
            )
        self._model.load_limiter.check_capacity()
        if self._request_count >= MAX_CONCURRENT_REQUESTS:
            raise create_overload_error()
        self._request_count += 1
        try:
            with self._model.buffer_limiter.allocate_body() as body:
                await self._read_body(request, body)
                return await _run_until_disconnect(
                    request,
                    self._handle_v1_inference(body)
                    if path == self._v1_path
                    else self._handle_v2_inference(request.headers, body),
                )
        finally:
            self._request_count -= 1

    async def _handle_v1_inference(self, body: bytearray) -> Response:
        result, _ = await self._model(protocol.parse_v1_request(body))
        return _create_json_response(result)

    async def _handle_v2_inference(self, headers: Mapping[str, str], body: bytearray) -> Response:
        try:
            json_length = int(headers.get(JSON_LENGTH_HEADER, len(body)))
        except ValueError:
            raise RequestError(
                f"The {JSON_LENGTH_HEADER} header must be an integer, but is {headers[JSON_LENGTH_HEADER]!r}."
            ) from None
        result, _ = await self._model(protocol.parse_v2_request(self._model.name, body, json_length))
        content, json_length = result.to_rest()
        if json_length is None:
            return _create_json_response(content)
        return Response(content, 200, {JSON_LENGTH_HEADER: str(json_length)}, "application/octet-stream")

    async def _read_body(self, request: Request, body: bytearray) -> None:
        max_bytes = self._model.settings.max_request_bytes
        async with limit_upload_time():
            async for chunk in request.stream():
                if len(body) + len(chunk) > max_bytes:
                    raise create_size_error(
                        f"The request exceeds serve.max_request_bytes, which is {max_bytes}."
                    )
                self._model.buffer_limiter.append_chunk(body, chunk)


async def _run_until_disconnect(request: Request, handler: Coroutine[Any, Any, Response]) -> Response:
    """Await `handler`, or cancel it and raise `ClientDisconnect`. The body must have been read."""
    handler_task, disconnect_task = asyncio.create_task(handler), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([handler_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if not handler_task.done():
            raise ClientDisconnect
        return handler_task.result()
    finally:
        handler_task.cancel()
        disconnect_task.cancel()


def _create_json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(orjson.dumps(content), int(status), headers, "application/json")
