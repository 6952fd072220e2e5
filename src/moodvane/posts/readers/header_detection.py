"""Header detection and row alignment for delimited text and worksheets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from moodvane.posts.readers.column_mapping import get_known_column_names, match_columns, normalize_column_name
from moodvane.posts.readers.csv_parser import RawRow, split_with_overflow
from moodvane.posts.readers.label_mapping import is_label_value
from moodvane.settings.data import ScrapeSettings

SENTIMENT140_PATTERN = re.compile(r"\W*[024]\W+\d+\W+\w{3} \w{3} \d\d \d\d:\d\d:\d\d \w{3} \d{4}")
SENTIMENT140_COLUMNS = ["label", "id", "date", "query", "user", "text"]
SENTIMENT140_LABELS = {"0": "negative", "2": "neutral", "4": "positive"}
_PROSE_PATTERN = re.compile("[,;] ")

Cells = tuple[int | str | None, ...]


@dataclass(frozen=True)
class HeaderLayout:
    """The column names and header position of a table."""

    columns: list[str]
    header_line: int
    """The header's line number, or 0 if there is no header."""
    priority: tuple[int, ...]
    """The sort key among one file's layouts under different separators. The highest is selected."""


def detect_layout(
    rows: list[RawRow], settings: ScrapeSettings, requires_text: bool, is_table: bool = True
) -> HeaderLayout | None:
    """Detect the header layout from a file's first `rows`, or return None.

    If `requires_text` is true, the layout must identify a text column. If `is_table` is false, the suffix
    does not indicate a table, and the file may contain one post per line.
    """
    rows = [row for row in rows if _count_nonempty(row[1])]
    if not rows:
        return None
    if not requires_text:
        return _detect_generic_header(rows)
    header, headerless = (
        _detect_known_header(rows, settings, is_table),
        _detect_headerless_layout(rows, settings),
    )
    # In `positive,nice,post` the last word is text, not a column name.
    is_labelled = headerless is not None and "label" in headerless.columns
    return headerless if is_labelled and not _is_confident_header(header, rows) else header or headerless


def align_rows(
    rows: Iterable[RawRow],
    layout: HeaderLayout,
    separator: str,
    settings: ScrapeSettings,
    notes: Counter[str],
) -> Iterator[Cells]:
    """Yield `(line number, raw text if malformed, *cells)`, skipping empty rows and repeated headers."""
    column_count, header = len(layout.columns), None
    text_column = match_columns(layout.columns, settings).get("text")
    # An excess separator is ambiguous unless the text column is last or there are only two columns.
    allows_overflow = separator and text_column and (column_count == 2 or text_column == layout.columns[-1])
    for line_number, cells, raw_text in rows:
        if line_number <= layout.header_line:
            header = cells
            if line_number < layout.header_line and _count_nonempty(cells):
                notes["skipped above the header"] += 1
        elif len(cells) == column_count and any(cells) and (cells != header or column_count == 1):
            if column_count == 1 or "".join(cells).strip():
                yield line_number, None, *cells
        elif cells == [""] and column_count == 1:
            yield line_number, None, None
        elif cells == header or not _count_nonempty(cells):
            continue
        elif not _count_nonempty(cells[column_count:]) and column_count > 1:
            if len(cells) < column_count:
                notes["rows have fewer cells than the header"] += 1
            yield line_number, None, *cells[:column_count], *[None] * (column_count - len(cells))
        elif allows_overflow and text_column and raw_text.count(separator) >= column_count:
            yield (
                line_number,
                None,
                *split_with_overflow(raw_text, separator, column_count, layout.columns.index(text_column)),
            )
        else:
            yield line_number, raw_text.rstrip("\r\n"), *[None] * column_count


def _detect_known_header(rows: list[RawRow], settings: ScrapeSettings, is_table: bool) -> HeaderLayout | None:
    """Select the row with the most known names. One name suffices only if a title alone precedes it."""
    names, text_names = get_known_column_names(settings), get_known_column_names(settings, "text")
    candidates, max_nonempty_count = [], 0
    for index, (line_number, cells, _) in enumerate(rows[:30]):
        normalized_cells = {normalize_column_name(cell) for cell in cells if len(cell) < 80}
        known_count, nonempty_count = len(normalized_cells & names), _count_nonempty(cells)
        follows_empty_line = 0 < index < 4 and line_number > rows[index - 1][0] + 1
        is_candidate = (
            known_count > 1
            or not index
            or (is_table and (nonempty_count > max_nonempty_count or follows_empty_line))
        )
        if (
            normalized_cells & text_names
            and is_candidate
            and (is_table or not _is_prose(rows[index], rows[index + 1 :]))
        ):
            candidates.append(
                HeaderLayout(
                    _make_unique_names(cells), line_number, (2, known_count, nonempty_count, -line_number)
                )
            )
        max_nonempty_count = max(max_nonempty_count, nonempty_count)
    return max(candidates, key=lambda layout: layout.priority, default=None)


def _is_prose(row: RawRow, following_rows: list[RawRow]) -> bool:
    """Return whether a line such as `like, comment` is a post: rows below a header match its width."""
    _, cells, raw_text = row
    matching_row_count = sum(len(other_cells) >= len(cells) for _, other_cells, _ in following_rows)
    return bool(_PROSE_PATTERN.search(raw_text)) and matching_row_count <= 0.9 * len(following_rows)


def _is_confident_header(header: HeaderLayout | None, rows: list[RawRow]) -> bool:
    """Return whether `header` is the first row or has several known column names."""
    return header is not None and (header.header_line == rows[0][0] or header.priority[1] > 1)


def _detect_headerless_layout(rows: list[RawRow], settings: ScrapeSettings) -> HeaderLayout | None:
    column_count, width_percentage = _compute_modal_width(rows)
    if (settings.columns.get("text") or "").isdigit():
        return HeaderLayout(
            [str(number + 1) for number in range(column_count)], 0, (1, column_count > 1, width_percentage)
        )
    if len(rows[0][1]) == 6 and SENTIMENT140_PATTERN.match(",".join(rows[0][1])):
        return HeaderLayout(SENTIMENT140_COLUMNS, 0, (1, 2))
    # Over two columns: unlike commas in prose, their separators are not followed by a space.
    if (
        column_count > 2
        and width_percentage == 100
        and not all(_PROSE_PATTERN.search(raw_text) for _, _, raw_text in rows)
    ):
        return None
    known_values = (*settings.labels, *settings.classes)
    for index, columns in ((0, ["label", "text"]), (-1, ["text", "label"])):
        labelled = [len(cells) > 1 and is_label_value(cells[index], known_values) for _, cells, _ in rows]
        if labelled[0] and sum(labelled) >= max(2, 0.9 * len(rows)):
            return HeaderLayout(columns, 0, (1, 1))
    return None


def _detect_generic_header(rows: list[RawRow]) -> HeaderLayout:
    """Select the first row with over half the maximum of non-empty cells: a title has one or two."""
    column_count, width_percentage = _compute_modal_width(rows)
    max_nonempty_count = min(column_count, max(_count_nonempty(cells) for _, cells, _ in rows))
    candidate_rows = (
        row
        for row in rows
        if len(row[1]) >= column_count and _count_nonempty(row[1]) > max_nonempty_count / 2
    )
    line_number, cells, _ = next(candidate_rows, rows[0])
    return HeaderLayout(
        _make_unique_names(cells),
        line_number,
        (0, column_count > 1, width_percentage, _count_nonempty(cells)),
    )


def _make_unique_names(cells: list[str]) -> list[str]:
    """Return unique column names, numbering empty and duplicate ones."""
    names = list[str]()
    for number, cell in enumerate(cells, start=1):
        name = cell.strip() or str(number)
        names.append(f"{name} ({number})" if name in names else name)
    return names


def _compute_modal_width(rows: list[RawRow]) -> tuple[int, int]:
    """Return the most frequent cell count and the percentage of rows that have it."""
    count, column_count = max(
        (count, column_count) for column_count, count in Counter(len(row[1]) for row in rows).items()
    )
    return column_count, 100 * count // len(rows)


def _count_nonempty(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
