"""Formats with a post and its label on each line: fastText and Financial PhraseBank."""

import re
from collections.abc import Callable, Sequence

from moodvane.posts.readers.column_mapping import COLUMN_ALIASES, normalize_column_name
from moodvane.posts.readers.label_mapping import FASTTEXT_PREFIX, is_label_name

LineParser = Callable[[str], tuple[str | None, str]]
"""Splits a line into its label cell, if it has one, and its text."""

PHRASEBANK_NAME_PATTERN = re.compile(r"Sentences_\w+Agree\.txt")
_FASTTEXT_LABEL_PATTERN = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}([^\s,]+)(?:\s*,(?=\s))?(?!\S)")


def detect_line_format(head: Sequence[str]) -> tuple[str, LineParser] | None:
    """Return the name and parser of the format that labels most lines of `head`, or None."""
    lines = [line for line in head if line.strip()]
    if not lines or _is_table_header(lines[0]):
        return None
    if sum(bool(_FASTTEXT_LABEL_PATTERN.search(line)) for line in lines) > len(lines) / 2:
        return "fastText", _parse_fasttext_line
    # A space before `@` marks a mention.
    is_labelled = [bool(_parse_phrasebank_line(line)[0] and re.search(r"\S@\w+\s*$", line)) for line in lines]
    if sum(is_labelled) > len(lines) / 2:
        return "sentence@label", _parse_phrasebank_line
    return None


def _is_table_header(line: str) -> bool:
    names = [normalize_column_name(cell) for cell in re.split(r"[,;\t|]", line)]
    return (
        len(names) > 1 and FASTTEXT_PREFIX not in line and not set(names).isdisjoint(COLUMN_ALIASES["text"])
    )


def _parse_fasttext_line(line: str) -> tuple[str | None, str]:
    labels = _FASTTEXT_LABEL_PATTERN.findall(line)
    return f"[{','.join(labels)}]" if labels else None, _FASTTEXT_LABEL_PATTERN.sub("", line)


def _parse_phrasebank_line(line: str) -> tuple[str | None, str]:
    text, separator, label = line.rpartition("@")
    return (label, text) if separator and is_label_name(label) else (None, line)
