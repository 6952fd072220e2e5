"""Price files, timestamped without look-ahead bias, and per-interval returns."""

import logging
from datetime import timedelta
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.indicator.aggregation import INDEX_KEY, INTERVAL_DURATIONS
from moodvane.indicator.assets import COINS, get_asset_terms, normalize_tickers
from moodvane.indicator.price_files import TIME_FIELDS, read_price_cells
from moodvane.posts.readers.date_parser import DateParser, join_date_and_time, parse_dates
from moodvane.posts.readers.file_discovery import resolve_local_files
from moodvane.posts.readers.formats import prefix_errors
from moodvane.settings.choices import Interval
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.indicator import IndicatorSettings

logger = logging.getLogger(__name__)

_NULL_VALUES = ("", "-", "na", "n/a", "nan", "null", "none", "#n/a")
_DECIMAL_POINT_PATTERN = r"^(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?$"
_DECIMAL_COMMA_PATTERN = r"^(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?$"
_MIDNIGHT_PATTERN = r"[ T]00:00(:00(\.0+)?)? ?(Z|UTC|[+-]\d\d:?\d\d)?$"
_SATURDAY = 6
_DAY = INTERVAL_DURATIONS["1d"]
_MAX_MARKET_CLOSURE = timedelta(days=5)
_JOIN_TOLERANCE_INTERVALS = 3
"""The maximum distance to the next price. Three daily intervals span a long weekend."""

_BAR_DURATION = pl.col("time").diff().quantile(0.25, "lower").over("asset")
"""The lower quartile of the time between an asset's prices, which is robust to weekends and outages."""


def read_prices(
    path: str | Path, scrape_settings: ScrapeSettings, settings: IndicatorSettings
) -> pl.DataFrame:
    """Read the columns `asset`, `time`, `price` and `is_session_close`, sorted by time.

    `last_price` is the latest price of the row's bar, and `known_at` a time by which it is certainly known.
    `asset` is null if the file has none. Rows without a timestamp and a positive price are skipped.
    """
    tables = []
    with resolve_local_files(path, unpack=True) as files:
        for name, file in files:
            with prefix_errors(name):
                cells = read_price_cells(file, scrape_settings)
                tables.append(_parse_cells(cells, scrape_settings, settings))
            if skipped_count := len(cells) - len(tables[-1]):
                logger.warning(f"{name}: skipped {skipped_count:,} rows without a timestamp and a price.")
    prices = (
        pl.concat(tables).unique(["asset", "time", "price", "is_close"], keep="last").sort("time", "asset")
    )
    for asset, time, *_ in prices.filter(pl.struct("asset", "time").is_duplicated()).iter_rows():
        remedy = "" if asset else " If they belong to different assets, add an `asset` column."
        raise DataFormatError(
            f"{path}: {asset or 'the file'} has conflicting prices at {time:%Y-%m-%d %H:%M} UTC.{remedy}"
        )
    return _shift_closing_prices(prices)


def select_prices(prices: pl.DataFrame, assets: list[str]) -> pl.DataFrame:
    """Filter `prices` to `assets`. Prices without an asset are accepted if `assets` has a single element."""
    priced_assets = prices["asset"].drop_nulls().unique().sort()
    if priced_assets.is_empty():
        if len(assets) > 1:
            raise DataFormatError(
                f"The prices have no `asset` column, but the posts cover {len(assets):,} assets. "
                "Add that column to the prices, or select one asset with --asset."
            )
        return prices.with_columns(asset=pl.lit(assets[0]))
    if set(assets).isdisjoint(priced_assets):
        raise DataFormatError(
            f"The prices and the posts must have an asset in common; the prices cover "
            f"{', '.join(priced_assets.head(8))} and the posts cover {', '.join(assets[:8])}."
        )
    return prices.filter(pl.col("asset").is_in(assets))


def join_prices(index: pl.DataFrame, prices: pl.DataFrame, interval: Interval) -> pl.DataFrame:
    """Add the first `price` at or after each row's `end`, which is the earliest tradable price."""
    joined = index.sort("end").join_asof(
        prices.select("asset", "time", "price"),
        left_on="end",
        right_on="time",
        by="asset",
        strategy="forward",
        tolerance=_JOIN_TOLERANCE_INTERVALS * INTERVAL_DURATIONS[interval],
        check_sortedness=False,
    )
    return joined.drop("time").sort(INDEX_KEY)


def add_price_columns(index: pl.DataFrame, prices: pl.DataFrame | None, interval: Interval) -> pl.DataFrame:
    """Add `price`, and `last_price`: the latest price known at each row's `end`. `prices` may be None."""
    if prices is None:
        return index
    joined = (
        join_prices(index, prices, interval)
        .sort("end")
        .join_asof(
            prices.select("asset", "known_at", "last_price").sort("known_at", maintain_order=True),
            left_on="end",
            right_on="known_at",
            by="asset",
            tolerance=max(_MAX_MARKET_CLOSURE, INTERVAL_DURATIONS[interval]),
            check_sortedness=False,
        )
    )
    return joined.drop("known_at").sort(INDEX_KEY)


def compute_returns(prices: pl.DataFrame, interval: Interval) -> pl.DataFrame:
    """Compute each interval's simple `return`, from its first price to the first price after it.

    Assets whose bars are longer than `interval` are omitted.
    """
    duration = INTERVAL_DURATIONS[interval]
    # A session's close stands in for the open of the next session, so a day's return is close to close.
    time, next_time = pl.col("time"), pl.col("time").shift(-1).over("asset")
    next_session = pl.when(next_time - time <= _MAX_MARKET_CLOSURE).then(next_time).otherwise(time + _DAY)
    prices = prices.with_columns(time=pl.when("is_session_close").then(next_session).otherwise(time))
    prices = prices.sort("time")
    open_prices = (
        prices.filter(_BAR_DURATION.le(duration))
        .group_by("asset", start=pl.col("time").dt.truncate(interval))
        .agg(open=pl.col("price").first())
        .with_columns(end=pl.col("start") + duration)
    )
    simple_return = (pl.col("price") / pl.col("open") - 1).alias("return")
    return join_prices(open_prices, prices, interval).select(*INDEX_KEY, simple_return).drop_nulls()


def _parse_cells(
    cells: pl.DataFrame, scrape_settings: ScrapeSettings, settings: IndicatorSettings
) -> pl.DataFrame:
    """Parse the valid rows to `asset`, `time`, `price`, `is_close`, and the `close` of a bar with an open."""
    raw_times = cells[next(field for field in TIME_FIELDS if field in cells)]
    if "time_of_day" in cells:
        raw_times = cells.select(
            join_date_and_time(pl.col(raw_times.name), pl.col("time_of_day"))
        ).to_series()
    timestamps = _parse_timestamps(raw_times, cells.get_column("timezone", default=None), scrape_settings)
    cells = cells.with_columns(raw_time=raw_times, time=timestamps).drop_nulls("time")
    if raw_times.name == "end_time" or (cells["time"].dt.second() == 59).all():
        cells = _convert_bar_ends(cells)
    has_both_prices = "open" in cells and ("close" in cells or "adjusted" in cells)
    prices = cells.select(
        "time",
        asset=normalize_tickers(
            pl.col("asset") if "asset" in cells else pl.lit(None, pl.String), get_asset_terms(settings)
        ),
        price=_parse_prices(cells),
        close=_parse_prices(cells.drop("open")) if has_both_prices else pl.lit(None, pl.Float64),
    ).filter(pl.col("price") > 0, pl.col("price").is_finite())
    if prices.is_empty():
        raise DataFormatError("no row has both a timestamp and a positive price.")
    return prices.select("asset", "time", "price", "close", is_close=_has_closing_prices(cells))


def _convert_bar_ends(cells: pl.DataFrame) -> pl.DataFrame:
    """Convert bars that are timestamped at their end, such as 23:59:59.999, to snapshots of their close."""
    time = pl.col("time")
    end = pl.when(time.dt.second() == 59).then(time.dt.round("1m")).otherwise(time)
    has_close = "close" in cells or "adjusted" in cells
    return cells.drop(["open"] if has_close else [], strict=False).with_columns(time=end, snapshot_time=end)


def _parse_timestamps(raw_times: pl.Series, zones: pl.Series | None, settings: ScrapeSettings) -> pl.Series:
    parser = DateParser(settings.date_order, settings.timezone)
    timestamps = (
        parser.parse_column(raw_times) if zones is None else parser.parse_zoned_column(raw_times, zones)[0]
    )
    if (invalid_values := raw_times.filter(timestamps.is_null()).drop_nulls()).len() > timestamps.count():
        raise DataFormatError(f"the timestamp column must contain dates; received {invalid_values[0]!r}.")
    if raw_times.filter(timestamps.is_not_null()).str.contains(_MIDNIGHT_PATTERN).all():
        # An exchange's local midnight denotes a trading day, which its UTC offset must not change.
        days = parse_dates(raw_times.str.replace(_MIDNIGHT_PATTERN, ""), settings.date_order)
        if (days.dt.weekday() != _SATURDAY).all():
            return days
    return timestamps


def _parse_prices(cells: pl.DataFrame) -> pl.Series:
    """Parse the price column. The open is preferred: it is nearest to the end of the previous interval."""
    if "open" not in cells:
        field = next(field for field in ("adjusted", "close", "price") if field in cells)
        return _parse_numbers(cells[field])
    open_prices = _parse_numbers(cells["open"])
    if "adjusted" in cells and "close" in cells:
        return open_prices * _parse_numbers(cells["adjusted"]) / _parse_numbers(cells["close"])
    return open_prices


def _has_closing_prices(cells: pl.DataFrame) -> bool:
    """Check whether each price is that of its bar's end, and not that of its timestamp."""
    if "open" in cells or "snapshot_time" in cells:
        return False
    if "close" in cells or "adjusted" in cells:
        return True
    if (cells["time"] != cells["time"].dt.truncate("1d")).any():
        return False
    is_date_only = not cells["raw_time"].str.contains(r":|^\d{9,}").any()
    logger.warning(
        f"The daily `price` column may be the price at the start or the end of each day, and is read as the "
        f"{'end' if is_date_only else 'start'}. Rename the column to `open` or `close` to specify which."
    )
    return is_date_only


def _shift_closing_prices(prices: pl.DataFrame) -> pl.DataFrame:
    """Move closes from the start of their bar to its end, when they become known.

    Daily bars without Saturdays come from an exchange that closes before midnight, so the day's last posts
    cannot trade at its close. Those closes keep the day's timestamp, and are marked `is_session_close`.
    """
    time, duration = pl.col("time"), _BAR_DURATION.fill_null(_DAY)
    # A few weekdays of a coin's prices are not evidence of a weekend closure.
    is_continuous_coin = pl.col("asset").is_in(list(COINS)).fill_null(False) & (time.diff().max() <= _DAY)
    closes_early = (duration == _DAY) & (
        (time.dt.weekday() != _SATURDAY).all() & ~is_continuous_coin.fill_null(False)
    ).over("asset")
    has_close = (pl.col("close") > 0) & pl.col("close").is_finite()
    # A session also opens later than its timestamp, at an unknown time of that day.
    is_known_at_end = has_close | pl.col("is_close") | closes_early
    return prices.select(
        "asset",
        pl.when("is_close", ~closes_early).then(time + duration).otherwise(time),
        "price",
        is_session_close=pl.col("is_close") & closes_early,
        last_price=pl.when(has_close).then("close").otherwise("price"),
        known_at=pl.when(is_known_at_end).then(time + duration).otherwise(time),
    ).sort("time")


def _parse_numbers(column: pl.Series) -> pl.Series:
    """Parse `column` as floats, inferring the decimal separator from all values. Other text is null."""
    text = column.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s'\p{Sc}]|usd|eur|try|tl", "")
    text = text.replace(dict.fromkeys(_NULL_VALUES))
    is_point, is_comma = text.str.contains(_DECIMAL_POINT_PATTERN), text.str.contains(_DECIMAL_COMMA_PATTERN)
    is_number = is_point | is_comma
    if is_number.any():
        text, is_point, is_comma = (
            values.set(~is_number.fill_null(False), None) for values in (text, is_point, is_comma)
        )
        if is_comma.all() and not is_point.all():
            return text.str.replace_many({".": "", ",": "."}).cast(pl.Float64, strict=False)
        is_invalid = text.str.contains(",") if is_comma.all() else ~is_point
    else:
        is_invalid = ~is_number
    for value in column.filter(is_invalid):
        raise DataFormatError(
            f"column {column.name!r} must contain unambiguous numbers such as 1234.5; received {value!r}."
        )
    return text.str.replace_all(",", "").cast(pl.Float64, strict=False)
