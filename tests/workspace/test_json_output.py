"""`--json` on the commands that need no run."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

from moodvane.cli import main
from tests.support.bundles import generate_posts

pytestmark = pytest.mark.usefixtures("in_tmp")


def invoke_json(*arguments):
    return json.loads(CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False).stdout)


def test_studies_and_architectures_are_listed():
    assert "quick" in {study["name"] for study in invoke_json("studies")}
    architectures = {entry["name"]: entry for entry in invoke_json("architectures")}
    assert invoke_json("architectures", "cgwelstm") == architectures["cgwelstm"]
    assert architectures["cgwelstm"]["options"]["units"] > 0


def test_status_of_new_workspace_creates_no_store(in_tmp):
    generate_posts(50).write_csv("posts.csv")
    CliRunner().invoke(main, ["init", ".", "--data", "posts.csv"])
    status = invoke_json("status")
    assert (status["champion"], status["versions"]) == (None, [])
    assert list(status["outdated_stages"].values()) == [["never run"]] * 9
    assert not (in_tmp / "mlflow.db").exists()


def test_inspect_summarizes_files_and_posts(in_tmp):
    (in_tmp / "posts.csv").write_text("body,label\nup,positive\ndown,negative\n,neutral\n")
    summary = invoke_json("inspect", "posts.csv")
    assert (summary["posts"], summary["labels"]) == (2, {"negative": 1, "positive": 1})
    assert (summary["files"][0]["columns"]["text"], sum(summary["dropped"].values())) == ("body", 1)


def test_indicator_reports_its_outputs(bundle):
    summary = invoke_json("indicator", "--demo", "--model", str(bundle))
    assert summary["rows"] == pl.read_csv(summary["index"]).height > 0
    assert summary["correlations"]


def test_monitor_prints_its_verdict_file(bundle, in_tmp):
    generate_posts(30, seed=7).write_csv("new.csv")
    verdict = invoke_json("monitor", "new.csv", "--model", str(bundle))
    assert verdict == json.loads((in_tmp / "reports/monitor/verdict.json").read_text())
