"""End-to-end command timings: cold start, the default study, and time to a first model against Ludwig."""

import compileall
import json
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from benchmarks.speed.harness import (
    BIN_DIRECTORY,
    SINGLE_NETWORK_PARAMS,
    BenchmarkContext,
    load_test_sample,
    print_table,
    run_command,
    score_predictions,
)
from benchmarks.speed.training import get_trained_model
from moodvane import paths
from moodvane.evaluation.training_result import get_bundle_directory
from moodvane.inference.model import Model
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.utils.atomic_io import read_json


def benchmark_cold_start(context: BenchmarkContext) -> None:
    """Measure the median start-up time of `predict` and `--help`."""
    compileall.compile_dir(Path(paths.__file__).parent, quiet=1)  # As an install does.
    commands = {
        '`moodvane predict "text"`': [
            "predict",
            "--model",
            str(get_trained_model(context).bundle),
            context.texts[0],
        ],
        "`moodvane --help`": ["--help"],
    }
    seconds = {
        name: median(run_command([BIN_DIRECTORY / "moodvane", *arguments]).seconds for _ in range(5))
        for name, arguments in commands.items()
    }
    print_table(
        "A cold start", ["", "Seconds"], [(name, f"{duration:.2f}") for name, duration in seconds.items()]
    )


def benchmark_study(context: BenchmarkContext) -> None:
    """Measure the time and peak memory of the default study."""
    root = context.create_workspace({"contenders": {"encoder": False, "distilled": False}})
    usage = run_command([BIN_DIRECTORY / "moodvane", "run"], root)
    leaderboard = read_json(root / paths.LEADERBOARD_FILE)
    entries = {entry["name"]: entry for entry in leaderboard["contenders"] if entry["status"] == "ok"}
    result = leaderboard["winner"], f"{entries[leaderboard['winner']]['test']['macro_f1']:.3f}"
    print_table(
        "The default study without `encoder` and `distilled`",
        ["Contenders", "Minutes", "Peak (MB)", "Winner", "Test macro-F1"],
        [(len(entries), f"{usage.seconds / 60:.1f}", f"{usage.megabytes:,.0f}", *result)],
    )


def benchmark_first_model(context: BenchmarkContext) -> None:
    """Compare with Ludwig, which receives our aggregated labels and splits to share the test set."""
    root = context.create_workspace(SINGLE_NETWORK_PARAMS)
    moodvane_seconds = run_command([BIN_DIRECTORY / "dvc", "repro", "train"], root).seconds
    posts, test = PreprocessedDataset(root / paths.PREPROCESS_DIRECTORY), load_test_sample(root)
    predicted = (
        Model(get_bundle_directory(root / paths.TRAIN_DIRECTORY / "cgwelstm"))
        .logits(test.texts)
        .argmax(axis=1)
    )

    file, result = root / "posts.csv", root / "ludwig.json"
    splits = enumerate((posts.train, posts.validation, test.posts))
    pl.concat(split.select("text", "label", split=split_index) for split_index, split in splits).write_csv(
        file
    )
    start_time = time.time()
    context.run_peer("ludwig_training.py", file, result)
    end_time, labels = json.loads(result.read_text())
    rows = {
        "moodvane, cgwelstm": (moodvane_seconds, predicted),
        "Ludwig, `cnnrnn`": (end_time - start_time, np.array([test.labels.index(label) for label in labels])),
    }
    print_table(
        "From a raw file to a trained CNN-RNN",
        ["", "Seconds", "Speedup", "Test macro-F1"],
        [
            (
                name,
                f"{seconds:.0f}",
                f"{seconds / moodvane_seconds:.2f}×",
                f"{score_predictions(test, classes):.3f}",
            )
            for name, (seconds, classes) in rows.items()
        ],
    )
