"""Parsing of JSON, JSON Lines and X archive scripts to flat records of strings."""

import ast
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import (
    COLUMN_ALIASES,
    find_column,
    match_columns,
    normalize_column_name,
)
from moodvane.posts.readers.json_envelopes import PRIMARY_TEXT_NAMES, find_payload
from moodvane.posts.readers.nested_columns import ENVELOPE_KEY
from moodvane.posts.readers.platform_records import (
    PLATFORM_FIELDS,
    Post,
    join_fragments,
    parse_platform_record,
)
from moodvane.posts.readers.record_adapters import JsonRecord, adapt_record
from moodvane.posts.readers.table import JSON_COLUMN
from moodvane.settings.data import PostField, ScrapeSettings

# Numbers are kept as strings, so that no id loses precision as a float.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_SCRIPT_PREFIX_PATTERN = re.compile(r"^\s*window\.[\w.]+\s*=")
_PYTHON_LITERAL_PATTERN = re.compile(r"\s*\[?\{'")
_DOCUMENT_START_PATTERN = re.compile(r"\s*(\{\s*$|\[\s*(\{|$))")
_MONGODB_TYPE_KEYS = ({"$date"}, {"$numberLong"}, {"$numberInt"})
_MAX_DEPTH = 4
_ANNOTATION_KEYS = {
    name
    for field, names in COLUMN_ALIASES.items()
    if field not in {*PLATFORM_FIELDS, "timezone"}
    for name in names
}
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def parse_json_records(
    lines: Iterable[str], is_json_lines: bool, settings: ScrapeSettings
) -> Iterator[tuple[int, JsonRecord | str]]:
    """Yield each record with its line number, or its 1-based index in a JSON document.

    A malformed record is yielded as a string. A record that is a whole line has that line in `JSON_COLUMN`.
    """
    extract_records = _RecordExtractor(settings).extract_records
    numbered_lines = (
        (line_number, line)
        for line_number, raw_line in enumerate(lines, start=1)
        if (
            line := raw_line.removeprefix("\ufeff")
        ).strip()  # Concatenated files each have a byte order mark.
    )
    head = list(itertools.islice(numbered_lines, 2))
    if (len(head) == 1 and _PYTHON_LITERAL_PATTERN.match(head[0][1])) or (
        len(head) == 2
        and ((is_json_lines and not _DOCUMENT_START_PATTERN.match(head[0][1])) or _is_json(head[0][1]))
    ):
        for line_number, line in itertools.chain(head, numbered_lines):
            try:
                records = _attach_line(list(extract_records(_decode_line(line), {})), line)
            except ValueError, RecursionError:
                records = [line.strip()]
            yield from ((line_number, record) for record in records)
    elif head:
        document = _SCRIPT_PREFIX_PATTERN.sub(
            "", "".join(line for _, line in itertools.chain(head, numbered_lines))
        )
        try:
            values = _decode_values(document)
            document_records = (record for value in values for record in extract_records(value, {}))
            first_records = list(itertools.islice(document_records, 2))
            if len(head) == len(first_records) == 1 and _is_json(document):
                first_records = _attach_line(first_records, document)
            yield from enumerate(itertools.chain(first_records, document_records), start=1)
        except RecursionError as error:
            raise DataFormatError("the JSON is nested beyond the recursion limit.") from error


def _attach_line(records: list[JsonRecord | str], line: str) -> list[JsonRecord | str]:
    """Add `line` to its record if it is a JSON object with exactly one."""
    line = _strip_line(line)
    is_object = line.startswith("{") and not _PYTHON_LITERAL_PATTERN.match(line)
    if is_object and len(records) == 1 and isinstance(records[0], dict):
        records[0][JSON_COLUMN] = line
    return records


def _strip_line(line: str) -> str:
    """Remove whitespace, and the trailing comma of a line that was copied from an array."""
    return line.strip().removesuffix(",")


def _decode_line(line: str) -> Any:
    """Decode JSON, or the Python literal that `print(record)` writes. Raises `ValueError`."""
    line = _strip_line(line)
    if not _PYTHON_LITERAL_PATTERN.match(line):
        return _DECODER.decode(line)
    try:
        return _DECODER.decode(json.dumps(ast.literal_eval(line)))
    except (SyntaxError, TypeError, MemoryError) as error:
        raise ValueError(error) from error


def _is_json(line: str) -> bool:
    try:
        _decode_line(line)
    except ValueError, RecursionError:
        return False
    return True


def _decode_values(document: str) -> Iterator[Any]:
    """Decode concatenated JSON values, such as API pages appended to one file."""
    end = 0
    while start := re.compile(r"[^\s;,]").search(document, end):
        try:
            value, end = _DECODER.raw_decode(document, start.start())
        except ValueError as error:
            raise DataFormatError(f"the file is not valid JSON: {error}.") from error
        yield value


class _RecordExtractor:
    """Finds the records in JSON values and flattens them, keeping every column that `settings` names."""

    def __init__(self, settings: ScrapeSettings) -> None:
        self._text_column = settings.columns.get("text")
        self._named_columns = [*filter(None, settings.columns.values()), *settings.annotators]

    def extract_records(self, value: Any, inherited: JsonRecord) -> Iterator[JsonRecord | str]:
        """Yield the flat records in `value`. `inherited` holds the named columns of its envelopes."""
        if isinstance(value, str) and value.startswith('{"') and _is_json(value):  # Encoded twice.
            value = _DECODER.decode(value)
        if isinstance(value, list):
            for item in value:
                yield from self.extract_records(item, inherited)
        elif not isinstance(value, dict):
            yield {"text": format_cell(value)}
        else:
            try:
                payload: list[Any] | str | None = adapt_record(value)
                post = parse_platform_record(value) if payload is None else None
                if payload is None and post is None:
                    payload = find_payload(value, self._text_column)
            except KeyError, TypeError, AttributeError, ValueError:
                yield json.dumps(value)
                return
            if isinstance(payload, str):
                inherited = inherited | self._select_named_columns(value)
                yield from self.extract_records(_unwrap_record(value, payload), inherited)
            elif payload is not None:
                # A plain name such as `id` refers to the records, even if the envelope has that key too.
                paths = {
                    name: cell for name, cell in self._select_named_columns(value).items() if "." in name
                }
                yield from self.extract_records(payload, inherited | paths)
            elif post:
                yield inherited | self._select_named_columns(value) | _complete_post(post, value)
            else:
                yield inherited | dict(_flatten_record(value))

    def _select_named_columns(self, record: JsonRecord) -> JsonRecord:
        if not self._named_columns:
            return {}
        cells = dict(_flatten_record(record))
        columns = (find_column(name, list(cells)) for name in self._named_columns if not name.isdigit())
        return {column: cells[column] for column in columns if column}


def _unwrap_record(wrapper: JsonRecord, key: str) -> JsonRecord:
    """Return the record under `key` with the annotations of `wrapper`, and its other fields as a fallback."""
    fields = {name: item for name, item in wrapper.items() if name != key and not isinstance(item, list)}
    return {ENVELOPE_KEY: fields, **wrapper[key], **_select_annotations(wrapper)}


def _select_annotations(record: JsonRecord) -> JsonRecord:
    """Return the fields that a user may have added, except lists of objects such as Bluesky's `labels`."""
    return {
        key: item
        for key, item in record.items()
        if normalize_column_name(key) in _ANNOTATION_KEYS
        and not (isinstance(item, list) and all(isinstance(element, dict) for element in item))
    }


def _complete_post(post: Post, record: JsonRecord) -> JsonRecord:
    """Flatten `post` with the annotations in `record`.

    Many exporters reuse some of X's keys, so the general aliases fill the fields that its parser missed.
    """
    if post["source"] == "x" and None in post.values():
        cells = dict(_flatten_record(record))
        columns = _match_default_columns(tuple(cells))
        post = post | {
            field: cells[column] for field, column in columns.items() if post.get(field, "") is None
        }
    annotations = _select_annotations(record)
    names = set(map(normalize_column_name, annotations))
    # A user's own label or asset takes precedence over the platform's.
    overridden_fields = {field for field in ("label", "asset") if not names.isdisjoint(COLUMN_ALIASES[field])}
    fields = {field: value for field, value in post.items() if field not in overridden_fields}
    return dict(_flatten_record(annotations | fields))


@lru_cache(maxsize=256)
def _match_default_columns(columns: tuple[str, ...]) -> dict[PostField, str]:
    return match_columns(columns, ScrapeSettings())


def _flatten_record(record: JsonRecord, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, stored_value in record.items():
        value = _unwrap_mongodb_value(stored_value)
        if isinstance(value, list) and normalize_column_name(key) in PRIMARY_TEXT_NAMES:
            yield prefix + key, format_cell(join_fragments(value))
        elif not isinstance(value, dict):
            yield prefix + key, format_cell(value)
        elif prefix.count(".") < _MAX_DEPTH:
            yield from _flatten_record(value, f"{prefix}{key}.")


def _unwrap_mongodb_value(value: Any) -> Any:
    """Return the date or number in a type wrapper of MongoDB's Extended JSON, or else `value`."""
    while isinstance(value, dict) and value.keys() in _MONGODB_TYPE_KEYS:
        (value,) = value.values()
    return value


def format_cell(value: Any) -> str | None:
    """Convert a JSON value to a valid string, or null to None."""
    if isinstance(value, str):  # A post truncated within an emoji ends in a lone surrogate.
        return value if value.isascii() else _SURROGATE_PATTERN.sub("\ufffd", value)
    return None if value is None else format_cell(json.dumps(value, ensure_ascii=False))
