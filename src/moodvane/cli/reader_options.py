"""CLI options shared by the commands that read posts. They override `scrape` in `params.yaml`."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from moodvane.settings.data import ScrapeSettings


def parse_key_value_pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str | None]:
    if not all("=" in value for value in values):
        raise click.BadParameter(f"expected {option.metavar}, got {', '.join(map(repr, values))}")
    split = str.partition if option.name == "columns" else str.rpartition
    return {key: value or None for key, _, value in (split(pair, "=") for pair in values)}


_OPTIONS = {
    "columns": ("--column", "FIELD=NAME", "The column of a field, as in text=Body. `id=` ignores a field."),
    "labels": ("--label", "VALUE=LABEL", "Map a label value to a class, as in 0=negative."),
    "classes": (
        "--classes",
        "NAME,NAME,...",
        "Your own classes, in place of negative, neutral and positive.",
    ),
    "encoding": ("--encoding", "NAME", "The encoding of a CSV or text file, such as cp1254."),
    "date_order": ("--date-order", "day|month", "The first component of a date such as 01/02/2024."),
    "timezone": ("--timezone", "ZONE", "The time zone of naive timestamps, such as Europe/Istanbul."),
    "sheet": ("--sheet", "NAME", "The sheet of a workbook."),
}


def add_reader_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reader options to `command`, which receives the set values as `scrape_overrides`."""

    @functools.wraps(command)
    def collect_options(*arguments: Any, **options: Any) -> Any:
        overrides = {name: value for name in _OPTIONS if (value := options.pop(name))}
        if "classes" in overrides:
            overrides["classes"] = [name.strip() for name in overrides["classes"].split(",")]
        return command(*arguments, scrape_overrides=overrides, **options)

    for name, (flag, metavar, help_text) in reversed(_OPTIONS.items()):
        multiple_options: dict[str, Any] = (
            {"multiple": True, "callback": parse_key_value_pairs} if "=" in metavar else {}
        )
        click.option(flag, name, metavar=metavar, help=help_text, **multiple_options)(collect_options)
    return collect_options


def load_scrape_settings(overrides: dict[str, Any], model_labels: Sequence[str] = ()) -> ScrapeSettings:
    """Load the workspace's `scrape` settings, or the defaults outside one, and apply `overrides`.

    If no classes are set, they are the `model_labels` of a model that has its own classes.
    """
    from moodvane.settings.base import LABELS
    from moodvane.settings.data import ScrapeSettings
    from moodvane.settings.loading import load_settings, merge_settings, validate_settings

    values = merge_settings(load_settings().scrape.model_dump(exclude={"class_values"}), overrides)
    if not values["classes"] and not set(model_labels) <= set(LABELS):
        values["classes"] = model_labels
    settings = validate_settings(ScrapeSettings, values, "scrape")
    return settings.require_columns(overrides.get("columns", {}).values())
