"""The HTTP and gRPC servers. `kserve.ModelServer` is not used, because it binds to all interfaces."""

import asyncio
import gc
import logging
import resource
import signal
import socket
from http import HTTPStatus
from typing import override

import grpc
import uvicorn
from kserve import ModelRepository
from kserve.errors import InvalidInput, ModelNotFound
from kserve.logging import logger as kserve_logger
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import add_GRPCInferenceServiceServicer_to_server
from kserve.protocol.grpc.interceptors import ExceptionToStatusInterceptor
from kserve.protocol.grpc.servicer import InferenceServicer
from kserve.protocol.model_repository_extension import ModelRepositoryExtension

from moodvane.errors import InfrastructureError
from moodvane.serving.connections import MAX_CONNECTIONS, IdleTimeoutProtocol
from moodvane.serving.errors import RequestError
from moodvane.serving.grpc_uploads import FLOW_CONTROL_OPTIONS, UploadInterceptor
from moodvane.serving.kserve_model import SentimentModel
from moodvane.serving.limits import MAX_CONCURRENT_REQUESTS
from moodvane.serving.reload import ModelWatcher
from moodvane.serving.rest import RestApp

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 20
"""Leaves time for the running batches within Kubernetes' default grace period of 30 seconds."""
_MAX_OPEN_FILES = 2 * MAX_CONNECTIONS


class _ReadOnlyRepository(ModelRepositoryExtension):
    """Rejects requests to load or unload a model."""

    async def load(self, model_name: str) -> None:
        raise RequestError("Loading and unloading models is disabled.", HTTPStatus.FORBIDDEN)

    unload = load


class _HttpServer(uvicorn.Server):
    """Drains `grpc_server` during its own shutdown, so that their timeouts do not add up."""

    def __init__(self, config: uvicorn.Config, grpc_server: grpc.aio.Server) -> None:
        super().__init__(config)
        self._grpc_server = grpc_server

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(super().shutdown(sockets), self._grpc_server.stop(_SHUTDOWN_TIMEOUT_SECONDS))


def run_server(
    model: SentimentModel, host: str, port: int, grpc_port: int, watcher: ModelWatcher | None = None
) -> None:
    """Serve `model`, and those that `watcher` loads, until SIGINT or SIGTERM. Then drain the requests."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, _MAX_OPEN_FILES)), hard_limit)
    )
    model.load()
    repository = ModelRepository()
    repository.update(model)
    data_plane = DataPlane(repository)
    kserve_logger.addFilter(_is_server_log_record)
    config = uvicorn.Config(
        RestApp(model, data_plane),
        http=IdleTimeoutProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=65,  # Exceeds the idle timeout of common proxies.
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    gc.freeze()  # A full garbage collection over the imported modules would stall in-flight requests.
    with (
        _bind_socket(host, port) as listener,
        asyncio.Runner(loop_factory=config.get_loop_factory()) as runner,
    ):
        runner.run(_serve_until_shutdown(model, data_plane, config, listener, grpc_port, watcher))


async def _serve_until_shutdown(
    model: SentimentModel,
    data_plane: DataPlane,
    config: uvicorn.Config,
    listener: socket.socket,
    grpc_port: int,
    watcher: ModelWatcher | None,
) -> None:
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    grpc_server = grpc.aio.server(
        interceptors=[ExceptionToStatusInterceptor(), UploadInterceptor(model.buffer_limiter)],
        # With SO_REUSEPORT, a second server could silently share the port and serve another model.
        options=[
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", model.settings.max_request_bytes),
            ("grpc.max_allowed_incoming_connections", MAX_CONCURRENT_REQUESTS),
            ("grpc.server_handshake_timeout_ms", 10_000),
            ("grpc.max_connection_idle_ms", 1000 * config.timeout_keep_alive),
            *FLOW_CONTROL_OPTIONS,
        ],
        maximum_concurrent_rpcs=MAX_CONCURRENT_REQUESTS,
    )
    add_GRPCInferenceServiceServicer_to_server(
        InferenceServicer(data_plane, _ReadOnlyRepository(data_plane.model_registry)), grpc_server
    )
    try:
        grpc_port = grpc_server.add_insecure_port(f"{host}:{grpc_port}")
    except RuntimeError:
        raise InfrastructureError(
            f"Cannot listen on {host}:{grpc_port}. Choose another --grpc-port."
        ) from None
    http_server = _HttpServer(config, grpc_server)
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # Uvicorn re-raises the signal after HTTP shutdown.
        signal.signal(signal_number, http_server.handle_exit)
    await grpc_server.start()
    logger.info(f"Serving on http://{host}:{port}, and gRPC on {host}:{grpc_port}. Try:")
    logger.info(
        f"""  curl http://{host}:{port}/v1/models/{model.name}:predict -d '{{"instances": ["great day"]}}'"""
    )
    watcher_task = watcher and asyncio.create_task(watcher.watch_model(model.set_model))
    await http_server.serve([listener])
    if watcher_task:
        watcher_task.cancel()


def _bind_socket(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None


def _is_server_log_record(record: logging.LogRecord) -> bool:
    """Filter out KServe's tracebacks for client errors, which the response already reports."""
    client_errors = (InvalidInput, ModelNotFound, NotImplementedError)
    return not (record.exc_info and isinstance(record.exc_info[1], client_errors))
