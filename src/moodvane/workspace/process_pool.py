"""Parallel execution of a stage's tasks in worker processes."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from moodvane.errors import InfrastructureError
from moodvane.utils.environment import SINGLE_THREAD_ENVIRONMENT, silence_libraries
from moodvane.utils.logging import configure_logging
from moodvane.utils.resources import get_cpu_count, get_memory_bytes
from moodvane.workspace.task_cache import Task

logger = logging.getLogger(__name__)

_WORKER_MEMORY_BYTES = 3 * 2**30


def run_tasks(tasks: Sequence[Task], worker_count: int | None) -> None:
    """Run the tasks that are not cached. `worker_count` defaults to one per core, as memory allows."""
    pending = [task for task in tasks if not task.has_state("done")]
    if cached_count := len(tasks) - len(pending):
        logger.info(f"  {cached_count} of {len(tasks)} are up to date.")
    worker_count = worker_count or max(1, min(get_cpu_count(), get_memory_bytes() // _WORKER_MEMORY_BYTES))
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    running: set[Future[None]] = set()
    try:
        with ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), _init_worker) as pool:
            while pending or running:  # No task is queued ahead, so none starts after an error or Ctrl-C.
                while pending and len(running) < worker_count:
                    logger.debug(f"Starting the task for {pending[0].output_directory}.")
                    running.add(pool.submit(_run_interruptibly, pending.pop(0)))
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    future.result()
    except BrokenProcessPool as error:
        raise InfrastructureError(
            f"A worker process was killed, most likely for lack of memory (jobs={worker_count}). Lower "
            "`jobs` in params.yaml and run again: finished tasks are cached."
        ) from error


def _init_worker() -> None:
    configure_logging()
    silence_libraries()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_interruptibly(task: Task) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        task.run()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
