"""`moodvane inspect`: report how files are parsed, without running the pipeline."""

import logging
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from moodvane.cli.json_option import json_option, print_json
from moodvane.cli.reader_options import add_reader_options, load_scrape_settings

if TYPE_CHECKING:
    import polars as pl

    from moodvane.posts.readers.file_metadata import FileMetadata

logger = logging.getLogger(__name__)

_MAX_FILES, _MAX_EXAMPLES = 10, 3


@click.command("inspect")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--jsonl", is_flag=True, help="Print every parsed post as JSON Lines.")
@json_option
@add_reader_options
def command(files: tuple[str, ...], jsonl: bool, as_json: bool, scrape_overrides: dict[str, Any]) -> None:
    """Show the detected format, columns and posts of files, directories or globs."""
    from moodvane.posts.annotation.votes import aggregate_votes, label_ratings
    from moodvane.posts.readers.reader import log_file_notes, read_posts, require_rows
    from moodvane.posts.stage_output import StageOutput, count_values, format_counts
    from moodvane.posts.writers import format_timestamps
    from moodvane.settings.loading import load_settings

    if jsonl and as_json:
        raise click.UsageError("Pass either --json for the summary or --jsonl for the posts, not both.")
    settings, annotate_settings = load_scrape_settings(scrape_overrides), load_settings().annotate
    result = read_posts(files, settings)
    require_rows(sum(file.rows for file in result.files), files)
    stage_output = StageOutput(result.posts)
    stage_output.add_dropped_rows(result.dropped)
    votes = label_ratings(result.votes, annotate_settings, result.classes)
    aggregate_votes(stage_output, votes, annotate_settings, result.classes)

    if as_json:
        summary = {
            "files": result.files,
            "posts": stage_output.posts.height,
            "labels": count_values(stage_output.posts["label"]),
            "dropped": count_values(stage_output.dropped["reason"]),
        }
        print_json(summary)
        return
    if jsonl:
        for posts in stage_output.posts.iter_slices():
            sys.stdout.buffer.write(format_timestamps(posts).write_ndjson().encode())
        for file in result.files:
            log_file_notes(file)
        if stage_output.dropped.height:
            logger.warning(f"Dropped: {format_counts(count_values(stage_output.dropped['reason']))}.")
        return
    for file in result.files[:_MAX_FILES]:
        click.echo("\n".join(_format_file_summary(file)))
    if len(result.files) > _MAX_FILES:
        click.echo(f"and {len(result.files) - _MAX_FILES:,} more files")
    click.echo(
        "\n".join(
            [
                "",
                *_format_post_summary(stage_output.posts, result.votes),
                *_format_dropped_rows(stage_output.dropped),
            ]
        )
    )


def _format_file_summary(file: FileMetadata) -> Iterator[str]:
    header = f", header on line {file.header}" if file.header > 1 else ""
    yield f"{file.name}: {file.format}, {file.rows:,} rows{header}"
    for field, column in file.columns.items():
        order = f" ({file.date_order} first)" if field == "created_at" and file.date_order else ""
        yield f"  {field:<12}column {column!r}{order}"
    for title, columns in (("annotators", file.annotators), ("not used", file.unused)):
        if columns:
            yield f"  {title:<12}{', '.join(map(repr, columns))}"
    for note, count in file.notes.items():
        yield f"  {count:,} {note}"


def _format_post_summary(posts: pl.DataFrame, votes: pl.DataFrame) -> Iterator[str]:
    from moodvane.posts.language_detection import detect_languages
    from moodvane.posts.stage_output import count_values, format_counts

    yield f"{posts.height:,} posts"
    assets, timestamps = posts["asset"].drop_nulls(), posts["created_at"].drop_nulls().sort()
    statistics = {
        "labels": format_counts(count_values(posts["label"].fill_null("unlabelled"))),
        "votes": votes.height and f"{votes.height:,} on {votes['id'].n_unique():,} posts",
        "language": format_counts(count_values(detect_languages(posts["text"]).fill_null("undetermined"))),
        "dates": len(timestamps) and f"{timestamps[0]:%Y-%m-%d %H:%M} to {timestamps[-1]:%Y-%m-%d %H:%M} UTC",
        "assets": len(assets) and f"{assets.n_unique():,}, such as {assets[0]!r}",
        "split": format_counts(count_values(posts["split"])),
    }
    yield from (f"  {name:<12}{value}" for name, value in statistics.items() if value)
    for label, text in posts.select("label", "text").head(_MAX_EXAMPLES).rows():
        yield f"  {label or 'unlabelled':<11} {text[:90]!r}"


def _format_dropped_rows(dropped: pl.DataFrame) -> Iterator[str]:
    for (reason,), rows in dropped.group_by("reason", maintain_order=True):
        yield f"{rows.height:,} dropped: {reason}"
        for row in rows.head(_MAX_EXAMPLES).iter_rows(named=True):
            location = f"{row['file']}:{row['line']}" if row["file"] else f"id {row['id']!r}"
            yield f"  {location}  {(row['text'] or '')[:90]!r}"
