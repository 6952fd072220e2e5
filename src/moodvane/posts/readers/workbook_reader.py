"""The reader for Excel workbooks."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers import header_detection
from moodvane.posts.readers.decompression import open_file
from moodvane.posts.readers.table import Table, build_table
from moodvane.settings.data import ScrapeSettings


def read_workbook(path: Path, settings: ScrapeSettings, requires_text: bool) -> Table:
    """Read the sheet `settings.sheet`, or else the only sheet that contains a table."""
    import fastexcel

    try:
        with open_file(path) as stream:
            workbook = fastexcel.read_excel(stream.read())
        if settings.sheet and settings.sheet not in workbook.sheet_names:
            raise DataFormatError(
                f"`scrape.sheet` must be one of {', '.join(workbook.sheet_names)}, got {settings.sheet!r}."
            )
        sheets = {
            name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([settings.sheet] if settings.sheet else workbook.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise DataFormatError("the file is damaged, password-protected or not a workbook.") from error
    rows = {
        name: [
            (line_number, list(cells), "")
            for line_number, cells in enumerate(_iterate_sheet_rows(sheet), start=1)
        ]
        for name, sheet in sheets.items()
    }
    layouts = {
        key: layout
        for key, sheet_rows in rows.items()
        if (layout := header_detection.detect_layout(sheet_rows[:200], settings, requires_text))
    }
    if len(layouts) > 1:
        raise DataFormatError(
            f"the sheets {', '.join(layouts)} each contain a table. "
            "Select one with `scrape.sheet` or --sheet."
        )
    for name, layout in layouts.items():
        return build_table(f"workbook, sheet {name}", rows[name], layout, "", settings)
    return (
        read_workbook(path, settings, requires_text=False) if requires_text else Table("workbook", iter([]))
    )


def _iterate_sheet_rows(sheet: pl.DataFrame) -> Iterator[tuple[str, ...]]:
    """Iterate over the rows of `sheet`, dropping the time in columns where it is always midnight.

    Excel stores a time with every date, so such a column contains dates only.
    """
    cell = pl.all()
    has_times = (cell.str.contains(r"^\d{4}-\d\d-\d\d \d") & ~cell.str.ends_with(" 00:00:00")).any()
    days = cell.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    return sheet.select(pl.when(has_times).then(cell).otherwise(days).fill_null("")).iter_rows()
