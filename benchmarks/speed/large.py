"""The memory of one epoch of cgwelstm on as many posts as Sentiment140 has."""

import resource
import sys
from pathlib import Path

import numpy as np

from benchmarks.speed.harness import BenchmarkContext, print_table, run_isolated, splice_posts
from benchmarks.speed.training import create_contender
from moodvane import paths
from moodvane.embeddings.builder import RANDOM_INIT_STD
from moodvane.embeddings.matrix import EmbeddingMatrix
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.training.learners.base import Examples
from moodvane.training.neural.runtime import initialize_backend


def benchmark_large_epoch(context: BenchmarkContext) -> None:
    """Measure the time and peak memory of one epoch at each size."""
    rows = [run_isolated(_train_one_epoch, context.workspace, size) for size in context.sizes or [1_600_000]]
    print_table("One epoch of cgwelstm", ["Posts", "Minutes", "Peak before it (GB)", "Peak (GB)"], rows)


def _train_one_epoch(workspace: Path, size: int) -> tuple[str, ...]:
    """Train with the embedding matrix padded to `max_words`, as a real corpus of this size fills it."""
    initialize_backend("cpu")
    from moodvane.training.learners.neural import NeuralLearner

    posts = PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY)
    contender = create_contender(max_epochs=1)
    assert contender.embed
    vocabulary = EmbeddingMatrix.read(
        workspace / paths.EMBED_DIRECTORY / contender.get_embedding_job().name
    ).vocabulary
    vocabulary += [f"unused {index}" for index in range(len(vocabulary), contender.embed.max_words)]
    vectors = np.random.default_rng(0).standard_normal(
        (len(vocabulary), contender.embed.dimensions), np.float32
    )
    labels, frame = list[str](posts.labels), splice_posts(posts, size)
    splits = Examples.from_posts(frame, labels), Examples.from_posts(posts.validation, labels)
    learner = NeuralLearner(
        contender,
        *splits,
        len(labels),
        posts.language,
        EmbeddingMatrix(vocabulary, vectors * RANDOM_INIT_STD),
    )
    initial_peak = _format_peak_gigabytes()
    seconds = learner.fit(contender, lambda epoch: None).summary.seconds
    return f"{size:,}", f"{seconds / 60:.1f}", initial_peak, _format_peak_gigabytes()


def _format_peak_gigabytes() -> str:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9:.2f}"
