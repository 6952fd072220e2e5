"""Conversion of raw batches to the columns and values that the file contains, for output beside results."""

import json
from typing import Any

import polars as pl

from moodvane.posts.readers.json_parser import format_cell
from moodvane.posts.readers.table import JSON_COLUMN, METADATA_SCHEMA

_DECODER = json.JSONDecoder(strict=False)
_MAX_EXACT_FLOAT, _MAX_INTEGER = 2**53, 2**63 - 1


def extract_original_rows(raw_batch: pl.DataFrame) -> pl.DataFrame:
    """Return the file's own columns. A batch of JSON Lines also keeps `JSON_COLUMN`.

    The columns of JSON Lines are the top-level keys. Numbers and booleans keep their type, and a column with
    nested or mixed values contains strings, as JSON for the values that are not strings.
    """
    rows = raw_batch.drop(*METADATA_SCHEMA)
    if JSON_COLUMN not in rows:
        return rows
    lines, cells = rows[JSON_COLUMN], rows.drop(JSON_COLUMN)
    records = [
        _DECODER.decode(line)
        if line
        else {key: cell for key, cell in cells.row(index, named=True).items() if cell}
        for index, line in enumerate(lines.to_list())
    ]
    keys = dict.fromkeys(key for record in records for key in record)
    return pl.DataFrame(
        {key: _build_column([record.get(key) for record in records]) for key in keys} | {JSON_COLUMN: lines}
    )


def _build_column(values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types <= {bool}:
        return pl.Series(values)
    if types <= {int, float}:
        magnitude = max((abs(value) for value in values if isinstance(value, int)), default=0)
        if magnitude <= (_MAX_EXACT_FLOAT if float in types else _MAX_INTEGER):
            return pl.Series(values, dtype=pl.Float64 if float in types else pl.Int64)
    return pl.Series(list(map(format_cell, values)), dtype=pl.String)
