"""`moodvane init`."""

import logging
import shlex
from pathlib import Path
from typing import Any

import click

from moodvane.builtin import MARKET_CORPUS_FILE
from moodvane.cli.reader_options import add_reader_options, parse_key_value_pairs

logger = logging.getLogger(__name__)


@click.command("init")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--data", multiple=True, metavar="FILE", help="A file, directory, glob or s3:// URI of posts.")
@click.option(
    "--example",
    type=click.Choice(["market"]),
    help="Use the model-written, model-labelled market posts in the package, and the study `market`.",
)
@click.option("--language", type=click.Choice(["en", "tr"]), help="Detected if not given.")
@click.option("--study", metavar="NAME", help="One of `moodvane studies`.")
@click.option(
    "--class-value",
    "class_values",
    multiple=True,
    metavar="CLASS=VALUE",
    callback=parse_key_value_pairs,
    help="A class's value in the score, from -1 to 1, as in bullish=1. Give one for each class.",
)
@add_reader_options
def command(
    directory: Path,
    data: tuple[str, ...],
    example: str | None,
    language: str | None,
    study: str | None,
    class_values: dict[str, str | None],
    scrape_overrides: dict[str, Any],
) -> None:
    """Create a workspace, with the example data or your own.

    In an existing workspace, it adds the specified files and settings, and changes nothing else.
    """
    from moodvane.workspace.initialization import initialize_workspace

    if class_values:
        scrape_overrides["class_values"] = {
            name.strip(): click.FLOAT(value or "") for name, value in class_values.items()
        }
    if example:
        data, study = (*data, str(MARKET_CORPUS_FILE)), study or example
    options = {"language": language, "study": study, "scrape": scrape_overrides}
    initialize_workspace(directory, data, {key: value for key, value in options.items() if value})
    if directory.resolve() != Path.cwd():
        logger.info(f"The workspace is ready. Next: cd {shlex.quote(str(directory))} && moodvane run")
