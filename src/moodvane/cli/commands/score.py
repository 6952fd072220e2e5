"""`moodvane score`."""

import logging
from typing import Any

import click

from moodvane.cli.json_option import json_option, print_json
from moodvane.cli.model_option import model_option
from moodvane.cli.reader_options import add_reader_options, load_scrape_settings
from moodvane.errors import DataFormatError
from moodvane.registry.model_uri import load_model

logger = logging.getLogger(__name__)


@click.command()
@click.argument("file")
@model_option
@json_option
@add_reader_options
def command(file: str, model: str, as_json: bool, scrape_overrides: dict[str, Any]) -> None:
    """Show a model's metrics on the labelled posts of FILE, with 95% intervals."""
    from moodvane.evaluation.dataset_scoring import score_dataset
    from moodvane.posts.annotation.votes import resolve_labels
    from moodvane.posts.readers.reader import log_file_notes, read_posts
    from moodvane.settings.loading import load_settings

    loaded_model = load_model(model)
    read_result = read_posts(file, load_scrape_settings(scrape_overrides, loaded_model.labels))
    for file_metadata in read_result.files:
        log_file_notes(file_metadata)
    posts = resolve_labels(read_result, load_settings().annotate).drop_nulls("label")
    if posts.is_empty():
        raise DataFormatError(f"No post in {file} has a label. Check the parsing with `moodvane inspect`.")
    if unlabelled_count := read_result.posts.height - posts.height:
        logger.info(f"Dropped {unlabelled_count:,} posts without a label.")
    for reason, count in read_result.dropped["reason"].value_counts(sort=True).iter_rows():
        logger.info(f"Dropped {count:,} rows: {reason}.")
    if model_label_count := posts["label_origin"].count():
        logger.warning(
            f"A model made {model_label_count:,} of the labels, so their metrics measure agreement with it."
        )
    scores = score_dataset(loaded_model, posts)
    for index, label in enumerate(scores["labels"]):
        if label not in loaded_model.labels:
            logger.info(f"The model has no {label} class, so each {label} post counts as an error.")
        elif not any(scores["confusion"][index]):
            error_count = sum(row[index] for row in scores["confusion"])
            logger.info(
                f"No post is {label}: means exclude it, and {error_count:,} such predictions are errors."
            )
    if as_json:
        print_json(scores)
    else:
        _print_scores(scores)


def _print_scores(scores: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from moodvane.evaluation.metrics import MAX_MATRIX_CLASSES, list_frequent_confusions
    from moodvane.rendering.html import format_interval, format_number

    unseen, columns = scores["unseen"], {f"{scores['posts']:,} posts, 95% interval": scores}
    if seen_count := scores["posts"] - (unseen["posts"] if unseen else 0):
        logger.info(f"Metrics are inflated: {seen_count:,} posts or their duplicates were used for fitting.")
        columns |= {f"{unseen['posts']:,} unseen posts": unseen} if unseen else {}
    metric_table = Table(f"{scores['model']} {scores['version']}", *columns, box=None, pad_edge=False)
    for name in sorted([*scores["intervals"], "calibration_error"], key=lambda name: name != "macro_f1"):
        cells = [
            f"{format_number(subset[name])}  {format_interval(subset['intervals'].get(name))}"
            for subset in columns.values()
        ]
        metric_table.add_row(name, *cells)
    label_columns = [Column(label, justify="right") for label in scores["labels"]]
    confusion_table = Table("true \\ predicted", *label_columns, box=None, pad_edge=False)
    for label, row in zip(scores["labels"], scores["confusion"], strict=True):
        confusion_table.add_row(label, *(f"{count:,}" for count in row))
    if len(scores["labels"]) > MAX_MATRIX_CLASSES:
        confusion_table = Table("true", "predicted", "posts", box=None, pad_edge=False)
        for label, predicted, count in list_frequent_confusions(scores["confusion"], scores["labels"]):
            confusion_table.add_row(label, predicted, f"{count:,}")
    Console(markup=False, highlight=False).print(metric_table, "", confusion_table)
