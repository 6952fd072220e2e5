"""`moodvane monitor`: drift detection against the model's validation posts."""

import logging
import os
from pathlib import Path
from typing import Any

import click

from moodvane import paths
from moodvane.cli.json_option import json_option, print_json
from moodvane.cli.model_option import model_option
from moodvane.cli.reader_options import add_reader_options, load_scrape_settings
from moodvane.registry.model_uri import load_model
from moodvane.utils.logging import get_console

logger = logging.getLogger(__name__)

_DRIFT_EXIT_CODE = 3
"""Distinct from 1 and 2, the exit codes of runtime and usage errors."""


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--days", type=click.IntRange(min=1), help="Check only this many days before the latest post.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=paths.REPORTS_DIRECTORY / "monitor",
    show_default=True,
    help="The directory for drift.html and verdict.json.",
)
@json_option
@model_option
@add_reader_options
def command(
    files: tuple[str, ...],
    days: int | None,
    output: Path,
    as_json: bool,
    model: str,
    scrape_overrides: dict[str, Any],
) -> None:
    """Compare new posts with the model's validation posts. Exits with 3 on drift."""
    from moodvane.monitoring.runner import monitor_posts, read_monitored_posts
    from moodvane.posts.readers.reader import log_file_notes
    from moodvane.posts.stage_output import count_values, format_counts
    from moodvane.settings.loading import load_settings
    from moodvane.utils.atomic_io import read_json

    settings, loaded_model = load_settings(), load_model(model)
    scrape_settings = load_scrape_settings(scrape_overrides, loaded_model.labels)
    with get_console().status("Comparing posts"):
        posts, data = read_monitored_posts(files, scrape_settings, settings)
        days = days or settings.monitor.days
        drift, report_path = monitor_posts(posts, loaded_model, settings.monitor, output, days)
    for file in data.files:
        log_file_notes(file)
    if not data.dropped.is_empty():
        logger.info(f"Dropped rows: {format_counts(count_values(data.dropped['reason']))}.")
    if as_json:
        print_json(read_json(output / "verdict.json"))
    else:
        click.echo("\n  ".join([f"{drift.verdict.capitalize()}.", *drift.reasons]))
    checked = f"{drift.post_count:,} of {len(data.posts):,} posts"
    logger.info(f"Checked the {checked} that are distinct and new to the model.")
    logger.info(f"Open {report_path} in a browser.")
    if paths.PARAMS_FILE.exists() or os.environ.get("MLFLOW_TRACKING_URI"):
        from moodvane.tracking.drift_results import log_drift

        log_drift(drift, loaded_model, settings)
    if drift.verdict == "drift":
        raise click.exceptions.Exit(_DRIFT_EXIT_CODE)
