"""The time of each scoring interface relative to `Model.probabilities`.

    python benchmarks/interfaces.py POSTS [--model PATH]

Each figure is the minimum over interleaved repeats, each with a newly loaded model.
The file interfaces include reading and writing, but not the start of the process.
"""

import argparse
import pickle
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import moodvane
from moodvane.api.table_scoring import score_table
from moodvane.inference.model import Model
from moodvane.posts.readers.reader import stream_texts
from moodvane.settings.data import ScrapeSettings
from moodvane.sklearn import SentimentClassifier

BASELINE = "`Model.probabilities`"


def build_interfaces(frame: pl.DataFrame, directory: Path) -> dict[str, Callable[[Model], Any]]:
    """Map each interface's name to a function that scores `frame` with a model."""
    texts, pandas_frame = frame["text"].to_list(), frame.to_pandas()
    frame.write_parquet(directory / "in.parquet")
    frame.write_csv(directory / "in.csv")
    frame.write_ndjson(directory / "in.jsonl")

    def predict_with_estimator(model: Model) -> Any:
        classifier = SentimentClassifier()
        classifier.classes_, classifier.model_ = np.array(model.labels), model
        return classifier.predict_proba(texts)

    def score_file(suffix: str, model: Model) -> Any:
        return score_table(model, [f"{directory}/in.{suffix}"], f"{directory}/out.{suffix}", ScrapeSettings())

    return {
        BASELINE: lambda model: model.probabilities(texts),
        "`predict_frame`, pandas": lambda model: model.predict_frame(pandas_frame),
        "`predict_frame`, Polars": lambda model: model.predict_frame(frame),
        "`SentimentClassifier.predict_proba`": predict_with_estimator,
        **{
            f"`predict --output`, .{suffix}": partial(score_file, suffix)
            for suffix in ("parquet", "csv", "jsonl")
        },
    }


def measure_seconds(function: Callable[[Model], Any], pickled_model: bytes) -> float:
    """Time `function` on a new copy of the model, after one call that loads its lazy resources."""
    model = pickle.loads(pickled_model)
    model.predict("warm-up")
    start_time = time.perf_counter()
    function(model)
    return time.perf_counter() - start_time


def main() -> None:
    """Print one Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posts", help="A file of posts. If it has too few, they are repeated with a suffix.")
    parser.add_argument("--model", default="models/champion", help="A model of the default classes.")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    model = moodvane.load(arguments.model)
    texts = (
        pl.concat(stream_texts(arguments.posts, ScrapeSettings()))["text"]
        .unique(maintain_order=True)
        .to_list()
    )

    print(f"Model {model.manifest.name} ({model.version})\n")
    print("| Interface | Posts | Seconds | Overhead |\n|---|---|---|---|")
    for size in arguments.sizes:
        # A model scores each distinct text of a call once, so the texts must be distinct.
        sample = [f"{texts[index % len(texts)]} {index // len(texts) or ''}".strip() for index in range(size)]
        with TemporaryDirectory() as directory:
            interfaces = build_interfaces(pl.DataFrame({"id": range(size), "text": sample}), Path(directory))
            repeats = [
                {
                    name: measure_seconds(function, pickle.dumps(model))
                    for name, function in interfaces.items()
                }
                for _ in range(arguments.repeats)
            ]
        seconds = {name: min(repeat[name] for repeat in repeats) for name in interfaces}
        for name, value in seconds.items():
            print(f"| {name} | {size:,} | {value:.3f} | {value / seconds[BASELINE] - 1:+.0%} |")


if __name__ == "__main__":
    main()
