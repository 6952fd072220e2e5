"""Soak test of the server with invalid requests mixed in: throughput, correctness and memory.

python -m benchmarks.serving BUNDLE POSTS [--connections 64] [--seconds 120]
"""

import asyncio
import random
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
import click
import numpy as np
import orjson
import psutil

from moodvane.inference.model import Model
from moodvane.posts.readers.reader import stream_texts
from moodvane.settings.data import ScrapeSettings

_INVALID_FRACTION = 0.05
_INVALID_BODIES = [
    b"",
    b'{"instances": [1]}',
    b"[" * 1000,
    b"\xff\xfe",
    orjson.dumps({"instances": ["a" * 100_001]}),
]


@dataclass
class SoakTestResult:
    statuses: Counter[int] = field(default_factory=Counter)
    mismatch_count: int = 0
    """The number of responses that differ from the expected prediction."""
    latencies: list[float] = field(default_factory=list)
    megabytes: list[int] = field(default_factory=list)
    """The server's resident memory after each sixth of the time."""


def run_soak_test(
    url: str, pid: int, model: Model, texts: list[str], connections: int, seconds: float
) -> SoakTestResult:
    """Run a closed-loop load test, with one post per request on each of `connections` connections."""
    bodies = [orjson.dumps({"instances": [text]}) for text in texts]
    valid_requests = list(zip(bodies, (prediction.score for prediction in model.predict(texts)), strict=True))
    result, deadline = SoakTestResult(), time.monotonic() + seconds

    async def send_request(session: aiohttp.ClientSession, body: bytes, score: float | None) -> None:
        start = time.monotonic()
        async with session.post(f"{url}/v1/models/sentiment:predict", data=body) as response:
            payload = orjson.loads(await response.read())
        result.latencies.append(time.monotonic() - start)
        result.statuses[response.status] += 1
        if response.ok:
            result.mismatch_count += score is None or abs(payload["predictions"][0]["score"] - score) > 1e-4

    async def run_client(session: aiohttp.ClientSession, seed: int) -> None:
        generator = random.Random(seed)
        await send_request(session, _INVALID_BODIES[seed % len(_INVALID_BODIES)], None)
        await send_request(session, *generator.choice(valid_requests))
        while time.monotonic() < deadline:
            await send_request(
                session,
                *(
                    generator.choice(valid_requests)
                    if generator.random() > _INVALID_FRACTION
                    else (generator.choice(_INVALID_BODIES), None)
                ),
            )

    async def sample_memory() -> None:
        for _ in range(6):
            await asyncio.sleep(seconds / 6)
            result.megabytes.append(psutil.Process(pid).memory_info().rss // 10**6)

    async def run_clients() -> None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=connections)) as session:
            await asyncio.gather(sample_memory(), *(run_client(session, seed) for seed in range(connections)))

    asyncio.run(run_clients())
    return result


@click.command()
@click.argument("bundle")
@click.argument("posts")
@click.option("--connections", default=64)
@click.option("--seconds", default=120)
def main(bundle: str, posts: str, connections: int, seconds: int) -> None:
    texts = next(stream_texts([posts], ScrapeSettings()))["text"].to_list()
    command = [sys.executable, "-m", "moodvane", "serve", "--model", bundle, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            startup_line = server.stderr.readline() if server.stderr else ""
            if not (url := re.search(r"http://[\d.:]+", startup_line)):
                raise click.ClickException(startup_line)
            result = run_soak_test(url[0], server.pid, Model(bundle), texts, connections, seconds)
            cpu_seconds = sum(psutil.Process(server.pid).cpu_times()[:2])
        finally:
            server.terminate()
    request_count, (median, p99) = result.statuses.total(), np.percentile(result.latencies, [50, 99]) * 1000
    print(f"{request_count / seconds:,.0f} requests/s; median {median:.1f} ms, p99 {p99:.1f} ms")
    print(f"Server CPU, including startup: {cpu_seconds / request_count * 1000:.2f} ms per request")
    print(f"Statuses: {dict(sorted(result.statuses.items()))}; incorrect responses: {result.mismatch_count}")
    print(f"Memory (MB): {result.megabytes}")


if __name__ == "__main__":
    main()
