"""Predictions as the columns of a pandas or Polars frame."""

import logging
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import polars as pl

from moodvane.errors import DataFormatError
from moodvane.posts.readers.target_detection import contains_targets
from moodvane.settings.loading import suggest_name

if TYPE_CHECKING:
    from moodvane.inference.model import Model, Targets

logger = logging.getLogger(__name__)

_CONFLICT_PREFIX = "predicted_"
_TARGET_COLUMN = "target"


def predict_columns(model: Model, texts: Iterable[str], targets: Targets = None) -> pl.DataFrame:
    """Return the fields of `Model.predict` as columns, with `probability_CLASS` for each class."""
    probabilities, truncated, supported = model.predict_arrays(texts, targets)
    columns: dict[str, Any] = {"label": pl.Series(model.labels).gather(probabilities.argmax(axis=1))}
    if model.has_score:
        columns["score"] = probabilities @ model.polarity
    columns |= {f"probability_{label}": probabilities[:, index] for index, label in enumerate(model.labels)}
    return pl.DataFrame(columns | {"supported": supported, "truncated": truncated})


def resolve_column_names(names: Collection[str], input_names: Collection[Any]) -> dict[str, str]:
    """Map each of `names` to an output name that is not in `input_names`, by prefixing `predicted_`."""
    output_names = {}
    for name in names:
        output_names[name] = name
        while output_names[name] in input_names:
            output_names[name] = _CONFLICT_PREFIX + output_names[name]
    return output_names


def log_renamed_columns(output_names: dict[str, str]) -> None:
    """Log a warning for each entry of `resolve_column_names` that differs from its key."""
    for name, output_name in output_names.items():
        if output_name != name:
            logger.warning(f"The input's column {name!r} is kept, and the model's is named {output_name!r}.")


def predict_frame(model: Model, frame: Any, text_column: str, target_column: str | None) -> Any:
    """Implement `Model.predict_frame`."""
    if not isinstance(frame, pl.DataFrame) and not (hasattr(frame, "index") and hasattr(frame, "assign")):
        raise DataFormatError(f"`frame` must be a pandas or Polars DataFrame, got {type(frame).__name__}.")
    predictions = predict_columns(model, *read_texts(frame, text_column, target_column))
    output_names = resolve_column_names(predictions.columns, list(frame.columns))
    log_renamed_columns(output_names)
    predictions = predictions.rename(output_names)
    if isinstance(frame, pl.DataFrame):
        return frame.hstack(predictions)
    return frame.assign(**{column.name: column.to_numpy() for column in predictions})


def read_texts(
    frame: Any, text_column: str, target_column: str | None = None
) -> tuple[list[str], list[str | None] | None]:
    """Return the texts of a pandas or Polars frame, with missing ones empty, and its targets if any."""
    texts = [text or "" for text in _read_strings(frame, text_column, "text_column")]
    if target_column is None:
        return texts, _detect_targets(frame, texts)
    return texts, _read_strings(frame, target_column, "target_column")


def _read_strings(frame: Any, column: str, parameter: str) -> list[str | None]:
    names = list(frame.columns)
    if (match_count := names.count(column)) != 1:
        hint = (
            f"{match_count} columns have that name."
            if match_count
            else suggest_name(str(column), map(str, names))
        )
        raise DataFormatError(f"`{parameter}` must name one column of the frame, got {column!r}. {hint}")
    values = _read_values(frame[column])
    for index, value in enumerate(values):
        if not isinstance(value, str) and value is not None:
            raise DataFormatError(
                f"Column {column!r} must contain only strings and missing values, but row {index} has type "
                f"{type(value).__name__}. Convert the column to strings."
            )
    return values


def _read_values(column: Any) -> list[Any]:
    """Return the values of a pandas or Polars series, with None for a missing one."""
    if isinstance(column, pl.Series):
        return column.to_list()
    return column.astype(object).where(column.notna(), None).tolist()


def _detect_targets(frame: Any, texts: list[str]) -> list[str | None] | None:
    """Return the column `target` if its texts mention its values. Many datasets store labels in it."""
    if list(frame.columns).count(_TARGET_COLUMN) != 1:
        return None
    targets = [value if isinstance(value, str) else None for value in _read_values(frame[_TARGET_COLUMN])]
    is_detected = contains_targets(pl.Series(targets, dtype=pl.String), pl.Series(texts, dtype=pl.String), {})
    return targets if is_detected else None
