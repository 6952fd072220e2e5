"""Training of cgwelstm: speed against Keras and PyTorch, and quality against the plain baseline."""

import json
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import softmax

from benchmarks.speed.harness import (
    SINGLE_NETWORK_PARAMS,
    BenchmarkContext,
    print_table,
    run_isolated,
    score_predictions,
)
from moodvane import paths
from moodvane.architectures.registry import get_architecture
from moodvane.embeddings.matrix import EmbeddingMatrix
from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.significance import compute_differences
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.loading import parse_settings
from moodvane.settings.training import Contender
from moodvane.text.featurizers.batching import create_training_batches
from moodvane.training import plan
from moodvane.training.bundling import build_bundle
from moodvane.training.learners.base import Examples
from moodvane.training.neural.runtime import initialize_backend

if TYPE_CHECKING:
    from moodvane.training.learners.neural import NeuralLearner

_EPOCHS, _MAX_POSTS, _SEEDS = 3, 4000, 3


class TrainingMeasurement(NamedTuple):
    seconds: float
    """The duration of the fastest epoch."""
    predicted: Any
    """The predicted validation classes after the last epoch."""
    parameters: int


@dataclass(frozen=True)
class TrainedModel:
    measurement: TrainingMeasurement
    bundle: Path
    plain: Path
    """The same weights and the padding featurizer, pickled for the Keras peers."""


def benchmark_training(context: BenchmarkContext) -> None:
    """Compare the training throughput of moodvane, Keras and PyTorch."""
    moodvane_result, keras_results = (
        get_trained_model(context).measurement,
        run_isolated(_train_keras, context.workspace),
    )
    results = {"moodvane": moodvane_result, **keras_results, "PyTorch": _train_torch(context)}
    post_count, validation = (
        min(context.posts.train.height, _MAX_POSTS),
        _get_validation_sample(context.posts),
    )
    print_table(
        f"Training cgwelstm on {post_count:,} posts, for {_EPOCHS} epochs",
        ["", "Posts/s", "Speedup", "Validation macro-F1", "Parameters"],
        [
            (
                name,
                f"{post_count / measurement.seconds:,.0f}",
                f"{measurement.seconds / moodvane_result.seconds:.2f}×",
                f"{score_predictions(validation, measurement.predicted):.3f}",
                f"{measurement.parameters:,}",
            )
            for name, measurement in results.items()
        ],
    )


def benchmark_quality(context: BenchmarkContext) -> None:
    """Compare validation macro-F1 with the plain baseline, by paired bootstrap over seeds."""
    moodvane_scores, plain_scores = run_isolated(_train_paired_models, context.workspace)
    (difference,) = compute_differences([(moodvane_scores, plain_scores)])
    print_table(
        f"Macro-F1 on {context.posts.validation.height:,} validation posts",
        ["", *(f"Seed {seed}" for seed in range(_SEEDS)), "Mean"],
        [
            (name, *(f"{score:.3f}" for score in (*bootstrap_samples[:, 0], bootstrap_samples[:, 0].mean())))
            for name, bootstrap_samples in (("moodvane", moodvane_scores), ("Plain baseline", plain_scores))
        ],
    )
    print(
        f"\nmoodvane - plain: {difference.value:+.3f} "
        f"(95% interval {difference.low:+.3f} to {difference.high:+.3f})"
    )


@cache
def get_trained_model(context: BenchmarkContext) -> TrainedModel:
    """Train moodvane's model once. The scoring and serving benchmarks reuse it."""
    return run_isolated(_train_moodvane, context.workspace, context.create_directory())


def create_contender(**train: Any) -> Contender:
    """Resolve the cgwelstm contender with the given `train` settings."""
    return plan.resolve_contenders(parse_settings(SINGLE_NETWORK_PARAMS | {"train": train}))[0]


def _get_validation_sample(posts: PreprocessedDataset) -> BootstrapSample:
    return BootstrapSample(posts.validation, posts.labels)


def create_benchmark_learner(workspace: Path, max_posts: int | None = _MAX_POSTS) -> NeuralLearner:
    """Create a cgwelstm learner on at most `max_posts` training posts of `workspace`."""
    from moodvane.training.learners.neural import NeuralLearner

    posts, contender = PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY), create_contender()
    train_posts = posts.train.sample(min(posts.train.height, max_posts or posts.train.height), seed=0)
    splits = (Examples.from_posts(split, list(posts.labels)) for split in (train_posts, posts.validation))
    embedding_matrix = EmbeddingMatrix.read(
        workspace / paths.EMBED_DIRECTORY / contender.get_embedding_job().name
    )
    return NeuralLearner(
        contender, next(splits), next(splits), len(posts.labels), posts.language, embedding_matrix
    )


def _train_moodvane(workspace: Path, directory: Path) -> TrainedModel:
    initialize_backend("cpu")
    import pickle

    from benchmarks.speed.plain import create_padding_featurizer
    from moodvane.inference.model import Model

    learner, posts = (
        create_benchmark_learner(workspace),
        PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY),
    )
    contender, epoch_end_times = create_contender(max_epochs=_EPOCHS, patience=_EPOCHS, min_steps=1), []
    fit = learner.fit(contender, lambda epoch: epoch_end_times.append(time.perf_counter()))
    graph = learner.export(contender, fit)
    bundle = build_bundle(contender, learner.featurizer, graph.onnx, posts)
    predicted = Model(bundle).logits(_get_validation_sample(posts).texts).argmax(axis=1)
    result = TrainedModel(
        TrainingMeasurement(np.diff(epoch_end_times).min(), predicted, graph.parameter_count),
        directory / "bundle",
        directory / "plain",
    )
    bundle.write(result.bundle)
    result.plain.write_bytes(
        pickle.dumps(
            (create_padding_featurizer(learner.featurizer, learner.trainer.train_examples.texts), fit.weights)
        )
    )
    return result


def _train_keras(workspace: Path) -> dict[str, TrainingMeasurement]:
    """Train the plain baseline, with TensorFlow's default thread settings."""
    import keras
    import tensorflow as tf

    from benchmarks.speed.plain import PaddedPosts, build_plain_model, create_padding_featurizer

    learner, settings = create_benchmark_learner(workspace), create_contender().train
    featurizer, targets = (
        create_padding_featurizer(learner.featurizer, learner.trainer.train_examples.texts),
        learner.trainer.train_examples.targets,
    )
    ids = PaddedPosts.from_texts(featurizer, learner.trainer.train_examples.texts).ids
    validation_inputs = PaddedPosts.from_texts(
        featurizer, _get_validation_sample(PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY)).texts
    ).ids
    model = build_plain_model(featurizer, learner.trainer.embeddings, learner.trainer.class_count)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(settings.learning_rate), loss)
    generator = np.random.default_rng(0)

    @tf.function(
        input_signature=[tf.TensorSpec((None, ids.shape[1]), tf.int32), tf.TensorSpec([None], tf.int32)]
    )
    def train_step(batch: Any, batch_targets: Any) -> None:
        with tf.GradientTape() as tape:
            total_loss = loss(batch_targets, model(batch, training=True)) + sum(model.losses)
        model.optimizer.apply(tape.gradient(total_loss, model.trainable_weights), model.trainable_weights)

    def train_with_fit(rows: Any) -> None:
        model.fit(ids[rows], targets[rows], settings.batch_size, verbose=0)

    def train_with_loop(rows: Any) -> None:
        for batch_indices in np.array_split(rows, max(1, round(len(rows) / settings.batch_size))):
            train_step(ids[batch_indices], targets[batch_indices])

    # The two methods alternate on one model, after warm-up steps that trigger tracing.
    methods, seconds = (
        {"Keras, `fit`": train_with_fit, "Keras, `tf.function`": train_with_loop},
        dict[str, float](),
    )
    for method in methods.values():
        method(np.arange(len(ids))[: settings.batch_size + len(ids) % settings.batch_size])
    for name in [*methods, *methods][:_EPOCHS]:
        start_time = time.perf_counter()
        methods[name](generator.permutation(len(ids)))
        seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - start_time)
    predicted = model.predict(validation_inputs, batch_size=256, verbose=0).argmax(axis=1)
    return {
        name: TrainingMeasurement(duration, predicted, model.count_params())
        for name, duration in seconds.items()
    }


def _train_torch(context: BenchmarkContext) -> TrainingMeasurement:
    """Train the PyTorch peer on moodvane's embedding matrix, tokens and batches."""
    from moodvane.inference.bundle import Bundle

    contender, posts, job = create_contender(), context.posts, context.create_directory() / "job.json"
    featurizer, generator = (
        Bundle.read(get_trained_model(context).bundle).featurizer,
        np.random.default_rng(0),
    )
    train = Examples.from_posts(
        posts.train.sample(min(posts.train.height, _MAX_POSTS), seed=0), list(posts.labels)
    )
    encoded, validation_inputs = (
        featurizer.encode(train.texts),
        featurizer.encode(_get_validation_sample(posts).texts),
    )
    epochs = [
        create_training_batches(encoded.lengths, contender.train.batch_size, generator)
        for _ in range(_EPOCHS)
    ]
    task = {
        "sizes": get_architecture("cgwelstm").defaults,
        "classes": len(posts.labels),
        "learning_rate": contender.train.learning_rate,
        "vectors": str(
            context.workspace / paths.EMBED_DIRECTORY / contender.get_embedding_job().name / "vectors.npy"
        ),
        "epochs": [
            [(encoded.get_batch(rows)["ids"].tolist(), train.targets[rows].tolist()) for rows in batches]
            for batches in epochs
        ],
        "validation": [
            validation_inputs.get_batch(np.array([row]))["ids"].tolist()
            for row in range(len(validation_inputs.lengths))
        ],
    }
    job.write_text(json.dumps(task))
    seconds, predicted, parameters = json.loads(context.run_peer("torch_training.py", job).output)
    return TrainingMeasurement(seconds, np.array(predicted), parameters)


def _train_paired_models(workspace: Path) -> tuple[Any, Any]:
    """Train both models with one loop and settings, so that only the speed optimizations differ."""
    initialize_backend("cpu")
    from benchmarks.speed.plain import PaddedPosts, create_padding_featurizer, create_plain_text
    from moodvane.training.neural.network import Network
    from moodvane.training.neural.train_step import EncodedSplit
    from moodvane.training.neural.trainer import train_network

    learner, validation = (
        create_benchmark_learner(workspace, max_posts=None),
        _get_validation_sample(PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY)),
    )
    featurizer = create_padding_featurizer(learner.featurizer, learner.trainer.train_examples.texts)
    padded = (
        EncodedSplit(
            PaddedPosts.from_texts(featurizer, learner.trainer.train_examples.texts),
            learner.trainer.train.targets,
        ),
        EncodedSplit(
            PaddedPosts.from_texts(featurizer, validation.texts), learner.trainer.validation.targets
        ),
    )

    def train_and_score(
        network: Network, train: EncodedSplit, validation_inputs: EncodedSplit, contender: Contender
    ) -> Any:
        weights = learner.trainer.train_examples.compute_class_weights(
            learner.trainer.class_count, contender.train.balance
        )
        network.set_weights(
            train_network(network, train, validation_inputs, weights, contender, lambda epoch: None).weights
        )
        return validation.resample_metrics(softmax(network.compute_logits(validation_inputs.posts), axis=1))[
            "macro_f1"
        ]

    moodvane_scores, plain_scores = [], []
    for seed in range(_SEEDS):
        contender = create_contender().model_copy(update={"seed": seed})
        moodvane_scores.append(
            train_and_score(
                learner.trainer.build_network(contender),
                learner.trainer.train,
                learner.trainer.validation,
                contender,
            )
        )
        text = create_plain_text(featurizer, learner.trainer.embeddings, learner.trainer.class_count, seed)
        plain_scores.append(
            train_and_score(Network(learner.trainer.architecture, {}, text), *padded, contender)
        )
    return np.array(moodvane_scores), np.array(plain_scores)
