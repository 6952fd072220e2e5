"""Metadata about how a file was read, for `moodvane inspect` and the scrape summary."""

from collections import Counter
from dataclasses import dataclass, field

from moodvane.settings.data import PostField


@dataclass
class FileMetadata:
    """The detected format and column mapping of one file. The field names are stored keys."""

    name: str
    format: str = ""
    header: int = 0
    """The header's line number, or 0 if there is no header."""
    rows: int = 0
    found: list[str] = field(default_factory=list)
    """All column names in the file."""
    columns: dict[PostField, str] = field(default_factory=dict)
    annotators: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    date_order: str | None = None
    notes: Counter[str] = field(default_factory=Counter)
    """Counts of non-fatal anomalies, by description."""
