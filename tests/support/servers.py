"""Real servers on loopback. `.ci/tools` installs them; a test is skipped if its server is missing."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from moodvane.cli import main

ROOT = Path(__file__).parents[2]


def find_program(name):
    path = shutil.which(name, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    return path or pytest.skip(f"{name} is not installed; .ci/tools installs it")


def run_cli(*arguments, fails=False):
    """Run a CLI command in this process, and assert that it fails if and only if `fails` is set."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_responding(url):
    """Return whether a GET of `url` succeeds."""
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def run_process(command, is_ready, log_path, env=None, stop_signal=signal.SIGTERM, **options):
    """Run a server process for the duration of the block, which starts when `is_ready()` is true."""
    with log_path.open("wb") as stream:
        process = subprocess.Popen(
            [str(argument) for argument in command],
            env=os.environ | (env or {}),
            stdout=stream,
            stderr=subprocess.STDOUT,
            **options,
        )
    try:
        deadline = time.monotonic() + 240
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()[-4000:]
            time.sleep(0.1)
        yield process
    finally:
        process.send_signal(stop_signal)
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Minio(ExitStack):
    """A MinIO server. `env` points AWS clients at it."""

    def __init__(self, directory):
        super().__init__()
        self._directory, self._address = directory, f"127.0.0.1:{find_free_port()}"
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ACCESS_KEY_ID": "moodvane",
            "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex,
            "AWS_DEFAULT_REGION": "us-east-1",
        }

    def start(self):
        """Start the server unless it is running."""
        health_url = f"http://{self._address}/minio/health/cluster"
        if is_responding(health_url):
            return
        command = [
            find_program("minio"),
            "server",
            "data",
            "--address",
            self._address,
            "--certs-dir",
            "certs",
        ]
        env = {
            "MINIO_ROOT_USER": self.env["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.env["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        log = self._directory / "log"
        self.enter_context(
            run_process(
                command, lambda: is_responding(health_url), log, env, signal.SIGKILL, cwd=self._directory
            )
        )

    kill = ExitStack.close


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        server.start()
        yield server


@dataclass(frozen=True)
class Bucket:
    name: str
    uri: str
    client: object


@pytest.fixture
def minio(minio_server, monkeypatch):
    """A new, empty bucket (`.uri`, `.name`, a boto3 `.client`), with the environment configured for it."""
    import boto3

    minio_server.start()
    for name, value in minio_server.env.items():
        monkeypatch.setenv(name, value)
    client, name = boto3.Session().client("s3"), f"test-{uuid.uuid4().hex[:12]}"
    client.create_bucket(Bucket=name)
    return Bucket(name, f"s3://{name}", client)


@pytest.fixture(scope="session")
def postgres_server():
    """The URI of a PostgreSQL database. PostgreSQL does not run as root, so root runs it as `nobody`."""
    import psycopg2

    initdb, postgres, port = find_program("initdb"), find_program("postgres"), find_free_port()
    user = {"user": "nobody"} if os.geteuid() == 0 else {}

    def is_ready():
        with suppress(psycopg2.OperationalError):
            psycopg2.connect(host="127.0.0.1", port=port, user="mlflow", dbname="postgres").close()
            return True

    with TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, **user)
        options = {"cwd": directory, **user}
        init_command = [initdb, "data", "--username=mlflow", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        subprocess.run(init_command, check=True, stdout=subprocess.DEVNULL, **options)
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with run_process(command, is_ready, Path(directory, "log"), stop_signal=signal.SIGINT, **options):
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def mlflow_server(postgres_server, minio_server, tmp_path_factory):
    """The URI of an MLflow server on PostgreSQL and MinIO, started as `infra/` starts it."""
    directory, port = tmp_path_factory.mktemp("mlflow"), find_free_port()
    minio_server.start()
    env = minio_server.env | {"BUCKET": "mlflow"}
    bucket_command = read_container("trial/bucket.yaml")["command"]
    subprocess.run([sys.executable, *bucket_command[1:]], env=os.environ | env, check=True)
    container = read_container("base/mlflow.yaml")
    # The last occurrence of a repeated option takes effect.
    overrides = [
        "--host=127.0.0.1",
        f"--port={port}",
        "--workers=1",
        f"--backend-store-uri={postgres_server}",
    ]
    arguments = [argument.replace("$(BUCKET)", env["BUCKET"]) for argument in container["args"]]
    with run_process(
        [sys.executable, "-m", *container["command"], *arguments, *overrides],
        lambda: is_responding(f"http://127.0.0.1:{port}/health"),
        directory / "log",
        env
        | {variable["name"]: variable["value"] for variable in container["env"] if "value" in variable}
        | {"HOME": str(directory)},
        cwd=directory,
    ):
        yield f"http://127.0.0.1:{port}"


def read_container(manifest):
    documents = YAML(typ="safe").load_all((ROOT / "infra" / manifest).read_text())
    (workload,) = (document for document in documents if "template" in document.get("spec", {}))
    return workload["spec"]["template"]["spec"]["containers"][0]


@contextmanager
def run_model_server(model, directory, *options):
    """Run `moodvane serve`, and yield its process with `.url`, `.grpc` and `.log` set."""
    port, grpc_port = find_free_port(), find_free_port()
    command = [sys.executable, "-m", "moodvane", "serve", "--model", model]
    command += ["--port", port, "--grpc-port", grpc_port]
    url, log = f"http://127.0.0.1:{port}", directory / f"serve-{port}.log"
    with run_process(
        [*command, *options], lambda: is_responding(f"{url}/v2/health/ready"), log, cwd=directory
    ) as process:
        process.url, process.grpc, process.log = url, f"127.0.0.1:{grpc_port}", log
        yield process


@contextmanager
def run_stub_server(handle_request):
    """Serve HTTP in a thread. `handle_request(method, path, headers, body)` returns a status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, response = handle_request(
                self.command, self.path, self.headers, json.loads(body or "null")
            )
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def kubeflow_api(monkeypatch):
    """A fake Kubeflow Pipelines API with `.url`, the received `.requests`, and the `.state` of runs."""
    api = SimpleNamespace(requests=[], state="SUCCEEDED", token=None)
    resources = {"experiments": [], "runs": [], "recurringruns": []}

    def handle_request(method, path, headers, body):
        path = urlsplit(path).path.removeprefix("/apis/v2beta1/")
        api.requests.append(SimpleNamespace(method=method, path=path, body=body))
        if api.token and headers.get("Authorization") != f"Bearer {api.token}":
            return 401, {"message": "no valid token"}
        if path not in resources:
            return 200, {"state": api.state, "multi_user": True}
        kind = path[:-1].replace("recurring", "recurring_")
        if method == "GET":
            return 200, {path.replace("recurringruns", "recurringRuns"): resources[path]}
        resources[path].append(body | {f"{kind}_id": f"{kind}-{len(resources[path]) + 1}"})
        return 200, resources[path][-1]

    with run_stub_server(handle_request) as api.url:
        monkeypatch.setenv("KF_PIPELINES_ENDPOINT", api.url)
        yield api
