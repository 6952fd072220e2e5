"""`moodvane predict --input FILE --output FILE`."""

import csv
import json
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import moodvane
from moodvane.posts.readers import parquet_reader, table
from tests.support.servers import run_cli

TEXTS = ["the market is soaring today", "this coin is a scam", "the fund is unchanged"]
LABELS = ["positive", "negative", "neutral"]
ADDED_COLUMNS = [
    *("label", "score"),
    *(f"probability_{label}" for label in sorted(LABELS)),
    *("supported", "truncated"),
]
TYPED_FRAME = pl.DataFrame(
    {
        "id": [2**62 + 1, None, 3],
        "text": TEXTS,
        "user": [{"name": "a", "ids": [1]}, None, {"name": "null", "ids": []}],
        "tags": [["x"], [], None],
        "day": [date(2024, 1, 2)] * 3,
        "time": [datetime(2024, 1, 2, 3)] * 3,
        "age": [timedelta(hours=1)] * 3,
        "price": [Decimal("-1.50")] * 3,
        "image": [b"\xff", None, b""],
        "kind": pl.Series(["a", "b", "a"], dtype=pl.Enum(["a", "b"])),
    }
)


@pytest.fixture
def score_file(bundle, in_tmp, monkeypatch):
    """A function that runs the command with batches of two rows, and returns its output path or error."""
    for module in (table, parquet_reader):
        monkeypatch.setattr(module, "BATCH_SIZE", 2)

    def run_command(source, output, *options, fails=False):
        result = run_cli(
            "predict", "--model", bundle, "--input", source, "--output", output, *options, fails=fails
        )
        assert not list(Path().glob(".*")), "A temporary file remains."
        return result.output if fails else Path(output)

    return run_command


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_parquet_output_equals_predict_frame(score_file, bundle):
    TYPED_FRAME.write_parquet("in.parquet")
    output, model = score_file("in.parquet", "out.parquet"), moodvane.load(bundle)
    assert_frame_equal(pl.read_parquet(output), model.predict_frame(TYPED_FRAME))
    assert pl.read_parquet_metadata(output)["moodvane.model_version"] == model.version


def test_every_parquet_type_is_written_to_text_formats(score_file):
    TYPED_FRAME.write_parquet("in.parquet")
    rows, records = (
        read_csv_rows(score_file("in.parquet", "o.csv")),
        read_json_lines(score_file("in.parquet", "o.jsonl")),
    )
    assert list(rows[0]) == list(records[0]) == [*TYPED_FRAME.columns, *ADDED_COLUMNS]
    assert json.loads(rows[0]["user"]) == records[0]["user"] == {"name": "a", "ids": [1]}
    assert int(rows[0]["id"]) == records[0]["id"] == 2**62 + 1
    assert rows[0]["image"] == records[0]["image"] == "/w=="
    assert [row["label"] for row in rows] == [record["label"] for record in records] == LABELS


def test_csv_cells_are_unchanged_except_formulas(score_file):
    content = f'id;Body;change;note\n007;" {TEXTS[0]}\n";-1,5;NA\n008;;-2e3;=1+1\n009;{TEXTS[1]};;düşüş\n'
    Path("in.csv").write_bytes(content.encode("cp1254"))
    rows = read_csv_rows(score_file("in.csv", "out.csv", "--encoding", "cp1254"))
    assert [list(row.values())[:4] for row in rows] == [
        ["007", f" {TEXTS[0]}\n", "-1,5", "NA"],
        ["008", "", "-2e3", "'=1+1"],
        ["009", TEXTS[1], "", "düşüş"],
    ]
    assert [row["supported"] for row in rows] == ["true", "false", "true"]
    assert Path("out.csv").read_text().count("\ufeff") == 1


def test_json_lines_keep_every_key_and_value(score_file):
    records = [
        {"id": 2**70, "text": TEXTS[0], "likes": 1, "user": {"screen_name": "a"}, "mixed": 1},
        {"id_str": "2", "full_text": TEXTS[1], "created_at": "Wed Oct 10 20:19:24 +0000 2018", "mixed": "a"},
        {"id": 3, "text": TEXTS[2] + " \ud83d", "likes": 2.5, "late": True, "score": 9},
    ]
    Path("in.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    scored = read_json_lines(score_file("in.jsonl", "out.jsonl"))
    added_names = {*ADDED_COLUMNS, "predicted_score"} - {"score"}
    assert [{key: row[key] for key in row.keys() - added_names} for row in scored] == records
    assert [row["label"] for row in scored] == LABELS

    frame = pl.read_parquet(score_file("in.jsonl", "out.parquet"))
    assert set(frame.columns) == added_names.union(*records)
    assert frame.select("id", "likes", "late", "mixed", "user").rows() == [
        (str(2**70), 1.0, None, "1", '{"screen_name": "a"}'),
        (None, None, None, "a", None),
        ("3", 2.5, True, None, None),
    ]


def test_single_json_line_keeps_its_types(score_file):
    Path("in.jsonl").write_text(json.dumps({"text": TEXTS[0], "likes": 1}))
    assert read_json_lines(score_file("in.jsonl", "out.jsonl"))[0]["likes"] == 1


def test_conflicting_columns_are_kept_when_output_is_scored_again(score_file):
    pl.DataFrame({"text": TEXTS, "label": ["x", "y", "z"]}).write_csv("in.csv")
    frame = pl.read_csv(score_file(score_file("in.csv", "first.csv"), "second.csv"))
    assert frame["label"].to_list() == ["x", "y", "z"]
    assert frame["predicted_label"].to_list() == frame["predicted_predicted_label"].to_list() == LABELS
    assert frame["score"].equals(frame["predicted_score"])


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
def test_malformed_row_is_kept_with_error_and_no_prediction(score_file, output):
    Path("in.jsonl").write_text("\n".join([*(json.dumps({"text": text}) for text in TEXTS), '{"text": "cut']))
    frame = (pl.read_ndjson if output.endswith("jsonl") else pl.read_parquet)(score_file("in.jsonl", output))
    assert frame["label"].to_list() == [*LABELS, None]
    assert frame["error"].to_list() == [None, None, None, 'line 4 is malformed: {"text": "cut']


def test_files_with_different_columns_are_concatenated(score_file):
    Path("in").mkdir()
    pl.DataFrame({"text": TEXTS[:2], "a": [1, 2]}).write_parquet("in/1.parquet")
    pl.DataFrame({"b": ["x"], "text": TEXTS[2:]}).write_csv("in/2.csv")
    frame = pl.read_parquet(score_file("in", "new/out.parquet"))
    assert frame.select("a", "b", "label").rows() == list(
        zip([1, 2, None], [None, None, "x"], LABELS, strict=True)
    )


def test_targets_come_from_column_or_option(score_file):
    text = "$ETH is soaring, but $BTC is a terrible scam"
    pl.DataFrame({"text": text, "target": ["ETH", "BTC"]}).write_csv("in.csv")
    assert pl.read_csv(score_file("in.csv", "out.csv"))["label"].to_list() == ["positive", "negative"]
    assert (
        pl.read_csv(score_file("in.csv", "out.csv", "--target", "ETH"))["label"].to_list() == ["positive"] * 2
    )


@pytest.mark.parametrize(("output", "read"), [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)])
def test_table_without_rows_keeps_its_columns(score_file, output, read):
    Path("in.csv").write_text("id,text\n")
    assert read(score_file("in.csv", output)).columns == ["id", "text", *ADDED_COLUMNS]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.csv", "out.xml"], "must end in"),
        (["in.csv", "./in.csv"], "must differ"),
        (["in.csv", "out.csv", "--explain"], "excludes"),
        (["in.csv", "out.csv", "--input", "broken.parquet"], "not Parquet"),
    ],
)
def test_error_leaves_existing_files_unchanged(score_file, arguments, message):
    contents = {Path(name): "text\ngreat\n" for name in ("in.csv", "out.csv", "broken.parquet")}
    for path, content in contents.items():
        path.write_text(content)
    assert re.search(message, score_file(*arguments, fails=True))
    assert {path: path.read_text() for path in Path().iterdir()} == contents


@pytest.mark.slow
def test_table_is_read_from_and_written_to_s3(score_file, minio):
    TYPED_FRAME.write_parquet("in.parquet")
    minio.client.upload_file("in.parquet", minio.name, "in.parquet")
    score_file(f"{minio.uri}/in.parquet", f"{minio.uri}/scored/out.parquet")
    minio.client.download_file(minio.name, "scored/out.parquet", "remote.parquet")
    assert_frame_equal(
        pl.read_parquet("remote.parquet"), pl.read_parquet(score_file("in.parquet", "out.parquet"))
    )
    assert "NoSuchBucket" in score_file("in.parquet", f"{minio.uri}-missing/out.parquet", fails=True)
