"""Scoring of a model on an arbitrary labelled dataset."""

from typing import Any

import numpy as np
import polars as pl

from moodvane.evaluation.bootstrap import BootstrapSample, is_unseen
from moodvane.evaluation.metrics import compute_confusion_matrix, round_metric
from moodvane.evaluation.significance import compute_intervals
from moodvane.inference.model import Model
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.schema import get_target_names
from moodvane.settings.base import LABELS


def score_dataset(model: Model, posts: pl.DataFrame) -> dict[str, Any]:
    """Compute metrics on all `posts`, and under the key `unseen` on those that `model` was not fitted on.

    A post whose label is not in `model.labels` counts as a misclassification.
    """
    posts = posts.with_columns(copy_key=compute_duplicate_keys(posts["text"]))
    labels = list(dict.fromkeys([*model.labels, *posts["label"].unique().sort()]))
    if set(labels) <= set(LABELS):
        labels.sort(key=LABELS.index)
    probabilities = np.zeros((posts.height, len(labels)))
    probabilities[:, [labels.index(label) for label in model.labels]] = model.probabilities(
        posts["text"], get_target_names(posts)
    )
    unseen_mask = is_unseen(posts, model.bundle.fitted_keys)

    def score_subset(mask: pl.Series) -> dict[str, Any]:
        sample, subset_probabilities = (
            BootstrapSample(posts.filter(mask), labels),
            probabilities[mask.to_numpy()],
        )
        estimates = sample.resample_metrics(subset_probabilities)
        return {
            "posts": len(subset_probabilities),
            **{name: round_metric(values[0]) for name, values in estimates.items()},
            "intervals": compute_intervals({name: row[None] for name, row in estimates.items()}),
            "confusion": compute_confusion_matrix(
                sample.targets, subset_probabilities.argmax(axis=1), len(labels)
            ).tolist(),
        }

    overall_scores = score_subset(pl.repeat(True, posts.height, eager=True))
    unseen_scores = (
        overall_scores if unseen_mask.all() else score_subset(unseen_mask) if unseen_mask.any() else None
    )
    return {
        "model": model.manifest.name,
        "version": model.version,
        "labels": labels,
        **overall_scores,
        "unseen": unseen_scores,
    }
