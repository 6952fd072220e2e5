"""The steps from input files to a drift report."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from moodvane import paths
from moodvane.inference.model import Model
from moodvane.monitoring.drift import DriftResult
from moodvane.monitoring.drift_check import check_drift, drop_biased_labels, select_new_posts
from moodvane.monitoring.report import write_report
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.posts.readers.reader import ReadResult, read_posts
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.monitor import MonitorSettings
from moodvane.settings.schema import Settings


def read_monitored_posts(
    files: Sequence[str], scrape_settings: ScrapeSettings, settings: Settings
) -> tuple[pl.DataFrame, ReadResult]:
    """Read `files`, and return the posts with their unbiased consensus labels, and the reader's result."""
    # Only the workspace's data directory contains the annotations of `label import`.
    if [Path(file).resolve() for file in files] == [paths.DATA_DIRECTORY.resolve()]:
        data = read_data(paths.DATA_DIRECTORY, scrape_settings)
        return drop_biased_labels(data, settings), data
    data = read_posts(files, scrape_settings)
    return resolve_labels(data, settings.annotate), data


def monitor_posts(
    posts: pl.DataFrame, model: Model, settings: MonitorSettings, output_directory: Path, days: int | None
) -> tuple[DriftResult, Path]:
    """Check the new posts of the last `days` days for drift. Return the result and the report's path."""
    drift = check_drift(select_new_posts(posts, model, days), model, settings)
    return drift, write_report(drift, model, output_directory)
