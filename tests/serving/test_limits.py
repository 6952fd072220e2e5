"""Admission control, and the server's behavior under large, abandoned and idle clients."""

import json
import re
import resource
import signal
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import httpx
import pytest
from kserve.protocol.grpc import grpc_predict_v2_pb2 as messages
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import GRPCInferenceServiceStub

from moodvane.serving.connections import MAX_CONNECTIONS
from moodvane.serving.errors import RequestError
from moodvane.serving.limits import BufferLimiter, LoadLimiter
from tests.support.servers import run_model_server, wait_until

V1 = "/v1/models/sentiment:predict"
# Each text is within the length limit, but normalization expands it 18-fold.
EXPENSIVE_TEXTS = [f"{index} " + "\ufdfa" * 5000 for index in range(500)]

pytestmark = pytest.mark.xdist_group("server-limits")


def test_large_pending_request_rejects_only_requests_of_its_size():
    limiter = LoadLimiter(10_000)
    with limiter.reserve_load(10_000):
        with limiter.reserve_load(1), limiter.reserve_load(500):
            pass
        with pytest.raises(RequestError, match="overloaded") as error_info:
            limiter.check_capacity(10_000)
    assert error_info.value.status == 429
    limiter.check_capacity(10_000)


def test_small_pending_requests_reject_all_sizes():
    limiter = LoadLimiter(5)
    with limiter.reserve_load(3), limiter.reserve_load(2):
        for load in (1, 1000):
            with pytest.raises(RequestError, match="overloaded"):
                limiter.check_capacity(load)


def test_full_buffer_rejects_only_large_bodies():
    limiter = BufferLimiter(2**20)
    with limiter.allocate_body() as large_body, limiter.allocate_body() as body:
        limiter.append_chunk(large_body, bytes(33 * 2**20))
        limiter.append_chunk(body, bytes(1000))
        with pytest.raises(RequestError, match="overloaded"):
            limiter.append_chunk(body, bytes(2**20))
    with limiter.allocate_body() as body:
        limiter.append_chunk(body, bytes(33 * 2**20))


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    with run_model_server(bundle, tmp_path_factory.mktemp("server")) as process:
        yield process


def build_grpc_request(texts):
    request = messages.ModelInferRequest(model_name="sentiment")
    tensor = request.inputs.add(name="text", datatype="BYTES", shape=[len(texts)])
    tensor.contents.bytes_contents.extend(text.encode() for text in texts)
    return request


def open_connection(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), 200)


def start_expensive_request(server, protocol, stack):
    """Send `EXPENSIVE_TEXTS`, and wait until their scoring starts. Closing `stack` disconnects the client."""
    initial_count = read_prediction_count(server)
    if protocol == "http":
        body = json.dumps({"instances": EXPENSIVE_TEXTS}, ensure_ascii=False).encode()
        header = f"POST {V1} HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n\r\n"
        call = stack.enter_context(open_connection(server))
        call.sendall(header.encode() + body)
    else:
        stub = GRPCInferenceServiceStub(stack.enter_context(grpc.insecure_channel(server.grpc)))
        call = stub.ModelInfer.future(build_grpc_request(EXPENSIVE_TEXTS))
    wait_until(lambda: read_prediction_count(server) > initial_count)
    return call


def read_prediction_count(server):
    metrics = httpx.get(f"{server.url}/metrics", timeout=60).text
    return float(re.search(r"moodvane_confidence_count\S* (\S+)", metrics)[1])


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_expensive_request_is_overtaken_and_dropped_on_disconnect(server, protocol):
    initial_count = read_prediction_count(server)
    with ExitStack() as stack:
        _call = start_expensive_request(server, protocol, stack)  # gRPC cancels an unreferenced call.
        assert httpx.post(server.url + V1, json={"instances": ["great"]}, timeout=60).status_code == 200

    def is_idle():
        count = read_prediction_count(server)
        time.sleep(2)
        return read_prediction_count(server) == count

    wait_until(is_idle)
    assert read_prediction_count(server) - initial_count < len(EXPENSIVE_TEXTS) / 2


@pytest.mark.slow
def test_idle_connections_time_out_and_do_not_block_probes(server):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, 2 * MAX_CONNECTIONS), hard_limit))
    with ExitStack() as stack:
        connections = [stack.enter_context(open_connection(server)) for _ in range(MAX_CONNECTIONS + 50)]
        connections[-1].sendall(b"GET / HTTP/1.1\r\n")
        assert httpx.get(f"{server.url}/v2/health/live", timeout=60).status_code == 200
        assert httpx.post(server.url + V1, json={"instances": ["great"]}, timeout=60).status_code == 200
        assert [connections[index].recv(1) for index in (0, -2, -1)] == [b""] * 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_concurrent_large_grpc_messages_fit_replica(server):
    request = build_grpc_request(["great"])
    request.parameters["padding"].string_param = " " * 8_000_000
    message = request.SerializeToString()
    with grpc.insecure_channel(server.grpc) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        calls = [infer.future(message) for _ in range(100)]
        assert {call.code().name for call in calls} in ({"OK"}, {"OK", "RESOURCE_EXHAUSTED"})
    peak_memory = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())
    assert int(peak_memory[1]) < 2**20 * 0.75


@pytest.mark.slow
def test_sigterm_ends_unfinished_requests_within_grace_period(bundle, tmp_path):
    with run_model_server(bundle, tmp_path, "--max-waiting=100000") as server, ExitStack() as stack:
        connection = stack.enter_context(open_connection(server))
        connection.sendall(f"POST {V1} HTTP/1.1\r\nHost: here\r\nContent-Length: 100\r\n\r\n".encode())
        call = start_expensive_request(server, "grpc", stack)
        server.send_signal(signal.SIGTERM)
        assert server.wait(30) == 0
        assert connection.recv(100).startswith(b"HTTP/1.1 503")
        assert call.code().name in ("UNAVAILABLE", "OK")
