"""Endpoint throughput under wrk, with one post per request: moodvane against three other servers."""

import math
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path

import click
import orjson
import psutil

from benchmarks.speed.harness import (
    BIN_DIRECTORY,
    BenchmarkContext,
    get_rss_megabytes,
    print_table,
    run_command,
    run_isolated,
)
from benchmarks.speed.training import get_trained_model
from moodvane.inference.bundle import Bundle

V1_PATH = "/v1/models/sentiment:predict"
_CONNECTIONS = (8, 64)


def benchmark_endpoint(context: BenchmarkContext) -> None:
    """Measure each server's request rate, p99 latency and memory."""
    if not shutil.which("wrk"):
        raise click.ClickException("This row needs wrk: `apt install wrk` or `brew install wrk`.")
    model, port = get_trained_model(context), find_free_port()
    kserve_command = [sys.executable, "-m", "benchmarks.speed.peers.kserve_server", str(port)]
    mlflow_command: list[str | Path] = [
        BIN_DIRECTORY / "mlflow",
        "models",
        "serve",
        "--env-manager=local",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    servers: dict[str, Sequence[str | Path]] = {
        "moodvane": build_serve_command(model.bundle, port, 0),
        "KServe and Keras": [*kserve_command, model.plain],
        "KServe, no-op model": kserve_command,
        "`mlflow models serve`": [*mlflow_command, "--model-uri", export_pyfunc(context)],
    }
    rows, moodvane_rates, bodies = [], dict[int, float](), context.create_directory() / "bodies.jsonl"
    for name, command in servers.items():
        is_mlflow = command[0] == mlflow_command[0]
        payloads = ({"instances": [{"text": text} if is_mlflow else text]} for text in context.texts)
        bodies.write_bytes(b"\n".join(map(orjson.dumps, payloads)))
        url = f"http://127.0.0.1:{port}{'/invocations' if is_mlflow else V1_PATH}"
        with start_server(command, port) as pid:
            while not _run_wrk(url, bodies, 1, context.seconds)[0]:
                pass  # A first request may take seconds.
            for connections in _CONNECTIONS:
                rate, p99 = _run_wrk(url, bodies, connections, 2 * context.seconds)
                ratio = moodvane_rates.setdefault(connections, rate) / rate if rate else math.inf
                metrics = f"{rate:,.0f}", f"{ratio:.2f}×", f"{p99:.1f}", f"{get_rss_megabytes(pid):.0f}"
                rows.append((name, connections, *metrics))
    header = ["", "Connections", "Requests/s", "Speedup", "p99 (ms)", "Memory (MB)"]
    print_table("The endpoint with cgwelstm, one post a request", header, rows)


def build_serve_command(bundle: Path, port: int, grpc_port: int) -> list[str | Path]:
    """Build the `moodvane serve` command for `bundle`."""
    return [
        BIN_DIRECTORY / "moodvane",
        "serve",
        "--model",
        bundle,
        f"--port={port}",
        f"--grpc-port={grpc_port}",
    ]


@cache
def export_pyfunc(context: BenchmarkContext) -> str:
    """Export the trained network as an MLflow model, and return its directory."""
    return run_isolated(_log_pyfunc, get_trained_model(context).bundle, context.create_directory())


def find_free_port() -> int:
    """Return an unused loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_server(command: Sequence[str | Path], port: int) -> Iterator[int]:
    """Start a server, yield its process id once it listens, and kill its process tree on exit."""
    path = {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}  # MLflow starts uvicorn by name.
    server = psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | path
    )
    try:
        while not _is_listening(port):
            if server.poll() is not None:
                raise click.ClickException(f"{' '.join(map(str, command))} did not start.")
            time.sleep(0.2)
        yield server.pid
    finally:
        processes = [server, *server.children(recursive=True)] if server.poll() is None else []
        for process in processes:
            process.kill()
        server.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _run_wrk(url: str, bodies: Path, connections: int, seconds: float) -> tuple[float, float]:
    options = [
        "--threads=1",
        f"--connections={connections}",
        f"--duration={math.ceil(seconds)}",
        "--timeout=60",
    ]
    output = run_command(
        ["wrk", *options, "--script", Path(__file__).with_name("load.lua"), url, bodies]
    ).output
    rate, p99, failures = map(float, output.split()[-3:])
    if failures:
        raise click.ClickException(f"{failures:.0f} requests to {url} failed.")
    return rate, p99


def _log_pyfunc(bundle: Path, directory: Path) -> str:
    import mlflow

    from moodvane.registry.model_logging import log_bundle
    from moodvane.settings.tracking import TrackingSettings
    from moodvane.tracking.runs import connect_to_mlflow

    with chdir(directory):
        connect_to_mlflow(TrackingSettings())
        with mlflow.start_run():
            return mlflow.artifacts.download_artifacts(log_bundle(Bundle.read(bundle), "model"))
