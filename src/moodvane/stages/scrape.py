"""Stage 1: read every file in the data directory into the post schema."""

import logging
from pathlib import Path

from pydantic import TypeAdapter

from moodvane.posts.annotation.votes import read_training_data
from moodvane.posts.readers.field_parser import FileMetadata
from moodvane.posts.readers.reader import log_file_notes
from moodvane.posts.stage_output import StageOutput, write_parquet
from moodvane.posts.stage_summaries import ScrapeSummary
from moodvane.settings.data import ScrapeSettings

logger = logging.getLogger(__name__)

VOTES_FILE = "votes.parquet"


def scrape(data_directory: Path, output_directory: Path, settings: ScrapeSettings) -> None:
    """Write the posts and votes in `data_directory` to `output_directory`."""
    read_result = read_training_data(data_directory, settings)
    files = read_result.files
    stage_output = StageOutput(read_result.posts)
    stage_output.add_dropped_rows(read_result.dropped)
    summary = ScrapeSummary(
        has_split_column=stage_output.posts["split"].is_not_null().any(),
        post_count=stage_output.posts.height,
        dropped_counts=stage_output.dropped_counts,
        classes=settings.classes,
        class_values=settings.class_values,
        label_mapping=settings.labels,
        row_count=sum(file.rows for file in files),
        files=TypeAdapter(list[FileMetadata]).dump_python(files, mode="json", by_alias=True),
    )
    write_parquet(read_result.votes, output_directory / VOTES_FILE)
    stage_output.write_files(output_directory, summary)

    source = f"{len(files):,} files" if len(files) > 1 else files[0].name
    dropped_rows = stage_output.format_dropped_rows(output_directory)
    logger.info(f"Read {summary.post_count:,} posts from {source}.{dropped_rows}")
    for file in files:
        log_file_notes(file)
