"""The classes that an annotator may choose from."""

import polars as pl

from moodvane.settings.base import LABELS
from moodvane.settings.schema import Settings


def get_project_classes(labels: pl.Series, settings: Settings) -> list[str]:
    """Return `scrape.classes`, or else the default classes among `labels`: all, while those are too few."""
    if settings.scrape.classes:
        return list(settings.scrape.classes)
    counts = labels.drop_nulls().value_counts()
    is_trainable = (counts["count"] >= settings.validate_.min_class_size).sum() >= 2
    return [name for name in LABELS if not is_trainable or name in labels]
