"""A sentiment index for each asset and time interval."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import polars as pl

from moodvane.indicator.runner import build_input_scope, compute_index
from moodvane.inference.model import Model
from moodvane.posts.readers.file_discovery import DataSource
from moodvane.registry.model_uri import load_model
from moodvane.settings.choices import Interval
from moodvane.settings.loading import load_settings
from moodvane.settings.schema import Settings

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["sentiment_index"]

logger = logging.getLogger(__name__)


def sentiment_index(
    posts: DataSource | pl.DataFrame | pd.DataFrame,
    model: Model | str | Path | None = None,
    frame: Interval | None = None,
    *,
    prices: str | Path | pl.DataFrame | pd.DataFrame | None = None,
    history: str | Path | None = None,
    backfill: bool = False,
    complete: bool = False,
    settings: Settings | None = None,
) -> pl.DataFrame:
    """Compute the sentiment index that `moodvane indicator` writes.

    Args:
        posts: Files, directories, globs or S3 URIs of posts, or a Polars or pandas DataFrame.
        model: A loaded model, or anything that `moodvane.load` accepts. Defaults to the champion, or to
            `builtin:market` if there is none.
        frame: The interval length. Defaults to `1h`, or to `1d` if most posts have no time of day.
        prices: A price file, or a Polars or pandas DataFrame with the same columns. The timestamps may be
            its index, as in the results of yfinance. Adds the columns `price` and `last_price`.
        history: A directory or S3 URI that stores scores between runs, so that only new posts are scored.
        backfill: Whether to rescore posts that another model scored, and replace their rows.
        complete: Whether `posts` are all posts, so that any others are removed from `history`.
        settings: Defaults to the settings in `params.yaml`.

    Returns:
        One row per asset and non-empty interval, with the columns `asset`, `start`, `end`, `value`,
        `count`, `low`, `high`, `model_version`, `in_sample`, `weight`, `bullish`, `bearish`, `smoothed`,
        `change` and `z_score`.

    Raises:
        DataFormatError: The posts, prices or history are invalid, or every post is excluded.
        SettingsError: `frame` is unknown, or shorter than the resolution of the timestamps.
        BundleError: `model` is not a valid bundle.
    """
    settings = settings or load_settings()
    scope = build_input_scope(posts if isinstance(posts, Path | Sequence) else None, is_complete=complete)
    with TemporaryDirectory() as temporary_directory:
        if not isinstance(posts, Path | Sequence):
            # The file reader applies the column mapping, date parsing and validation.
            pl.DataFrame(posts).write_parquet(path := Path(temporary_directory, "posts.parquet"))
            posts = path
        if prices is not None and not isinstance(prices, str | Path):
            prices = _write_prices(prices, Path(temporary_directory))
        result = compute_index(
            posts,
            model if isinstance(model, Model) else load_model(model),
            settings.scrape,
            settings.indicator,
            scope,
            interval=frame,
            prices_path=prices,
            history_location=history,
            backfill=backfill,
            monitor_settings=settings.monitor,
        )
    if result.indicator.drift.is_unfamiliar:
        logger.warning(result.indicator.drift.summary)
    return result.to_dataframe()


def _write_prices(prices: pl.DataFrame | pd.DataFrame, directory: Path) -> Path:
    """Write `prices` for the file reader, which also reads the two header levels of a pandas CSV file."""
    if isinstance(prices, pl.DataFrame):
        prices.write_parquet(path := directory / "prices.parquet")
        return path
    has_row_numbers = prices.index.names == [None] and prices.index.dtype.kind in "iu"
    prices = prices.rename_axis([name or "Date" for name in prices.index.names])
    prices.to_csv(path := directory / "prices.csv", index=not has_row_numbers)
    return path
