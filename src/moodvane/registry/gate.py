"""The promotion gate: a paired comparison of two bundles on the current test split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from pydantic import BaseModel

from moodvane.evaluation.bootstrap import BootstrapSample, get_duplicate_groups, is_unseen
from moodvane.evaluation.throughput import measure_speed
from moodvane.inference.bundle import FEATURIZER_FILE, GRAPH_FILE
from moodvane.inference.model import Model
from moodvane.posts.schema import TIMESTAMP_DTYPE
from moodvane.posts.splits import DUPLICATE_GROUP
from moodvane.registry.comparison import (
    MIN_SUBSET_SIZE,
    Comparison,
    Mask,
    PairedPredictions,
    PostHistory,
    compare_predictions,
)
from moodvane.registry.gate_history import GateHistory
from moodvane.settings.evaluation import RegisterSettings, SpeedLimits


class Decision(BaseModel):
    """The schema of `decision.json`."""

    promoted: bool
    reason: str
    version: int | None = None
    """The winner's version in the registry; None if it was not registered."""
    champion: int | None = None
    """The champion's version after the decision."""
    experiment: bool = False
    """Whether the stage ran in a DVC experiment, and so left the registry unchanged."""


@dataclass(frozen=True)
class LabelMismatch:
    """The models predict different classes."""

    challenger_labels: Sequence[str]
    champion_labels: Sequence[str]
    passed = False


@dataclass(frozen=True)
class NewClassValues:
    """The challenger is the same classifier as the champion, with other class values."""

    passed = True


@dataclass(frozen=True)
class WeakTestLabels:
    """The test split has no human labels."""

    passed = False


@dataclass(frozen=True)
class ChampionTooSlow:
    """Only the champion violates a speed limit."""

    violation: str
    passed = True


@dataclass(frozen=True)
class TooFewPosts:
    """Too few distinct test posts are unseen by both models."""

    post_count: int
    min_post_count: int
    passed = False


type GateResult = LabelMismatch | NewClassValues | WeakTestLabels | ChampionTooSlow | TooFewPosts | Comparison


def evaluate_gate(
    challenger: Model,
    champion: Model,
    test: pl.DataFrame,
    weak_labels: bool,
    limits: SpeedLimits,
    settings: RegisterSettings,
    record_attempt: Callable[[], GateHistory] = GateHistory,
) -> GateResult:
    """Compare the models. The result's `passed` is whether `challenger` should replace `champion`.

    `record_attempt` returns the history of the test posts. It is called only if their labels are used.
    """
    if challenger.labels != champion.labels:
        return LabelMismatch(challenger.labels, champion.labels)
    if challenger.manifest.get_class_values() != champion.manifest.get_class_values() and all(
        challenger.bundle.files[name] == champion.bundle.files[name] for name in (GRAPH_FILE, FEATURIZER_FILE)
    ):
        return NewClassValues()
    if weak_labels:
        return WeakTestLabels()
    if violation := _find_champion_only_violation(challenger, champion, test["text"].to_list(), limits):
        return ChampionTooSlow(violation)

    fitted_keys = np.union1d(challenger.bundle.fitted_keys, champion.bundle.fitted_keys)
    unseen_posts = test.filter(is_unseen(test, fitted_keys)).sort(DUPLICATE_GROUP, "id")
    if (distinct_count := get_duplicate_groups(unseen_posts).n_unique()) < settings.min_posts:
        return TooFewPosts(distinct_count, settings.min_posts)
    history = _build_post_history(unseen_posts, record_attempt(), champion, settings.newest)
    sample = BootstrapSample(unseen_posts, challenger.labels)
    predictions = PairedPredictions(
        targets=sample.targets,
        challenger=challenger.probabilities(sample.texts, sample.target_names).argmax(axis=1),
        champion=champion.probabilities(sample.texts, sample.target_names).argmax(axis=1),
        groups=get_duplicate_groups(unseen_posts).to_numpy(),
        class_count=len(challenger.labels),
    )
    return compare_predictions(predictions, history)


def _build_post_history(
    posts: pl.DataFrame, history: GateHistory, champion: Model, newest_fraction: float
) -> PostHistory:
    """A post is new if the champion's test split lacked it, since old posts can be labelled late.

    Dates decide only for a champion without that record.
    """
    groups, timestamp = get_duplicate_groups(posts).to_numpy(), pl.col("created_at").cast(TIMESTAMP_DTYPE)
    use_counts = np.zeros(posts.height, int)
    for attempt_groups in history.attempts:
        use_counts += np.isin(groups, attempt_groups)
    if history.champion_split is not None:
        is_new = ~np.isin(groups, history.champion_split)
    elif cutoff := champion.manifest.origin.cutoff:
        is_new = _evaluate_mask(posts, timestamp > datetime.fromisoformat(cutoff))
    else:
        is_new = np.zeros(posts.height, bool)
    newest_count = max(MIN_SUBSET_SIZE, round(posts["created_at"].count() * newest_fraction))
    is_newest = _evaluate_mask(posts, timestamp.rank("ordinal", descending=True) <= newest_count)
    return PostHistory(use_counts, is_new, is_newest)


def _evaluate_mask(posts: pl.DataFrame, predicate: pl.Expr) -> Mask:
    return posts.select(predicate.fill_null(False)).to_series().to_numpy()


def _find_champion_only_violation(
    challenger: Model, champion: Model, texts: list[str], limits: SpeedLimits
) -> str | None:
    """Time both models in this process, so that machine load does not penalize only the champion."""
    if not (limits.min_posts_per_second or limits.max_latency_ms):
        return None
    violation = measure_speed(champion, texts, limits).describe_violation(limits)
    if violation and not measure_speed(challenger, texts, limits).describe_violation(limits):
        return violation
    return None
