"""Table writers that prevent formula injection when the output is opened in a spreadsheet."""

from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl
import polars.selectors as cs

from moodvane.errors import DataFormatError, SettingsError
from moodvane.utils.atomic_io import write_file_atomically

_FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
_NEGATIVE_NUMBER_PATTERN = r"^-[0-9.,]*[0-9]([eE][+-]?[0-9]+)?%?$"
_MAX_SHEET_ROWS, _MAX_CELL_LENGTH = 1_048_575, 32_767


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write `frame` atomically as CSV, TSV, xlsx, JSON Lines or Parquet, by the suffix of `path`."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"):
        raise SettingsError(f"The output path must end in .csv, .tsv, .xlsx, .jsonl or .parquet, got {path}.")
    with write_file_atomically(path) as temporary_path:
        if suffix == ".parquet":
            frame.write_parquet(temporary_path)
        elif suffix == ".jsonl":
            format_timestamps(frame).write_ndjson(temporary_path)
        elif suffix == ".xlsx":
            _write_workbook(format_timestamps(frame), temporary_path)
        else:
            write_delimited(lambda: [format_timestamps(frame)], temporary_path, suffix)


def format_timestamps(frame: pl.DataFrame) -> pl.DataFrame:
    """Format all datetime columns as ISO 8601 strings in UTC."""
    return frame.with_columns(cs.datetime().dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))


def write_delimited(read_batches: Callable[[], Iterable[pl.DataFrame]], path: Path, suffix: str) -> None:
    """Write CSV or TSV, escaping formulas with an apostrophe. `read_batches` is called twice."""
    has_non_ascii = has_embedded_formula = False
    for batch in map(_escape_formulas, read_batches()):
        for cells in (pl.Series(batch.columns), *batch.select(cs.string())):
            has_non_ascii |= cells.str.contains(r"[^\x00-\x7f]").any()
            has_embedded_formula |= cells.str.contains(r"[;\t]\s*[=+\-@]").any()
    with path.open("wb") as stream:
        for index, batch in enumerate(map(_escape_formulas, read_batches())):
            batch.write_csv(
                stream,
                separator="\t" if suffix == ".tsv" else ",",
                include_header=index == 0,
                include_bom=has_non_ascii and index == 0,  # Without a BOM, Excel does not assume UTF-8.
                # Quoting keeps a post in one cell even if the spreadsheet splits at semicolons.
                quote_style="non_numeric" if has_embedded_formula else "necessary",
            )


def _escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.with_columns(cs.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    strings = cs.string()
    is_number = strings.str.contains(_NEGATIVE_NUMBER_PATTERN)
    return frame.with_columns(
        pl.when(is_number).then(strings).otherwise(strings.str.replace(_FORMULA_PATTERN, "'${1}"))
    )


def _write_workbook(frame: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    has_oversized_cell = any(
        (column.str.len_chars() > _MAX_CELL_LENGTH).any() for column in frame.select(cs.string())
    )
    if frame.height > _MAX_SHEET_ROWS or has_oversized_cell:
        raise DataFormatError(
            f"The table ({frame.height:,} rows) exceeds the xlsx limit of {_MAX_SHEET_ROWS:,} rows or "
            f"{_MAX_CELL_LENGTH:,} characters per cell. Write a CSV."
        )
    with xlsxwriter.Workbook(path, {"nan_inf_to_errors": True}) as workbook:
        sheet = workbook.add_worksheet()
        # By default XlsxWriter converts `=…` and `{=…}` to formulas, and URLs to hyperlinks.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, frame.columns, workbook.add_format({"bold": True}))
        for row_index, row in enumerate(frame.iter_rows(), start=1):
            sheet.write_row(row_index, 0, row)
        sheet.freeze_panes(1, 0)
        sheet.autofit(600)
