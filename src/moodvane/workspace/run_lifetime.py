"""Termination of a stage process together with the DVC process that started it.

DVC forwards no signal to a stage, and SIGKILL cannot be forwarded, so the stage monitors DVC instead.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from moodvane.utils.atomic_io import read_json

_POLL_INTERVAL_SECONDS = 0.1
_RWLOCK_FILE = Path(".dvc/tmp/rwlock")
"""DVC 3's record of the processes that read or write each path. The tests of signals cover this format."""


def exit_with_dvc() -> None:
    """If DVC started this process, exit as soon as that DVC process is no longer an ancestor.

    The parent's pid does not identify DVC: the parent may be a shell, or DVC may have died already.
    """
    if "DVC_STAGE" not in os.environ or not _RWLOCK_FILE.exists():
        return
    with FileLock(_RWLOCK_FILE.with_suffix(".lock")):
        writer_pids = {writer["pid"] for writer in read_json(_RWLOCK_FILE).get("write", {}).values()}
    _exit_unless_descendant(writer_pids)
    threading.Thread(target=_monitor_ancestors, args=(writer_pids,), daemon=True).start()


def _monitor_ancestors(pids: set[int]) -> None:
    while True:
        time.sleep(_POLL_INTERVAL_SECONDS)
        _exit_unless_descendant(pids)


def _exit_unless_descendant(pids: set[int]) -> None:
    # An ancestor that exits during the traversal raises. The next poll reads the new ancestry.
    with suppress(psutil.NoSuchProcess):
        if pids.isdisjoint(ancestor.pid for ancestor in psutil.Process().parents()):
            os._exit(1)  # The workers exit with this process, and all outputs are resumable.
