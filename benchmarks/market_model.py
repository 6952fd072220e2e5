"""Macro-F1 of `builtin:market` on people's labels, without training on them and as a starting point.

    python benchmarks/market_model.py FILE... [--split test] [--labels 100 500]

Each file needs `text` and `label`, and may have `split`. In a file without neutral posts, the sign of the
score is the prediction. `--labels` also fine-tunes on that many random posts of the `train` split.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import f1_score

import moodvane
from moodvane.builtin import MARKET_MODEL_URI
from moodvane.sklearn import SentimentClassifier

CLASSIFIERS = {
    "from builtin:market": SentimentClassifier("encoder", options={"model": MARKET_MODEL_URI}),
    "from all-MiniLM-L6": SentimentClassifier("encoder"),
    "linear": SentimentClassifier("linear"),
}


def score_without_training(posts: pl.DataFrame) -> str:
    """Return the macro-F1 and the throughput of a newly loaded built-in model on `posts`."""
    model, start_time = moodvane.load(MARKET_MODEL_URI), time.perf_counter()
    probabilities = model.probabilities(posts["text"])
    throughput = posts.height / (time.perf_counter() - start_time)
    if "neutral" not in posts["label"]:
        probabilities[:, model.labels.index("neutral")] = 0
    predicted = np.array(model.labels)[probabilities.argmax(axis=1)]
    return f"{f1_score(posts['label'], predicted, average='macro'):.3f}, {throughput:,.0f} posts/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--labels", nargs="*", type=int, default=[])
    arguments = parser.parse_args()

    for file in arguments.files:
        posts = pl.read_csv(file, infer_schema=False)
        has_splits = "split" in posts.columns
        evaluated = posts.filter(split=arguments.split) if has_splits else posts
        print(f"{file.name}, {evaluated.height:,} posts: {score_without_training(evaluated)}", flush=True)
        for label_count in arguments.labels if has_splits else []:
            train = posts.filter(split="train").sample(label_count, seed=0)
            for name, classifier in CLASSIFIERS.items():
                predicted = classifier.fit(train["text"], train["label"]).predict(evaluated["text"])
                macro_f1 = f1_score(evaluated["label"], predicted, average="macro")
                print(f"  {label_count} labels, {name}: {macro_f1:.3f}", flush=True)


if __name__ == "__main__":
    main()
