"""Mapping of raw label values to class names. Numeric values require an explicit mapping."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.column_mapping import normalize_column_name
from moodvane.posts.schema import OFF_TOPIC
from moodvane.settings.base import LABELS

FASTTEXT_PREFIX = "__label__"

_LABEL_ALIASES = {
    "negative": "negative neg bearish olumsuz negatif",
    "neutral": "neutral neu notr tarafsiz",
    "positive": "positive pos bullish olumlu pozitif",
    OFF_TOPIC: "offtopic irrelevant unrelated notrelevant spam alakasiz ilgisiz konudisi",
    "unlabelled": "unlabelled unlabeled unsup na nan null etiketsiz notrated unrated",
}
_LABELS_BY_GRADE = {
    **dict.fromkeys(("verynegative", "extremelynegative", "cokolumsuz"), "negative"),
    **dict.fromkeys(("verypositive", "extremelypositive", "cokolumlu"), "positive"),
}
"""Finer grades, which are merged into the default classes with a warning."""
_LABELS_BY_ALIAS = _LABELS_BY_GRADE | {
    word: label for label, words in _LABEL_ALIASES.items() for word in words.split()
}
_NULL_MARKERS = dict.fromkeys(("", "-", "?"), "unlabelled")
_WORD_SEPARATOR_PATTERN = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])")
_NUMBER_PATTERN = re.compile(r"[+-]?\d+([.,]\d+)?")
_WRAPPED_VALUE_PATTERN = re.compile(r"""\[\s*['"]?([^,]*?)['"]?\s*\]|\{['"]\w+['"]: ['"]([^,]*)['"]\}""")
_MAX_REPORTED_VALUES, _MAX_LABEL_LENGTH = 8, 200


def is_label_name(cell: str) -> bool:
    """Return whether `cell` is a known name of a class, as opposed to a number or a null marker."""
    return _LABELS_BY_ALIAS.get(_normalize_value(cell[:_MAX_LABEL_LENGTH]), "unlabelled") != "unlabelled"


def replace_class_indices(values: pl.Series, names: Sequence[str], mapping: Mapping[str, str]) -> pl.Series:
    """Replace each index into the class `names` by that name, unless `mapping` has it. -1 is unlabelled."""
    names_by_index = {"-1": "unlabelled"} | {str(index): name for index, name in enumerate(names)}
    for value in mapping:
        names_by_index.pop(_normalize_value(value), None)
    return values.replace(
        {value: names_by_index.get(_normalize_value(value), value) for value in values.drop_nulls().unique()}
    )


def is_label_value(cell: str, known_values: Iterable[str]) -> bool:
    """Return whether `cell`, from a file without a header, may be a label or one of `known_values`."""
    key = _normalize_value(cell[:_MAX_LABEL_LENGTH])
    return (
        key in _LABELS_BY_ALIAS
        or key in map(_normalize_value, known_values)
        or re.fullmatch(r"-?\d", key) is not None
    )


def map_labels(
    values: pl.Series, texts: pl.Series, mapping: Mapping[str, str], classes: Sequence[str] = ()
) -> pl.Series:
    """Map `values` to class names, `off-topic` or null.

    Raises `DataFormatError` for unknown values, with an example of each from `texts`.
    """
    distinct_values = values.drop_nulls().unique().to_list()
    labels_by_value = resolve_label_values(distinct_values, mapping, classes)
    if unknown_values := sorted(set(distinct_values) - labels_by_value.keys()):
        raise DataFormatError(_format_unknown_labels(unknown_values, values, texts, classes))
    replacements = {value: label for value, label in labels_by_value.items() if label is not None}
    return values.replace_strict(replacements, default=None, return_dtype=pl.String)


def resolve_label_values(
    values: Iterable[str], mapping: Mapping[str, str], classes: Sequence[str]
) -> dict[str, str | None]:
    """Map each recognized value to a class, `off-topic`, or None if it means unlabelled.

    `mapping` takes precedence over the names of `classes`, and those over the built-in aliases. Empty
    `classes` means the default ones.
    """
    aliases = _NULL_MARKERS | _LABELS_BY_ALIAS
    if classes:  # An alias must not merge a value into a configured class that has another meaning.
        synonym_labels = set(classes) ^ {OFF_TOPIC, "unlabelled"}
        aliases = {
            key: label
            for key, label in aliases.items()
            if label in synonym_labels and key not in _LABELS_BY_GRADE
        }
    normalize = _normalize_class_name if classes else _normalize_value
    exact_labels = dict(zip(classes, classes, strict=True)) | dict(mapping)
    labels_by_key: dict[str, set[str]] = {}
    for value, label in exact_labels.items():
        labels_by_key.setdefault(normalize(value), set()).add(label)
    labels_by_value = {}
    for value in values:
        if value in exact_labels:
            candidates = {exact_labels[value]}
        else:
            alias = aliases.get(_normalize_value(value))
            candidates = labels_by_key.get(normalize(value)) or ({alias} if alias else set())
        if len(candidates) == 1:
            (label,) = candidates
            labels_by_value[value] = None if label == "unlabelled" and label not in classes else label
    return labels_by_value


def count_merged_grades(
    values: pl.Series, mapping: Mapping[str, str], classes: Sequence[str]
) -> Counter[str]:
    """Count the `values` that `map_labels` merges into a default class, by a note that describes it."""
    mapped_keys = set(map(_normalize_value, mapping))
    return Counter(
        {
            f"labels {value!r} were merged into {_LABELS_BY_GRADE[key]} (--classes keeps each grade)": count
            for value, count in sorted(values.drop_nulls().rename("value").value_counts().iter_rows())
            if not classes and (key := _normalize_value(value)) in _LABELS_BY_GRADE and key not in mapped_keys
        }
    )


def _normalize_class_name(value: str) -> str:
    """Normalize case and word separators only, since `A+` and `A-`, or `ka` and `ká`, may be two classes."""
    value = _unwrap_value(value)
    if _NUMBER_PATTERN.fullmatch(value):
        return repr(float(value.replace(",", ".")))
    folded = unicodedata.normalize("NFKC", value).replace("İ", "i").replace("ı", "i").casefold()
    return _WORD_SEPARATOR_PATTERN.sub("", folded)


def _unwrap_value(value: str) -> str:
    if wrapped := _WRAPPED_VALUE_PATTERN.fullmatch(value := value.strip()):
        value = wrapped[1] or wrapped[2] or ""
    return value.removeprefix(FASTTEXT_PREFIX).replace("−", "-")


def _normalize_value(value: str) -> str:
    """Normalize `value` so that `1`, `1.0`, `+1` and `[1]` are equal, as are `Nötr` and `__label__NOTR`."""
    value = _unwrap_value(value)
    if _NUMBER_PATTERN.fullmatch(value):
        return f"{float(value.replace(',', '.')):g}"
    return normalize_column_name(value) or value


def _format_unknown_labels(
    unknown_values: list[str], values: pl.Series, texts: pl.Series, classes: Sequence[str]
) -> str:
    lines = []
    for value in unknown_values[:_MAX_REPORTED_VALUES]:
        posts = texts.filter(values == value)
        example = (posts.drop_nulls().first() or "")[:120]  # type: ignore[index]
        lines.append(f"  {value!r} ({len(posts):,} rows), for example {example!r}")
    if len(unknown_values) > _MAX_REPORTED_VALUES:
        lines.append(f"  and {len(unknown_values) - _MAX_REPORTED_VALUES:,} more values")
    is_numeric = all(_NUMBER_PATTERN.fullmatch(value) for value in unknown_values)
    cause = "numeric labels differ between datasets" if is_numeric else "these values are not recognized"
    present_values = [
        value for value in values.drop_nulls().unique().sort() if _normalize_value(value) not in _NULL_MARKERS
    ]
    is_listable = 2 <= len(present_values) <= 20 and not any("," in value for value in present_values)
    class_list = shlex.quote(",".join(present_values)) if is_listable and not classes else "NAME,NAME,..."
    return "\n".join(
        [
            f"the labels in column {values.name!r} need a mapping, since {cause}:",
            *lines,
            f"Map each to {', '.join(classes or LABELS)}, off-topic or unlabelled with `scrape.labels` in "
            "params.yaml or --label VALUE=LABEL. If this is not the label column, set that "
            "with `scrape.columns` or --column label=NAME.",
            f"To keep the values as classes, list all classes in `scrape.classes` or --classes {class_list}",
        ]
    )
