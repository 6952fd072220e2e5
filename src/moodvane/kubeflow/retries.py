"""Retry accounting, so that a contender whose pod is always killed, as by the OOM killer, fails alone.

Kubeflow fails the whole run when a task exhausts its retries, and a killed process cannot record its
failure. So each attempt holds a marker in S3 while it runs, and the last attempt counts leftover markers.
"""

import hashlib
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

from moodvane.evaluation.training_result import TrainingResult
from moodvane.settings.schema import Settings
from moodvane.settings.training import Contender
from moodvane.training.tuning.history import SearchHistory
from moodvane.utils import s3

logger = logging.getLogger(__name__)


def run_with_retry_accounting(
    stage: Literal["tune", "train"],
    run_stage: Callable[[Path, Contender], object],
    tasks: Sequence[tuple[Path, Contender]],
    run_key: str,
    settings: Settings,
) -> None:
    """Call `run_stage` with each output path and contender, or write a failed result if too many were killed.

    `run_key` is any string that is shared by the pods of this pipeline run and by no other run.
    """
    leftover_marker_uris = []
    for output_path, contender in tasks:
        task_hash = hashlib.sha256(f"{run_key} {stage} {contender.name}".encode()).hexdigest()[:16]
        markers_uri = settings.storage.get_uri(f"attempts/{task_hash}")
        leftover_markers = s3.list_objects(markers_uri)
        leftover_marker_uris += [f"{markers_uri}/{marker}" for marker in leftover_markers]
        if len(leftover_markers) < max(1, settings.kubeflow.retries):
            with _hold_marker(f"{markers_uri}/{uuid.uuid4().hex}"):
                run_stage(output_path, contender)
            continue
        message = (
            f"The pod was killed {len(leftover_markers)} times. "
            f"It may need more than kubeflow.memory ({settings.kubeflow.memory})."
        )
        logger.warning(f"Cannot {stage} {contender.name!r}; the other contenders continue. {message}")
        result = TrainingResult(
            name=contender.name, architecture=contender.architecture, status="failed", error=message
        )
        (SearchHistory() if stage == "tune" else result).write(output_path)
    # The counts must outlive a kill during a later contender of the same pod.
    for uri in leftover_marker_uris:
        s3.delete_object(uri)


@contextmanager
def _hold_marker(marker_uri: str) -> Iterator[None]:
    with NamedTemporaryFile() as empty_file:
        s3.upload_path(Path(empty_file.name), marker_uri)
    try:
        yield
    finally:
        s3.delete_object(marker_uri)
