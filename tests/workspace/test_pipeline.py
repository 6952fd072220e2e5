"""The nine stages under DVC, on a tiny network and the baselines."""

import json
import shutil

import pytest

import moodvane
from moodvane.workspace.stage_dependencies import STAGES
from tests.support.workspaces import TINY_NETWORK, parse_stage_names

pytestmark = pytest.mark.xdist_group("pipeline")


def test_dvc_repro_runs_nine_stages_and_is_idempotent(finished):
    assert parse_stage_names(finished.output) == list(STAGES)
    assert "up to date" in finished.run("dvc", "repro")
    assert json.loads(finished.run("dvc", "status", "--json")) == {}


def test_library_logs_are_suppressed(finished):
    for noise in ("WARNING", "INFO", "Warning", "tensorflow", "cuda", "alembic"):
        assert noise not in finished.output


def test_validation_winner_becomes_champion(finished):
    leaderboard = finished.read_leaderboard()
    scores = {entry["name"]: entry["validation"]["macro_f1"] for entry in leaderboard["contenders"]}
    assert scores.keys() == {"cgwelstm", "linear", "majority"}
    assert scores[leaderboard["winner"]] == max(scores.values())
    assert min(scores["cgwelstm"], scores["linear"]) > 0.8 > scores["majority"]
    assert moodvane.load(finished.root / "models/champion").manifest.name == leaderboard["winner"]
    assert str(finished.mlflow.get_model_version_by_alias("sentiment", "champion").version) == "1"


@pytest.mark.slow
def test_missing_champion_directory_is_restored_without_replaying_decision(workspace):
    shutil.rmtree(workspace.root / "models/champion")
    assert parse_stage_names(workspace.run("moodvane", "run")) == ["register"]
    assert "the champion already" in workspace.read_json("reports/decision.json")["reason"]
    assert moodvane.load(workspace.root / "models/champion").predict(["great"])[0].label == "positive"


def test_dvc_shows_metrics_and_plots(workspace):
    assert "test_macro_f1" in workspace.run("dvc", "metrics", "show")
    assert "confusion" in json.loads(workspace.run("dvc", "plots", "show", "--json"))["data"]


def test_trial_runs_are_nested_in_search_run(finished):
    searches = {run.info.run_id: run.info.run_name for run in finished.list_runs("tune")}
    parents = [searches[run.data.tags["mlflow.parentRunId"]] for run in finished.list_runs("trial")]
    assert sorted(parents) == ["cgwelstm search"] * 3 + ["linear search"] * 3


def test_runs_record_settings_curves_data_hash_and_commit(finished):
    data_hash = finished.read_json("work/preprocess/summary.json")["data_hash"]
    for run in finished.list_runs():
        assert run.info.status == "FINISHED"
        assert run.data.params
        assert (run.data.tags["data_hash"], run.data.tags["mlflow.source.git.commit"]) == (
            data_hash,
            "c0ffee",
        )
    network = next(run for run in finished.list_runs("train") if run.info.run_name == "cgwelstm")
    assert network.data.params["options.units"] == "8"
    curve = finished.mlflow.get_metric_history(network.info.run_id, "epoch_validation_macro_f1")
    assert [point.step for point in curve] == [1, 2]


@pytest.mark.slow
def test_failed_contender_is_isolated_and_retried_after_version_change(workspace):
    diverging = TINY_NETWORK | {"architecture": "cgwelstm", "train": {"learning_rate": 1e30}}
    workspace.update_params({"contenders": {"second": {"architecture": "linear"}, "diverging": diverging}})
    before = len(workspace.list_runs())
    workspace.run("moodvane", "run")

    names = {run.info.run_name for run in workspace.list_runs()[before:]}
    assert names == {"second", "diverging", "report", "register"}
    entries = {entry["name"]: entry for entry in workspace.read_leaderboard()["contenders"]}
    assert (entries["second"]["status"], entries["diverging"]["status"]) == ("ok", "failed")
    assert "NaN" in entries["diverging"]["error"]

    assert parse_stage_names(workspace.run("moodvane", "run")) == []
    (workspace.package.parent / "example_library-2.0.dist-info").mkdir()
    (workspace.package.parent / "example_library-2.0.dist-info/METADATA").write_text(
        "Name: example-library\n"
    )
    before = len(workspace.list_runs("train"))
    workspace.run("moodvane", "run")
    assert [run.info.run_name for run in workspace.list_runs("train")[before:]] == ["diverging"]


@pytest.mark.slow
def test_editing_external_vector_file_retrains_contender(workspace, tmp_path):
    vectors, graph = tmp_path / "vectors.txt", workspace.root / "work/train/cgwelstm/bundles/0/model.onnx"
    embed = {"method": "pretrained", "file": str(vectors)}
    workspace.update_params({"contenders": {"cgwelstm": {"tune": False, "embed": embed}}})
    vectors.write_text("great 1 0 0 0\nawful 0 1 0 0\n")
    workspace.run("moodvane", "run")
    before = graph.read_bytes()
    assert parse_stage_names(workspace.run("moodvane", "run")) == []
    vectors.write_text("great 0 0 1 0\nawful 0 0 0 1\n")
    workspace.run("moodvane", "run")
    assert graph.read_bytes() != before


def test_editing_recipe_invalidates_preprocess_and_downstream_stages(workspace):
    with (workspace.package / "text/tokenization/default_recipe.py").open("a") as recipe_file:
        recipe_file.write("\n# edited\n")
    outdated = list(STAGES[STAGES.index("preprocess") :])
    assert list(json.loads(workspace.run("dvc", "status", "--json"))) == outdated
    assert parse_stage_names(workspace.run("dvc", "repro", "embed")) == outdated[:2]


def test_unknown_setting_is_rejected_before_any_stage(workspace):
    workspace.update_params({"train": {"max_epoch": 3}})
    output = workspace.run("moodvane", "run", fails=True)
    assert "train.max_epoch: no such setting. Did you mean max_epochs?" in output
    assert parse_stage_names(output) == []


def test_bundle_loads_after_move_without_workspace_or_tensorflow(workspace, tmp_path):
    texts = ["the market is soaring 🚀", "düşüş 👍", "", "@user https://example.com"]
    bundle = workspace.root / "work/train/cgwelstm/bundles/0"
    expected = moodvane.load(bundle).probabilities(texts).tolist()
    shutil.move(bundle, tmp_path / "moved")
    shutil.rmtree(workspace.root)
    workspace.root.mkdir()
    workspace.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    script = (
        f"import sys, moodvane; print(moodvane.load('../moved').probabilities({texts!a}).tolist());"
        "assert not {'tensorflow', 'keras', 'mlflow'} & set(sys.modules)"
    )
    assert json.loads(workspace.run("python", "-c", script)) == expected
    assert not any(bytes(tmp_path.parent) in file.read_bytes() for file in (tmp_path / "moved").iterdir())
