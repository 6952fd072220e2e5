"""Lookup of post fields among the flattened columns of nested records, such as `snippet.textOriginal`."""

import re
from collections.abc import Iterator, Sequence

ENVELOPE_KEY = "envelope"
"""The key under which an unwrapped record keeps the other fields of its wrapper."""

_METADATA_KEYS = ("meta", "metadata", "fields", "data", "attributes", "properties", ENVELOPE_KEY)
_UNRELATED_PATH_PATTERN = re.compile(
    "user|author|account|owner|profile|sender|place|quote|retweet|repl[iy]|parent|reference|embed|media|card"
    r"|error|meta|predict|suggest|translat|(^|[./])\d+[./]",
    re.IGNORECASE,
)
_PATH_PATTERN = re.compile(r"(.+[./])([^./]+)")


def is_unrelated_path(path: str) -> bool:
    """Return whether the object at `path` is a profile, another post or an error, and so not the post."""
    return _UNRELATED_PATH_PATTERN.search(path) is not None


def iterate_leaves_by_depth(columns: Sequence[str]) -> Iterator[dict[str, list[str]]]:
    """Yield the nested columns that may hold the post's text, by leaf name, one depth at a time."""
    leaves_by_depth = dict[int, dict[str, list[str]]]()
    for column in columns:
        if (path := _PATH_PATTERN.fullmatch(column)) and not is_unrelated_path(path[1]):
            leaves = leaves_by_depth.setdefault(len(re.findall("[./]", column)), {})
            leaves.setdefault(path[2], []).append(column)
    return (leaves_by_depth[depth] for depth in sorted(leaves_by_depth))


def iterate_scopes(columns: Sequence[str], text_column: str) -> Iterator[dict[str, str]]:
    """Yield the columns of each object that describes the post, keyed by their path within it.

    These are the objects that enclose `text_column`, innermost first, and then the metadata objects.
    """
    prefixes = [text_column[: separator.end()] for separator in re.finditer("[./]", text_column)]
    metadata_prefixes = (key + separator for key in _METADATA_KEYS for separator in "./")
    for prefix in (*reversed(prefixes), *metadata_prefixes):
        if scope := {column.removeprefix(prefix): column for column in columns if column.startswith(prefix)}:
            yield scope
