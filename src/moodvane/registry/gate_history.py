"""The registry's record of the test posts that each version was registered with and each attempt used.

A record is a tag that points to an MLflow artifact with the posts' duplicate groups, which are hashes.
"""

import hashlib
import logging
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from moodvane.evaluation.bootstrap import get_duplicate_groups
from moodvane.inference.bundle import Bundle
from moodvane.registry.lock import lock_registry
from moodvane.registry.model_registry import Registry
from moodvane.tracking.runs import call_if_exists

logger = logging.getLogger(__name__)

type GroupIds = NDArray[np.uint64]

_ARTIFACT_DIRECTORY = "test_posts"
_VERSION_TAG = "test_posts"
_ATTEMPT_TAG_PREFIX = "gate_attempt."


@dataclass(frozen=True)
class GateHistory:
    """The duplicate groups of earlier test splits."""

    attempts: list[GroupIds] = field(default_factory=list)
    """The test split of each earlier attempt."""
    champion_split: GroupIds | None = None
    """The test split when the champion was registered, or None if there is no record of it."""


class _Record(BaseModel):
    run_id: str
    file_name: str
    """A hash of the content."""
    attempt_index: int | None = None


def record_test_split(registry: Registry, bundle: Bundle, test: pl.DataFrame) -> None:
    """Record `test` as the test split of the version that contains `bundle`, unless it has one."""
    if not _find_version_record(registry, bundle):
        record, version = _log_groups(test), registry.get_version(bundle.hash)
        with lock_registry(registry.client, registry.name) as client:
            client.set_model_version_tag(
                registry.name, version.number, _VERSION_TAG, record.model_dump_json(exclude_none=True)
            )


def record_attempt(
    registry: Registry, challenger: Bundle, champion: Bundle, test: pl.DataFrame
) -> GateHistory:
    """Record that the gate compares the bundles on `test`, and return the history before that attempt.

    A retry, with the same bundles, posts and labels, records nothing and gets the same history.
    """
    labelled_keys = test.select("copy_key", "label", pl.col("^target$")).sort(pl.all()).write_csv()
    tag = _ATTEMPT_TAG_PREFIX + _hash_content(f"{challenger.hash}{champion.hash}{labelled_keys}".encode())
    if tag not in (attempts := _list_attempts(registry)):
        record = _log_groups(test)
        with lock_registry(registry.client, registry.name) as client:
            if tag not in (attempts := _list_attempts(registry)):
                record.attempt_index = len(attempts)
                client.set_registered_model_tag(registry.name, tag, record.model_dump_json())
                attempts[tag] = record
    earlier_attempts = [
        record
        for record in attempts.values()
        if (record.attempt_index or 0) < (attempts[tag].attempt_index or 0)
    ]
    champion_record = _find_version_record(registry, champion)
    current_groups = _get_groups(test)
    groups_by_name = {_get_file_name(current_groups): current_groups}
    for record in filter(None, [*earlier_attempts, champion_record]):
        if (
            record.file_name not in groups_by_name
            and (groups := _download_groups(registry, record)) is not None
        ):
            groups_by_name[record.file_name] = groups
    return GateHistory(
        [
            groups_by_name[record.file_name]
            for record in earlier_attempts
            if record.file_name in groups_by_name
        ],
        groups_by_name.get(champion_record.file_name) if champion_record else None,
    )


def _list_attempts(registry: Registry) -> dict[str, _Record]:
    """Read the attempts by tag. They are tags of the model, so that deleting a version does not erase one."""
    tags = registry.client.get_registered_model(registry.name).tags
    return {
        tag: _Record.model_validate_json(value)
        for tag, value in tags.items()
        if tag.startswith(_ATTEMPT_TAG_PREFIX)
    }


def _find_version_record(registry: Registry, bundle: Bundle) -> _Record | None:
    tags = registry.client.get_model_version(registry.name, registry.get_version(bundle.hash).number).tags
    return _Record.model_validate_json(tags[_VERSION_TAG]) if _VERSION_TAG in tags else None


def _log_groups(test: pl.DataFrame) -> _Record:
    groups = _get_groups(test)
    with TemporaryDirectory() as temporary_directory:
        np.save(path := Path(temporary_directory, _get_file_name(groups)), groups)
        mlflow.log_artifact(str(path), _ARTIFACT_DIRECTORY)
    return _Record(run_id=mlflow.active_run().info.run_id, file_name=path.name)


def _download_groups(registry: Registry, record: _Record) -> GroupIds | None:
    """Return None if the artifact was deleted. Any other error propagates."""
    client, artifact_path = registry.client, f"{_ARTIFACT_DIRECTORY}/{record.file_name}"
    if not call_if_exists(client.get_run, record.run_id) or artifact_path not in (
        artifact.path for artifact in client.list_artifacts(record.run_id, _ARTIFACT_DIRECTORY)
    ):
        logger.warning(
            f"The gate ignores an earlier test split: MLflow run {record.run_id} lost its artifact."
        )
        return None
    with TemporaryDirectory() as temporary_directory:
        return np.load(client.download_artifacts(record.run_id, artifact_path, temporary_directory))


def _get_groups(test: pl.DataFrame) -> GroupIds:
    return np.unique(get_duplicate_groups(test).to_numpy())


def _get_file_name(groups: GroupIds) -> str:
    return f"{_hash_content(groups.tobytes())}.npy"


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
