"""File variants parse identically to a clean file, or are rejected with the cause."""

import bz2
import gzip
import json
import lzma
import unicodedata
from compression import zstd
from datetime import UTC, date, datetime

import polars as pl
import pytest

from moodvane.errors import DataFormatError
from moodvane.posts.readers.csv_parser import parse_rows
from moodvane.posts.readers.formats import read_table
from moodvane.posts.readers.reader import read_posts, stream_posts, stream_texts
from moodvane.posts.schema import POST_SCHEMA
from moodvane.settings.data import ScrapeSettings
from tests.support.file_builders import build_parquet, build_tar, build_workbook, build_zip
from tests.support.reading import get_rows, read_sample, write_sample

POSTS = [("Düşüş çok kötü", "negative"), ("up; a big day 🚀", "positive"), ("flat, so far", "neutral")]
CLEAN_CSV = 'text,label\nDüşüş çok kötü,negative\nup; a big day 🚀,positive\n"flat, so far",neutral\n'
RECORDS = [{"text": text, "label": label} for text, label in POSTS]
TURKISH_CSV = "Metin;Duygu\nDüşüş çok kötü;OLUMSUZ\nyükseliş;Olumlu\nyatay;NÖTR\n"


def build_delimited(separator, header="text|label"):
    return "\n".join(
        [header.replace("|", separator), *(f'"{text}"{separator}{label}' for text, label in POSTS)]
    )


EQUIVALENT_FILES = {
    "clean.csv": CLEAN_CSV,
    "semicolons.csv": build_delimited(";"),
    "tabs.tsv": build_delimited("\t"),
    "tabs.txt": build_delimited("\t"),
    "spaces.csv": build_delimited(", "),
    "names.CSV": build_delimited(",", " Tweet Text |SENTIMENT"),
    "bom.csv": "\ufeff" + CLEAN_CSV,
    "windows.csv": CLEAN_CSV.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN_CSV.replace("\n", "\r"),
    "unicode-text.txt": build_delimited("\t").encode("utf-16"),
    "nfd.csv": unicodedata.normalize("NFD", CLEAN_CSV),
    "no-break-spaces.csv": CLEAN_CSV.replace(" ", "\xa0"),
    "empty-rows.csv": "\n" + CLEAN_CSV.replace("\n", "\n,\n\n"),
    "empty-columns.csv": CLEAN_CSV.replace("\n", ",,\n"),
    "title.csv": "Posts of March\nExported by,the desk,today\n\n" + CLEAN_CSV,
    "hint.csv": "sep=;\n" + build_delimited(";"),
    "header-twice.csv": CLEAN_CSV.replace("positive\n", "positive\ntext,label\n"),
    "unquoted.csv": CLEAN_CSV.replace('"', ""),
    "label-first.txt": "".join(f"{label},{text}\n" for text, label in POSTS),
    "label-last.tsv": "".join(f"{text}\t{label}\n" for text, label in POSTS),
    "list.json": json.dumps(RECORDS, indent=2),
    "list-without-suffix": json.dumps(RECORDS, indent=2),
    "envelope.json": json.dumps({"data": RECORDS}),
    "columns.json": json.dumps(pl.DataFrame(RECORDS).to_dict(as_series=False)),
    "by-row-number.json": json.dumps(dict(enumerate(RECORDS))),
    "split.json": json.dumps({"columns": ["text", "label"], "index": [0, 1, 2], "data": POSTS}),
    "spaces.txt": build_delimited(", "),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "table.parquet": build_parquet(pl.DataFrame(RECORDS)),
    "book.xlsx": build_workbook(
        Notes=[["Read me"]], Posts=[["Posts of March"], [], ["Text", "Label"], *POSTS]
    ),
    "compressed.csv.gz": gzip.compress(CLEAN_CSV.encode()),
    "compressed.csv.bz2": bz2.compress(CLEAN_CSV.encode()),
    "compressed.csv.xz": lzma.compress(CLEAN_CSV.encode()),
    "compressed.jsonl.zst": zstd.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "compressed.zip": build_zip(
        {"a/posts.csv": CLEAN_CSV, "README.txt": "notes", "__MACOSX/a/._posts.csv": "\0"}
    ),
    "compressed.tar.gz": build_tar({"a/posts.csv": CLEAN_CSV}),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_file_variant_matches_clean_file(tmp_path, name):
    result = read_sample(tmp_path, EQUIVALENT_FILES[name], name)
    assert get_rows(result) == POSTS
    assert result.posts.schema == POST_SCHEMA
    assert result.dropped.is_empty()


INVALID_FILES = {
    "legacy.csv": (TURKISH_CSV.encode("cp1254"), "scrape.encoding.*cp1254"),
    "wide.csv": (CLEAN_CSV.encode("utf-16-le"), "encoding"),
    "unknown.csv": ("Words,Mood\nup,fine\n", "'Words', 'Mood'.*--column text=NAME"),
    "truncated.csv.gz": (gzip.compress(CLEAN_CSV.encode())[:-12], "truncated"),
    "plain.csv.gz": (CLEAN_CSV, "not compressed"),
    "truncated.json": (json.dumps(RECORDS)[:-9], "not valid JSON"),
    "deep.json": ("[" * 100_000 + "]" * 100_000, "nested"),
    "truncated.parquet": (EQUIVALENT_FILES["table.parquet"][:-20], "truncated"),
    "truncated.xlsx": (EQUIVALENT_FILES["book.xlsx"][:-200], "damaged"),
    "truncated.zip": (EQUIVALENT_FILES["compressed.zip"][:-30], "cannot be extracted"),
    "two.xlsx": (build_workbook(A=[["text"], ["up"]], B=[["text"], ["down"]]), "sheets A, B.*--sheet"),
    "split.csv": ("text,split\nup,holdout\n", "must be train, validation or test, got 'holdout'"),
    "dates.csv": ("text,date\nup,yesterday\n", "must contain dates, got 'yesterday'"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_error_names_file_and_cause(tmp_path, name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(DataFormatError, match=f"{name}: .*{cause}"):
        read_sample(tmp_path, content, name)


def test_settings_resolve_rejected_files(tmp_path):
    turkish = read_sample(tmp_path, TURKISH_CSV.encode("cp1254"), encoding="windows-1254")
    assert get_rows(turkish) == [POSTS[0], ("yükseliş", "positive"), ("yatay", "neutral")]
    settings = {"columns": {"text": "words", "label": "Mood"}, "labels": {"Fine": "positive"}}
    assert get_rows(read_sample(tmp_path, INVALID_FILES["unknown.csv"][0], **settings)) == [
        ("up", "positive")
    ]
    assert get_rows(read_sample(tmp_path, INVALID_FILES["two.xlsx"][0], "two.xlsx", sheet="B")) == [
        ("down", None)
    ]
    assert get_rows(read_sample(tmp_path, INVALID_FILES["split.csv"][0], columns={"split": None})) == [
        ("up", None)
    ]
    numbered = read_sample(tmp_path, "7,up,x,pos\n8,down,x,neg\n", columns={"text": 2, "label": 4})
    assert get_rows(numbered) == [("up", "positive"), ("down", "negative")]


LONG_ID = "1790000000000000123"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"id,text\n{LONG_ID},up\n,down\n"),
        ("a.csv", f'id,text\n"=""{LONG_ID}""",up\n,down\n'),
        ("a.jsonl", f'{{"id": {LONG_ID}, "text": "up"}}\n{{"id": null, "text": "down"}}'),
        ("a.parquet", build_parquet(pl.DataFrame({"id": [int(LONG_ID), None], "text": ["up", "down"]}))),
        ("a.xlsx", build_workbook(A=[["id", "text"], [LONG_ID, "up"], [None, "down"]])),
    ],
    ids=["csv", "formula", "jsonl", "parquet", "xlsx"],
)
def test_long_id_keeps_precision_in_column_with_nulls(tmp_path, name, content):
    provided_id, generated_id = read_sample(tmp_path, content, name).posts["id"]
    assert provided_id == LONG_ID
    assert generated_id == read_sample(tmp_path, "text\nother\ndown\n").posts["id"][1]


def test_rounded_ids_are_reported_and_not_merged(tmp_path):
    result = read_sample(tmp_path, "id,text\n1.79E+18,up\n1.79E+18,down\n")
    assert result.posts["id"].n_unique() == 2
    assert result.files[0].notes == {"ids that a spreadsheet has rounded": 2}


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_quoted_line_break_yields_one_post(tmp_path, line_ending):
    content = 'text,label\n"up,\n""big"" day",positive\ndown,negative\n'.replace("\n", line_ending)
    assert get_rows(read_sample(tmp_path, content)) == [('up,\n"big" day', "positive"), ("down", "negative")]


NULL_LIKE_TEXTS = ["NA", "null", "nan", "None", "N/A", "NULL", "#N/A", "007", "true"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label\n" + "".join(f"{word},neutral\n" for word in NULL_LIKE_TEXTS)),
        ("a.txt", "\n".join(NULL_LIKE_TEXTS)),
        ("a.json", json.dumps([{"text": word} for word in NULL_LIKE_TEXTS])),
        ("a.parquet", build_parquet(pl.DataFrame({"text": NULL_LIKE_TEXTS}))),
        ("a.xlsx", build_workbook(A=[["text"], *([word] for word in NULL_LIKE_TEXTS)])),
    ],
    ids=["csv", "txt", "json", "parquet", "xlsx"],
)
def test_null_like_texts_are_preserved(tmp_path, name, content):
    assert read_sample(tmp_path, content, name).posts["text"].to_list() == NULL_LIKE_TEXTS


def test_unbalanced_quote_does_not_consume_rows(tmp_path):
    result = read_sample(tmp_path, 'text,label\n"up we go,positive\ndown,negative\n"flat" it is,neutral\n')
    assert get_rows(result) == [('"up we go', "positive"), ("down", "negative"), ('"flat" it is', "neutral")]


@pytest.mark.parametrize(
    "content",
    ['id\ttext\n9\t"up\n10\tdown"\n', 'text\tlabel\n"up\tpos\ndown"\tneg\n', 'pos,"up\nneg,down"\n'],
)
def test_rows_between_two_unbalanced_quotes_stay_separate(tmp_path, content):
    assert get_rows(read_sample(tmp_path, content), "text") == [('"up',), ('down"',)]


def test_post_ending_in_column_name_is_not_header(tmp_path):
    lines = ["a good day", "nice, post", "", "Comment", "the end"]
    assert read_sample(tmp_path, "\n".join(lines), "a.txt").posts["text"].to_list() == list(
        filter(None, lines)
    )
    labelled = read_sample(tmp_path, "negative,bad day\npositive,nice,post\n")
    assert get_rows(labelled) == [("bad day", "negative"), ("nice,post", "positive")]


@pytest.mark.parametrize("lines", [["Nice one, comment"], ["like, comment, post", "up", "down, again"]])
def test_first_line_of_prose_is_not_header(tmp_path, lines):
    assert get_rows(read_sample(tmp_path, "\n".join(lines), "posts.txt"), "text") == [
        (line,) for line in lines
    ]


@pytest.mark.parametrize("body", ["body", "selftext"])
def test_reddit_title_is_joined_with_body(tmp_path, body):
    content = f"id,Title,{body}\n1,Going up,all in\n2,Going down,\n3,,\n"
    assert get_rows(read_sample(tmp_path, content), "text") == [("Going up\nall in",), ("Going down",)]
    assert get_rows(read_sample(tmp_path, content, columns={"text": body}), "text") == [("all in",)]


def test_unclosed_quote_has_bounded_lookahead():
    lines = iter(['"up\n', *["down\n"] * 10_000])
    assert next(parse_rows(lines, ","))[1] == ['"up']
    assert len(list(lines)) == 8_000


def test_dropped_rows_have_line_and_reason(tmp_path):
    result = read_sample(tmp_path, "Title\nid,text,label\n1,up,pos\n2,,neg\n3,a,b,neg\n1,up,pos\n4,short\n")
    assert get_rows(result) == [("up", "positive"), ("short", None)]
    assert result.dropped.select("line", "reason", "text").rows() == [
        (4, "blank", None),
        (5, "malformed", "3,a,b,neg"),
        (6, "repeated", "up"),
    ]
    assert result.files[0].notes == {
        "skipped above the header": 1,
        "rows have fewer cells than the header": 1,
    }


@pytest.mark.parametrize("header", ["text,label\n", ""])
def test_markdown_fence_is_skipped_only_outside_cells(tmp_path, header):
    result = read_sample(tmp_path, f'```csv\n{header}up,pos\n"down\n```\nagain",neg\n```\n')
    assert get_rows(result) == [("up", "positive"), ("down\n```\nagain", "negative")]


def test_markdown_fence_around_plain_lines_is_skipped(tmp_path):
    assert read_sample(tmp_path, "```\nup\ndown\n```", "a.txt").posts["text"].to_list() == ["up", "down"]


def test_malformed_json_line_drops_only_that_line(tmp_path):
    result = read_sample(tmp_path, '{"text": "up"}\n{"text": "cut\n{"text": "half \\ud83d"}\n', "a.jsonl")
    assert result.posts["text"].to_list() == ["up", "half \ufffd"]
    assert result.dropped.select("line", "reason").rows() == [(2, "malformed")]


def test_workbook_native_dates_and_numbers(tmp_path):
    sheet_rows = [["id", "text", "label", "date"], [12, "up", 1, datetime(2024, 2, 1, 14, 30)]]
    settings = {"labels": {1: "positive"}, "timezone": "Europe/Istanbul"}
    result = read_sample(tmp_path, build_workbook(A=sheet_rows), "a.xlsx", **settings)
    assert get_rows(result, "id", "label", "created_at") == [("12", "positive", "2024-02-01 11:30")]
    days = read_sample(
        tmp_path, build_workbook(A=[["text", "date"], ["up", date(2024, 2, 1)]]), "a.xlsx", **settings
    )
    assert get_rows(days, "created_at") == [("2024-02-01 00:00",)]


def test_typed_parquet_columns(tmp_path):
    frame = pl.DataFrame(
        {
            "text": ["up"],
            "label": pl.Series(["Bullish"], dtype=pl.Categorical),
            "created_at": [datetime(2024, 2, 1, 14, 30, tzinfo=UTC)],
            "user": [{"name": "a"}],
            "image": [b"\xff"],
        }
    ).with_columns(pl.col("created_at").dt.convert_time_zone("Asia/Tokyo"))
    result = read_sample(tmp_path, build_parquet(frame), "a.parquet")
    assert get_rows(result, "label", "created_at") == [("positive", "2024-02-01 14:30")]


def test_null_marker_in_asset_column_is_null(tmp_path):
    assert get_rows(read_sample(tmp_path, "text,ticker\nup,NA\ndown,BTC\n"), "asset") == [(None,), ("BTC",)]


def test_author_hashing_is_normalized_and_idempotent(tmp_path):
    (first,), (second,) = get_rows(read_sample(tmp_path, "text,user\nup,@Ayse\ndown,ayse\n"), "author")
    assert first == second
    assert "ayse" not in first
    assert get_rows(read_sample(tmp_path, f"text,author\nup,{first}\n"), "author") == [(first,)]


def test_directories_and_globs(tmp_path):
    write_sample(tmp_path, "id,text\n1,up\n", "a.csv")
    write_sample(tmp_path, "id,text\n1,down\n", "more/b.csv")
    for name in ("README.md", ".DS_Store", "~$a.xlsx", "LICENSE"):
        write_sample(tmp_path, "no posts", name)
    for source in (tmp_path, f"{tmp_path}/**/*.csv"):
        assert get_rows(read_posts(source, ScrapeSettings()), "id", "text") == [("1", "up"), ("1-2", "down")]
    with pytest.raises(DataFormatError, match="There is no file or directory"):
        read_posts(f"{tmp_path}/*.tsv", ScrapeSettings())


def test_archive_member_outside_directory_is_rejected(tmp_path):
    with pytest.raises(DataFormatError, match="cannot be extracted"):
        read_sample(tmp_path, build_tar({"../posts.csv": CLEAN_CSV}), "a.tgz")


@pytest.mark.slow
def test_s3_object_and_prefix(minio):
    minio.client.put_object(
        Bucket=minio.name, Key="in/posts.csv.gz", Body=EQUIVALENT_FILES["compressed.csv.gz"]
    )
    for uri in (f"{minio.uri}/in/posts.csv.gz", f"{minio.uri}/in/"):
        assert get_rows(read_posts(uri, ScrapeSettings())) == POSTS


@pytest.mark.parametrize(
    "dates",
    [
        ["13/01/2024", "14/01/2024", "01/02/2024", "", "02/02/2024"],
        ["01/02/2024 10:00", "02/02/2024", "03/02/2024", "", "13/02/2024"],
        ["02.01.2024", "02.02.2024", "02.03.2024", "", "02.13.2024"],
        ["2024-01-01", "2024-01-02", "unknown", "unknown", "2024-01-03"],
    ],
)
def test_stream_posts_matches_read_posts(tmp_path, monkeypatch, dates):
    monkeypatch.setattr("moodvane.posts.readers.table.BATCH_SIZE", 2)
    path = write_sample(
        tmp_path, "text,date\n" + "".join(f"{index},{value}\n" for index, value in enumerate(dates))
    )
    batches = list(stream_posts(path, ScrapeSettings()))
    assert len(batches) == 3
    assert pl.concat(batches).drop("has_time").equals(read_posts(path, ScrapeSettings()).posts)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.csv", "text,date\n", "a header but no rows"), ("a.json", "[]", "no rows"), ("a.txt", "", "no rows")],
)
def test_file_without_rows_is_reported(tmp_path, caplog, name, content, message):
    list(stream_texts(write_sample(tmp_path, content, name), ScrapeSettings()))
    assert f"{name}: the file has {message}." in caplog.text


@pytest.mark.parametrize("texts", [[], ["a", "b", "c", None, "e"]])
def test_parquet_line_numbers_continue_across_slices(tmp_path, monkeypatch, texts):
    monkeypatch.setattr("moodvane.posts.readers.parquet_reader._PARQUET_SLICE_SIZE", 2)
    result = read_sample(
        tmp_path, build_parquet(pl.DataFrame({"text": texts}, {"text": pl.String})), "posts.parquet"
    )
    assert result.files[0].found == ["text"]
    assert result.posts["text"].to_list() == list(filter(None, texts))
    assert result.dropped["line"].to_list() == ([4] if texts else [])


def test_read_table_returns_strings(tmp_path):
    path = write_sample(tmp_path, "Prices\n\nDate;Close\n31.01.2024;1,50\n")
    assert read_table(path, ScrapeSettings()).to_dicts() == [{"Date": "31.01.2024", "Close": "1,50"}]
