"""Concatenation of Arrow batch files with one schema into a Parquet, CSV or JSON Lines file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
import polars.selectors as cs

from moodvane.errors import SettingsError
from moodvane.posts.readers.table import BATCH_SIZE, JSON_COLUMN
from moodvane.posts.writers import write_delimited
from moodvane.utils.atomic_io import write_file_atomically

_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson")


def validate_output_suffix(output: str) -> None:
    """Raise `SettingsError` unless `write_batches` supports the suffix of the path or URI `output`."""
    if Path(output).suffix.lower() not in _SUFFIXES:
        raise SettingsError(f"--output must end in one of {', '.join(_SUFFIXES)}, got {output}.")


def write_batches(
    batch_paths: Sequence[Path], path: Path, added_columns: Sequence[str], metadata: dict[str, str]
) -> None:
    """Write the batches to `path` atomically, in the format of its suffix and in constant memory.

    In JSON Lines, a row with a value in `JSON_COLUMN` is written as that object plus its `added_columns`.
    Only Parquet stores `metadata`.
    """

    def read_batches() -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(batch_path.read_bytes()) for batch_path in batch_paths)

    with write_file_atomically(path) as temporary_path:
        match path.suffix.lower():
            case ".parquet":
                scan = pl.scan_ipc(list(batch_paths), glob=False).drop(JSON_COLUMN, strict=False)
                scan.sink_parquet(temporary_path, row_group_size=5 * BATCH_SIZE, metadata=metadata)
            case ".csv" | ".tsv" as suffix:
                write_delimited(lambda: map(_format_for_csv, read_batches()), temporary_path, suffix)
            case _:
                with temporary_path.open("wb") as stream:
                    for batch in read_batches():
                        lines = _format_json_lines(batch, added_columns)
                        lines.write_csv(stream, include_header=False, quote_style="never")


def _format_scalars(batch: pl.DataFrame) -> pl.DataFrame:
    """Convert the types that neither CSV nor JSON has to strings."""
    return batch.with_columns(cs.binary().bin.encode("base64"), cs.duration().dt.to_string("iso"))


def _format_for_csv(batch: pl.DataFrame) -> pl.DataFrame:
    batch = _format_scalars(batch.drop(JSON_COLUMN, strict=False))
    nested_columns = (_encode_json(column) for column in batch if column.dtype.is_nested())
    # Polars quotes an empty string to distinguish it from null, which an input CSV does not.
    return batch.with_columns(nested_columns).with_columns(cs.string().replace("", None))


def _encode_json(column: pl.Series) -> pl.Series:
    """Encode each value as JSON. Polars can only encode a struct, so the enclosing object is removed."""
    objects = column.to_frame("value").to_struct(column.name).struct.json_encode()
    return objects.str.strip_prefix('{"value":').str.strip_suffix("}").replace("null", None)


def _format_json_lines(batch: pl.DataFrame, added_columns: Sequence[str]) -> pl.DataFrame:
    rows = _format_scalars(batch.drop(JSON_COLUMN, strict=False))
    lines = rows.to_struct("line").struct.json_encode()
    if JSON_COLUMN in batch:
        added_members = rows[list(added_columns)].to_struct().struct.json_encode().str.strip_prefix("{")
        prefixes = (batch[JSON_COLUMN].str.strip_suffix("}") + ",").str.replace(r"^\{\s*,$", "{")
        lines = (prefixes + added_members).fill_null(lines)
    return lines.to_frame()
