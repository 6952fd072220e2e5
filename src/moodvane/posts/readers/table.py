"""The format-independent table: a lazy sequence of batches of normalized string cells."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl
import polars.selectors as cs

from moodvane.posts.readers import header_detection
from moodvane.posts.readers.csv_parser import RawRow
from moodvane.settings.data import ScrapeSettings

LINE_COLUMN, UNREADABLE_COLUMN = "<line>", "<unreadable>"
"""Metadata columns of every batch: a row's starting line, and its raw text if it is malformed."""
JSON_COLUMN = "<json>"
"""In a raw batch of JSON Lines, the line of each row that is one JSON object."""
BATCH_SIZE = 20_000
METADATA_SCHEMA: dict[Any, Any] = {LINE_COLUMN: pl.Int64, UNREADABLE_COLUMN: pl.String}


def normalize_cells(batch: pl.DataFrame) -> pl.DataFrame:
    """Apply `normalize_strings` to every string column of a raw batch."""
    return batch.drop(JSON_COLUMN, strict=False).with_columns(normalize_strings(cs.string()))


@dataclass(frozen=True)
class Table:
    """An open table: its format name, a lazy iterator of batches and its header line (0 if none)."""

    format: str
    raw_batches: Iterator[pl.DataFrame]
    """The rows as the file stores them, with the metadata columns."""
    header_line: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)
    """The label mapping, if the format defines one."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The class names of each column of class indices, if the file declares them."""
    is_lossless: bool = False
    """Whether the format stores any text as it is, so that an exporter has no reason to escape it."""
    notes: Counter[str] = field(default_factory=Counter)
    """Counts of anomalies in the batches read so far."""
    convert_batch: Callable[[pl.DataFrame], pl.DataFrame] = normalize_cells
    """The conversion of a raw batch to normalized string cells."""

    @cached_property
    def batches(self) -> Iterator[pl.DataFrame]:
        """The batches of normalized string cells. Iteration consumes `raw_batches`."""
        return map(self.convert_batch, self.raw_batches)


def build_table(
    format_name: str,
    rows: Iterable[RawRow],
    layout: header_detection.HeaderLayout,
    separator: str,
    settings: ScrapeSettings,
) -> Table:
    """Build a `Table` from raw rows and their header layout."""
    notes = Counter[str]()
    batches = batch_cells(
        header_detection.align_rows(rows, layout, separator, settings, notes), layout.columns
    )
    if layout.columns is header_detection.SENTIMENT140_COLUMNS:
        return Table("Sentiment140", batches, labels=header_detection.SENTIMENT140_LABELS, notes=notes)
    return Table(
        format_name if layout.header_line else f"{format_name} without a header",
        batches,
        layout.header_line,
        notes=notes,
    )


def batch_cells(rows: Iterable[header_detection.Cells], columns: list[str]) -> Iterator[pl.DataFrame]:
    """Convert aligned rows to raw batches with the given `columns`."""
    schema = METADATA_SCHEMA | dict.fromkeys(columns, pl.String)
    for batch in _split_into_batches(rows):
        yield pl.DataFrame(batch, schema=schema, orient="row")


def batch_records(records: Iterable[tuple[int, Mapping[str, Any] | str]]) -> Iterator[pl.DataFrame]:
    """Convert numbered records to raw batches. A record that is a string is marked as unreadable."""
    rows = (
        {LINE_COLUMN: line_number, UNREADABLE_COLUMN: row}
        if isinstance(row, str)
        else {**row, LINE_COLUMN: line_number}
        for line_number, row in records
    )
    names: dict[str, Any] = {}
    for batch in filter(None, _split_into_batches(rows)):
        names |= dict.fromkeys(itertools.chain.from_iterable(batch), pl.String)
        yield pl.DataFrame(batch, schema=names | METADATA_SCHEMA)


def normalize_strings(cells: pl.Expr) -> pl.Expr:
    """Normalize to NFC (macOS stores NFD), replace no-break spaces, strip, and make empty cells null."""
    cells = cells.str.normalize("NFC").str.replace_many({"\xa0": " ", "\0": "", "\r\n": "\n"})
    return cells.str.strip_chars().replace("", None)


def _split_into_batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield at least one batch, so that a table without rows still has its columns."""
    batches = map(list, itertools.batched(rows, BATCH_SIZE, strict=False))
    yield next(batches, [])
    yield from batches
