"""Time and peak memory of `moodvane indicator`, compared with only scoring the same posts.

    python benchmarks/indicator.py FILE... [--model models/champion] [--posts 1000000]

Each post joins halves of two posts of the files, so that deduplication saves almost no work.
They get a cashtag, an author and a time within one year, and are read from a CSV file.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import moodvane
from moodvane.indicator.assets import COINS
from moodvane.posts.readers.reader import read_posts
from moodvane.posts.schema import TIMESTAMP_DTYPE
from moodvane.settings.data import ScrapeSettings

START, END = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (2025, 2026))


def write_posts(files: list[str], post_count: int, path: Path) -> None:
    """Write `post_count` spliced posts to the CSV file `path`."""
    generator = np.random.default_rng(0)
    words = [text.split() for text in read_posts(files, ScrapeSettings(), labels=False).posts["text"]]
    fragments = (
        [f"${coin}" for coin in COINS],
        [" ".join(post[: len(post) // 2]) for post in words],
        [" ".join(post[len(post) // 2 :]) for post in words],
    )
    asset, first_half, second_half = (
        pl.Series(choices).gather(generator.integers(len(choices), size=post_count)) for choices in fragments
    )
    posts = {
        "id": 10**18 + np.arange(post_count),
        "text": asset + " " + first_half + " " + second_half,
        "created_at": pl.Series(np.sort(generator.integers(START, END, size=post_count)) * 10**6).cast(
            TIMESTAMP_DTYPE
        ),
        "author": generator.integers(post_count // 10, size=post_count),
    }
    pl.DataFrame(posts).write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def measure_command(*arguments: str) -> tuple[float, float, float]:
    """Run a moodvane command, and return its wall seconds, CPU seconds and peak gigabytes."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "moodvane", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`moodvane {arguments[0]}` failed.")
    return time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model", default="models/champion")
    parser.add_argument("--posts", type=int, default=1_000_000)
    arguments = parser.parse_args()

    with TemporaryDirectory() as directory:
        file = Path(directory, "posts.csv")
        # Use a separate process: a child inherits the peak memory of its parent.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_posts, (arguments.files, arguments.posts, file))
        seconds, cpu_seconds, peak_gigabytes = measure_command(
            "indicator", str(file), f"--model={arguments.model}", f"--output={directory}/index.csv"
        )
        page_bytes = Path(directory, "index.html").stat().st_size
        model, posts = moodvane.load(arguments.model), pl.read_csv(file)["text"].to_list()

    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    model.probabilities(posts)
    scoring_seconds, scoring_cpu_seconds = (
        time.perf_counter() - start_time,
        time.process_time() - start_cpu_time,
    )
    print(f"{len(posts):,} posts, model {model.manifest.name}")
    print(f"Scoring alone, from memory: {scoring_seconds:.1f} s ({scoring_cpu_seconds:.1f} s of CPU)")
    print(
        f"moodvane indicator: {seconds:.1f} s ({cpu_seconds:.1f} s of CPU), "
        f"{seconds / scoring_seconds:.2f} times as long"
    )
    print(f"Peak memory {peak_gigabytes:.2f} GB; the page has {page_bytes / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
