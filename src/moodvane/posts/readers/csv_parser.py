"""A CSV parser with error recovery: an unbalanced quote never consumes the following rows."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from moodvane.posts.readers.label_mapping import is_label_name, is_label_value

RawRow = tuple[int, list[str], str]
"""A row's starting line number, its cells and its raw text."""

SEPARATORS = {",": "CSV", ";": "CSV with semicolons", "\t": "TSV", "|": "CSV with bars"}
MARKDOWN_FENCE = re.compile(r"```[a-z]*\s*")
"""A Markdown code fence line, which may enclose a saved table."""

_MAX_LINES_PER_ROW = 2_000

csv.field_size_limit(2**24)


def parse_rows(lines: Iterable[str], separator: str) -> Iterator[RawRow]:
    """Parse CSV rows. A malformed row ends at its first line break and keeps its quotes as text."""
    line_iterator, pending_lines, row_lines, line_number = iter(lines), deque[str](), list[str](), 1

    def iterate_lines() -> Iterator[str]:
        while line := pending_lines.popleft() if pending_lines else next(line_iterator, ""):
            row_lines.append(line)
            if len(row_lines) > _MAX_LINES_PER_ROW:
                raise csv.Error
            yield line

    while True:
        try:
            for cells in csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True, strict=True):
                if len(row_lines) > 1 and _spans_separate_rows(row_lines, separator, cells):
                    raise csv.Error
                if not MARKDOWN_FENCE.fullmatch(raw_text := "".join(row_lines)):
                    yield line_number, cells, raw_text
                line_number += len(row_lines)
                row_lines.clear()
            return
        except csv.Error:
            yield line_number, _split_leniently(row_lines[0], separator), row_lines[0]
            pending_lines.extendleft(reversed(row_lines[1:]))
            line_number += 1
            row_lines.clear()


def split_with_overflow(line: str, separator: str, column_count: int, overflow_index: int) -> list[str]:
    """Split `line` into `column_count` cells, leaving excess separators in the one at `overflow_index`."""
    *leading_cells, remainder = line.rstrip("\r\n").split(separator, overflow_index)
    return [
        _unquote_cell(cell)
        for cell in (*leading_cells, *remainder.rsplit(separator, column_count - overflow_index - 1))
    ]


def _spans_separate_rows(lines: list[str], separator: str, cells: list[str]) -> bool:
    """Return whether an apparent multi-line row is several rows between two unbalanced quotes.

    Each line must then resemble a row: it has a label or a number wherever `cells` has one.
    """
    rows = [line.split(separator) for line in lines]
    if separator == "\t" and len(cells) > 1 and all(len(row) == len(cells) for row in rows):
        compared_count = len(cells)
    elif is_label_value(cells[0], {}) and _classify_cell(cells[0]) and all(len(row) > 1 for row in rows):
        compared_count = 1
    else:
        return False
    return all(
        _classify_cell(row[index]) == cell_type
        for index, cell_type in enumerate(map(_classify_cell, cells[:compared_count]))
        if cell_type
        for row in rows
    )


def _classify_cell(cell: str) -> str | None:
    if "\n" in (cell := cell.strip()):
        return None
    return "number" if re.fullmatch(r"-?\d+", cell) else "label" if is_label_name(cell) else None


def _split_leniently(line: str, separator: str) -> list[str]:
    line, closing_quote = line.rstrip("\r\n") + separator, r'(?<!\\)" *'
    # Stop at the last closing quote: each later opening quote would scan the rest of the line (quadratic).
    quoted_end = max((match.end() for match in re.finditer(f"{closing_quote}[{separator}]", line)), default=0)
    cells = re.findall(f'( *".*?{closing_quote}|[^{separator}]*)[{separator}]', line[:quoted_end])
    return [*map(_unquote_cell, cells), *line[quoted_end:].split(separator)[:-1]]


def _unquote_cell(cell: str) -> str:
    quoted = re.fullmatch(r' *"(.*)" *', cell, re.DOTALL)
    return re.sub(r'["\\]"', '"', quoted[1]) if quoted else cell
