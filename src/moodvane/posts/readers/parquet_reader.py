"""The reader for Parquet and Arrow files, with the class names that Hugging Face `datasets` stores."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import normalize_column_name
from moodvane.posts.readers.decompression import open_file
from moodvane.posts.readers.json_envelopes import PRIMARY_TEXT_NAMES
from moodvane.posts.readers.table import (
    BATCH_SIZE,
    LINE_COLUMN,
    METADATA_SCHEMA,
    UNREADABLE_COLUMN,
    Table,
    normalize_cells,
)

_PARQUET_SLICE_SIZE = 100_000


def read_parquet_table(path: Path) -> Table:
    """Open a Parquet file."""
    with _convert_errors("Parquet"), open_file(path) as stream:
        is_uncompressed = path.suffix == ".parquet"
        source = path if is_uncompressed else stream.read()
        metadata = pl.read_parquet_metadata(stream if is_uncompressed else source)
        info = json.loads(metadata.get("huggingface", "{}")).get("info", {})
        return _build_table("Parquet", pl.scan_parquet(source, glob=False), info)


def read_arrow_table(path: Path) -> Table:
    """Open an Arrow file, or the Arrow stream that `Dataset.save_to_disk` writes beside its metadata."""
    with _convert_errors("Arrow"), open_file(path) as stream:
        content, info_path = stream.read(), path.with_name("dataset_info.json")
        frame = pl.read_ipc(content) if content.startswith(b"ARROW1") else pl.read_ipc_stream(content)
        info = json.loads(info_path.read_bytes()) if info_path.exists() else {}
        return _build_table("Arrow", frame.lazy(), info)


def _build_table(format_name: str, scan: pl.LazyFrame, dataset_info: dict[str, Any]) -> Table:
    features = {  # A column of lists declares the type of its items.
        column: feature.get("feature", feature)
        for column, feature in (dataset_info.get("features") or {}).items()
        if isinstance(feature, dict)
    }
    class_names = {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }
    return Table(
        format_name,
        _read_raw_batches(format_name, scan),
        class_names=class_names,
        is_lossless=True,
        convert_batch=partial(_convert_batch, format_name),
    )


@contextmanager
def _convert_errors(format_name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, json.JSONDecodeError) as error:
        raise DataFormatError(f"the file is truncated, or not {format_name} ({error}).") from error


def _read_raw_batches(format_name: str, scan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    with _convert_errors(format_name):
        # Read by slices: the memory use of Polars' batch iterator grows with the file size.
        for start in range(0, scan.select(pl.len()).collect().item() or 1, _PARQUET_SLICE_SIZE):
            frame = scan.slice(start, _PARQUET_SLICE_SIZE).collect().with_row_index(LINE_COLUMN, start + 1)
            frame = frame.with_columns(pl.lit(None).alias(UNREADABLE_COLUMN)).cast(METADATA_SCHEMA)
            yield from frame.iter_slices(BATCH_SIZE) if frame.height else [frame]


def _convert_batch(format_name: str, batch: pl.DataFrame) -> pl.DataFrame:
    """Flatten the structs of a raw batch, and cast every column to string."""
    with _convert_errors(format_name):
        while batch.select(cs.struct()).width:
            batch = batch.unnest(cs.struct(), separator=".")
        batch = batch.select(~cs.nested() & ~cs.duration() & ~cs.binary() | cs.list(~cs.nested()))
        text_columns = [name for name in batch.columns if normalize_column_name(name) in PRIMARY_TEXT_NAMES]
        batch = batch.with_columns((cs.by_name(text_columns) & cs.list(cs.string())).list.join(" "))
        strings = batch.with_columns(
            cs.float().fill_nan(None),
            cs.datetime().dt.to_string("iso"),
            ("[" + cs.list().cast(pl.List(pl.String)).list.join(",") + "]").name.keep(),
        ).cast(pl.String)
        return normalize_cells(strings.cast(METADATA_SCHEMA))
