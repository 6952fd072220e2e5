"""Quality and speed of finished workspaces' contenders, beside fastText and VADER on the same splits.

    python -m benchmarks.quality WORKSPACE... [--no-speed]

It needs the `fasttext` program (Debian and conda-forge have it). Our metrics come from the leaderboard.
Speed is from raw text, on test posts that the model has not scored before: the best of three passes.
"""

import argparse
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.metrics import accuracy_score, f1_score

from benchmarks.speed.harness import measure_seconds, print_table
from moodvane import paths
from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.evaluation.training_result import get_bundle_directory
from moodvane.inference.model import Model
from moodvane.posts.annotation.labellers import create_vader_labeller
from moodvane.posts.preprocessed_dataset import PreprocessedDataset
from moodvane.posts.stage_output import POSTS_FILE
from moodvane.text.tokenization.recipes import get_tokenizer

PASS_COUNT, PROBE_SIZE, MAX_TIMED_TEXTS = 3, 400, 2000
FASTTEXT_OPTIONS = ["-wordNgrams", "2", "-dim", "32", "-bucket", "500000", "-thread", "1", "-verbose", "0"]
EPOCHS, LEARNING_RATES = (5, 25), (0.1, 0.5)
_PUNCTUATION = re.compile(r"([^\w\s])")

Timer = Callable[[list[str]], float]
"""A function that returns the seconds taken to score the texts."""


@dataclass(frozen=True)
class ModelResult:
    name: str
    macro_f1: float | None
    accuracy: float | None
    timer: Timer
    is_winner: bool = False

    @classmethod
    def from_predictions(
        cls, name: str, test: pl.DataFrame, predicted: Sequence[str], timer: Timer
    ) -> ModelResult:
        return cls(name, compute_macro_f1(test, predicted), accuracy_score(test["label"], predicted), timer)


def compute_macro_f1(posts: pl.DataFrame, predicted: Sequence[str]) -> float:
    return f1_score(posts["label"], predicted, average="macro")


def measure_throughput(timer: Timer, texts: list[str]) -> float:
    """Measure texts per second. A model that takes over a second on the probe is timed on that alone."""
    if (probe_seconds := timer(texts[:PROBE_SIZE])) > 1:
        return len(texts[:PROBE_SIZE]) / probe_seconds
    return len(texts) / min(timer(texts) for _ in range(PASS_COUNT))


def evaluate_contenders(root: Path, posts: PreprocessedDataset) -> Iterator[ModelResult]:
    """Yield the result of each finished contender in the workspace `root`, except the majority class."""

    def time_scoring(name: str, texts: list[str]) -> float:
        """Time scoring after warming the tokenizer cache with training posts only."""
        get_tokenizer.cache_clear()
        model, warmup_texts = (
            Model(get_bundle_directory(root / paths.TRAIN_DIRECTORY / name)),
            posts.train["text"].head(10_000).to_list(),
        )
        model.featurizer.encode(warmup_texts)
        model.predict(warmup_texts[:20])
        return measure_seconds(partial(model.predict, texts))

    leaderboard = Leaderboard.read(root / paths.LEADERBOARD_FILE)
    for entry in leaderboard.finished:
        if not entry.is_constant:
            metrics = entry.test["macro_f1"], entry.test["accuracy"]
            yield ModelResult(
                f"`{entry.name}`",
                *metrics,
                partial(time_scoring, entry.name),
                entry.name == leaderboard.winner,
            )


def evaluate_fasttext(posts: PreprocessedDataset, test: pl.DataFrame, directory: Path) -> ModelResult:
    """Train fastText on bigrams with its tutorial's preprocessing, tuned on the validation split."""

    def clean_text(text: str) -> str:
        return " ".join(_PUNCTUATION.sub(r" \1 ", text.lower()).split())

    def predict_labels(model: Path, texts: Sequence[str]) -> list[str]:
        lines = "".join(f"{clean_text(text)}\n" for text in texts).encode()
        output = subprocess.check_output(["fasttext", "predict", f"{model}.bin", "-"], input=lines)
        return output.decode().replace("__label__", "").splitlines()

    def time_scoring(texts: list[str]) -> float:
        """Time scoring, less the model loading time, which 50 repetitions of `texts` amortize."""
        return (
            measure_seconds(partial(predict_labels, best_model, texts * 50))
            - measure_seconds(partial(predict_labels, best_model, []))
        ) / 50

    rows = posts.train.sample(fraction=1, shuffle=True, seed=0).select("label", "text").iter_rows()
    (train := directory / "train.txt").write_text(
        "".join(f"__label__{label} {clean_text(text)}\n" for label, text in rows), "utf-8"
    )
    scores = {}
    for epochs, learning_rate in product(EPOCHS, LEARNING_RATES):
        model = directory / f"{epochs}-{learning_rate}"
        options = ["-input", train, "-output", model, "-epoch", epochs, "-lr", learning_rate]
        subprocess.run(["fasttext", "supervised", *map(str, options), *FASTTEXT_OPTIONS], check=True)
        scores[model] = compute_macro_f1(
            posts.validation, predict_labels(model, posts.validation["text"].to_list())
        )
    best_model = max(scores, key=scores.__getitem__)
    return ModelResult.from_predictions(
        "fastText", test, predict_labels(best_model, test["text"].to_list()), time_scoring
    )


def evaluate_vader(posts: PreprocessedDataset, test: pl.DataFrame) -> ModelResult:
    """Evaluate VADER at its published threshold. With two classes, neutral counts as positive."""
    label_texts = create_vader_labeller(0.05).predict_labels
    predicted = [
        prediction if prediction in posts.labels else "positive" for prediction in label_texts(test["text"])
    ]
    return ModelResult.from_predictions(
        "VADER", test, predicted, lambda texts: measure_seconds(partial(label_texts, pl.Series(texts)))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspaces", nargs="+", type=Path, metavar="WORKSPACE")
    parser.add_argument("--no-speed", action="store_true")
    arguments = parser.parse_args()
    names = [f"`{root.resolve().name}`" for root in arguments.workspaces]
    quality, speed = (defaultdict[str, dict[str, str]](dict) for _ in range(2))
    for name, root in zip(names, arguments.workspaces, strict=True):
        posts, test = (
            PreprocessedDataset(root / paths.PREPROCESS_DIRECTORY),
            pl.read_parquet(root / paths.TEST_SPLIT_DIRECTORY / POSTS_FILE),
        )
        texts = test["text"].unique(maintain_order=True).head(MAX_TIMED_TEXTS).to_list()
        with TemporaryDirectory() as directory:
            for result in [
                *evaluate_contenders(root, posts),
                evaluate_fasttext(posts, test, Path(directory)),
                evaluate_vader(posts, test),
            ]:
                metrics = f"{result.macro_f1:.3f} / {result.accuracy:.3f}"
                quality[result.name][name] = f"**{metrics}**" if result.is_winner else metrics
                if not arguments.no_speed:
                    speed[result.name][name] = f"{measure_throughput(result.timer, texts):,.0f}"
    for title, rows in (("Macro-F1 / accuracy", quality), ("Posts/s", speed)):
        cells = [(model, *(result.get(name, "") for name in names)) for model, result in rows.items()]
        print_table(title, ["", *names], cells)


if __name__ == "__main__":
    main()
