"""Incremental construction of the indicator from batches of posts and the history of earlier runs."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Self

import polars as pl

from moodvane.errors import DataFormatError, SettingsError
from moodvane.indicator.aggregation import (
    INDEX_KEY,
    INDEX_SCHEMA,
    INTERVAL_DURATIONS,
    aggregate_scores,
    bucket_posts,
    count_capped_posts,
    detect_times_of_day,
    select_resolved_posts,
)
from moodvane.indicator.assets import get_asset_terms, normalize_tickers
from moodvane.indicator.floods import detect_floods
from moodvane.indicator.history import History
from moodvane.indicator.input_drift import InputDrift, check_input_drift
from moodvane.indicator.reconciliation import InputScope, merge_entries
from moodvane.indicator.scoring import ENTRY_KEY, EXCLUSION_REASONS, PostScorer
from moodvane.indicator.trends import add_trend_columns
from moodvane.inference.model import Model
from moodvane.settings.choices import Interval
from moodvane.settings.indicator import IndicatorSettings
from moodvane.settings.loading import suggest_name
from moodvane.settings.monitor import MonitorSettings

_WORKER_COUNT = 2
_MAX_CLOCK_SKEW = timedelta(minutes=5)
_FUTURE, _UNSUPPORTED, _FLOOD = "dated in the future", "unsupported by the model", "in a templated flood"
_REASONS = (*EXCLUSION_REASONS, _FUTURE, _UNSUPPORTED, _FLOOD)
_REMEDIES = {
    "without a date": "Set `scrape.columns.created_at` in params.yaml to the timestamp column.",
    "about no asset": "Add an `asset` column, or list the assets' names under `indicator.assets`.",
    "spam": "Set `indicator.drop_spam: false` to keep them.",
    "in another language": "Use a model that was trained on their language.",
    _FUTURE: "Check --timezone and --date-order.",
    _UNSUPPORTED: "Use a model that was trained on similar posts.",
    _FLOOD: "Set `indicator.drop_spam: false` to keep them.",
}


class NoEligiblePostsError(DataFormatError):
    """The input is empty, or every post was excluded from the index."""


@dataclass(frozen=True)
class Indicator:
    """The index at every supported interval, with the posts and counts that it was computed from."""

    settings: IndicatorSettings
    indices: dict[Interval, pl.DataFrame]
    posts: pl.DataFrame
    """The eligible entries, sorted by time. `text` is null for those loaded from the history."""
    post_count: int
    """The number of distinct posts, including those of the history."""
    excluded_counts: dict[str, int]
    """The number of excluded posts by reason."""
    scored_count: int
    """The number of posts that the model scored in this run."""
    duplicate_counts: dict[Interval, int]
    capped_counts: dict[Interval, int]
    """The number of posts down-weighted by `author_cap`. Empty if no post has an author."""
    history: History
    """The history after this run."""
    drift: InputDrift
    model_name: str

    @property
    def date_only_count(self) -> int:
        """The number of eligible posts without a time of day, which fill only `1d` and longer intervals."""
        return self.posts.filter(~pl.col("has_time"))["key"].n_unique()

    def require_posts(self) -> None:
        """Raise `NoEligiblePostsError` if the index has no rows."""
        if self.indices["1w"].is_empty():
            raise NoEligiblePostsError(_format_exclusions(self.excluded_counts))

    @property
    def assets(self) -> list[str]:
        """The tickers, by descending post count."""
        volumes = self.indices["1w"].group_by("asset").agg(pl.col("count").sum())
        return volumes.sort("count", "asset", descending=[True, False])["asset"].to_list()

    def resolve_interval(self, requested: Interval | None = None) -> Interval:
        """Validate the `requested` interval, or default to the shortest that most posts resolve."""
        if requested and requested not in self.indices:
            message = f"`frame` must be one of {', '.join(self.indices)}; received {requested!r}."
            if requested in INTERVAL_DURATIONS:
                message += " The posts have dates without a time of day."
            raise SettingsError(message)
        return requested or ("1h" if 2 * self.posts["has_time"].sum() > len(self.posts) else "1d")

    def select_assets(self, names: Sequence[str]) -> Self:
        """Restrict the indices to the assets in `names`. The counts still cover all posts."""
        normalized = normalize_tickers(pl.lit(pl.Series(names)), get_asset_terms(self.settings))
        tickers = pl.select(normalized).to_series().to_list()
        for ticker in set(tickers) - set(self.assets):
            raise SettingsError(
                f"--asset must name an asset with eligible posts; received {ticker!r}. "
                f"{suggest_name(ticker, self.assets[:20])}"
            )
        is_selected = pl.col("asset").is_in(tickers)
        indices = {interval: index.filter(is_selected) for interval, index in self.indices.items()}
        return replace(self, indices=indices)


def build_indicator(
    batches: Iterable[pl.DataFrame],
    model: Model,
    settings: IndicatorSettings,
    history: History,
    scope: InputScope,
    *,
    backfill: bool = False,
    monitor_settings: MonitorSettings | None = None,
) -> Indicator:
    """Score the posts that `history` lacks, merge them into it, and aggregate every interval.

    With `backfill`, posts that another model scored are rescored, and that model's rows are replaced.
    """
    cached_entries = history.entries.filter(model_version=model.version) if backfill else history.entries
    received = _score_batches(batches, PostScorer(model, settings, cached_entries), history, scope)
    drift = check_input_drift(received, model, monitor_settings or MonitorSettings())
    received = received.drop("sampled_text")
    # The order does not depend on when or how often a post was received.
    entries = merge_entries(history.entries, received, scope).sort(
        "created_at", "id", "copy_key", "author", "given_asset", "asset"
    )
    now = datetime.now(UTC)
    posts, excluded_counts = _select_eligible_posts(entries, settings, now)
    indices, duplicate_counts, capped_counts = {}, {}, {}
    for interval, duration in INTERVAL_DURATIONS.items():
        bucketed = bucket_posts(posts, interval, settings)
        index = aggregate_scores(bucketed, interval, settings.author_cap)
        frozen = index.clear() if backfill else history.get_frozen_rows(interval, model.version)
        index = pl.concat([frozen, index]).unique(INDEX_KEY, keep="first").sort(INDEX_KEY)
        if duration.days or not index.is_empty():
            indices[interval] = add_trend_columns(index, interval, settings)
            duplicate_counts[interval] = len(select_resolved_posts(posts, interval)) - len(bucketed)
            if posts["author"].count():
                capped_counts[interval] = count_capped_posts(bucketed, settings.author_cap)
    rows = pl.concat(
        index.select(*INDEX_SCHEMA, frame=pl.lit(interval)) for interval, index in indices.items()
    )
    return Indicator(
        settings=settings,
        indices=indices,
        posts=posts,
        post_count=entries["key"].n_unique(),
        excluded_counts=excluded_counts,
        scored_count=received.filter("is_newly_scored")["key"].n_unique(),
        duplicate_counts=duplicate_counts,
        capped_counts=capped_counts,
        history=History(entries, rows.filter(pl.col("end") <= now)),
        drift=drift,
        model_name=model.manifest.name,
    )


def _score_batches(
    batches: Iterable[pl.DataFrame], scorer: PostScorer, history: History, scope: InputScope
) -> pl.DataFrame:
    no_text = pl.lit(None, pl.String)
    no_entries = history.entries.clear().with_columns(
        is_newly_scored=False, text=no_text, sampled_text=no_text
    )
    build_entries = partial(scorer.build_entries, input_hash=scope.input_hash)
    # Filtering releases the GIL, so one batch is filtered while another is scored.
    with ThreadPoolExecutor(_WORKER_COUNT) as executor:
        entries = pl.concat([no_entries, *executor.map(build_entries, batches, buffersize=_WORKER_COUNT)])
    return entries.unique(ENTRY_KEY, keep="first")


def _select_eligible_posts(
    entries: pl.DataFrame, settings: IndicatorSettings, now: datetime
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return the eligible entries, and the number of excluded posts by reason.

    The reasons that depend on `now` or on other posts are not stored, but evaluated in each run.
    """
    entries = entries.with_columns(
        left_out=pl.coalesce(
            pl.col("left_out").cast(pl.String),
            pl.when(pl.col("created_at") > now + _MAX_CLOCK_SKEW).then(pl.lit(_FUTURE)),
            pl.when(~pl.col("is_supported")).then(pl.lit(_UNSUPPORTED)),
        )
    )
    counts = dict(entries.group_by("left_out").agg(pl.col("key").n_unique()).iter_rows())
    posts = entries.filter(pl.col("left_out").is_null())
    if settings.drop_spam:
        is_flood = detect_floods(posts)
        counts[_FLOOD] = posts["key"].filter(is_flood).n_unique()
        posts = posts.filter(~is_flood)
    posts = posts.with_columns(has_time=detect_times_of_day(posts))
    return posts, {reason: counts.get(reason, 0) for reason in _REASONS}


def _format_exclusions(excluded_counts: dict[str, int]) -> str:
    lines = [
        f"  {count:,} {reason}. {_REMEDIES[reason]}" for reason, count in excluded_counts.items() if count
    ]
    return "\n".join(["Every post was excluded from the index:", *lines]) if lines else "There are no posts."
