"""Time per operation type in cgwelstm, from the TensorFlow and ONNX Runtime profilers."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.speed.harness import BenchmarkContext, print_table, run_isolated
from benchmarks.speed.training import create_benchmark_learner, create_contender, get_trained_model
from moodvane.inference.bundle import GRAPH_FILE, Bundle
from moodvane.text.featurizers.batching import create_scoring_batches, create_training_batches
from moodvane.training.neural.runtime import initialize_backend

_STEP_COUNT, _MAX_OPERATIONS = 20, 6


def profile_operations(context: BenchmarkContext) -> None:
    """Print the most expensive operation types in training and in scoring."""
    profiles = {
        "Training": run_isolated(_profile_training, context.workspace, context.create_directory()),
        "Scoring": _profile_scoring(
            Bundle.read(get_trained_model(context).bundle), context.texts, context.create_directory()
        ),
    }
    for name, durations in profiles.items():
        rows = [
            (f"`{kind}`", f"{duration / durations.total():.0%}")
            for kind, duration in durations.most_common(_MAX_OPERATIONS)
        ]
        print_table(f"{name} cgwelstm", ["Operation", "Fraction of operation time"], rows)


def _profile_training(workspace: Path, directory: Path) -> Counter[str]:
    initialize_backend("cpu")
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    from moodvane.training.neural.cpu_step import CpuTrainStep

    learner, contender = create_benchmark_learner(workspace), create_contender()
    step, train = (
        CpuTrainStep(
            learner.trainer.build_network(contender),
            learner.trainer.train,
            contender.train,
            np.ones(learner.trainer.class_count),
            np.random.default_rng(0),
        ).train_on_batch,
        learner.trainer.train,
    )
    warmup_batch, *batches = create_training_batches(
        train.posts.lengths, contender.train.batch_size, np.random.default_rng(0)
    )
    step(train.posts.get_batch(warmup_batch), train.targets[warmup_batch])
    with tf.profiler.experimental.Profile(str(directory)):
        for rows in batches[:_STEP_COUNT]:
            step(train.posts.get_batch(rows), train.targets[rows])
    durations = Counter[str]()
    for plane in XSpace.FromString(next(directory.rglob("*.xplane.pb")).read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            node, _, kind = plane.event_metadata[event.metadata_id].name.partition(":")
            if "/" in node and kind.isidentifier():
                durations["MatMul" if "MatMul" in kind else kind.removeprefix("_Mkl")] += event.duration_ps
    return durations


def _profile_scoring(bundle: Bundle, texts: list[str], directory: Path) -> Counter[str]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(directory / "scoring")
    session, posts = (
        onnxruntime.InferenceSession(bundle.files[GRAPH_FILE], options),
        bundle.featurizer.encode(texts),
    )
    for rows in create_scoring_batches(posts.lengths):
        session.run(["logits"], posts.get_batch(rows))
    durations = Counter[str]()
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["cat"] == "Node":
            durations[event["args"]["op_name"]] += event["dur"]
    return durations
