"""DVC's own commands, on a workspace whose only model is linear."""

import json
import shutil
import sys

import pytest

import moodvane
from moodvane.errors import BundleError
from moodvane.workspace.stage_dependencies import STAGES
from tests.support.workspaces import BIN_DIRECTORY, Workspace, parse_stage_names

pytestmark = pytest.mark.xdist_group("dvc")

LINEAR_STUDY = {"contenders": ["linear"], "tune": {"trials": 0}, "jobs": 1}


def run_git(workspace, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return workspace.run(shutil.which("git"), *identity, *arguments)


def commit_all(workspace):
    run_git(workspace, "add", "--all")
    run_git(workspace, "commit", "--message", "Train")


def run_json(workspace, *command):
    return json.loads(workspace.run(*command, "--json").splitlines()[-1])


def get_champion_hash(workspace):
    return moodvane.load(workspace.root / "models/champion").bundle.hash


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    """Two commits: version 1, and then version 2, which has another class balance and is the champion."""
    workspace = Workspace.create(tmp_path_factory.mktemp("retrained"), LINEAR_STUDY)
    run_git(workspace, "init")
    workspace.run("dvc", "repro")
    commit_all(workspace)
    workspace.first_metrics = workspace.read_json("reports/metrics.json")
    workspace.first_hash = get_champion_hash(workspace)
    workspace.update_params({"train": {"balance": 0}})
    workspace.dry_run = run_json(workspace, "moodvane", "run", "--dry-run")
    workspace.result = run_json(workspace, "moodvane", "run")
    workspace.promotion = run_json(workspace, "moodvane", "promote")
    commit_all(workspace)
    return workspace


@pytest.fixture
def workspace(retrained, tmp_path):
    return retrained.copy(tmp_path)


def test_git_tracks_only_settings_and_pointers(retrained):
    assert set(run_git(retrained, "ls-files").split()) == {
        *(".dvc/.gitignore", ".dvc/config", ".dvcignore", ".gitignore", "networks/README.md"),
        *("champion.dvc", "data.dvc", "dvc.lock", "dvc.yaml", "params.yaml"),
    }
    assert run_json(retrained, "dvc", "status") == {}


def test_metrics_plots_and_experiment_table_cover_old_revision(retrained):
    metrics = run_json(retrained, "dvc", "metrics", "diff", "HEAD~1", "--all")["reports/metrics.json"]
    assert {name: values["old"] for name, values in metrics.items()} == retrained.first_metrics
    plots = json.loads(retrained.run("dvc", "plots", "diff", "HEAD~1", "--json"))
    assert not plots.get("errors")
    for name in ("confusion", "roc", "calibration", "contenders"):
        assert set(plots["data"][name][0]["revisions"]) == {"HEAD~1", "workspace"}
    oldest_row = run_json(retrained, "dvc", "exp", "show", "-n", "2")[-1]
    assert oldest_row["data"]["metrics"]["reports/metrics.json"]["data"] == retrained.first_metrics


def test_dry_run_lists_stages_that_run_executes(retrained):
    outdated_stages = retrained.dry_run["outdated_stages"]
    assert (
        list(outdated_stages) == retrained.result["executed_stages"] == list(STAGES[STAGES.index("tune") :])
    )
    assert outdated_stages["train"] == ["params.yaml: train modified"]
    assert outdated_stages["evaluate"] == ["depends on train"]
    assert (retrained.result["leaderboard"]["winner"], retrained.result["decision"]["version"]) == (
        "linear",
        2,
    )


def test_dry_run_with_study_changes_no_file(retrained):
    output = retrained.run("moodvane", "run", "--dry-run", "--study", "quick")
    assert "params.yaml: study modified" in output
    assert not run_git(retrained, "status", "--porcelain")


def test_status_reports_champion_versions_and_scores(retrained):
    status = run_json(retrained, "moodvane", "status")
    assert status["champion"]["version"] == retrained.promotion["champion"] == 2
    assert [version["aliases"] for version in status["versions"]] == [[], ["challenger", "champion"]]
    assert status["versions"][0]["test_macro_f1"] == pytest.approx(retrained.first_metrics["test_macro_f1"])
    assert "no previous champion" in status["versions"][0]["decision"]
    assert (status["outdated_stages"], status["warnings"]) == ({}, [])


def test_clone_and_pull_restore_report_and_champion(workspace, tmp_path):
    workspace.run("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    workspace.run("dvc", "push")
    commit_all(workspace)
    clone = Workspace(tmp_path)
    clone.root = tmp_path / "clone"
    clone.env["PATH"] = f"{sys.prefix}/bin:{clone.env['PATH']}"
    run_git(workspace, "clone", ".", clone.root)
    clone.run("dvc", "pull")

    for name in (
        "reports/index.html",
        "reports/decision.json",
        "reports/decision.css",
        "models/champion/bundle.json",
        "models/champion/MODEL_CARD.md",
    ):
        assert (clone.root / name).read_bytes() == (workspace.root / name).read_bytes()
    assert parse_stage_names(clone.run("dvc", "repro")) == []
    assert not run_git(clone, "status", "--porcelain")
    assert "Champion: linear (not in this registry" in clone.run("moodvane", "status")
    assert not (clone.root / "mlflow.db").exists()


def test_checkout_does_not_silently_undo_rollback(workspace, retrained):
    workspace.run("moodvane", "rollback")
    workspace.run("dvc", "checkout")
    assert get_champion_hash(workspace) == retrained.first_hash

    run_git(workspace, "restore", "champion.dvc")
    workspace.run("dvc", "checkout")
    with pytest.raises(BundleError, match="rolled back"):
        get_champion_hash(workspace)
    workspace.run("moodvane", "promote", "champion")
    assert get_champion_hash(workspace) == retrained.first_hash


@pytest.mark.parametrize("mode", ["--temp", pytest.param("--queue", marks=pytest.mark.slow)])
def test_experiment_in_temporary_directory_sets_key_without_plus(workspace, mode):
    champion_hash = get_champion_hash(workspace)
    workspace.run("dvc", "exp", "run", mode, "-S", "train.learning_rate=0.01", "-S", "train.balance=1")
    if mode == "--queue":
        workspace.env["PATH"] = f"{BIN_DIRECTORY}:{workspace.env['PATH']}"  # DVC starts its worker from PATH.
        workspace.run("dvc", "exp", "run", "--run-all")
    (experiment,) = run_json(workspace, "dvc", "exp", "show")[-1]["experiments"]
    data = experiment["revs"][0]["data"]
    assert data["params"]["params.yaml"]["data"]["train"]["learning_rate"] == 0.01
    assert data["metrics"]["reports/metrics.json"]["data"] != workspace.read_json("reports/metrics.json")
    assert get_champion_hash(workspace) == champion_hash
    assert not run_git(workspace, "status", "--porcelain")


def test_bare_repro_detects_changed_labeller_and_recovers_from_its_deletion(workspace, retrained, tmp_path):
    def reproduce_annotate():
        return parse_stage_names(workspace.run("dvc", "repro", "annotate"))

    labeller_directory = shutil.copytree(workspace.root / "models/champion", tmp_path / "labeller")
    workspace.update_params({"annotate": {"labeller": "model", "model": "../labeller"}})
    assert reproduce_annotate() == ["annotate"]
    assert run_json(workspace, "dvc", "status", "link", "scrape", "annotate") == {}

    (labeller_directory / "added.json").write_text("{}")
    assert reproduce_annotate() == ["annotate"]
    assert run_json(workspace, "dvc", "status", "link", "scrape", "annotate") == {}

    shutil.rmtree(labeller_directory)
    workspace.run("dvc", "get", ".", "models/champion", "--rev", "HEAD~1", "--out", labeller_directory)
    assert reproduce_annotate() == ["annotate"]

    shutil.rmtree(labeller_directory)
    workspace.update_params({"annotate": {"labeller": None}})
    assert "Traceback" not in workspace.run("dvc", "repro", "annotate")
    assert run_json(workspace, "dvc", "status", "link", "scrape", "annotate") == {}
