"""Alarm rate of `moodvane monitor` on in-distribution and out-of-distribution posts.

    python benchmarks/monitor.py finance-tweets.csv.gz OTHER... [--model models/champion] [--batches 100]

The first file is the model's data, and its `test` posts are in distribution. Each dataset is checked
in full and in random batches of 500. The labels of the other files are ignored, since new posts have none.
"""

import argparse
from collections import Counter
from pathlib import Path

import polars as pl

import moodvane
from moodvane.monitoring.drift import DriftResult
from moodvane.monitoring.drift_check import check_drift, select_new_posts
from moodvane.posts.readers.reader import read_posts
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.monitor import MonitorSettings

BATCH_SIZE = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference")
    parser.add_argument("others", nargs="*")
    parser.add_argument("--model", default="models/champion")
    parser.add_argument("--batches", type=int, default=100)
    arguments = parser.parse_args()
    model = moodvane.load(arguments.model)

    def run_drift_check(posts: pl.DataFrame) -> DriftResult:
        return check_drift(select_new_posts(posts, model, None), model, MonitorSettings())

    datasets = {"test split": read_posts(arguments.reference, ScrapeSettings()).posts.filter(split="test")}
    for file in arguments.others:
        datasets[Path(file).name.partition(".")[0]] = read_posts(file, ScrapeSettings(), labels=False).posts

    print(f"Model {model.manifest.name} ({model.version})\n")
    print(f"| Posts | All at once | Batches of {BATCH_SIZE} with an alarm | By signal |\n|---|---|---|---|")
    for name, posts in datasets.items():
        full_result = run_drift_check(posts)
        batches = [run_drift_check(posts.sample(BATCH_SIZE, seed=seed)) for seed in range(arguments.batches)]
        alarm_count = sum(drift.verdict == "drift" for drift in batches)
        signals = Counter(signal.name for drift in batches for signal in drift.signals if signal.alarm)
        signal_summary = ", ".join(f"{signal} {count}" for signal, count in signals.most_common())
        print(
            f"| {name} ({full_result.post_count:,}) | {full_result.verdict} | "
            f"{alarm_count} of {len(batches)} | {signal_summary} |"
        )


if __name__ == "__main__":
    main()
