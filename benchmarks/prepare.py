"""Time and memory of scrape through preprocess on a file of Sentiment140's size and layout.

    python benchmarks/prepare.py POSTS.csv.gz [--posts 1600000]

Each generated post joins the first half of one labelled post to the second half of another of its class.
There are no duplicates to reduce the work. Each stage runs in a new process, imports included, as under DVC.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

from moodvane import paths
from moodvane.settings.schema import Settings
from moodvane.utils.environment import silence_libraries
from moodvane.utils.resources import get_cpu_count

SETTINGS = Settings()


def generate_dataset(source: Path, post_count: int, root: Path) -> None:
    """Write `post_count` spliced posts in Sentiment140's format to the workspace `root`."""
    import numpy as np
    import polars as pl

    from moodvane.posts.duplicates import compute_duplicate_keys
    from moodvane.posts.readers.reader import read_posts

    generator, words = np.random.default_rng(0), pl.col("text").str.split(" ")
    posts = read_posts(source, SETTINGS.scrape).posts
    frames = []
    for label, code in (("negative", 0), ("positive", 4)):
        halves = posts.filter(label=label).select(
            start=words.list.head((words.list.len() + 1) // 2).list.join(" "),
            end=words.list.tail(words.list.len() // 2).list.join(" "),
        )
        start, end = (half.gather(generator.integers(len(half), size=post_count * 3 // 5)) for half in halves)
        frames.append(pl.DataFrame({"label": code, "text": start + " " + end}))
    spliced_posts = pl.concat(frames).with_columns(pl.col("text").str.replace_all(r"[^ -\xff]", " "))
    spliced_posts = spliced_posts.filter(compute_duplicate_keys(spliced_posts["text"]).is_first_distinct())
    if spliced_posts.height < post_count:
        sys.exit(f"{source} yields only {spliced_posts.height:,} distinct posts. Use a larger file.")
    row = pl.int_range(post_count)
    timestamp = pl.lit(datetime(2009, 4, 6)) + pl.duration(seconds=row * 4)
    frame = spliced_posts.sample(post_count, seed=0).select(
        "label",
        id=row + 1_467_810_000,
        date=timestamp.dt.to_string("%a %b %d %H:%M:%S PDT %Y"),
        query=pl.lit("NO_QUERY"),
        user=pl.format("user{}", row * 7919 % (post_count * 2 // 5)),
        text="text",
    )
    (root / paths.DATA_DIRECTORY).mkdir()
    content = frame.write_csv(include_header=False, quote_style="always")
    (root / paths.DATA_DIRECTORY / "training.csv").write_text(content, "latin-1")


def run_scrape(root: Path) -> None:
    from moodvane.stages.scrape import scrape

    scrape(root / paths.DATA_DIRECTORY, root / paths.SCRAPE_DIRECTORY, SETTINGS.scrape)


def run_annotate(root: Path) -> None:
    from moodvane.stages.annotate import annotate

    annotate(root / paths.SCRAPE_DIRECTORY, root / paths.ANNOTATE_DIRECTORY, SETTINGS.annotate, "auto")


def run_validate(root: Path) -> None:
    from moodvane.stages.validate import validate

    directories = (
        root / paths.ANNOTATE_DIRECTORY,
        root / paths.VALIDATE_DIRECTORY,
        root / paths.DATA_DOCS_DIRECTORY,
    )
    validate(*directories, SETTINGS.validate_, "auto")


def run_preprocess(root: Path) -> None:
    from moodvane.stages.preprocess import preprocess

    directories = (
        root / paths.VALIDATE_DIRECTORY,
        root / paths.PREPROCESS_DIRECTORY,
        root / paths.TEST_SPLIT_DIRECTORY,
    )
    preprocess(*directories, SETTINGS.preprocess, ["default"])


def measure_in_subprocess(function: Callable[..., None], *arguments: Any) -> tuple[float, float, float]:
    """Run `function` in a new process, and return its wall seconds, CPU seconds and peak gigabytes."""
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cpu, peak = pool.submit(_run_and_get_usage, function, *arguments).result()
    return time.perf_counter() - start, cpu, peak


def _run_and_get_usage(function: Callable[..., None], *arguments: Any) -> tuple[float, float]:
    silence_libraries()
    function(*arguments)
    usages = [resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return sum(usage.ru_utime + usage.ru_stime for usage in usages), usages[
        0
    ].ru_maxrss * bytes_per_unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="negative and positive posts, in any supported format")
    parser.add_argument("--posts", type=int, default=1_600_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure_in_subprocess(generate_dataset, options.file, options.posts, Path(directory))
        rows = {
            run_stage.__name__.removeprefix("run_"): measure_in_subprocess(run_stage, Path(directory))
            for run_stage in (run_scrape, run_annotate, run_validate, run_preprocess)
        }
    walls, cpus, peaks = zip(*rows.values(), strict=True)
    rows["all"] = sum(walls), sum(cpus), max(peaks)
    print(f"\n{options.posts:,} posts on {get_cpu_count()} cores\n")
    print("| Stage | Wall (s) | CPU (s) | Peak (GB) |\n|---|--:|--:|--:|")
    for name, (wall, cpu, peak) in rows.items():
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {peak:.2f} |")


if __name__ == "__main__":
    main()
