"""Storage of model cards: among the artifacts of a version's logged model, and beside a local bundle."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from moodvane.inference.bundle import MANIFEST_FILE, Manifest
from moodvane.registry.lock import LockedClient
from moodvane.registry.model_card import CARD_FILE, append_decision, render_description

logger = logging.getLogger(__name__)


def update_card(client: LockedClient, name: str, number: int, edit: Callable[[str], str]) -> str | None:
    """Apply `edit` to the card of version `number` of the model `name`, store the result and return it.

    A version without a card gets one from its manifest. If the artifact store fails, this logs a warning and
    returns None, so that a card never blocks a rollback.
    """
    record = client.get_model_version(name, number)
    try:
        model_uri = client.get_model_version_download_uri(name, number)
        if CARD_FILE in {Path(file.path).name for file in mlflow.artifacts.list_artifacts(model_uri)}:
            card = stored_card = mlflow.artifacts.load_text(f"{model_uri}/{CARD_FILE}")
        else:
            manifest_json = mlflow.artifacts.load_text(f"{model_uri}/artifacts/bundle/{MANIFEST_FILE}")
            description = render_description(
                Manifest.model_validate_json(manifest_json), record.tags.get("bundle_hash", "")
            )
            card, stored_card = append_decision(description, record.tags.get("reason", "")), None
        if (card := edit(card)) != stored_card:
            with TemporaryDirectory() as directory:
                Path(directory, CARD_FILE).write_text(card, encoding="utf-8")
                client.verify_lock()
                # `log_model_artifact` caches the location, which is stale after a workspace was moved.
                get_artifact_repository(model_uri).log_artifact(f"{directory}/{CARD_FILE}")
    except (MlflowException, OSError) as error:
        logger.warning(f"The model card of version {number} was not updated: {error}")
        return None
    return card


def read_local_card(directory: Path | None) -> str | None:
    """Return the card beside the bundle in `directory`, or None if there is none."""
    path = directory and directory / CARD_FILE
    return path.read_text(encoding="utf-8") if path and path.is_file() else None
