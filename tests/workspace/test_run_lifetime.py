"""No process outlives its run, and only the holder of a task's lock writes its output."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from moodvane.workspace.task_cache import Task
from tests.support.workspaces import Workspace, wait_until

BLOCKED_STAGE = """
import time
from pathlib import Path

from moodvane.workspace.process_pool import run_tasks
from moodvane.workspace.task_cache import Task


def block():
    Path("blocked").touch()
    time.sleep(120)


def scrape(*arguments):
    run_tasks([Task(Path("work/scrape/task"), "fingerprint", block)], 1)
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A workspace whose first stage blocks in a worker process."""
    workspace = Workspace.create(tmp_path_factory.mktemp("blocked"), {"contenders": ["linear"]})
    (workspace.package / "stages/scrape.py").write_text(BLOCKED_STAGE)
    return workspace


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.xdist_group("lifetime")
@pytest.mark.parametrize(
    ("command", "signal_number"),
    [
        ("moodvane run", signal.SIGTERM),
        ("dvc repro", signal.SIGKILL),
        pytest.param("moodvane run", signal.SIGHUP, marks=pytest.mark.slow),
        pytest.param("moodvane run", signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param("dvc repro", signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param("dvc repro", signal.SIGHUP, marks=pytest.mark.slow),
    ],
)
def test_signal_to_run_process_alone_terminates_descendants(workspace, command, signal_number):
    marker = workspace.root / "blocked"
    marker.unlink(missing_ok=True)
    with workspace.start(*command.split()) as process:
        wait_until(lambda: marker.exists() or process.poll() is not None)
        assert marker.exists(), process.stdout.read()
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert len(descendants) >= 2
        process.send_signal(signal_number)
        wait_until(lambda: not any(map(is_alive, descendants)), timeout_seconds=30)


def test_task_waits_for_lock_holder_and_then_replaces_its_output(tmp_path):
    output_directory = tmp_path / "train/linear"
    has_started, may_finish = threading.Event(), threading.Event()

    def write_old_model():
        has_started.set()
        may_finish.wait(30)
        (output_directory / "model").write_text("old")

    old_task = Task(output_directory, "old", write_old_model)
    new_task = Task(output_directory, "new", lambda: (output_directory / "model").write_text("new"))
    with ThreadPoolExecutor(2) as pool:
        old_future = pool.submit(old_task.run)
        assert has_started.wait(30)
        new_future = pool.submit(new_task.run)
        with pytest.raises(TimeoutError):
            new_future.result(0.3)
        may_finish.set()
        old_future.result(), new_future.result()
    assert (output_directory / "model").read_text() == "new"
    assert new_task.has_state("done")
