"""End-to-end tests of the `moodvane serve` process."""

import asyncio
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import grpc
import httpx
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moodvane
from benchmarks.serving import run_soak_test
from moodvane.deployment.manifest import estimate_memory_mebibytes
from moodvane.inference.model import MAX_TEXT_LENGTH
from moodvane.settings.serve import ServeSettings
from tests.support.bundles import generate_posts
from tests.support.servers import run_model_server

V1, V2 = "/v1/models/sentiment:predict", "/v2/models/sentiment/infer"
TEXTS = ["yükseliş 🚀", "what a great day", "", "@user https://example.com", "not a good buy"]
LIMITS = ["--max-posts=50", "--max-text-length=1000", "--max-request-bytes=100000"]

pytestmark = pytest.mark.xdist_group("server")


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    with run_model_server(bundle, tmp_path_factory.mktemp("server"), *LIMITS) as process:
        yield process
    assert process.returncode == 0
    assert len(process.log.read_text().splitlines()) == 2, "only the start-up message may be logged"


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def model(bundle):
    return moodvane.load(bundle)


def build_v2_body(texts, **overrides):
    return {
        "inputs": [{"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts} | overrides]
    }


def build_kserve_request(texts, binary, name="text"):
    from kserve import InferInput, InferRequest

    tensor = InferInput(name, [len(texts)], "BYTES", texts)
    if binary:
        tensor.set_data_from_numpy(np.array(texts, dtype=object))
    return InferRequest("sentiment", [tensor], parameters={"binary_data_output": binary})


def open_connection(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), 200)


def call_grpc(server, call):
    from kserve import InferenceGRPCClient

    async def call_with_client():
        async with InferenceGRPCClient(server.grpc) as client:
            return await call(client)

    return asyncio.run(call_with_client())


def test_v1_predictions_match_python_api(http, model):
    # `curl -d` sends a form content type.
    body = json.dumps({"instances": [*TEXTS[:-1], {"text": TEXTS[-1]}]})
    response_body = http.post(
        V1, content=body, headers={"content-type": "application/x-www-form-urlencoded"}
    ).json()
    assert response_body["model_version"] == model.version
    for served, offline in zip(response_body["predictions"], model.predict(TEXTS), strict=True):
        assert (served["label"], served["truncated"]) == (offline.label, offline.truncated)
        assert served["supported"] == offline.supported
        assert served["score"] == pytest.approx(offline.score, abs=1e-6)
        assert served["probabilities"] == pytest.approx(offline.probabilities, abs=1e-6)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_kserve_client_probabilities_match_python_api(server, model, protocol, binary):
    from kserve import InferenceRESTClient, RESTConfig

    request = build_kserve_request(TEXTS, binary)
    if protocol == "grpc":
        response = call_grpc(server, lambda client: client.infer(request))
    else:
        client = InferenceRESTClient(RESTConfig(protocol="v2"))
        response = asyncio.run(client.infer(server.url, request, "sentiment"))
    served = response.get_output_by_name("probabilities").as_numpy()
    np.testing.assert_allclose(served, model.probabilities(TEXTS), atol=1e-6)
    assert response.get_output_by_name("supported").as_numpy().tolist() == model.check_support(TEXTS).tolist()
    labels = response.get_output_by_name("label").as_numpy()
    assert [item.decode() if isinstance(item, bytes) else item for item in labels] == [
        item.label for item in model.predict(TEXTS)
    ]


def test_v2_accepts_column_tensor_and_returns_only_requested_outputs(http):
    request = build_v2_body([["good"], ["bad"]], shape=[2, 1]) | {
        "id": "request-1",
        "outputs": [{"name": "score"}],
    }
    response_body = http.post(V2, json=request).json()
    assert response_body["id"] == "request-1"
    assert [(output["name"], output["shape"]) for output in response_body["outputs"]] == [("score", [2])]


def test_health_metadata_and_metrics(http, server, model):
    http.post(V1, json={"instances": ["good", "!"]})
    assert http.get("/v1/models/sentiment").json()["ready"]
    assert http.get("/v2/models/sentiment/ready").json()["ready"]
    assert http.get("/v2/models/sentiment").json()["inputs"][0]["datatype"] == "BYTES"
    assert call_grpc(server, lambda client: client.is_model_ready("sentiment"))
    assert http.get("/v2/models/other/ready").status_code == 404
    assert http.get("/v2/models/sentiment/versions/1").status_code == 404
    metrics = http.get("/metrics").text
    assert f'moodvane_confidence_count{{model_version="{model.version}"}}' in metrics
    assert 'moodvane_http_requests_total{status="200"}' in metrics
    assert float(re.search(r"moodvane_unsupported_total\S+ (\S+)", metrics)[1]) >= 1
    assert "request_predict_seconds" in metrics


def test_all_ports_bind_to_loopback(server):
    listening = [
        connection for connection in psutil.Process(server.pid).connections() if connection.status == "LISTEN"
    ]
    assert len(listening) == 2
    assert {connection.laddr.ip.removeprefix("::ffff:") for connection in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        (V1, b"", 400, "not valid JSON"),
        (V1, b'{"instances": ["\xfc"]}', 400, "UTF-8"),
        (V1, b'{"instances": ' + b"[" * 202 + b"]" * 202 + b"}", 400, "recursion limit"),
        (V1, {"instances": [{"text": "a", "target": 1}]}, 400, "Target 0 must be a string"),
        (V1, {"instances": ["a"], "target": "a" * 201}, 400, "Target 0 has 201 characters"),
        (V2, {"inputs": build_v2_body(["a"])["inputs"] * 2}, 400, "one named `target`"),
        (
            V2,
            {"inputs": build_v2_body(["a"])["inputs"] + build_v2_body(["a", "b"], name="target")["inputs"]},
            400,
            "but has 2",
        ),
        (V1, ["good"], 400, '"instances"'),
        (V1, {"instances": "good"}, 400, '"instances"'),
        (V1, {"instances": []}, 400, "no posts"),
        (V1, {"instances": ["good", None]}, 400, "Post 1 must be a string"),
        (V1, {"instances": ["a"] * 51}, 413, "serve.max_posts is 50"),
        (V1, {"instances": ["a", "a" * 1001]}, 413, "Post 1 has 1001 characters"),
        (V1, {"instances": ["\ufdfa" * 100]}, 413, "1800 characters after Unicode normalization"),
        (V1, {"instances": ["a" * 3_000_000]}, 413, "serve.max_request_bytes"),
        (V2, {"instances": ["good"]}, 400, "inputs: Field required"),
        (V2, build_v2_body([1.5], datatype="FP32"), 400, "BYTES"),
        (V2, build_v2_body(["good"], shape=[3]), 400, "shape [3]"),
        (V2, build_v2_body(["good"]) | {"outputs": [{"name": "mood"}]}, 400, "unknown output"),
        ("/v1/models/other:predict", {"instances": ["good"]}, 404, V1),
        ("/v2/repository/models/sentiment/unload", {}, 404, V1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_returns_4xx_with_message(http, path, body, status, message):
    response = http.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == status
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    ("binary", "message"), [(b"\x09\0\0\0good", "truncated"), (b"\x01\0\0\0\xfc", "not valid UTF-8")]
)
def test_invalid_binary_data_is_rejected(http, binary, message):
    header = json.dumps(build_v2_body([], shape=[1])).encode()
    response = http.post(
        V2, content=header + binary, headers={"Inference-Header-Content-Length": str(len(header))}
    )
    assert (response.status_code, message in response.json()["error"]) == (400, True)


@pytest.mark.parametrize(
    ("texts", "code", "message"),
    [(["a"] * 51, "INVALID_ARGUMENT", "serve.max_posts"), (["a" * 200_000], "RESOURCE_EXHAUSTED", "100000")],
    ids=["posts", "bytes"],
)
def test_grpc_error_has_status_code_and_message(server, texts, code, message):
    with pytest.raises(grpc.RpcError) as error_info:
        call_grpc(server, lambda client: client.infer(build_kserve_request(texts, False)))
    assert (error_info.value.code().name, message in error_info.value.details()) == (code, True)


_KEYS = st.sampled_from(["instances", "text", "binary_data", "binary_data_output", "name", "parameters"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("score"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(_JSON, st.sampled_from(["data", "shape", "name", "id", "outputs", "parameters"]))
def test_arbitrary_json_never_returns_5xx(http, value, key):
    requests = [
        (V1, value),
        (V1, {"instances": value}),
        (V2, build_v2_body(["a"], **{key: value}) | {key: value}),
    ]
    for path, body in requests:
        assert http.post(path, content=json.dumps(body)).status_code in (200, 400)


def test_grpc_cannot_unload_the_model(server):
    from kserve.protocol.grpc import grpc_predict_v2_pb2 as messages
    from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import GRPCInferenceServiceStub

    with grpc.insecure_channel(server.grpc) as channel:
        stub = GRPCInferenceServiceStub(channel)
        with pytest.raises(grpc.RpcError, match="unloading models is disabled"):
            stub.RepositoryModelUnload(messages.RepositoryModelUnloadRequest(model_name="sentiment"))
        assert stub.ModelReady(messages.ModelReadyRequest(name="sentiment")).ready


@pytest.mark.slow
def test_all_interfaces_return_same_probabilities(server, http, model, bundle, store):
    import mlflow
    import pandas as pd

    from moodvane.registry.model_logging import log_bundle

    command = [sys.executable, "-m", "moodvane", "predict", "--model", bundle, "--jsonl", *TEXTS]
    output_lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    with mlflow.start_run():
        pyfunc = mlflow.pyfunc.load_model(log_bundle(model.bundle, "sentiment"))
    v2_response = http.post(V2, json=build_v2_body(TEXTS) | {"outputs": [{"name": "probabilities"}]}).json()
    grpc_response = call_grpc(server, lambda client: client.infer(build_kserve_request(TEXTS, False)))

    def extract_probabilities(predictions):
        return [[prediction["probabilities"][label] for label in model.labels] for prediction in predictions]

    probabilities_by_interface = {
        "V1": extract_probabilities(http.post(V1, json={"instances": TEXTS}).json()["predictions"]),
        "V2": np.reshape(v2_response["outputs"][0]["data"], v2_response["outputs"][0]["shape"]),
        "gRPC": grpc_response.get_output_by_name("probabilities").as_numpy(),
        "CLI": extract_probabilities(map(json.loads, output_lines)),
        "pyfunc": pyfunc.predict(pd.DataFrame({"text": TEXTS}))[list(model.labels)],
    }
    assert pyfunc.predict(pd.DataFrame({"text": ["great", "!"]}))["supported"].tolist() == [True, False]
    expected = model.probabilities(TEXTS)
    assert np.ptp(expected, axis=0).max() > 0.1, "predictions must differ to detect reordering"
    for interface, actual in probabilities_by_interface.items():
        np.testing.assert_allclose(actual, expected, atol=1e-6, err_msg=interface)


@pytest.mark.slow
def test_soak_with_64_clients_and_invalid_requests(server, model):
    texts, seconds = generate_posts(500, seed=1)["text"].to_list(), int(os.environ.get("SOAK_SECONDS", 6))
    result = run_soak_test(server.url, server.pid, model, texts, 64, seconds)
    print(result.statuses, result.megabytes)
    assert set(result.statuses) == {200, 400, 413}
    assert result.mismatch_count == 0
    assert result.megabytes[-1] < result.megabytes[0] + 30


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_peak_memory_at_default_limits_fits_replica(bundle, tmp_path):
    limits = ServeSettings()
    filler = b"{}," * (limits.max_request_bytes // 3 - 100) + b"{}"
    text_length = MAX_TEXT_LENGTH + 1
    long_texts = [(pattern * text_length)[:text_length] for pattern in ("a", "🚀", "e\u0301", "\u0301", "a ")]
    prose = " ".join(generate_posts(3000)["text"]).encode("ascii", "ignore").decode()
    cases = [
        (V1, (b" " * 2**20 for _ in range(200)), 413),
        (V1, b"[" * limits.max_request_bytes, 400),
        (V1, b'{"instances": [%b]}' % filler, 400),
        (V1, b'{"instances": ["a"], "more": [%b]}' % filler, 200),
        (
            V2,
            json.dumps(build_v2_body(["a"])).encode()[:-1] + b', "parameters": {"more": [%b]}}' % filler,
            400,
        ),
        (V1, json.dumps({"instances": ["a"] * (limits.max_posts + 1)}), 413),
        (V1, json.dumps({"instances": generate_posts(limits.max_posts)["text"].to_list()}), 200),
        (V1, json.dumps({"instances": [f"{index} {prose}"[:99_000] for index in range(80)]}), 200),
        (V1, json.dumps({"instances": long_texts}), 200),
    ]
    with run_model_server(bundle, tmp_path, f"--max-text-length={text_length}") as server:
        for path, body, status in cases:
            response = httpx.post(server.url + path, content=body, timeout=200)
            assert response.status_code == status
        peak_memory = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())
    assert all(prediction["truncated"] for prediction in response.json()["predictions"])
    print(f"Peak memory: {int(peak_memory[1]) // 1024} MiB")
    assert int(peak_memory[1]) / 1024 < 0.75 * estimate_memory_mebibytes(0)


@pytest.mark.slow
def test_overload_returns_429_and_recovers(bundle, tmp_path):
    texts = generate_posts(2000)["text"].to_list()

    async def send_requests(url):
        async with httpx.AsyncClient(base_url=url, timeout=200) as client:
            return await asyncio.gather(*(client.post(V1, json={"instances": texts}) for _ in range(30)))

    with run_model_server(bundle, tmp_path, "--max-waiting=100") as server:
        responses = {response.status_code: response for response in asyncio.run(send_requests(server.url))}
        assert set(responses) == {200, 429}
        assert responses[429].headers["retry-after"] == "1"
        assert httpx.post(server.url + V1, json={"instances": texts}, timeout=200).status_code == 200

        # Incomplete uploads also count towards the limit.
        header = f"POST {V1} HTTP/1.1\r\nHost: here\r\nContent-Length: 8000000\r\n\r\n".encode()
        with ExitStack() as stack:
            connections = [stack.enter_context(open_connection(server)) for _ in range(7)]
            for connection in connections:
                connection.sendall(header + b" " * 7_000_000)
            assert select.select(connections, [], [], 200)[0][0].recv(100).startswith(b"HTTP/1.1 429")
        assert httpx.post(server.url + V1, json={"instances": ["a"]}, timeout=200).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--port", "--grpc-port"])
def test_serve_fails_when_port_is_in_use(server, bundle, option):
    used_port = (server.url if option == "--port" else server.grpc).rpartition(":")[2]
    command = [sys.executable, "-m", "moodvane", "serve", "--model", bundle, "--port=0", option, used_port]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 1
    assert f"Cannot listen on 127.0.0.1:{used_port}" in result.stderr


@pytest.mark.slow
def test_sigterm_drains_in_flight_request(bundle, tmp_path):
    body = json.dumps({"instances": TEXTS}).encode()
    header = (
        f"POST {V1} HTTP/1.1\r\nHost: here\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with run_model_server(bundle, tmp_path) as server:
        with open_connection(server) as connection:
            connection.sendall(header.encode())
            assert b"100 Continue" in connection.recv(100)
            server.send_signal(signal.SIGTERM)
            with pytest.raises(httpx.TransportError):
                while True:  # Poll until the server stops accepting connections.
                    httpx.get(server.url, timeout=60)
            connection.sendall(body)
            response_body = connection.makefile("rb").read()
        assert server.wait(60) == 0
    assert len(json.loads(response_body.partition(b"\r\n\r\n")[2])["predictions"]) == len(TEXTS)


@pytest.mark.parametrize("binary", [False, True])
def test_every_protocol_scores_towards_targets(server, http, model, binary):
    from kserve import InferRequest

    texts, targets = ["$ETH is great but $BTC is awful"] * 3, ["ETH", "BTC", ""]
    expected = [prediction.score for prediction in model.predict(texts, targets)]
    assert expected[0] > 0 > expected[1]
    instances = [{"text": texts[0], "target": "ETH"}, texts[1], {"text": texts[2], "target": None}]
    predictions = http.post(V1, json={"instances": instances, "target": "BTC"}).json()["predictions"]
    assert [prediction["score"] for prediction in predictions] == pytest.approx(expected, abs=1e-5)

    tensors = [
        build_kserve_request(items, binary, name).inputs[0]
        for name, items in {"target": targets, "text": texts}.items()
    ]
    request = InferRequest("sentiment", tensors)
    content, json_length = request.to_rest()
    response = (
        http.post(V2, content=content, headers={"inference-header-content-length": str(json_length)})
        if json_length
        else http.post(V2, json=content)
    )
    assert response.json()["outputs"][1]["data"] == pytest.approx(expected, abs=1e-5)
    grpc_response = call_grpc(server, lambda client: client.infer(request))
    assert grpc_response.get_output_by_name("score").as_numpy() == pytest.approx(expected, abs=1e-5)
