"""Cached tasks: the parts of a stage that are fingerprinted, and rerun, individually.

DVC runs the members of a `foreach` sequentially, and each would import TensorFlow. A fan-out is therefore one
DVC stage with a persistent output, in which each task records the fingerprint of its inputs in a marker file.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import BaseModel

from moodvane.utils.atomic_io import hash_files

TaskState = Literal["begun", "done"]


@dataclass(frozen=True)
class Task:
    """A function that writes one output directory, and the fingerprint of its inputs."""

    output_directory: Path
    fingerprint: str
    function: Callable[[], object]

    @classmethod
    def from_inputs(
        cls,
        output_directory: Path,
        settings: BaseModel,
        stage_hash: str,
        input_paths: Iterable[Path],
        function: Callable[[], object],
    ) -> Self:
        """Create a task. `stage_hash` covers the inputs that all tasks of the stage share."""
        components = (settings.model_dump_json(), stage_hash, hash_files(*input_paths))
        return cls(output_directory, hashlib.sha256(" ".join(components).encode()).hexdigest(), function)

    def has_state(self, state: TaskState) -> bool:
        """Return whether the output directory is in `state` for this fingerprint."""
        marker = _get_marker_path(self.output_directory, state)
        return self.output_directory.is_dir() and marker.is_file() and marker.read_text() == self.fingerprint

    def run(self) -> None:
        """Run the function under the output directory's lock, unless the previous holder completed it."""
        stage_directory = self.output_directory.parent
        # The lock file is outside the stage's output, where a checkout would replace it.
        lock_path = stage_directory.with_name(".locks") / stage_directory.name / self.output_directory.name
        with FileLock(lock_path):
            if not self.has_state("done"):
                self._write_output()

    def _write_output(self) -> None:
        """Partial output of an interrupted attempt with the same fingerprint is resumed."""
        begun_marker = _get_marker_path(self.output_directory, "begun")
        if not self.has_state("begun"):
            invalidate_task(self.output_directory)
            shutil.rmtree(self.output_directory, ignore_errors=True)
            self.output_directory.mkdir(parents=True)
            begun_marker.write_text(self.fingerprint)
        self.function()
        begun_marker.replace(_get_marker_path(self.output_directory, "done"))


def invalidate_task(output_directory: Path) -> None:
    """Mark the task that wrote `output_directory` as not done."""
    _get_marker_path(output_directory, "done").unlink(missing_ok=True)


def _get_marker_path(output_directory: Path, state: TaskState) -> Path:
    return output_directory.with_name(f"{output_directory.name}.{state}")
