"""`moodvane label export` and `moodvane label import`."""

import logging
from pathlib import Path
from typing import Any

import click

from moodvane import paths
from moodvane.cli.json_option import json_option, print_json
from moodvane.cli.reader_options import add_reader_options
from moodvane.registry.model_uri import load_model

logger = logging.getLogger(__name__)


@click.group()
def command() -> None:
    """Select posts for annotation by active learning, and import their labels."""


@command.command("export")
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path), default="to-label.xlsx")
@click.option("--count", type=click.IntRange(min=1), default=200, show_default=True, help="The batch size.")
@click.option(
    "--model", metavar="PATH|URI", help="Rank posts by this model's uncertainty. Default: a linear SVM."
)
@json_option
def export_posts(output: Path, count: int, model: str | None, as_json: bool) -> None:
    """Write the next batch to OUTPUT: .xlsx or .csv for a spreadsheet, .json for Label Studio.

    The default is to-label.xlsx. No trained model or existing label is required.
    """
    from moodvane.labelling.label_export import export_batch
    from moodvane.settings.loading import load_settings

    loaded_model = load_model(model) if model else None
    reason_counts = export_batch(paths.DATA_DIRECTORY, output, load_settings(), count, loaded_model)
    if as_json:
        print_json({"output": output, "posts": sum(reason_counts.values()), "reasons": reason_counts})


@command.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--annotator", metavar="NAME", help="The annotator of rows that name none. Default: the file name."
)
@click.option("--allow-new-classes", is_flag=True, help="Accept labels of a class that the data lacks.")
@json_option
@add_reader_options
def import_labels(
    files: tuple[Path, ...],
    annotator: str | None,
    allow_new_classes: bool,
    as_json: bool,
    scrape_overrides: dict[str, Any],
) -> None:
    """Import the annotations in completed sheets or Label Studio exports into data/labels."""
    from moodvane.labelling.label_import import import_annotations
    from moodvane.settings.data import ScrapeSettings
    from moodvane.settings.loading import load_settings, merge_settings, validate_settings

    settings = load_settings()
    if scrape_overrides.get("classes", list(settings.scrape.classes)) != list(settings.scrape.classes):
        raise click.UsageError("Set the workspace's classes first, with `moodvane init . --classes NAMES`.")
    label_settings = settings.scrape.model_dump(include={"labels", "classes"})
    sheet_settings = validate_settings(
        ScrapeSettings, merge_settings(label_settings, scrape_overrides), "scrape"
    )
    imported_count = import_annotations(
        paths.DATA_DIRECTORY, files, settings, sheet_settings, annotator, allow_new_classes=allow_new_classes
    )
    if imported_count:
        logger.info("Run `moodvane run` or `dvc repro` to train on the new labels.")
    if as_json:
        print_json({"imported": imported_count})
