"""Training throughput on a GPU, beside plain PyTorch on the same batches.

    python -m benchmarks.gpu --torch-python /path/to/python/with/torch/and/transformers

`KERAS_BACKEND` selects the backend. Weights and posts are random: throughput depends only on their shapes.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from moodvane.architectures.registry import get_architecture
from moodvane.settings.training import TrainSettings
from moodvane.text.featurizers.batching import RowIndices, create_training_batches
from moodvane.text.featurizers.ragged import Ragged
from moodvane.text.featurizers.sequence import EncodedSequences, SequenceFeaturizer
from moodvane.training.neural.runtime import has_bfloat16, initialize_backend

_VOCABULARY_SIZE, _CLASS_COUNT = 30_522, 3
_TIMED_EPOCH_COUNT = 3
_BASE_ENCODER = {
    "model_type": "bert",
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
}
_PEER = Path(__file__).parent / "speed" / "peers" / "torch_gpu_training.py"


@dataclass(frozen=True)
class Workload:
    """An architecture with its default batch size, and the log-normal lengths of its posts."""

    architecture: str
    embedding_size: int
    median_length: int
    max_length: int
    step_count: int

    @property
    def settings(self) -> TrainSettings:
        return TrainSettings(**get_architecture(self.architecture).train)

    def generate_epoch(self) -> tuple[EncodedSequences, Any, list[RowIndices]]:
        """Return posts with Zipf-distributed tokens, their targets and their length-bucketed batches."""
        rng, post_count = np.random.default_rng(0), self.step_count * self.settings.batch_size
        lengths = rng.lognormal(np.log(self.median_length), 0.5, post_count).astype(np.intp)
        lengths = lengths.clip(1, self.max_length)
        tokens = 2 + rng.zipf(1.1, lengths.sum()) % (_VOCABULARY_SIZE - 2)
        ids = Ragged.from_flat(tokens.astype(np.int32), lengths)
        posts = EncodedSequences(ids, np.zeros(post_count, bool), {"ids": ids}, None, None, None, None)
        batches = create_training_batches(lengths, self.settings.batch_size, rng)
        return posts, rng.integers(_CLASS_COUNT, size=post_count), batches


WORKLOADS = {
    "cgwelstm": Workload("cgwelstm", embedding_size=300, median_length=18, max_length=64, step_count=512),
    "encoder": Workload("encoder", embedding_size=768, median_length=26, max_length=128, step_count=128),
}


def measure_moodvane(workload: Workload, directory: Path, use_gpu: bool) -> list[float]:
    """Return the seconds of each epoch's training steps. The first includes compilation."""
    import keras

    from moodvane.architectures.nn.inputs import Text
    from moodvane.training.neural.device_step import DeviceTrainStep
    from moodvane.training.neural.network import Network
    from moodvane.training.neural.train_step import EncodedSplit

    (posts, targets, batches), settings = workload.generate_epoch(), workload.settings
    keras.config.set_dtype_policy("mixed_bfloat16" if has_bfloat16(use_gpu) else "float32")
    featurizer = SequenceFeaturizer(
        recipe="default", language="en", vocabulary=[], max_length=workload.max_length
    )
    vectors = np.random.default_rng(0).normal(0, 0.1, (_VOCABULARY_SIZE, workload.embedding_size))
    text = Text(featurizer, vectors.astype(np.float32), posts, targets, _CLASS_COUNT)
    options = {"model": _write_random_encoder(directory)} if workload.architecture == "encoder" else {}
    network = Network(get_architecture(workload.architecture), options, text)
    step = DeviceTrainStep(network, EncodedSplit(posts, targets), settings, np.ones(_CLASS_COUNT), seed=0)
    seconds = []
    for _ in range(1 + _TIMED_EPOCH_COUNT):
        start_time = time.perf_counter()
        for chunk in batched(batches, step.steps_per_call, strict=False):
            loss, _ = step.train_on_batches(chunk, [settings.learning_rate] * len(chunk))
            if not np.isfinite(loss):
                raise RuntimeError(f"The loss of {workload.architecture} is {loss}.")
        seconds.append(time.perf_counter() - start_time)
    return seconds


def measure_pytorch(workload: Workload, directory: Path, python: str) -> list[float]:
    """Return the seconds of each epoch of the PyTorch peer, which the interpreter `python` runs."""
    posts, targets, batches = workload.generate_epoch()
    is_encoder = workload.architecture == "encoder"
    job = {
        "architecture": workload.architecture,
        "sizes": _BASE_ENCODER if is_encoder else get_architecture(workload.architecture).defaults,
        "embedding_shape": (_VOCABULARY_SIZE, workload.embedding_size),
        "class_count": _CLASS_COUNT,
        "learning_rate": workload.settings.learning_rate,
        "epoch_count": 1 + _TIMED_EPOCH_COUNT,
        "batches": [(posts.get_batch(rows)["ids"].tolist(), targets[rows].tolist()) for rows in batches],
    }
    (job_path := directory / "job.json").write_text(json.dumps(job))
    return json.loads(subprocess.check_output([python, _PEER, job_path]))


def _write_random_encoder(directory: Path) -> str:
    """Write a checkpoint of BERT-base's size, and return its directory."""
    width, inner_width, rng = 768, 3072, np.random.default_rng(0)
    dense_shapes = {f"attention.self.{name}": (width, width) for name in ("query", "key", "value")} | {
        "attention.output.dense": (width, width),
        "intermediate.dense": (inner_width, width),
        "output.dense": (width, inner_width),
    }
    shapes = {f"embeddings.{name}_embeddings": (512, width) for name in ("position", "token_type")}
    norms = ["embeddings.LayerNorm"]
    for layer in (f"encoder.layer.{index}" for index in range(12)):
        shapes |= {f"{layer}.{name}": shape for name, shape in dense_shapes.items()}
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
    matrices = {name: 0.02 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    weights: dict[str, Any] = {}
    for name, values in (matrices | dict.fromkeys(norms, np.ones(width, np.float32))).items():
        weights |= {f"{name}.weight": values.copy(), f"{name}.bias": np.zeros(len(values), np.float32)}
    save_file(weights, directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps(_BASE_ENCODER))
    return str(directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, help="default: all")
    parser.add_argument("--torch-python", default=sys.executable, help="the interpreter that has PyTorch")
    arguments = parser.parse_args()
    use_gpu = initialize_backend("gpu")
    import keras

    print(f"Keras {keras.__version__} on {keras.backend.backend()}\n")
    print("| Network | Batch size | Posts/s | PyTorch, posts/s | Ratio | First epoch, s | PyTorch, s |")
    print("|---" * 7 + "|")
    for name in arguments.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        with TemporaryDirectory() as directory:
            peer_seconds = measure_pytorch(workload, Path(directory), arguments.torch_python)
            seconds = measure_moodvane(workload, Path(directory), use_gpu)
        post_count = workload.step_count * workload.settings.batch_size
        rate, peer_rate = (post_count / median(epochs[1:]) for epochs in (seconds, peer_seconds))
        print(
            f"| {name} | {workload.settings.batch_size} | {rate:,.0f} | {peer_rate:,.0f} "
            f"| {rate / peer_rate:.2f} | {seconds[0]:.1f} | {peer_seconds[0]:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
