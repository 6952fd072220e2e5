"""File scoring throughput: cgwelstm against Keras, and the student against its teacher."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl

from benchmarks.speed.harness import (
    BenchmarkContext,
    measure_min_seconds_with_setup,
    print_table,
    run_isolated,
    score_predictions,
)
from benchmarks.speed.training import get_trained_model
from moodvane import paths
from moodvane.evaluation.training_result import get_bundle_directory
from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from moodvane.posts.readers.reader import stream_texts
from moodvane.settings.data import ScrapeSettings
from moodvane.text.tokenization.recipes import get_tokenizer

_BATCH_SIZES = (64, 256, 1024)
ScoreFunction = Callable[[list[str]], Any]
ScoringResult = tuple[float, Any]
"""Seconds for the file, and the logits of the test posts."""


def benchmark_scoring(context: BenchmarkContext) -> None:
    """Compare the cgwelstm bundle with Keras `predict` on the same weights."""
    task = _write_texts(context), context.test.texts, context.seconds
    moodvane_result = run_isolated(_time_moodvane, get_trained_model(context).bundle, *task)
    batch_size, keras_result = run_isolated(_time_keras, get_trained_model(context).plain, *task)
    if (
        not np.quantile(np.abs(moodvane_result[1] - keras_result[1]).max(axis=1), 0.9) < 1e-3
    ):  # Padding truncates the longest posts.
        raise click.ClickException(
            "The Keras logits differ from moodvane's, so the timings are not comparable."
        )
    _print_results(
        context,
        "cgwelstm",
        {"moodvane": moodvane_result, f"Keras `predict`, batches of {batch_size}": keras_result},
    )


def benchmark_distilled(context: BenchmarkContext) -> None:
    """Compare the distilled model with its teacher."""
    root = context.existing_workspace or context.reproduce_stage(
        "train", {"contenders": ["encoder", "distilled"], "tune": {"trials": 0}}
    )
    task = _write_texts(context), context.test.texts, context.seconds
    results = {
        name: run_isolated(_time_moodvane, get_bundle_directory(root / paths.TRAIN_DIRECTORY / name), *task)
        for name in ("distilled", _get_teacher_name(root))
    }
    _print_results(context, "the student and its teacher", results)


def _get_teacher_name(root: Path) -> str:
    origin = Bundle.read(get_bundle_directory(root / paths.TRAIN_DIRECTORY / "distilled")).manifest.origin
    return origin.settings["teacher"]


def _write_texts(context: BenchmarkContext) -> Path:
    file = context.create_directory() / "posts.jsonl"
    pl.DataFrame({"text": context.texts}).write_ndjson(file)
    return file


def _print_results(context: BenchmarkContext, subject: str, results: dict[str, ScoringResult]) -> None:
    post_count, (baseline_seconds, _) = len(context.texts), next(iter(results.values()))
    print_table(
        f"Scoring a file of {post_count:,} distinct posts with {subject}",
        ["", "Posts/s", "Time ratio", "Test macro-F1"],
        [
            (
                name,
                f"{post_count / seconds:,.0f}",
                f"{seconds / baseline_seconds:.1f}×",
                f"{score_predictions(context.test, logits.argmax(axis=1)):.3f}",
            )
            for name, (seconds, logits) in results.items()
        ],
    )


def _time_file_scoring(load_scorer: Callable[[], ScoreFunction], file: Path, seconds: float) -> float:
    """Return the minimum time to score `file`. Each run has a new model and an empty tokenizer cache."""

    def score_file(score: ScoreFunction) -> None:
        for rows in stream_texts([file], ScrapeSettings()):
            score(rows["text"].to_list())

    def set_up_run() -> Callable[[], None]:
        get_tokenizer.cache_clear()
        return partial(score_file, load_scorer())

    return measure_min_seconds_with_setup(set_up_run, seconds)


def _time_moodvane(bundle: Path, file: Path, test_texts: list[str], seconds: float) -> ScoringResult:
    def load_scorer() -> ScoreFunction:
        (model := Model(bundle)).predict([""])  # Warm-up: initializes the tokenizer.
        return model.predict

    return _time_file_scoring(load_scorer, file, seconds), Model(bundle).logits(test_texts)


def _time_keras(
    weights: Path, file: Path, test_texts: list[str], seconds: float
) -> tuple[int, ScoringResult]:
    from benchmarks.speed.plain import PaddedPosts, load_plain_model

    featurizer, values = pickle.loads(weights.read_bytes())
    model = load_plain_model(featurizer, values)

    def create_scorer(batch_size: int) -> ScoreFunction:
        return lambda texts: model.predict(
            PaddedPosts.from_texts(featurizer, texts).ids, batch_size, verbose=0
        )

    logits = create_scorer(_BATCH_SIZES[0])(test_texts)  # Warm-up: triggers tracing.
    durations = {
        batch_size: _time_file_scoring(partial(create_scorer, batch_size), file, seconds)
        for batch_size in _BATCH_SIZES
    }
    best_batch_size = min(durations, key=durations.__getitem__)
    return best_batch_size, (durations[best_batch_size], logits)
