"""The base class of the sections of `params.yaml`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

DEFAULT_CLASS_VALUES = {"negative": -1.0, "neutral": 0.0, "positive": 1.0}
LABELS = tuple(DEFAULT_CLASS_VALUES)
"""The classes of a workspace that does not set `scrape.classes`."""
MAX_CLASS_COUNT = 100


class Section(BaseModel):
    """A group of settings that rejects unknown keys. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _replace_none_with_defaults(cls, value: Any) -> Any:
        return {} if value is None else value
