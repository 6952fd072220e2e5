"""Format detection, and reading of any tabular file as batches of string cells.

No types are inferred, so long ids and texts such as `NA` are preserved.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from moodvane.errors import DataFormatError, MoodvaneError
from moodvane.posts.readers import benchmark_datasets, header_detection
from moodvane.posts.readers.decompression import get_format_suffix, open_file
from moodvane.posts.readers.file_discovery import resolve_local_files
from moodvane.posts.readers.json_parser import parse_json_records
from moodvane.posts.readers.labelled_lines import PHRASEBANK_NAME_PATTERN
from moodvane.posts.readers.parquet_reader import read_arrow_table, read_parquet_table
from moodvane.posts.readers.table import (
    METADATA_SCHEMA,
    Table,
    batch_records,
)
from moodvane.posts.readers.text_reader import read_text_table
from moodvane.posts.readers.workbook_reader import read_workbook
from moodvane.settings.data import ScrapeSettings

_JSON_PREFIX_PATTERN = re.compile(rb"""(\xef\xbb\xbf)?\s*(\[\s*)?\{(\s*"|'\w+': )""")


def read_table(path: str | Path, settings: ScrapeSettings) -> pl.DataFrame:
    """Read a whole table with a header, such as prices, as stripped strings with null for empty cells."""
    frames = []
    with resolve_local_files(path, unpack=True) as files:
        for name, file in files:
            with prefix_errors(name), open_table(file, settings, requires_text=False) as table:
                for batch in table.batches:
                    for line, raw_text in batch.select(*METADATA_SCHEMA).drop_nulls().iter_rows():
                        raise DataFormatError(f"line {line} does not match the header: {raw_text[:120]!r}")
                    frames.append(batch.drop(*METADATA_SCHEMA))
    return pl.concat(frames, how="diagonal") if frames else pl.DataFrame()


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Prefix `name` to the message of any `MoodvaneError` raised in the block, keeping its type."""
    try:
        yield
    except MoodvaneError as error:
        raise type(error)(f"{name}: {error}") from error


@contextmanager
def open_table(path: Path, settings: ScrapeSettings, requires_text: bool = True) -> Iterator[Table]:
    """Detect the format of `path` from its signature and suffix, and yield it as a `Table`.

    If `requires_text` is true, header detection looks for a text column.
    """
    suffix = get_format_suffix(path)
    if path.is_dir():
        yield Table("IMDB", batch_records(enumerate(benchmark_datasets.read_imdb_reviews(path), start=1)))
        return
    with open_file(path) as stream:
        prefix = stream.read(200)
    if prefix.startswith(b"PAR1") or suffix == ".parquet":
        yield read_parquet_table(path)
    elif suffix in (".arrow", ".feather"):
        yield read_arrow_table(path)
    elif prefix.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix == ".xlsx":
        yield read_workbook(path, settings, requires_text)
    else:
        is_json = suffix in (".json", ".jsonl", ".ndjson", ".js") or bool(_JSON_PREFIX_PATTERN.match(prefix))
        with open_file(path, "rt", **_get_decoding_options(path, prefix, is_json, settings)) as lines:
            if is_json:
                records = parse_json_records(lines, suffix not in (".json", ".js"), settings)
                yield Table("JSON", batch_records(records), is_lossless=True)
            elif re.match(rb"\([0-4] \([0-4] ", prefix):
                sentences = benchmark_datasets.parse_treebank_sentences(lines, path.name)
                yield Table("Stanford Sentiment Treebank", batch_records(enumerate(sentences, start=1)))
            else:
                yield read_text_table(lines, suffix, settings, requires_text)


def _get_decoding_options(
    path: Path, prefix: bytes, is_json: bool, settings: ScrapeSettings
) -> dict[str, str]:
    if prefix.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return {"encoding": "utf-16"}
    if settings.encoding and not is_json and not prefix.startswith(codecs.BOM_UTF8):
        return {"encoding": settings.encoding}
    # Sentiment140 was published with a mix of Latin-1 and UTF-8, and Financial PhraseBank in Latin-1.
    is_sentiment140 = header_detection.SENTIMENT140_PATTERN.match(prefix.decode("latin-1"))
    allows_latin_1 = is_sentiment140 or PHRASEBANK_NAME_PATTERN.match(path.name)
    return {"encoding": "utf-8-sig", "errors": "or-latin-1" if allows_latin_1 else "strict"}
