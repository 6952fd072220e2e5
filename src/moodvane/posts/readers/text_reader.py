"""The reader for delimited text and for files with one post per line."""

import itertools
from collections.abc import Iterator

from moodvane.errors import DataFormatError
from moodvane.posts.readers import header_detection
from moodvane.posts.readers.csv_parser import MARKDOWN_FENCE, SEPARATORS, parse_rows
from moodvane.posts.readers.labelled_lines import detect_line_format
from moodvane.posts.readers.table import Table, batch_cells, build_table
from moodvane.settings.data import ScrapeSettings


def read_text_table(
    lines: Iterator[str], suffix: str, settings: ScrapeSettings, requires_text: bool
) -> Table:
    """Detect the separator and header of `lines`, falling back to one post per line."""
    head = list(itertools.islice(lines, 200))
    if "".join(head).count("\0") > len(head):
        raise DataFormatError(
            "the file contains NUL bytes. If it is UTF-16 text, set `scrape.encoding` or --encoding."
        )
    all_lines = itertools.chain(head, lines)
    if requires_text and (line_format := detect_line_format(head)):
        format_name, parse_line = line_format
        labelled_rows = (
            (line_number, None, *parse_line(line))
            for line_number, line in enumerate(all_lines, 1)
            if line.strip()
        )
        return Table(format_name, batch_cells(labelled_rows, ["label", "text"]))
    samples = {separator: list(parse_rows(head, separator)) for separator in SEPARATORS}
    is_table = suffix in (".csv", ".tsv")
    layouts = {
        key: layout
        for key, rows in samples.items()
        if (layout := header_detection.detect_layout(rows, settings, requires_text, is_table))
    }
    if not layouts and is_table and requires_text:  # The error can then list the columns.
        return read_text_table(all_lines, suffix, settings, requires_text=False)
    if not layouts:
        rows = (
            (line_number, None, line)
            for line_number, line in enumerate(all_lines, 1)
            if not MARKDOWN_FENCE.fullmatch(line)
        )
        return Table("plain lines", batch_cells(rows, ["text"]))
    separator = max(layouts, key=lambda key: layouts[key].priority)
    cells = parse_rows(all_lines, separator)
    return build_table(SEPARATORS[separator], cells, layouts[separator], separator, settings)
