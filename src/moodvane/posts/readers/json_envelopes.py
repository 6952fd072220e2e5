"""Detection of the records inside API responses, wrappers and column-oriented JSON."""

from collections.abc import Iterator
from typing import Any

from moodvane.posts.readers.column_mapping import COLUMN_ALIASES, find_column, normalize_column_name
from moodvane.posts.readers.nested_columns import ENVELOPE_KEY, is_unrelated_path
from moodvane.posts.readers.record_adapters import JsonRecord

PRIMARY_TEXT_NAMES = frozenset(COLUMN_ALIASES["text"][:6])
"""The text aliases that never name a field of an envelope, as `message` and `title` may."""

_TEXT_NAMES = frozenset(COLUMN_ALIASES["text"])
_BODY_NAMES = _TEXT_NAMES - {"title", "message"}
_LIST_KEYS = (
    *("data", "posts", "feed", "tweets", "statuses"),
    *("orderedItems", "records", "items", "children", "rows"),
)
_CHILD_KEYS = ("children", "items")
"""The list keys that a post may also have."""
_RESULT_KEYS = ("results", "messages", "articles")
_WRAPPER_KEYS = ("tweet", "post", "data", "object", "_json", "_source")


def find_payload(value: JsonRecord, text_column: str | None) -> list[Any] | str | None:
    """Return the records in an envelope, the key of the record in a wrapper, or None for a record.

    `text_column` is the configured name of the text column, if any.
    """
    if _has_text(value, PRIMARY_TEXT_NAMES):
        return None
    for key in _LIST_KEYS:
        if _is_record_list(value.get(key)):
            if key not in _CHILD_KEYS or not _is_parent_post(value, value[key], text_column):
                return list(value[key])
            if _is_post_list(value[key], text_column):
                return [value | {key: None}, *value[key]]
    has_text = _has_text(value, _TEXT_NAMES, text_column)
    for key in _WRAPPER_KEYS:
        # A dict keyed by row number is a column.
        is_object = isinstance(payload := value.get(key), dict) and not all(map(str.isdigit, payload))
        if is_object and (not has_text or _contains_text(value[key], text_column)):
            return key
    if isinstance(meta := value.get("meta"), dict) and "result_count" in meta:
        return []
    for key in _RESULT_KEYS:
        if _is_post_list(value.get(key), text_column) or (value.get(key) == [] and not has_text):
            return list(value[key])
    if has_text:
        return None
    value = {key: item for key, item in value.items() if key != ENVELOPE_KEY}
    items = list(value.values())
    if len(items) > 1 and all(isinstance(item, dict) and _has_text(item, _TEXT_NAMES) for item in items):
        return items  # Records keyed by id.
    if not _contains_text(value, text_column) and (posts := list(_find_posts(value, text_column))):
        return posts
    return _parse_orientation(value)


def _is_parent_post(value: JsonRecord, children: list[Any], text_column: str | None) -> bool:
    """Return whether `value` is itself a post. A `title` or `message` counts only beside an `id`."""
    names = _TEXT_NAMES if "id" in value else _BODY_NAMES
    if _is_post_list(children, text_column):  # Replies have the same text field as their parent.
        value = {key: item for key, item in value.items() if key != "title" and key in children[0]}
    return _has_text(value, names, text_column)


def _parse_orientation(value: JsonRecord) -> list[Any] | None:
    """Return the rows of the index, split and column orientations of pandas and Hugging Face."""
    columns = list(value.values())
    if not columns:
        return None
    if len(columns) == 1 and _is_record_list(columns[0]):
        return list(columns[0])
    if all(map(str.isdigit, value)) and all(isinstance(row, dict) for row in columns):
        return columns
    if value.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(map(str, value["columns"]), row, strict=True)) for row in value["data"]]
    if all(isinstance(column, dict) and all(map(str.isdigit, column)) for column in columns):
        return [{name: column.get(row) for name, column in value.items()} for row in columns[0]]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _find_posts(value: JsonRecord, text_column: str | None) -> Iterator[JsonRecord]:
    """Yield the items of every list of posts in `value`, at any depth."""
    for key, item in value.items():
        if is_unrelated_path(key):  # `user_posts` has posts, but `errors` has only messages.
            if _is_record_list(item) and any(_has_text(record, PRIMARY_TEXT_NAMES) for record in item):
                yield from item
        elif _is_post_list(item, text_column):
            yield from item
        elif isinstance(item, dict):
            yield from _find_posts(item, text_column)
        elif _is_record_list(item):
            for record in item:
                yield from _find_posts(record, text_column)


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_post_list(value: Any, text_column: str | None) -> bool:
    return _is_record_list(value) and any(
        _has_text(item, _TEXT_NAMES) or _contains_text(item, text_column) for item in value
    )


def _contains_text(value: JsonRecord, text_column: str | None) -> bool:
    """Return whether `value` or a nested object has a text. A `title` or status `message` does not count."""
    leaf_name = text_column and text_column.rpartition(".")[2]
    return _has_text(value, _BODY_NAMES, leaf_name) or any(
        isinstance(item, dict) and not is_unrelated_path(key) and _contains_text(item, text_column)
        for key, item in value.items()
    )


def _has_text(value: JsonRecord, names: frozenset[str], text_column: str | None = None) -> bool:
    if any(isinstance(item, str) and normalize_column_name(key) in names for key, item in value.items()):
        return True
    if isinstance(text := value.get("text"), list) and any(isinstance(item, dict) for item in text):
        return True  # The fragments of one post: a column of texts has no objects.
    key = text_column and find_column(text_column, list(value))
    return bool(key and isinstance(value[key], str))
