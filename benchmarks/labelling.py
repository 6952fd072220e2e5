"""Label efficiency of `moodvane label export` compared with random sampling, simulated on labelled posts.

    python benchmarks/labelling.py finance-tweets.csv.gz [--seeds 5] [--split validation]

The file needs `text`, `label` and `split`. Its `train` posts act as the unlabelled pool. Labels are
revealed in batches, selected by the command or at random. Every row of a batch counts as a label, including
evaluation rows and rechecks. Both strategies are scored with the same linear SVM.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.metrics import f1_score

from moodvane.labelling.active_learning import create_linear_svm, find_label_errors, vectorize_texts
from moodvane.labelling.batch_selection import RECHECK, select_batch
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.language_detection import detect_main_language
from moodvane.posts.splits import DUPLICATE_GROUP, compute_hash_split
from moodvane.settings.schema import Settings

BATCH_SIZE, REPORTED_SIZES = 200, (200, 400, 1_000, 2_000, 3_000)
NOISE_RATE, REVIEW_COUNT = 0.05, 100


def simulate_active_learning(pool: pl.DataFrame, settings: Settings) -> Iterator[pl.DataFrame]:
    """Yield the cumulative labelled posts after each batch."""
    row, is_annotated = pl.col("row"), pl.col("annotated")
    posts = pool.with_columns(annotated=False, rechecked=False, split=pl.lit(None, pl.String))
    for _ in range(REPORTED_SIZES[-1] // BATCH_SIZE):
        batch = select_batch(posts.with_columns(pl.when(is_annotated).then("label")), settings, BATCH_SIZE)
        posts = posts.with_columns(
            annotated=is_annotated | row.is_in(batch["row"].implode()),
            rechecked=pl.col("rechecked") | row.is_in(batch.filter(reason=RECHECK)["row"].implode()),
        )
        yield pool.filter(posts["annotated"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()

    posts = pl.read_csv(arguments.file, infer_schema=False).with_row_index("row")
    posts = posts.with_columns(compute_duplicate_keys(posts["text"]))
    evaluation_posts, language = posts.filter(split=arguments.split), detect_main_language(posts["text"])
    is_disjoint = ~DUPLICATE_GROUP.is_in(evaluation_posts.select(DUPLICATE_GROUP).to_series().implode())
    pool = posts.filter(is_disjoint, split="train").filter(DUPLICATE_GROUP.is_first_distinct())
    pool = pool.with_columns(compute_hash_split(pool["copy_key"], Settings().preprocess.split))
    training = pool.filter(split="train")
    features = vectorize_texts(posts["text"].to_list(), language, fitting_texts=training["text"].to_list())

    def compute_score(labelled: pl.DataFrame) -> float:
        train_posts = labelled.filter(split="train")
        model = create_linear_svm().fit(
            features[train_posts["row"].to_numpy()], train_posts["label"].to_numpy()
        )
        return f1_score(
            evaluation_posts["label"],
            model.predict(features[evaluation_posts["row"].to_numpy()]),
            average="macro",
        )

    def compute_noise_precision(generator: np.random.Generator) -> float:
        classes, targets = np.unique(training["label"].to_numpy().astype(str), return_inverse=True)
        is_flipped = generator.random(len(targets)) < NOISE_RATE
        noisy_labels = classes[
            (targets + is_flipped * generator.integers(1, len(classes), len(targets))) % len(classes)
        ]
        return is_flipped[
            find_label_errors(features[training["row"].to_numpy()], noisy_labels)[:REVIEW_COUNT]
        ].mean()

    sizes = sorted(
        {*REPORTED_SIZES, *range(BATCH_SIZE, 1_000, BATCH_SIZE), *range(1_000, pool.height, 500), pool.height}
    )
    active_scores, random_scores, precisions = [], [], []
    for seed in range(arguments.seeds):
        batches = list(simulate_active_learning(pool, Settings(seed=seed, language=language)))
        active_scores.append([compute_score(batches[size // BATCH_SIZE - 1]) for size in REPORTED_SIZES])
        shuffled = pool.sample(fraction=1, shuffle=True, seed=seed)
        random_scores.append([compute_score(shuffled.head(size)) for size in sizes])
        precisions.append(compute_noise_precision(np.random.default_rng(seed)))

    print("| Labels | Picked | Random | Random labels for the same score | Saved |\n|---|---|---|---|---|")
    random_curve = np.maximum.accumulate(np.mean(random_scores, axis=0))
    for size, active_runs in zip(REPORTED_SIZES, np.transpose(active_scores), strict=True):
        random_runs = np.array(random_scores)[:, sizes.index(size)]
        scores = " | ".join(
            f"{runs.mean():.3f} ± {runs.std(ddof=1):.3f}" for runs in (active_runs, random_runs)
        )
        equivalent_size = np.interp(active_runs.mean(), random_curve, sizes, left=np.nan, right=np.nan)
        saving = (
            "off the curve | "
            if np.isnan(equivalent_size)
            else f"{equivalent_size:,.0f} | {1 - size / equivalent_size:.0%}"
        )
        print(f"| {size:,} | {scores} | {saving} |")
    print(f"All {pool.height:,} labels: {np.mean(random_scores, axis=0)[-1]:.3f} macro-F1.")
    print(f"With {NOISE_RATE:.0%} label noise, precision at {REVIEW_COUNT} is {np.mean(precisions):.0%}.")


if __name__ == "__main__":
    main()
