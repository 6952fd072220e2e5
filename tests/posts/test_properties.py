"""Seeded properties of the readers and writers."""

import csv
import io
import json
import unicodedata

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from moodvane.errors import DataFormatError
from moodvane.posts.readers.reader import stream_texts
from moodvane.posts.writers import write_table
from moodvane.settings.base import LABELS
from moodvane.settings.data import ScrapeSettings
from tests.support.reading import get_rows, read_sample, write_sample

FRAGMENTS = [*",;\t|\n\"'\\ =<{[0", "up", "düşüş", "İ", "🚀", "NA", "text", "label", "\u2028", "\x85"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join).map(str.strip).filter(bool)
POSTS = st.lists(st.tuples(TEXTS, st.sampled_from(LABELS)), min_size=1, max_size=6)
ANY_TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc", "Z", "Cn"]), min_size=1)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@given(POSTS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
@example([(",\t,\n,", "negative")], "\t", csv.QUOTE_MINIMAL, False)
@example([(",\n,\t,", "negative")], "\t", csv.QUOTE_MINIMAL, True)
@example([("0,\n0,", "negative")], ",", csv.QUOTE_MINIMAL, False)
@example([("up\nNA,up", "negative")], ",", csv.QUOTE_MINIMAL, True)
def test_csv_round_trip(directory, posts, separator, quoting, label_first):
    step, content = -1 if label_first else 1, io.StringIO()
    writer = csv.writer(content, delimiter=separator, quoting=quoting)
    writer.writerows(row[::step] for row in [("text", "label"), *posts])
    assert get_rows(read_sample(directory, content.getvalue())) == posts


@given(
    st.lists(st.tuples(st.integers(0, 2**70), ANY_TEXT), min_size=1, unique_by=lambda post: post[0]),
    st.booleans(),
)
def test_json_preserves_ids_and_texts(directory, posts, is_json_lines):
    records = [{"id": post_id, "text": text} for post_id, text in posts]
    content = "\n".join(map(json.dumps, records)) if is_json_lines else json.dumps(records, indent=1)
    expected = [(str(post_id), unicodedata.normalize("NFC", text)) for post_id, text in posts]
    assert get_rows(read_sample(directory, content, "posts.json"), "id", "text") == expected


@settings(max_examples=15)
@given(POSTS, st.sampled_from(["xlsx", "parquet", "jsonl"]))
def test_write_table_round_trip(directory, posts, suffix):
    write_table(
        pl.DataFrame(posts, schema=["text", "label"], orient="row"), path := directory / f"own.{suffix}"
    )
    assert get_rows(read_sample(directory, path.read_bytes(), path.name)) == posts


@given(st.lists(TEXTS.map(lambda text: text.replace("\n", " ")), min_size=1, max_size=6))
def test_plain_text_yields_one_row_per_line(directory, lines):
    lines = ["the first post", *lines]
    batches = stream_texts(write_sample(directory, "\n".join(lines), "posts.txt"), ScrapeSettings())
    assert pl.concat(batches)["text"].to_list() == lines


@given(st.lists(TEXTS, max_size=6))
def test_malformed_csv_rows_are_kept_or_dropped(directory, lines):
    result = read_sample(directory, "\n".join(["id,text,asset", *lines]))
    assert result.posts.height + result.dropped.height == result.files[0].rows
    assert result.posts["id"].is_unique().all()


KEYS = ["text", "data", "id_str", "did", "kind", "commit", "uri", "record", "0"]
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "up", "at://a"]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.sampled_from(KEYS), children),
    max_leaves=8,
).map(json.dumps)


@settings(max_examples=100)
@given(st.binary() | TEXTS | JSON, st.sampled_from(["csv", "txt", "json", "jsonl", "xlsx", "parquet", "gz"]))
def test_arbitrary_content_parses_or_error_names_file(directory, content, suffix):
    try:
        assert read_sample(directory, content, f"any.{suffix}").posts["text"].null_count() == 0
    except DataFormatError as error:
        assert f"any.{suffix}: " in str(error)
