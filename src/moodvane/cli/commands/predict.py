"""The `moodvane predict` command."""

import logging
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from moodvane.cli.model_option import model_option
from moodvane.cli.reader_options import add_reader_options, load_scrape_settings
from moodvane.registry.model_uri import load_model

if TYPE_CHECKING:
    from moodvane.inference.model import Model

logger = logging.getLogger(__name__)

InputRow = tuple[str | None, str, str | None, str | None]
"""The post id (None if the file has no ids), the text, the error of a malformed row, and the target."""

# Line breaks would split a result across lines, and terminals would interpret escape codes.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_EXPLAIN_BATCH_SIZE = 50


@click.command("predict")
@click.argument("texts", nargs=-1, metavar="[TEXT]...")
@click.option(
    "--input",
    "files",
    multiple=True,
    metavar="FILE",
    help="A file, directory or glob pattern of posts; - reads standard input.",
)
@click.option(
    "--output",
    metavar="FILE",
    help="Write the input's rows and columns with their predictions to a .parquet, .csv, .tsv or .jsonl "
    "file, which may be an s3:// URI.",
)
@click.option(
    "--target",
    metavar="NAME",
    help="Predict the sentiment towards NAME, instead of towards a file's column `target`.",
)
@model_option
@click.option("--explain", is_flag=True, help="Show the words that influenced each prediction most.")
@click.option("--jsonl", is_flag=True, help="Print JSON Lines, including class probabilities.")
@add_reader_options
def command(
    texts: tuple[str, ...],
    files: tuple[str, ...],
    output: str | None,
    target: str | None,
    model: str,
    explain: bool,
    jsonl: bool,
    scrape_overrides: dict[str, Any],
) -> None:
    """Predict the sentiment of texts, with one result per input, in order."""
    if not texts and not files:
        raise click.UsageError("No input. Pass TEXT arguments or --input FILE.")
    if output is not None and (texts or explain or jsonl):
        raise click.UsageError("--output requires --input, and excludes TEXT, --explain and --jsonl.")
    loaded_model = load_model(model)
    if output is not None:
        _write_predictions(loaded_model, files, output, target, scrape_overrides)
        return
    # Arguments that are not valid UTF-8 contain lone surrogates, which cannot be encoded later.
    _print_predictions(
        loaded_model,
        [(None, text.encode(errors="replace").decode(), None, None) for text in texts],
        target,
        explain,
        jsonl,
    )
    if files:
        for batch in _read_batches(files, scrape_overrides, _EXPLAIN_BATCH_SIZE if explain else sys.maxsize):
            _print_predictions(loaded_model, batch, target, explain, jsonl)


def _write_predictions(
    model: Model, files: tuple[str, ...], output: str, target: str | None, scrape_overrides: dict[str, Any]
) -> None:
    """Score `files` into `output`, with a progress bar on a terminal and periodic log lines elsewhere."""
    from rich.progress import Progress

    from moodvane.api.table_scoring import log_scoring_progress, score_table
    from moodvane.utils.logging import get_console

    has_progress_bar = get_console().is_terminal and logger.isEnabledFor(logging.INFO)
    with Progress(console=get_console(), transient=True, disable=not has_progress_bar) as progress:
        task = progress.add_task("Reading", total=None)

        def update_progress_bar(completed_count: int, row_count: int) -> None:
            progress.update(
                task, description=f"Scoring {row_count:,} rows", completed=completed_count, total=row_count
            )

        on_progress = update_progress_bar if has_progress_bar else log_scoring_progress
        row_count = score_table(
            model, files, output, load_scrape_settings(scrape_overrides), target, on_progress
        )
    logger.info(f"Wrote {row_count:,} rows to {output}.")


def _read_batches(
    files: tuple[str, ...], scrape_overrides: dict[str, Any], batch_size: int
) -> Iterator[list[InputRow]]:
    """Yield batches of up to `batch_size` rows, showing progress unless results go to the terminal."""
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from moodvane.posts.readers.reader import require_rows, stream_texts
    from moodvane.utils.logging import get_console

    hide_progress, row_count, malformed_count = sys.stdout.isatty() or not get_console().is_terminal, 0, 0
    columns = SpinnerColumn(), "Scored {task.completed:,} posts", TimeElapsedColumn()
    with Progress(
        *columns, console=get_console(), transient=True, redirect_stdout=False, disable=hide_progress
    ) as progress:
        task = progress.add_task("", total=None)
        for rows in stream_texts(files, load_scrape_settings(scrape_overrides)):
            row_count += rows.height
            malformed_count += rows["error"].count()
            for batch in rows.iter_slices(min(batch_size, rows.height) or 1):
                yield batch.rows()
                progress.advance(task, batch.height)
    require_rows(row_count, files)
    if malformed_count:
        logger.warning(f"{malformed_count:,} rows are malformed. Each has an error instead of a prediction.")


def _print_predictions(
    model: Model, inputs: list[InputRow], target_override: str | None, explain: bool, jsonl: bool
) -> None:
    import orjson

    from moodvane.inference.explain import explain_prediction, format_influences
    from moodvane.posts.targets import find_mentions

    label_width = max(8, *map(len, model.labels))
    lines, targets = [], [target_override or row[3] for row in inputs]
    for (post_id, text, error, _), target, prediction in zip(
        inputs, targets, model.predict((row[1] for row in inputs), targets), strict=True
    ):
        influences = explain_prediction(model, text, target) if explain and not error else []
        if jsonl:
            result: dict[str, Any] = {"text": text} if post_id is None else {"id": post_id, "text": text}
            if target:
                result["target"] = target
            result |= (
                {"error": error}
                if error
                else {name: getattr(prediction, name) for name in prediction.__match_args__}
            )
            if explain:
                result["explanation"] = influences
            lines.append(orjson.dumps(result))
        else:
            score = "" if prediction.score is None else f"  {prediction.score:+.2f}"
            summary = f"error: {error}" if error else f"{prediction.label:<{label_width}}{score}"
            explanation = f"  [{format_influences(influences)}]" if influences else ""
            if target and not error:
                text += f"  [target: {target}{'' if find_mentions(text, target) else ', not mentioned'}]"
            if not prediction.supported and not error:
                text += "  [unsupported: the model cannot read this text]"
            truncation_note = (
                "  [cut: longer than the model reads]" if prediction.truncated and not error else ""
            )
            lines.append(
                _CONTROL_CHARACTERS.sub(" ", f"{summary}  {text}{truncation_note}{explanation}").encode()
            )
    sys.stdout.buffer.write(b"\n".join([*lines, b""]))
    sys.stdout.buffer.flush()
