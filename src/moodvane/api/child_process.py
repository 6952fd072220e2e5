"""Calls in a child process.

DVC, MLflow and TensorFlow change the working directory, the environment, logging and signal handlers of the
process that they run in. Unlike `multiprocessing`, this needs no `__main__` guard in the caller's script, and
it also works in a joblib worker.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from moodvane.errors import InfrastructureError, MoodvaneError
from moodvane.utils.environment import silence_libraries
from moodvane.utils.logging import configure_logging

_ERROR_CONTEXT_LINES = 20


def call_in_child_process(
    function_name: str, *arguments: Any, verbose: bool, environment: Mapping[str, str] = {}
) -> Any:
    """Call the function `MODULE:NAME` in a new interpreter, and return its result or raise its error.

    If `verbose` is true, its output is copied to `sys.stderr`, which a notebook displays.
    """
    with TemporaryDirectory() as directory:
        call_path, result_path = Path(directory, "call"), Path(directory, "result")
        call_path.write_bytes(pickle.dumps((function_name, arguments)))
        last_lines = deque[str](maxlen=_ERROR_CONTEXT_LINES)
        with subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, call_path, result_path],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                for line in process.stdout or ():
                    last_lines.append(line)
                    if verbose:
                        sys.stderr.write(line)
            except BaseException:
                process.kill()
                raise
        output = "".join(last_lines).rstrip()
        if process.returncode:
            raise InfrastructureError(f"Training exited with status {process.returncode}:\n{output}")
        result, error, has_stage_output = pickle.loads(result_path.read_bytes())
    if error:
        # A stage is a process of its own, so the cause of its failure is only in the output.
        raise type(error)(f"{output}\n{error}") if has_stage_output else error
    return result


def _run_call(call_path: Path, result_path: Path) -> None:
    from pkgutil import resolve_name

    configure_logging()
    silence_libraries()
    function_name, arguments = pickle.loads(call_path.read_bytes())
    outcome: tuple[Any, MoodvaneError | None, bool]
    try:
        outcome = resolve_name(function_name)(*arguments), None, False
    except MoodvaneError as error:
        outcome = None, error, type(error) is MoodvaneError and error.__cause__ is not None
    result_path.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _run_call(*map(Path, sys.argv[1:]))
