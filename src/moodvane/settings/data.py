"""Settings of scrape, annotate and validate."""

import unicodedata
import zoneinfo
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from moodvane.settings.base import LABELS, MAX_CLASS_COUNT, Section

PostField = Literal[
    "id", "text", "label", "created_at", "timezone", "asset", "author", "language", "source", "split",
    "target", "label_origin", "annotator", "votes", "ratings",
]  # fmt: skip
DateOrder = Literal["day", "month"]
Fraction = Annotated[float, Field(ge=0, le=1)]
# YAML parses `0:` as an integer and `true:` as a boolean, but file cells are compared as strings.
CellValue = Annotated[str, BeforeValidator(str)]
ClassName = Annotated[str, BeforeValidator(lambda name: unicodedata.normalize("NFC", str(name)).strip())]


def _validate_label(label: str, info: ValidationInfo) -> str:
    valid_labels = (*(info.data.get("classes") or LABELS), "off-topic", "unlabelled")
    if "classes" in info.data and label not in valid_labels:
        raise ValueError(
            f"the label must be one of {', '.join(valid_labels)}; "
            "name your own classes with `scrape.classes` or --classes"
        )
    return label


class ScrapeSettings(Section):
    columns: dict[PostField, CellValue | None] = {}
    """Each field's column, by name or 1-based index; `null` ignores it. Common names are detected."""
    classes: tuple[ClassName, ...] = ()
    """2 to 100 class names, in the order of the model's outputs. Unset: negative, neutral and positive."""
    class_values: dict[ClassName, Annotated[float, Field(ge=-1, le=1)]] = {}
    """Each class's value, from -1 to 1. The score is the expected value. Unset: own classes have no score."""
    labels: dict[CellValue, Annotated[ClassName, AfterValidator(_validate_label)]] = {}
    """The class of each label value, such as `{0: negative, 1: positive}`. Common names are detected."""
    label_origin: Literal["person", "model"] = "person"
    """Who made the labels of the rows that have no value in a `label_origin` column."""
    annotators: list[CellValue] = []
    """Columns with one annotator's labels each. Names such as `annotator_1` and `label_2` are detected."""
    encoding: str | None = None
    """The encoding of CSV and text files, such as `cp1254`. Unset: UTF-8."""
    date_order: DateOrder | None = None
    """The first component of dates such as `01/02/2024`. Unset: inferred from a day above 12."""
    timezone: str = "UTC"
    """The time zone of timestamps without an offset, such as `Europe/Istanbul`."""
    sheet: CellValue | None = None
    """The worksheet to read. Unset: the only one that contains posts."""
    train_on_x: bool = False
    """Train on, and export for labelling, the posts collected from X. X's terms forbid it without consent."""

    _required_columns: tuple[str, ...] = ()

    @property
    def required_columns(self) -> tuple[str, ...]:
        """Columns that some input file must have. Other configured ones may apply only to workspace data."""
        return self._required_columns

    def require_columns(self, columns: Iterable[str | None]) -> Self:
        """Return a copy in which `columns` are required."""
        copy = self.model_copy()
        copy._required_columns = tuple(filter(None, columns))
        return copy

    @field_validator("classes")
    @classmethod
    def _validate_classes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(names) == 1 or len(names) > MAX_CLASS_COUNT:
            raise ValueError(f"there must be 2 to {MAX_CLASS_COUNT} classes, not {len(names)}")
        for name in names:
            if not name or "," in name or any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
                raise ValueError(f"a name must be non-empty, without commas or control characters: {name!r}")
            if names.count(name) > 1:
                raise ValueError(f"the names must be distinct, but {name!r} is repeated")
        return names

    @field_validator("class_values")
    @classmethod
    def _validate_class_values(cls, values: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if values and "classes" in info.data and set(values) != set(names := info.data["classes"] or LABELS):
            raise ValueError(f"the keys must be exactly the classes: {', '.join(names)}")
        return values

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"no such encoding: {name!r}; try cp1254, cp1252 or utf-16") from None
        return name or None

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones():
            raise ValueError(f"no such zone: {name!r}; use an IANA name such as Europe/Istanbul")
        return name


class AnnotateSettings(Section):
    consensus: Literal["majority", "unanimous"] = "majority"
    """The votes that a consensus label requires: more than half, or all."""
    neutral_ratings: tuple[float, float] = (-0.5, 0.5)
    """The open interval of neutral mean ratings. Lower ratings are negative, and higher ones positive."""
    drop_neutral: bool = False
    """Drop neutral posts, for binary classification."""
    drop_off_topic: bool = True
    """Drop posts labelled off-topic. If false, they are labelled neutral."""
    labeller: Literal["vader", "emoticons", "model"] | None = None
    """The weak labeller for posts without a human label. Unset: they remain unlabelled."""
    vader_threshold: float = Field(0.05, gt=0, lt=1)
    """The minimum absolute VADER compound score of a negative or positive post."""
    model: str | None = None
    """The bundle directory of the labeller `model`."""
    min_confidence: Fraction = 0.7
    """The minimum predicted probability at which the labeller `model` assigns a label."""
    allow_poor_coverage: bool = False
    """Use a labeller even if it does not cover the posts' language or vocabulary."""

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.labeller == "model" and not self.model:
            raise ValueError("`labeller: model` needs `model`, a bundle directory, but it is unset")
        if self.neutral_ratings[0] >= self.neutral_ratings[1]:
            raise ValueError(f"`neutral_ratings` must be [low, high], got {list(self.neutral_ratings)}")
        return self


class ValidateSettings(Section):
    min_class_size: PositiveInt = 10
    """The minimum number of distinct posts per class."""
    max_unreadable: Fraction = 0.2
    """The maximum fraction of blank or malformed rows."""
    max_conflicts: Fraction = 0.1
    """The maximum fraction of labelled posts whose label conflicts with a duplicate's."""
    max_other_language: Fraction = 0.3
    """The maximum fraction of posts in another language, among those whose language is detected."""
    drop_other_languages: bool = False
    """Drop posts in another language, regardless of their fraction."""
    max_garbled: Fraction = 0.05
    """The maximum fraction of posts with encoding errors (mojibake)."""
    max_future: Fraction = 0.0
    """The maximum fraction of posts dated more than a day in the future. They are dropped."""
