"""Scoring of a table of any size, in constant memory.

The table is first split into batch files. That validates all input before any is scored, and gives the row
count and the union of the columns, which the output needs before its first row.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from moodvane.errors import DataFormatError, SettingsError
from moodvane.inference.frames import log_renamed_columns, predict_columns, resolve_column_names
from moodvane.inference.model import Model
from moodvane.posts.batch_writers import validate_output_suffix, write_batches
from moodvane.posts.readers.original_rows import extract_original_rows
from moodvane.posts.readers.reader import RAW_COLUMN, stream_texts
from moodvane.settings.data import ScrapeSettings
from moodvane.utils.logging import log_progress

logger = logging.getLogger(__name__)

_TEXT_COLUMN, _TARGET_COLUMN, _ERROR_COLUMN = "<text>", "<target>", "<error>"

type ProgressCallback = Callable[[int, int], None]
"""Receives the number of scored rows and the total."""


@dataclass(frozen=True)
class SplitTable:
    """The batch files of a table, each with the input columns and the model's inputs."""

    batch_paths: list[Path]
    template: pl.DataFrame
    """An empty frame with the union of the batches' columns."""

    @cached_property
    def row_count(self) -> int:
        """The number of rows in all batches."""
        return sum(
            pl.scan_ipc(path, glob=False).select(pl.len()).collect().item() for path in self.batch_paths
        )


def log_scoring_progress(completed_count: int, row_count: int) -> None:
    """Log the progress periodically."""
    log_progress(f"scored {completed_count:,} of {row_count:,} rows")


def score_table(
    model: Model,
    sources: Sequence[str],
    output: str,
    settings: ScrapeSettings,
    target: str | None = None,
    on_progress: ProgressCallback = log_scoring_progress,
) -> int:
    """Write every row and column of `sources`, with its prediction, to `output`, and return the row count.

    `output` is a path or an `s3://` URI, whose suffix selects the format. It is replaced atomically.
    """
    validate_output_suffix(output)
    if any(_resolve_location(source) == _resolve_location(output) for source in sources):
        raise SettingsError(f"--output must differ from --input, got {output} for both.")
    is_remote, path = output.startswith("s3://"), Path(output).expanduser()
    if is_remote:
        from moodvane.utils import s3

        s3.object_exists(output)  # Raises now if the bucket is missing or inaccessible.
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
    # The system's temporary directory may be in memory, whereas the output's disk must fit the table anyway.
    with TemporaryDirectory(prefix=".moodvane-", dir=None if is_remote else path.parent) as directory:
        table = split_table(sources, settings, Path(directory))
        if is_remote:
            path = Path(directory, f"output{path.suffix}")
        score_batches(model, table, path, target, on_progress)
        if is_remote:
            s3.upload_path(path, output)
        return table.row_count


def split_table(sources: Sequence[str], settings: ScrapeSettings, directory: Path) -> SplitTable:
    """Read `sources`, and write at least one batch file to `directory`."""
    batch_paths, template, malformed_count = list[Path](), pl.DataFrame(), 0
    for rows in stream_texts(sources, settings, keep_raw=True):
        inputs = {_TEXT_COLUMN: pl.col("text"), _TARGET_COLUMN: pl.col("target")}
        if error_count := rows["error"].count():
            inputs[_ERROR_COLUMN] = pl.format("{}: {}", "error", "text")
        original_rows = extract_original_rows(rows[RAW_COLUMN].struct.unnest())
        batch = pl.DataFrame([*original_rows, *rows.select(**inputs)])
        template = _conform_batch(batch.clear(), template)
        batch_paths.append(directory / f"batch-{len(batch_paths):06}.arrow")
        batch.write_ipc(batch_paths[-1], compression="lz4")
        malformed_count += error_count
        log_progress(f"read {len(batch_paths):,} batches")
    if malformed_count:
        logger.warning(f"{malformed_count:,} rows are malformed. Each has an error instead of a prediction.")
    return SplitTable(batch_paths, template)


def score_batches(
    model: Model,
    table: SplitTable,
    path: Path,
    target: str | None = None,
    on_progress: ProgressCallback = log_scoring_progress,
) -> None:
    """Score the batch files of `table`, which are overwritten, and write the rows to the file `path`."""
    error_names = ["error"] if _ERROR_COLUMN in table.template else []
    output_names = resolve_column_names(
        [*predict_columns(model, []).columns, *error_names], table.template.columns
    )
    log_renamed_columns(output_names)
    for batch_path, batch in _read_batches(table, on_progress):
        targets = target or (batch[_TARGET_COLUMN].to_list() if batch[_TARGET_COLUMN].count() else None)
        predictions = predict_columns(model, batch[_TEXT_COLUMN].to_list(), targets)
        if error_names:
            errors = batch[_ERROR_COLUMN]
            predictions = predictions.select(pl.when(errors.is_null()).then(pl.all()), error=errors)
        rows = batch.drop(_TEXT_COLUMN, _TARGET_COLUMN, _ERROR_COLUMN, strict=False)
        rows = pl.DataFrame([*rows, *predictions.rename(output_names)])
        rows.write_ipc(batch_path, compression="lz4")
    write_batches(
        table.batch_paths, path, list(output_names.values()), {"moodvane.model_version": model.version}
    )


def _read_batches(table: SplitTable, on_progress: ProgressCallback) -> Iterator[tuple[Path, pl.DataFrame]]:
    completed_count = 0
    on_progress(completed_count, table.row_count)
    for batch_path in table.batch_paths:
        batch = _conform_batch(pl.read_ipc(batch_path.read_bytes()), table.template)
        yield batch_path, batch
        completed_count += batch.height
        on_progress(completed_count, table.row_count)


def _conform_batch(batch: pl.DataFrame, template: pl.DataFrame) -> pl.DataFrame:
    """Add the columns of `template` that `batch` lacks, and cast the shared ones to their supertype."""
    try:
        return pl.concat([template, batch], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataFormatError(
            f"A column must have compatible types in all input files: {error}. Score the files separately."
        ) from error


def _resolve_location(location: str) -> str:
    return location if location.startswith("s3://") else str(Path(location).expanduser().resolve())
