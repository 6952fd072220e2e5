"""The scores and final index rows of earlier runs. No text is stored, so none outlives a deleted post."""

from dataclasses import dataclass
from io import BytesIO

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.indicator.aggregation import INDEX_SCHEMA
from moodvane.indicator.scoring import ENTRY_SCHEMA, POST_KEY
from moodvane.indicator.storage import Store
from moodvane.posts.schema import conform_to_schema
from moodvane.settings.choices import Interval

_ENTRIES_FILE = "scores.parquet"
_FINAL_ROWS_FILE = "final-rows.parquet"
_REVISIONS_FILE = "revisions.txt"
_FINAL_ROWS_SCHEMA = pl.Schema({**INDEX_SCHEMA, "frame": pl.String()})
_FORMAT_VERSION = 2


@dataclass(frozen=True)
class History:
    """The contents of a history."""

    entries: pl.DataFrame
    final_rows: pl.DataFrame
    """The index rows whose interval had ended when they were written. `frame` is the interval length."""

    def get_frozen_rows(self, interval: Interval, model_version: str) -> pl.DataFrame:
        """Return the final rows of other models, which `model_version` must not overwrite."""
        is_other_model = ~pl.col("model_version").str.contains(model_version, literal=True)
        return self.final_rows.filter(is_other_model, frame=interval).drop("frame")


def read_history(store: Store | None) -> History:
    """Read the history in `store`, or return an empty one if there is none.

    The entries of format 1 have no fingerprints. Those stay null until the post is in the input again.
    """
    entries = _read_table(store, _ENTRIES_FILE, ENTRY_SCHEMA).with_columns(
        POST_KEY, pl.col("has_time", "is_supported").fill_null(True)
    )
    return History(entries, _read_table(store, _FINAL_ROWS_FILE, _FINAL_ROWS_SCHEMA))


def write_history(store: Store, history: History) -> None:
    """Write the entries, then the final rows, which an interrupted run can recompute."""
    tables = {_ENTRIES_FILE: history.entries.select(*ENTRY_SCHEMA), _FINAL_ROWS_FILE: history.final_rows}
    for file_name, table in tables.items():
        table.write_parquet(buffer := BytesIO(), metadata={"format": str(_FORMAT_VERSION)})
        store.write_file(file_name, buffer.getvalue())


def read_revisions(store: Store) -> list[str]:
    """Return the revisions of the index that were published from the history in `store`."""
    return (store.read_file(_REVISIONS_FILE) or b"").decode().split()


def record_revision(store: Store, revision: str) -> None:
    """Record that `revision` is published from the history in `store`."""
    store.write_file(_REVISIONS_FILE, "\n".join(dict.fromkeys([*read_revisions(store), revision])).encode())


def _read_table(store: Store | None, file_name: str, schema: pl.Schema) -> pl.DataFrame:
    if not store or (content := store.read_file(file_name)) is None:
        return schema.to_frame()
    try:
        format_version = int(pl.read_parquet_metadata(BytesIO(content)).get("format", 1))
        if format_version > _FORMAT_VERSION:
            raise DataFormatError(
                f"The history in {store.location} has format {format_version}, but this release reads "
                f"formats up to {_FORMAT_VERSION}. Upgrade moodvane."
            )
        table = pl.read_parquet(content)
        return conform_to_schema(table.cast({pl.selectors.enum(): pl.String}), schema)
    except pl.exceptions.PolarsError as error:
        raise DataFormatError(
            f"History file {store.location}/{file_name} is truncated or corrupt. "
            "Restore it, or build a new history from all posts."
        ) from error
