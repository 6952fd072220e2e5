"""Shared benchmark utilities: workspaces, process isolation, timing and Markdown tables."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, TypeVar

import click
import numpy as np
import polars as pl
import psutil

from moodvane import paths
from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.metrics import compute_macro_f1
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.stage_output import POSTS_FILE
from moodvane.utils.environment import silence_libraries
from moodvane.workspace import params_file

T = TypeVar("T")
BIN_DIRECTORY = Path(sys.executable).parent
PEER_SCRIPTS_DIRECTORY = Path(__file__).with_name("peers")
SINGLE_NETWORK_PARAMS = {"contenders": ["cgwelstm"], "tune": {"trials": 0}}


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the process tree."""
    output: str


@dataclass(frozen=True)
class BenchmarkContext:
    """The options and the workspace that all benchmarks of a run share."""

    data: Path | None
    """A labelled file, or None for the example."""
    existing_workspace: Path | None
    """A finished workspace to reuse."""
    peers: Path
    temporary_directory: Path
    seconds: float
    """The minimum total duration of a repeated measurement."""
    sizes: tuple[int, ...]
    architectures: tuple[str, ...]

    @cached_property
    def workspace(self) -> Path:
        return self.existing_workspace or self.reproduce_stage("embed", SINGLE_NETWORK_PARAMS)

    @property
    def posts(self) -> PreprocessedDataset:
        return PreprocessedDataset(self.workspace / paths.PREPROCESS_DIRECTORY)

    @property
    def test(self) -> BootstrapSample:
        return load_test_sample(self.workspace)

    @property
    def texts(self) -> list[str]:
        """Up to 10,000 distinct training texts."""
        return self.posts.train["text"].unique(maintain_order=True).head(10_000).to_list()

    def create_directory(self) -> Path:
        """Create an empty temporary directory."""
        return Path(mkdtemp(dir=self.temporary_directory))

    def create_workspace(self, params: dict[str, Any], data: Path | None = None) -> Path:
        """Initialize a workspace on `data` (default: the context's), and apply `params`."""
        root, data = self.create_directory(), data or self.data
        run_command([BIN_DIRECTORY / "moodvane", "init", root, *([f"--data={data}"] if data else [])])
        params_file.update_params(root, params)
        return root

    def reproduce_stage(self, stage: str, params: dict[str, Any]) -> Path:
        """Create a workspace, and run the pipeline through `stage`."""
        root = self.create_workspace(params)
        run_command([BIN_DIRECTORY / "dvc", "repro", stage], root)
        return root

    def run_peer(self, script: str, *arguments: Path) -> ResourceUsage:
        """Run `script` in the peers' virtual environment."""
        if not (self.peers / "bin/python").exists():
            raise click.ClickException(f"There is no environment at {self.peers}. `make bench` creates it.")
        # Ludwig's imports would ask the model hub for GPU kernels.
        return run_command(
            [self.peers / "bin/python", PEER_SCRIPTS_DIRECTORY / script, *arguments],
            self.create_directory(),
            HF_HUB_OFFLINE="1",
        )


def load_test_sample(workspace: Path) -> BootstrapSample:
    """Load the labelled test split of `workspace`."""
    labels = PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY).labels
    return BootstrapSample(
        pl.read_parquet(workspace / paths.TEST_SPLIT_DIRECTORY / POSTS_FILE).drop_nulls("label"), labels
    )


def splice_posts(posts: PreprocessedDataset, post_count: int) -> pl.DataFrame:
    """Generate mostly distinct posts by joining the halves of two training posts of one class."""
    words, generator = pl.col("text").str.split(" "), np.random.default_rng(0)
    halves = posts.train.sort("label").select(
        "label",
        start=words.list.head((words.list.len() + 1) // 2).list.join(" "),
        end=words.list.tail(words.list.len() // 2).list.join(" "),
        first=pl.int_range(pl.len()).min().over("label"),
        size=pl.len().over("label"),
    )
    starts = halves[generator.integers(halves.height, size=post_count)]
    ends = halves["end"].gather(starts["first"] + generator.integers(starts["size"].to_numpy()))
    return starts.select("label", text=pl.col("start") + " " + ends)


def score_predictions(sample: BootstrapSample, predicted: Any) -> float:
    """Return the macro-F1 of the `predicted` class indices on `sample`."""
    return compute_macro_f1(sample.targets, predicted, len(sample.labels))


def run_command(
    command: Sequence[str | Path], working_directory: Path | None = None, **environment: str
) -> ResourceUsage:
    """Run `command`, and return its wall time, peak memory and standard output."""
    start_time, peak, finished = time.perf_counter(), 0.0, threading.Event()
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}

    def sample_memory(pid: int) -> None:
        nonlocal peak
        while not finished.wait(0.2):
            peak = max(peak, get_rss_megabytes(pid))

    with subprocess.Popen(command, cwd=working_directory, env=os.environ | environment, **pipes) as process:
        threading.Thread(target=sample_memory, args=[process.pid], daemon=True).start()
        output, errors = process.communicate()
        finished.set()
    if process.returncode:
        raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{errors[-3000:]}")
    return ResourceUsage(time.perf_counter() - start_time, peak, output)


def get_rss_megabytes(pid: int) -> float:
    """Return the resident memory of a process tree, or 0 if one of its processes has just exited."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(member.memory_info().rss for member in (process, *process.children(recursive=True))) / 1e6
    return 0


def create_process_pool(process_count: int = 1) -> ProcessPoolExecutor:
    """Create a pool of spawned processes."""
    return ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"), silence_libraries)


def run_isolated[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` in a new process, so that it inherits no threads or caches."""
    with create_process_pool() as pool:
        return pool.submit(function, *arguments).result()


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of one call to `function`."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_min_seconds(function: Callable[[], object], duration_seconds: float) -> float:
    """Return the minimum time of `function`, repeated until `duration_seconds` have elapsed."""
    return measure_min_seconds_with_setup(lambda: function, duration_seconds)


def measure_min_seconds_with_setup(
    setup: Callable[[], Callable[[], object]], duration_seconds: float
) -> float:
    """Return the minimum time over repeated runs, with an untimed `setup` creating each run's function."""
    durations: list[float] = []
    while sum(durations) <= duration_seconds:
        durations.append(measure_seconds(setup()))
    return min(durations)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, rule, *rows)]
    print("", title, "", *lines, sep="\n", flush=True)
