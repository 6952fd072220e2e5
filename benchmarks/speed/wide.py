"""Every architecture, interface and stage, on short and long texts and at two sizes."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks.speed.endpoint import (
    V1_PATH,
    build_serve_command,
    export_pyfunc,
    find_free_port,
    start_server,
)
from benchmarks.speed.harness import (
    BIN_DIRECTORY,
    SINGLE_NETWORK_PARAMS,
    BenchmarkContext,
    create_process_pool,
    measure_min_seconds,
    print_table,
    run_command,
    splice_posts,
)
from benchmarks.speed.training import get_trained_model
from moodvane import paths
from moodvane.architectures.registry import get_architecture, list_architectures
from moodvane.embeddings.builder import build_embedding_matrix
from moodvane.inference import bundle
from moodvane.inference.model import Model
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.settings.loading import parse_settings
from moodvane.text.featurizers.batching import create_training_batches
from moodvane.text.tokenization.recipes import get_tokenizer
from moodvane.training import plan
from moodvane.training.learners.base import Examples, FitResult, TrainingSummary
from moodvane.training.neural.runtime import initialize_backend
from moodvane.utils.resources import get_cpu_count
from moodvane.workspace.stage_dependencies import STAGES

_POSTS_PER_LONG_TEXT = 15
_POSTS_PER_REQUEST = 1000
_LONG_BATCH_SIZE = 8


def benchmark_architectures(context: BenchmarkContext) -> None:
    """Measure each architecture on one core, in parallel processes, as a study trains them."""
    networks = [entry for entry in reversed(list_architectures().values()) if entry.kind == "network"]
    distinct = {(entry.build, entry.defaults.get("cell")): entry.name for entry in networks}
    names = context.architectures or sorted(distinct.values())
    with create_process_pool(get_cpu_count()) as pool:
        rows = pool.map(
            partial(_measure_architecture, context.workspace, get_trained_model(context).bundle), names
        )
        header = ["Texts/s on one core", "Train, short", "Train, long", "Score, short", "Score, long"]
        print_table("Architectures", header, list(rows))


def benchmark_interfaces(context: BenchmarkContext) -> None:
    """Measure the scoring throughput of the CLI, Python, pyfunc, REST and gRPC interfaces."""
    import mlflow.pyfunc
    import pandas as pd

    bundle_directory, ports = get_trained_model(context).bundle, (find_free_port(), find_free_port())
    batches = {
        f"{size:,} short": splice_posts(context.posts, size)["text"].to_list() for size in _get_sizes(context)
    }
    batches["1,000 long"] = _join_into_long_texts(
        splice_posts(context.posts, 1000 * _POSTS_PER_LONG_TEXT)["text"].to_list()
    )
    pyfunc_model, peaks = mlflow.pyfunc.load_model(export_pyfunc(context)), dict[int, float]()

    def predict_with_cli(texts: list[str]) -> None:
        pl.DataFrame({"text": texts}).write_ndjson(file := context.temporary_directory / "posts.jsonl")
        command: list[str | Path] = [
            BIN_DIRECTORY / "moodvane",
            "predict",
            "--model",
            bundle_directory,
            "--jsonl",
            "--input",
            file,
        ]
        peaks[id(texts)] = run_command(command).megabytes

    predictors: dict[str, Callable[[list[str]], object]] = {
        "CLI, including startup": predict_with_cli,
        "Python": Model(bundle_directory).predict,
        "pyfunc": lambda texts: pyfunc_model.predict(pd.DataFrame({"text": texts})),
        "V1": partial(_predict_over_http, ports[0], V1_PATH, lambda texts: {"instances": texts}),
        "V2": partial(_predict_over_http, ports[0], "/v2/models/sentiment/infer", _build_v2_request),
        "gRPC": lambda texts: asyncio.run(_predict_over_grpc(ports[1], texts)),
    }
    with start_server(build_serve_command(bundle_directory, *ports), ports[0]):
        for predictor in predictors.values():
            predictor(context.texts[:10])  # Warm-up: imports the clients.
        rows = [
            (
                name,
                *(
                    f"{len(texts) / measure_min_seconds(partial(predictor, texts), 0.3):,.0f}"
                    for texts in batches.values()
                ),
            )
            for name, predictor in predictors.items()
        ]
    rows.append(("CLI, peak MB", *(f"{peaks[id(texts)]:.0f}" for texts in batches.values())))
    print_table("Interfaces, with cgwelstm", ["Texts/s", *batches], rows)


def benchmark_stages(context: BenchmarkContext) -> None:
    """Measure each stage in its own process, as under DVC, with one epoch of cgwelstm and no tuning."""
    columns = {}
    for size in _get_sizes(context):
        splice_posts(context.posts, size).write_parquet(file := context.create_directory() / "posts.parquet")
        root = context.create_workspace(SINGLE_NETWORK_PARAMS | {"train": {"max_epochs": 1}}, file)
        usages = (run_command([BIN_DIRECTORY / "moodvane", "stage", stage], root) for stage in STAGES)
        columns[f"{size:,} posts"] = [f"{usage.seconds:.1f} s, {usage.megabytes:,.0f} MB" for usage in usages]
    print_table("Stages, imports included", ["", *columns], zip(STAGES, *columns.values(), strict=True))


def _get_sizes(context: BenchmarkContext) -> tuple[int, ...]:
    return context.sizes or (
        1000,
        10 * (context.posts.train.height + context.posts.validation.height + len(context.test.texts)),
    )


def _join_into_long_texts(texts: list[str]) -> list[str]:
    return [" ".join(batch) for batch in _split_into_batches(texts, _POSTS_PER_LONG_TEXT)]


def _split_into_batches(texts: list[str], size: int) -> Iterator[list[str]]:
    return (texts[start : start + size] for start in range(0, len(texts), size))


def _measure_architecture(workspace: Path, template: Path, name: str) -> tuple[str, ...]:
    initialize_backend("cpu")
    from moodvane.training.learners.neural import NeuralLearner
    from moodvane.training.neural.cpu_step import CpuTrainStep

    posts = PreprocessedDataset(workspace / paths.PREPROCESS_DIRECTORY)
    train_settings = {} if get_architecture(name).fixed_length else {"max_length": 512}
    contender = plan.resolve_contenders(parse_settings({"contenders": [name], "train": train_settings}))[0]
    examples = Examples.from_posts(posts.train.head(1000), list(posts.labels))
    tokens = pl.Series(list(map(get_tokenizer(contender.recipe, posts.language), examples.texts)))
    assert contender.embed
    untrained = contender.embed.model_copy(update={"method": "random"})
    embedding_matrix = build_embedding_matrix(tokens, untrained, contender.recipe, posts.language, 0)
    learner = NeuralLearner(
        contender, examples, examples, len(posts.labels), posts.language, embedding_matrix
    )
    network, long_texts = (
        learner.trainer.build_network(contender),
        _join_into_long_texts(examples.texts)[:_LONG_BATCH_SIZE],
    )
    step, short_posts = (
        CpuTrainStep(
            network,
            learner.trainer.train,
            contender.train,
            np.ones(len(posts.labels)),
            np.random.default_rng(0),
        ).train_on_batch,
        learner.trainer.train.posts,
    )

    batches = create_training_batches(
        short_posts.lengths, contender.train.batch_size, np.random.default_rng(0)
    )
    median_batch = sorted(batches, key=lambda rows: short_posts.lengths[rows].max())[len(batches) // 2]
    step(short_posts.get_batch(median_batch), examples.targets[median_batch])  # Warm-up: triggers tracing.
    training_batches = (
        (short_posts, median_batch),
        (learner.featurizer.encode(long_texts), np.arange(len(long_texts))),
    )
    rates = [
        len(rows) / measure_min_seconds(partial(step, encoded.get_batch(rows), examples.targets[rows]), 0.15)
        for encoded, rows in training_batches
    ]
    bundle_files = {
        bundle.GRAPH_FILE: learner.export(
            contender, FitResult(network.get_weights(), TrainingSummary(0, 0, 0))
        ).onnx,
        bundle.FEATURIZER_FILE: learner.featurizer.model_dump_json().encode(),
    }
    model = Model(bundle.Bundle.build(bundle.Bundle.read(template).manifest, bundle_files), threads=1)
    rates += [
        len(texts) / measure_min_seconds(partial(model.predict, texts), 0.1)
        for texts in (examples.texts[:500], long_texts)
    ]
    return name, *(f"{rate:,.0f}" for rate in rates)


def _build_v2_request(texts: list[str]) -> dict[str, Any]:
    return {"inputs": [{"name": "text", "shape": [len(texts)], "datatype": "BYTES", "data": texts}]}


def _predict_over_http(
    port: int, path: str, build_request: Callable[[list[str]], object], texts: list[str]
) -> None:
    import httpx

    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}", timeout=None, verify=False, trust_env=False
    ) as client:
        for batch in _split_into_batches(texts, _POSTS_PER_REQUEST):
            orjson.loads(
                client.post(path, content=orjson.dumps(build_request(batch))).raise_for_status().content
            )


async def _predict_over_grpc(port: int, texts: list[str]) -> None:
    from kserve import InferenceGRPCClient, InferInput, InferRequest

    async with InferenceGRPCClient(f"127.0.0.1:{port}") as client:
        for batch in _split_into_batches(texts, _POSTS_PER_REQUEST):
            await client.infer(InferRequest("sentiment", [InferInput("text", [len(batch)], "BYTES", batch)]))
