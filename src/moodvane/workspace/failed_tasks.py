"""Invalidation of cached failures whose cause may no longer apply."""

from collections.abc import Iterable
from pathlib import Path

from moodvane import paths
from moodvane.evaluation.training_result import RESULT_FILE, TrainingResult
from moodvane.settings.training import Contender
from moodvane.utils.environment import hash_installed_versions
from moodvane.workspace.task_cache import invalidate_task

_VERSIONS_FILE = paths.TRAIN_DIRECTORY / ".installed-versions"


def record_installed_versions() -> None:
    """Record the installed versions under which the train stage finished."""
    _VERSIONS_FILE.write_text(hash_installed_versions())


def list_retryable_contenders(contenders: Iterable[Contender]) -> list[str]:
    """Return the names of the contenders that failed transiently, or under other installed versions."""
    versions_changed = not _VERSIONS_FILE.is_file() or _VERSIONS_FILE.read_text() != hash_installed_versions()
    directories = (paths.TRAIN_DIRECTORY / contender.name for contender in contenders)
    results = {path.name: TrainingResult.read(path) for path in directories if (path / RESULT_FILE).is_file()}
    return [
        name
        for name, result in results.items()
        if result.status == "failed" and (result.retry or versions_changed)
    ]


def invalidate_failed_tasks(contenders: Iterable[Contender], *stage_directories: Path) -> None:
    """Invalidate the tasks of the retryable `contenders`.

    DVC then detects a changed output in `stage_directories`, and reruns those stages.
    """
    for name in list_retryable_contenders(contenders):
        for stage_directory in stage_directories:
            invalidate_task(stage_directory / name)
