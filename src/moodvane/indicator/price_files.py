"""Conversion of the price layouts of yfinance, CoinGecko and exchanges to one table of string cells."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import orjson
import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import COLUMN_ALIASES, TIME_OF_DAY, normalize_column_name
from moodvane.posts.readers.decompression import get_format_suffix, open_file
from moodvane.posts.readers.formats import open_table
from moodvane.posts.readers.table import METADATA_SCHEMA
from moodvane.settings.data import ScrapeSettings

_PRICE_ALIASES = {
    "open": ["open", "openprice", "priceopen", "acilis"],
    "close": ["close", "closelast", "closeprice", "priceclose", "kapanis"],
    "adjusted": ["adjclose", "adjustedclose"],
    "price": ["price", "priceusd", "last", "fiyat", "simdi"],
}
TIME_FIELDS = ("time", "snapshot_time", "end_time")
"""The timestamp of a bar's start, of a single price and of a bar's end, in descending priority."""
_FIELD_ALIASES = {
    "snapshot_time": ["snappedat"],
    "time": ["opentime", "timeopen", "starttime", *COLUMN_ALIASES["created_at"], "day"],
    "end_time": ["closetime", "timeclose", "endtime"],
    "timezone": COLUMN_ALIASES["timezone"],
    "time_of_day": list(TIME_OF_DAY),
    "asset": [*COLUMN_ALIASES["asset"], "pair"],
    **_PRICE_ALIASES,
}
_PRICE_NAMES = {alias for aliases in _PRICE_ALIASES.values() for alias in aliases}
_TICKER_PATTERN = r"[A-Z0-9^][A-Z0-9.=/-]{0,14}"
_FLATTENED_NAME_PATTERNS = [
    re.compile(pattern)
    for first, second in (("field", "ticker"), ("ticker", "field"))
    for pattern in (rf"\('(?P<{first}>.*)', '(?P<{second}>.*)'\)", rf"(?P<{first}>.+)[_ ](?P<{second}>\S+)")
]
_TIMESTAMP_PATTERN = r"\d{10,19}(\.\d+)?|\d{4}[-./]?\d\d[-./]?\d\d([ T].*)?"
_CANDLE_ORDERS = (
    ("open", "high", "low", "close"),  # Binance, Bybit, Kraken, OKX and CCXT.
    ("low", "high", "open", "close"),  # Coinbase.
    ("open", "close", "high", "low"),  # Bitfinex and KuCoin.
)
_MIN_CONSISTENT_FRACTION = 0.9


def read_price_cells(path: Path, settings: ScrapeSettings) -> pl.DataFrame:
    """Read one row per asset and timestamp, with the columns of `_FIELD_ALIASES` that the file has.

    A malformed line is a row of nulls.
    """
    data = _read_json_arrays(path)
    if data is None:
        # The configured columns and sheet describe the posts, not the prices.
        settings = settings.model_copy(update={"columns": {}, "sheet": None})
        with open_table(path, settings, requires_text=False) as table:
            batches = [batch.drop(*METADATA_SCHEMA) for batch in table.batches]
        data = pl.concat(batches, how="diagonal") if batches else pl.DataFrame()
    if data.width and re.fullmatch(_TIMESTAMP_PATTERN, data.columns[0]):
        first_row = pl.DataFrame({name: [_strip_number(name)] for name in data.columns})
        data = _name_candle_columns(pl.concat([first_row, data]))
    if data.is_empty():
        raise DataFormatError("the file contains no prices.")
    cells = _map_columns(_stack_tickers(data))
    received = f"received columns: {', '.join(data.columns)}."
    if set(TIME_FIELDS).isdisjoint(cells.columns):
        raise DataFormatError(f"no timestamp column. Expected `time` or `date`; {received}")
    if _PRICE_ALIASES.keys().isdisjoint(cells.columns):
        raise DataFormatError(f"no price column. Expected `open`, `close` or `price`; {received}")
    return cells


def _read_json_arrays(path: Path) -> pl.DataFrame | None:
    """Read an exchange's array of candles or CoinGecko's prices. Return None for any other file."""
    if get_format_suffix(path) == ".json":
        with open_file(path) as stream, suppress(orjson.JSONDecodeError):
            match orjson.loads(stream.read().decode("utf-8-sig", "replace")):
                case {"prices": [[_, _], *_] as rows}:
                    return _convert_arrays(rows).select(snapped_at=pl.nth(0), price=pl.nth(1))
                # Unlike an exchange's candles, CoinGecko's `ohlc` has no volume and gives each bar's end.
                case [[int(), int() | float(), _, _, _], *_] as rows:
                    return _name_candle_columns(_convert_arrays(rows)).rename({"time": "end_time"})
                case document if len(arrays := list(_find_candle_arrays(document))) == 1:
                    return _name_candle_columns(_convert_arrays(arrays[0]))
    return None


def _find_candle_arrays(value: object) -> Iterator[list[list[object]]]:
    """Yield the arrays of arrays under any envelope, except that of pandas, which names its `columns`."""
    match value:
        case [[_, _, *_], *_]:
            yield cast(list[list[object]], value)
        case dict() if "columns" not in value:
            for item in value.values():
                yield from _find_candle_arrays(item)


def _convert_arrays(rows: list[list[object]]) -> pl.DataFrame:
    return pl.DataFrame([dict(zip("abcde", map(str, row), strict=False)) for row in rows])


def _name_candle_columns(data: pl.DataFrame) -> pl.DataFrame:
    """Name the columns of a file without a header, by the order in which low ≤ open, close ≤ high holds."""
    if data.width == 2:
        return data.select(time=pl.nth(0), price=pl.nth(1))
    for order in _CANDLE_ORDERS if data.width >= 5 else ():
        candles = data.select(pl.nth(index).alias(name) for index, name in enumerate(("time", *order)))
        numbers = candles.cast(pl.Float64, strict=False)
        is_consistent = pl.all_horizontal(pl.col("open", "close").is_between(pl.col("low"), pl.col("high")))
        if numbers.select(is_consistent.mean().fill_null(0)).item() >= _MIN_CONSISTENT_FRACTION:
            return candles
    raise DataFormatError(
        "the file has no header, and its columns are not a timestamp and a candle's four prices. "
        "Add a header that names `time`, and `open`, `close` or `price`."
    )


def _stack_tickers(data: pl.DataFrame) -> pl.DataFrame:
    """Convert a table with columns for each ticker to one with rows for each ticker."""
    columns = list(_find_ticker_columns(data))
    if not columns:
        return data
    # pandas writes the second header level and the name of the index as rows.
    is_header = pl.nth(0).str.contains(r"^(Ticker|Symbols|Price|Attributes|Date|Datetime)$").fill_null(True)
    rows = data.filter(~is_header | (pl.int_range(pl.len()) >= 2))
    time_columns = [name for name in data.columns if re.fullmatch(r"(?i)\W*date(time)?\W*", name)]
    time = rows[(time_columns or data.columns)[0]]
    tables: dict[str, dict[str, pl.Series]] = {}
    for name, field, ticker in columns:
        tables.setdefault(ticker, {"time": time})[field] = rows[name]
    return pl.concat(
        (pl.DataFrame(table).with_columns(asset=pl.lit(ticker)) for ticker, table in tables.items()),
        how="diagonal",
    )


def _find_ticker_columns(data: pl.DataFrame) -> Iterator[tuple[str, str, str]]:
    """Yield the name, field and ticker of each price column, if the header contains tickers."""
    known_fields = _map_columns(data.clear()).columns
    has_prices = not _PRICE_ALIASES.keys().isdisjoint(known_fields)
    first_row = data.row(0, named=True)
    is_second_header = not any(re.fullmatch(r"[\d\W]*\d[\d\W]*", cell or "") for cell in first_row.values())
    for name, cell in first_row.items():
        label = _strip_number(name)
        pairs = [(label, cell), (cell, label)] if is_second_header and cell else []
        if not has_prices:
            matches = filter(None, (pattern.fullmatch(name) for pattern in _FLATTENED_NAME_PATTERNS))
            pairs += [(match["field"], match["ticker"]) for match in matches]
            # `yfinance.download(tickers)["Close"]` has one column per ticker.
            if not is_second_header and "asset" not in known_fields and name != data.columns[0]:
                pairs.append(("close", name))
        for field, ticker in pairs:
            if normalize_column_name(field) in _PRICE_NAMES and re.fullmatch(_TICKER_PATTERN, ticker):
                yield name, field, ticker


def _map_columns(data: pl.DataFrame) -> pl.DataFrame:
    unmapped = {normalize_column_name(name): data[name] for name in data.columns}
    columns = {}
    for field, aliases in _FIELD_ALIASES.items():
        if name := next((alias for alias in aliases if alias in unmapped), None):
            columns[field] = unmapped.pop(name)
    return pl.DataFrame(columns)


def _strip_number(name: str) -> str:
    """Remove the suffix with which the table reader makes a repeated column name unique."""
    return re.sub(r" \(\d+\)$", "", name)
