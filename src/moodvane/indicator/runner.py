"""The steps from files of posts and prices to an index, common to the command and `sentiment_index`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from moodvane import paths
from moodvane.collection.store import CollectionState
from moodvane.indicator.builder import Indicator, build_indicator
from moodvane.indicator.history import read_history, write_history
from moodvane.indicator.prices import add_price_columns, read_prices, select_prices
from moodvane.indicator.publishing import check_target, publish_index
from moodvane.indicator.reconciliation import InputScope
from moodvane.indicator.storage import is_uri, lock_store
from moodvane.inference.model import Model
from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY, DataSource
from moodvane.posts.readers.reader import stream_posts
from moodvane.posts.schema import compute_short_hash
from moodvane.settings.choices import Interval
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.indicator import IndicatorSettings
from moodvane.settings.monitor import MonitorSettings


@dataclass(frozen=True)
class IndexResult:
    """An indicator, with the selected interval length and the prices of its assets."""

    indicator: Indicator
    interval: Interval
    prices: pl.DataFrame | None

    @property
    def priced_assets(self) -> list[str]:
        """The tickers that have prices, by descending post count."""
        tickers = set() if self.prices is None else set(self.prices["asset"])
        return [asset for asset in self.indicator.assets if asset in tickers]

    def to_dataframe(self) -> pl.DataFrame:
        """Return the index rows at `interval`, with `price` and `last_price` if there are prices."""
        return add_price_columns(self.indicator.indices[self.interval], self.prices, self.interval)


def compute_index(
    posts: DataSource,
    model: Model,
    scrape_settings: ScrapeSettings,
    settings: IndicatorSettings,
    scope: InputScope,
    *,
    interval: Interval | None = None,
    prices_path: str | Path | None = None,
    assets: Sequence[str] = (),
    history_location: str | Path | None = None,
    target: str | None = None,
    backfill: bool = False,
    monitor_settings: MonitorSettings | None = None,
) -> IndexResult:
    """Run `update_index` on the files `posts`, and select `interval` and the prices of its assets."""
    model.require_score()
    # Prices are read first, so that an invalid file fails before any post is scored.
    prices = read_prices(prices_path, scrape_settings, settings) if prices_path else None
    indicator = update_index(
        stream_posts(posts, scrape_settings, labels=False),
        model,
        settings,
        scope,
        assets=assets,
        history_location=history_location,
        target=target,
        backfill=backfill,
        monitor_settings=monitor_settings,
        prices=prices,
    )
    return IndexResult(
        indicator,
        indicator.resolve_interval(interval),
        None if prices is None else select_prices(prices, indicator.assets),
    )


def update_index(
    batches: Iterable[pl.DataFrame],
    model: Model,
    settings: IndicatorSettings,
    scope: InputScope,
    *,
    assets: Sequence[str] = (),
    history_location: str | Path | None = None,
    target: str | None = None,
    backfill: bool = False,
    monitor_settings: MonitorSettings | None = None,
    prices: pl.DataFrame | None = None,
) -> Indicator:
    """Merge `batches` into the history, publish to `target`, and return the indicator of `assets` (or all).

    The history and the target are locked throughout, so that overlapping runs take effect in sequence.
    The published rows include `prices`.

    Raises:
        NoEligiblePostsError: There are no posts, or all are excluded.
        SettingsError: `target` was published from another history, or one of `assets` has no posts.
    """
    with (
        lock_store(history_location, ".history.lock") as history_store,
        lock_store(target, ".publish.lock") as target_store,
    ):
        history = read_history(history_store)
        if history_store and target_store and not backfill:
            check_target(target_store, history_store, history)
        indicator = build_indicator(
            batches, model, settings, history, scope, backfill=backfill, monitor_settings=monitor_settings
        )
        # An empty index is stored only if this run removed the last posts of an existing one.
        if history.entries.is_empty() or assets:
            indicator.require_posts()
        selection = indicator.select_assets(assets) if assets else indicator
        if history_store:
            write_history(history_store, indicator.history)
            if target_store:
                tickers = selection.assets if assets else ()
                if prices is not None and selection.assets:
                    # The prices of other assets stay, since `target` may already have those assets.
                    selected_prices = select_prices(prices, selection.assets)
                    prices = prices if prices["asset"].count() else selected_prices
                indices = {
                    interval: add_price_columns(index, prices, interval)
                    for interval, index in indicator.indices.items()
                }
                publish_index(indices, indicator.drift, target_store, history_store, tickers)
    selection.require_posts()
    return selection


def build_input_scope(posts: DataSource | None, *, is_complete: bool) -> InputScope:
    """Identify the paths `posts` (None for a DataFrame), and read the ids that collections have deleted."""
    names = [posts] if isinstance(posts, str | Path) else posts or []
    locations = sorted(str(name) if is_uri(name) else os.path.relpath(name) for name in names)
    directories = {
        directory
        for parent in (paths.DATA_DIRECTORY, *map(Path, locations))
        for directory in (parent, parent / COLLECTED_SUBDIRECTORY)
        if directory.is_dir()
    }
    deleted_ids = {post_id for path in directories for post_id in CollectionState.read(path).deleted_ids}
    return InputScope(compute_short_hash("\n".join(locations)) if names else None, is_complete, deleted_ids)
