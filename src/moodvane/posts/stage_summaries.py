"""The schemas of the data stages' `summary.json`. Field order and aliases are the stored format."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from moodvane.settings.choices import Language
from moodvane.utils.atomic_io import read_json

SUMMARY_FILE = "summary.json"
UPSTREAM_KEY = "earlier"
"""The key under which a summary file contains the summaries of the upstream stages, by stage name."""


class _StoredModel(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True)


class StageSummary(_StoredModel):
    """The fields that all data stages report."""

    stage: str
    post_count: int = Field(alias="posts")
    dropped_counts: dict[str, int] = Field(alias="dropped")
    """The number of dropped rows by reason."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read this stage's summary from its output directory, or from that of a downstream stage."""
        return cls.model_validate(read_summaries(directory)[cls.model_fields["stage"].default])


class ScrapeSummary(StageSummary):
    """The input files and how they were parsed."""

    stage: Literal["scrape"] = "scrape"
    row_count: int = Field(alias="rows")
    files: list[dict[str, Any]]
    """Each file's serialized `FileMetadata`. Importing that type would make all stages depend on readers."""
    has_split_column: bool = False
    """Whether the data gives any post a split, under whatever column name."""
    classes: tuple[str, ...] = ()
    """`scrape.classes`. Later stages read it here, so that they rerun with scrape under any `dvc.yaml`."""
    class_values: dict[str, float] = {}
    label_mapping: dict[str, str] = {}


class Agreement(_StoredModel):
    """Inter-annotator agreement on the posts with several votes. An undefined metric is None."""

    post_count: int = Field(alias="posts")
    vote_count: int = Field(alias="votes")
    unanimous: float | None
    """The fraction of posts whose votes are all equal."""
    krippendorff_alpha: float | None
    interval_alpha: float | None
    cohen_kappa: float | None


class LabellerCoverage(_StoredModel):
    """A weak labeller and the fraction of posts that it covers."""

    name: str
    coverage: float


class AnnotateSummary(StageSummary):
    """The labels and their origins."""

    stage: Literal["annotate"] = "annotate"
    label_counts: dict[str, int] = Field(alias="labels")
    origin_counts: dict[str, int] = Field(alias="origins")
    agreement: Agreement | None
    labeller: LabellerCoverage | None


class ValidateSummary(StageSummary):
    """The dataset's language and the results of the expectation suite."""

    stage: Literal["validate"] = "validate"
    language: Language
    label_counts: dict[str, int] = Field({}, alias="labels")
    check_count: int = Field(0, alias="checks")
    retained_violation_counts: dict[str, int] = Field({}, alias="kept")
    """The number of posts that violate a rule but were not dropped, by rule."""
    classes: tuple[str, ...] = ()
    class_values: dict[str, float] = {}


class PreprocessSummary(StageSummary):
    """The classes, the splits and the fingerprint of the training data."""

    stage: Literal["preprocess"] = "preprocess"
    language: Language
    labels: tuple[str, ...]
    class_values: tuple[float, ...] = ()
    """The configured value of each of `labels`."""
    split_method: str = Field(alias="method")
    fold_count: int = Field(alias="folds")
    duplicate_count: int = Field(alias="copies")
    parse_count: int = Field(alias="parses")
    data_hash: str
    weak_labels: bool
    """Whether any evaluation split or fold has no human label."""
    origin_counts: dict[str, int] = Field({}, alias="origins")
    """The number of training labels by origin."""
    uses_targets: bool = False
    """Whether any labelled post of the training split mentions its target."""
    split_counts: dict[str, int] = Field(alias="counts")
    """The number of labelled posts by split."""
    class_counts: dict[str, dict[str, int]] = Field(alias="classes")
    """The number of labelled posts by split and class."""
    unlabelled_count: int = Field(alias="unlabelled")
    leaked_test_count: int = Field(alias="test_copies")
    """The number of test posts with a duplicate in the training split."""


def read_summaries(directory: Path) -> dict[str, Any]:
    """Read the serialized summaries of the stage in `directory` and its upstream stages, by stage name."""
    summary = read_json(directory / SUMMARY_FILE)
    return summary.pop(UPSTREAM_KEY) | {summary["stage"]: summary}
