"""Recovery from S3 outages and killed pods."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from moodvane.errors import MoodvaneError
from moodvane.evaluation.training_result import TrainingResult
from moodvane.kubeflow import remote_data
from moodvane.kubeflow.pod import serialize_settings
from moodvane.kubeflow.retries import run_with_retry_accounting
from moodvane.settings.cluster import StorageSettings
from moodvane.settings.loading import parse_settings
from moodvane.training import plan
from moodvane.utils import s3, s3_store

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]

KILLED_POD_SCRIPT = """
import os, signal, sys
from pathlib import Path
from moodvane.kubeflow.pod import enter_workspace
from moodvane.kubeflow.retries import run_with_retry_accounting
from moodvane.training import plan

def run_stage(output_path, contender):
    if contender.name in sys.argv[2:]:
        os.kill(os.getpid(), signal.SIGKILL)
    print(contender.name)

directory = Path.cwd()
with enter_workspace(sys.argv[1]) as settings:
    tasks = [(directory / contender.name, contender) for contender in plan.resolve_contenders(settings)]
    run_with_retry_accounting("train", run_stage, tasks, "run", settings)
"""


def run_pod(settings, *killed_names):
    command = [sys.executable, "-c", KILLED_POD_SCRIPT, serialize_settings(settings), *killed_names]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True)


def test_repeatedly_killed_contender_is_recorded_as_failed(minio, in_tmp, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(in_tmp))
    settings = parse_settings({"storage": {"uri": minio.uri}, "kubeflow": {"retries": 2}})
    contender, output, completed_runs = plan.resolve_contenders(settings)[0], in_tmp / "trained", []
    tasks = [(output, contender)]

    def raise_gpu_error(*_):
        raise MoodvaneError("no GPU found")

    assert run_pod(settings, contender.name).returncode == -signal.SIGKILL
    for _ in range(2):  # Neither an exception nor another run's attempt counts as a kill.
        with pytest.raises(MoodvaneError, match="no GPU found"):
            run_with_retry_accounting("train", raise_gpu_error, tasks, "run", settings)
    assert run_pod(settings, contender.name).returncode == -signal.SIGKILL
    run_with_retry_accounting(
        "train", lambda *_: completed_runs.append("other"), tasks, "other run", settings
    )
    run_with_retry_accounting("train", lambda *_: completed_runs.append("same"), tasks, "run", settings)

    result = TrainingResult.read(output)
    assert (completed_runs, result.name, result.status) == (["other"], contender.name, "failed")
    assert "kubeflow.memory" in result.error
    assert s3.list_objects(minio.uri) == []


def test_shared_pod_survives_several_killed_contenders(minio, in_tmp, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(in_tmp))
    settings = parse_settings(
        {"contenders": ["cnn"], "storage": {"uri": minio.uri}, "kubeflow": {"retries": 1}}
    )
    pods = [run_pod(settings, "cnn", "linear") for _ in range(3)]
    assert [pod.returncode for pod in pods] == [-signal.SIGKILL, -signal.SIGKILL, 0]
    assert pods[-1].stdout.split() == ["majority"]
    assert [TrainingResult.read(in_tmp / name).status for name in ("cnn", "linear")] == ["failed"] * 2
    assert s3.list_objects(minio.uri) == []


def test_s3_outage_between_post_and_cursor_uploads_loses_no_post(minio, minio_server, in_tmp, monkeypatch):
    uri, write_file = f"{minio.uri}/collected", s3_store.S3Store.write_file
    monkeypatch.setattr(s3_store, "_LEASE_SECONDS", 1.0)  # The interrupted run cannot release its lease.
    with remote_data.sync_directory(uri, Path("first")) as directory:
        directory.mkdir()
        (directory / "1.jsonl").write_text("one")
        (directory / ".cursor").write_text("1")

    def upload_and_kill_server(*arguments):
        write_file(*arguments)
        minio_server.kill()

    monkeypatch.setattr(s3_store.S3Store, "write_file", upload_and_kill_server)
    with (
        pytest.raises(MoodvaneError, match="AWS_ENDPOINT_URL"),
        remote_data.sync_directory(uri, Path("second")) as directory,
    ):
        (directory / "2.jsonl").write_text("two")
        (directory / ".cursor").write_text("2")
    with pytest.raises(MoodvaneError, match="AWS_ENDPOINT_URL"):  # An outage is not reported as missing data.
        remote_data.pull_data(f"{'0' * 32}.dir", StorageSettings(uri=minio.uri))

    minio_server.start()
    with remote_data.sync_directory(uri, Path("third")) as directory:
        contents = {path.name: path.read_text() for path in directory.iterdir()}
    assert contents == {"1.jsonl": "one", "2.jsonl": "two", ".cursor": "1"}
