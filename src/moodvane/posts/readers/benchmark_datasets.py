"""Parsers for two benchmark datasets that are not published as tables: IMDB and SST."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_TREE_PATTERN = re.compile(r"\(([0-4]) \([0-4] .*\)\s*")
_TREE_LABELS = ("very negative", "negative", "neutral", "positive", "very positive")
_REVIEW_PATH_PATTERN = re.compile(r"((train|test)/(pos|neg|unsup)/\d+_\d+)\.txt")


def is_imdb_directory(directory: Path) -> bool:
    """Return whether `directory` has the layout of the Large Movie Review Dataset."""
    return any(directory.glob("train/pos/*_*.txt"))


def read_imdb_reviews(directory: Path) -> Iterator[dict[str, str]]:
    """Read the Large Movie Review Dataset (Maas et al. 2011), stored as `SPLIT/LABEL/ID.txt`."""
    for file in sorted(directory.glob("*/*/*.txt")):
        if match := _REVIEW_PATH_PATTERN.fullmatch(file.relative_to(directory).as_posix()):
            text = file.read_text("utf-8", errors="replace")
            yield {"id": match[1], "split": match[2], "label": match[3], "text": text}


def parse_treebank_sentences(lines: Iterable[str], file_name: str) -> Iterator[dict[str, str | None] | str]:
    """Parse the Stanford Sentiment Treebank (Socher et al. 2013), with the names of its five grades.

    The text is the parse tree with each node label masked as X, which prevents label leakage. A malformed
    line is yielded as a string.
    """
    split = next(
        (split_name for split_name in ("train", "dev", "test") if file_name.startswith(f"{split_name}.")),
        None,
    )
    for line in lines:
        if match := _TREE_PATTERN.fullmatch(line):
            parse = re.sub(r"\([0-4] ", "(X ", line).replace("\xa0", "-")
            yield {"text": parse, "label": _TREE_LABELS[int(match[1])], "split": split}
        else:
            yield line
