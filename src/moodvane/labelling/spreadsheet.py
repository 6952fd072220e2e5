"""Writing annotation workbooks, and reading completed sheets and Label Studio exports."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl
import xlsxwriter

from moodvane.errors import DataFormatError
from moodvane.labelling.label_studio import read_export
from moodvane.posts.readers.column_mapping import find_annotator_columns, find_column, match_columns
from moodvane.posts.readers.formats import prefix_errors, read_table
from moodvane.posts.readers.label_mapping import count_merged_grades, map_labels
from moodvane.posts.stage_output import format_counts
from moodvane.settings.data import ScrapeSettings
from moodvane.utils.atomic_io import write_file_atomically

logger = logging.getLogger(__name__)

_COLUMN_WIDTHS = {"key": 20, "text": 100, "target": 20, "label": 14}
_MAX_DROPDOWN_LENGTH = 255
"""Excel's limit on the comma-separated choices."""


def write_workbook(sheet: pl.DataFrame, path: Path, choices: Sequence[str]) -> None:
    """Write `sheet` to a workbook with wrapped text, and a drop-down list of the `choices` if they fit."""
    with write_file_atomically(path) as temporary_path, xlsxwriter.Workbook(temporary_path) as workbook:
        worksheet = workbook.add_worksheet()
        # With the format `@`, a cell keeps the text type after it is edited.
        cell_format = workbook.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
        for column, name in enumerate(sheet.columns):
            worksheet.set_column(column, column, _COLUMN_WIDTHS[name], cell_format)
            worksheet.write_string(0, column, name, workbook.add_format({"bold": True}))
            for row, cell in enumerate(sheet[name], start=1):
                if cell is not None:
                    worksheet.write_string(row, column, cell)
        escaped_choices = [choice.replace('"', '""') for choice in choices]
        if len(",".join(escaped_choices)) <= _MAX_DROPDOWN_LENGTH:
            dropdown = {"validate": "list", "source": escaped_choices, "show_error": False}
            worksheet.data_validation(1, sheet.width - 1, sheet.height, sheet.width - 1, dropdown)
        worksheet.freeze_panes(1, 0)


def read_annotations(file: Path, settings: ScrapeSettings, annotator: str) -> pl.DataFrame:
    """Read `key`, `sheet_text`, `sheet_target`, `label` and `annotator`, which defaults to the argument."""
    table = read_export(file) if file.suffix.lower() == ".json" else read_table(file, settings)
    columns, key = match_columns(table.columns, settings), find_column("key", table.columns)
    target = find_column("target", table.columns) if columns.get("label") != "target" else None
    vote_columns = find_annotator_columns(table.columns, settings, has_label_column=False)

    def get_column_or_null(name: str | None) -> pl.Expr:
        return pl.col(name) if name else pl.lit(None, pl.String)

    with prefix_errors(str(file)):
        if not (key or "text" in columns) or not (vote_columns or "label" in columns):
            raise DataFormatError(
                f"the columns `key` and `label` are required, got {', '.join(table.columns) or 'none'}."
            )
        annotator_by_column = {vote_column: pl.lit(vote_column) for vote_column in vote_columns}
        if "label" in columns and (table[columns["label"]].count() or not vote_columns):
            annotator_by_column = {
                columns["label"]: get_column_or_null(columns.get("annotator")).fill_null(annotator)
            }
        posts = table.with_columns(
            key=get_column_or_null(key),
            sheet_text=get_column_or_null(columns.get("text")),
            sheet_target=get_column_or_null(target),
        )
        for column in annotator_by_column:
            if merged_grades := count_merged_grades(table[column], settings.labels, settings.classes):
                logger.warning(f"{file}: {format_counts(merged_grades)}.")
        return pl.concat(
            posts.with_columns(
                label=map_labels(table[column], posts["sheet_text"], settings.labels, settings.classes),
                annotator=name,
            ).select("key", "sheet_text", "sheet_target", "label", "annotator")
            for column, name in annotator_by_column.items()
        )
