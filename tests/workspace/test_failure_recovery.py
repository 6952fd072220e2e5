"""Recovery of a run that is killed, interrupted, out of disk space or in a broken environment."""

import os
import resource
import signal

import psutil
import pytest

import moodvane
from moodvane.workspace.stage_dependencies import STAGES
from tests.support.workspaces import TINY, TINY_NETWORK, Workspace, parse_stage_names, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pipeline")]

# For each stage, a file pattern that shows that it is in progress.
PROGRESS_MARKERS = {
    "embed": "work/embed/*.begun",
    "tune": "work/tune/cgwelstm/trial-*.npz",
    "train": "work/train/*.done",
    "evaluate": "reports/leaderboard.json",
}


def start_and_wait_for_stage(workspace, stage):
    process = workspace.start("moodvane", "run")
    announcement = next(line for line in process.stdout if parse_stage_names(line) == [stage])
    assert announcement
    if stage in PROGRESS_MARKERS:
        wait_until(lambda: any(workspace.root.glob(PROGRESS_MARKERS[stage])))
    return process


def test_run_killed_in_every_stage_resumes_to_same_leaderboard(finished, tmp_path):
    workspace = Workspace.create(tmp_path, TINY)
    for stage in STAGES:
        with start_and_wait_for_stage(workspace, stage) as process:
            os.killpg(process.pid, signal.SIGKILL)
    workspace.run("moodvane", "run")

    assert workspace.read_leaderboard() == finished.read_leaderboard()
    for bundle in ("models/champion", "work/train/cgwelstm/bundles/0"):
        assert len({moodvane.load(run.root / bundle).version for run in (workspace, finished)}) == 1
    assert "RUNNING" not in {run.info.status for run in workspace.list_runs()}
    for stage in ("trial", "train"):  # At most one interrupted task per worker was repeated.
        assert len(workspace.list_runs(stage)) <= len(finished.list_runs(stage)) + 2


def test_sigint_leaves_no_process_or_running_mlflow_run(workspace):
    champion = moodvane.load(workspace.root / "models/champion").version
    workspace.update_params({"train": {"min_steps": 100_000}})
    before = len(workspace.list_runs("trial"))
    process = workspace.start("moodvane", "run")
    wait_until(lambda: any("cgwelstm" in run.info.run_name for run in workspace.list_runs("trial")[before:]))
    descendants = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate(timeout=120)[0]

    assert process.returncode
    assert "Traceback" not in output
    assert "Run it again to resume" in output
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in descendants))
    assert "RUNNING" not in {run.info.status for run in workspace.list_runs()}
    assert moodvane.load(workspace.root / "models/champion").version == champion


def test_full_disk_stops_run_and_next_run_resumes(workspace, finished):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, 2_000))

    (workspace.root / "work/train/linear.done").unlink()
    for stage in ("scrape", "preprocess", "train", "evaluate"):
        output = workspace.run("moodvane", "stage", stage, fails=True, preexec_fn=limit_file_size)
        assert "disk" in output, stage
    assert moodvane.load(workspace.root / "models/champion").predict(["great"])[0].label == "positive"
    workspace.run("moodvane", "run")
    assert workspace.read_leaderboard() == finished.read_leaderboard()


def test_tensorflow_import_error_stops_run_and_is_not_cached(workspace):
    broken_module = workspace.package.parent / "tensorflow.py"
    broken_module.write_text("raise AttributeError(\"object has no attribute '_tf_api_names'\")")
    workspace.update_params({"contenders": {"second": TINY_NETWORK | {"architecture": "cgwelstm"}}})
    output = workspace.run("moodvane", "run", fails=True)
    assert "_tf_api_names" in output
    assert "register" not in parse_stage_names(output)

    broken_module.unlink()
    workspace.run("moodvane", "run")
    assert {entry["status"] for entry in workspace.read_leaderboard()["contenders"]} == {"ok"}
