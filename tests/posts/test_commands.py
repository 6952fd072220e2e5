"""`moodvane inspect` and `moodvane predict`."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import moodvane
from moodvane.cli import main
from tests.support.reading import write_sample

pytestmark = pytest.mark.usefixtures("in_tmp")

IRREGULAR_CSV = (
    "Export\nid;Tweet Text;Mood;date;likes\n1;up we go;1;13/02/2024;5\n2;;0;;\n3;it is down;0;01/02/2024;2\n"
)
MAPPING_OPTIONS = ["--column", "label=Mood", "--label", "0=negative", "--label", "1=positive"]


def run_cli(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def parse_json_lines(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def run_predict(bundle):
    return lambda *arguments, **options: run_cli("predict", "--model", bundle, *arguments, **options)


def test_inspect_reports_file_metadata(in_tmp):
    output = " ".join(
        run_cli("inspect", write_sample(in_tmp, IRREGULAR_CSV).name, *MAPPING_OPTIONS).stdout.split()
    )
    for fragment in (
        "CSV with semicolons, 3 rows, header on line 2",
        "text column 'Tweet Text'",
        "created_at column 'date' (day first)",
        "not used 'likes'",
        "labels 1 negative, 1 positive",
        "1 dropped: blank posts.csv:4",
    ):
        assert fragment in output


def test_inspect_jsonl_merges_options_with_workspace_settings(in_tmp):
    write_sample(
        in_tmp, "scrape:\n  columns: {label: Mood}\n  labels: {0: negative, 1: neutral}\n", "params.yaml"
    )
    result = run_cli("inspect", write_sample(in_tmp, IRREGULAR_CSV), "--jsonl", "--label", "1=positive")
    assert [(post["id"], post["label"], post["created_at"]) for post in parse_json_lines(result)] == [
        ("1", "positive", "2024-02-13T00:00:00Z"),
        ("3", "negative", "2024-02-01T00:00:00Z"),
    ]
    assert "1 blank" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--column", "label=Mood"], "need a mapping"),
        (["--column", "txt=Mood"], "scrape.columns.txt"),
        (["--column", "text"], "FIELD=NAME"),
        (["--label", "0=bad"], "scrape.labels.0"),
        (["--encoding", "turkish"], "no such encoding"),
        (["--encoding", "base64"], "no such encoding"),
        (["--timezone", "Istanbul"], "no such zone"),
    ],
)
def test_invalid_option_error_names_option(in_tmp, options, cause):
    result = run_cli("inspect", write_sample(in_tmp, IRREGULAR_CSV), *options)
    assert result.exit_code != 0
    assert cause in result.stderr


def test_predict_preserves_argument_order(run_predict, bundle):
    texts = ["$BTC is soaring", "", "@user https://example.com", "yükseliş 🚀", "NA", "$BTC is soaring"]
    results = parse_json_lines(run_predict("--jsonl", *texts))
    assert [result["text"] for result in results] == texts
    for result, expected in zip(results, moodvane.load(bundle).predict(texts), strict=True):
        assert (result["label"], result["probabilities"]) == (expected.label, expected.probabilities)
        assert sum(result["probabilities"].values()) == pytest.approx(1)
        assert result["score"] == pytest.approx(
            expected.probabilities["positive"] - expected.probabilities["negative"]
        )


def test_predict_preserves_every_file_row_in_order(run_predict, in_tmp):
    content = 'id,text,label\n1790000000000000123,"soaring,\n""big"" day",7\n2,,0\n3,a,b,0\n,null,0\n2,,0\n'
    result = run_predict("--jsonl", "--input", write_sample(in_tmp, content))
    assert [
        (row.get("id"), row["text"], "label" in row, row.get("error")) for row in parse_json_lines(result)
    ] == [
        ("1790000000000000123", 'soaring,\n"big" day', True, None),
        ("2", "", True, None),
        (None, "3,a,b,0", False, "line 5 is malformed"),
        (None, "null", True, None),
        ("2", "", True, None),
    ]
    assert "malformed" in result.stderr


def test_predict_reads_standard_input_by_line(run_predict):
    results = parse_json_lines(
        run_predict("--jsonl", "--input", "-", input="$BTC is soaring\n\n$ETH is crashing, sadly\n")
    )
    assert [result["text"] for result in results] == ["$BTC is soaring", "", "$ETH is crashing, sadly"]
    assert (results[0]["label"], results[2]["label"]) == ("positive", "negative")


def test_predict_output_is_single_line_without_control_characters(run_predict):
    lines = run_predict("$BTC is\nsoaring \x1b[2J", "[bold]=1+1[/bold] :rocket:").stdout.splitlines()
    assert [line[17:].partition("  [unsupported")[0] for line in lines] == [
        "$BTC is soaring  [2J",
        "[bold]=1+1[/bold] :rocket:",
    ]
    assert lines[0].startswith("positive  +")


def test_predict_truncates_and_flags_text_over_limit(run_predict):
    max_length_text = "$BTC is soaring".ljust(100_000)
    texts = max_length_text, max_length_text + "crashing " * 50
    untruncated, truncated = parse_json_lines(run_predict("--jsonl", *texts))
    assert (untruncated["truncated"], truncated["truncated"]) == (False, True)
    assert truncated["probabilities"] == pytest.approx(untruncated["probabilities"])
    assert ["[cut:" in line for line in run_predict(*texts).stdout.splitlines()] == [False, True]


def test_predict_streams_results_before_end_of_file(run_predict, in_tmp, monkeypatch):
    monkeypatch.setattr("moodvane.posts.readers.table.BATCH_SIZE", 100)
    result = run_predict(
        "--input", write_sample(in_tmp, b"text\n" + b"the market is up\n" * 1000 + b"\xff\n")
    )
    assert "encoding" in result.stderr
    assert 100 <= len(result.stdout.splitlines()) <= 1000


def test_explain_gives_highest_weight_to_sentiment_word(run_predict):
    (result,) = parse_json_lines(run_predict("--jsonl", "--explain", "the market is crashing today"))
    assert max(result["explanation"], key=lambda word: word["weight"])["word"] == "crashing"
    line = run_predict("--explain", "the market is crashing today").stdout
    assert "crashing" in line.partition("today  [")[2]


def test_misspelled_column_is_rejected_with_suggestion(run_predict, in_tmp):
    result = run_predict("--input", write_sample(in_tmp, "title,Words\na,b\n"), "--column", "text=Word")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Did you mean Words?" in result.stderr


def test_predict_does_not_require_workspace_columns(run_predict, in_tmp):
    write_sample(in_tmp, "scrape:\n  columns: {text: Words}\n", "params.yaml")
    assert (
        parse_json_lines(run_predict("--jsonl", "--input", write_sample(in_tmp, "text\nup\n")))[0]["text"]
        == "up"
    )


def test_predict_without_input_or_champion_names_option_and_default_model():
    assert "--input" in run_cli("predict").stderr
    assert "builtin:market" in run_cli("predict", "up").stderr


def test_predict_subprocess_matches_api_and_avoids_heavy_imports(bundle):
    text = "RT @ann: $BTC isn't CRASHİNG 🚀🚀 #StrongWeek"
    command = [sys.executable, "-X", "importtime", "-m", "moodvane", "predict", "--model", bundle, "--jsonl"]
    process = subprocess.run(
        [*command, text], capture_output=True, encoding="utf-8", check=True, env=os.environ | {"LC_ALL": "C"}
    )
    (expected,) = moodvane.load(bundle).predict([text])
    assert json.loads(process.stdout)["probabilities"] == pytest.approx(expected.probabilities)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"tensorflow", "mlflow", "dvc", "sklearn", "scipy", "pandas", "polars"}


@pytest.mark.parametrize("options", [[], ["--jsonl"]])
def test_input_without_rows_fails(run_predict, tmp_path, options):
    path = write_sample(tmp_path, "text,date\n", "empty.csv")
    for result in (run_cli("inspect", path, *options), run_predict("--input", path, *options)):
        assert result.exit_code == 1
        assert "empty.csv has no rows" in " ".join(result.output.split())
