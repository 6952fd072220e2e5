"""A registered model's versions, its `challenger` and `champion` aliases, and the champion's local copy."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import mlflow
import regex
from mlflow import MlflowClient, MlflowException
from sqlalchemy import make_url

from moodvane.errors import BundleError, MoodvaneError, SettingsError
from moodvane.inference.bundle import Bundle
from moodvane.registry.card_store import read_local_card, update_card
from moodvane.registry.lock import LockedClient, lock_registry
from moodvane.registry.model_card import CARD_FILE, append_decision
from moodvane.registry.model_logging import download_bundle, log_bundle
from moodvane.settings.tracking import TrackingSettings
from moodvane.tracking.runs import call_if_exists, connect_to_mlflow, get_tracking_uri

CHAMPION, CHALLENGER = "champion", "challenger"
PromotionMethod = Literal["gate", "manual", "rollback"]


@dataclass(frozen=True)
class ModelVersion:
    """One version of the registered model."""

    number: int
    contender: str
    bundle_hash: str
    previous_champion: int | None
    """The number of the champion that this version last replaced."""
    rolled_back: bool

    def __str__(self) -> str:
        return f"version {self.number} ({self.contender})"


@dataclass(frozen=True)
class Registry:
    """A client for one registered model.

    Every write holds the lock, because MLflow fails one of two concurrent writes of a new alias or tag.
    """

    client: MlflowClient
    name: str
    local_directory: Path | None = None
    """The directory of the champion's local copy, or None outside a workspace."""

    def list_versions(self) -> list[ModelVersion]:
        """Return all versions, oldest first."""
        records = self.client.search_model_versions(f"name = '{self.name}'")
        versions = [
            ModelVersion(
                int(record.version),
                record.tags.get("contender", "unknown"),
                record.tags.get("bundle_hash", ""),
                int(record.tags["replaced"]) if "replaced" in record.tags else None,
                record.tags.get("rolled_back") == "true",
            )
            for record in records
        ]
        return sorted(versions, key=lambda version: version.number)

    def find_version(self, reference: str | int) -> ModelVersion | None:
        """Return the version whose number, alias or bundle hash is `reference`, or None."""
        # Version search results may omit aliases.
        model = call_if_exists(self.client.get_registered_model, self.name)
        key = str(model.aliases.get(reference, reference) if model else reference)
        return next(
            (
                version
                for version in self.list_versions()
                if key in (str(version.number), version.bundle_hash)
            ),
            None,
        )

    def get_version(self, reference: str | int) -> ModelVersion:
        """Return the version that `reference` names, or raise `SettingsError`."""
        if version := self.find_version(reference):
            return version
        available = (
            ", ".join(map(str, self.list_versions()[-10:])) or "none; `moodvane run` registers the first"
        )
        raise SettingsError(
            f"The model {self.name} has no version or alias {reference}. Versions: {available}."
        )

    def load_bundle(self, version: ModelVersion) -> Bundle:
        """Load the bundle of `version` from the local copy if its hash matches, or else from MLflow."""
        if local_bundle := self._read_matching_local_copy(version):
            return local_bundle
        try:
            return download_bundle(self.client.get_model_version_download_uri(self.name, version.number))
        except (MlflowException, OSError) as error:
            raise BundleError(f"The files of {version} cannot be read from MLflow: {error}") from error

    def register_bundle(self, bundle: Bundle) -> ModelVersion:
        """Return the version that contains `bundle`, logging it to the active run if there is none."""
        if existing_version := self.find_version(bundle.hash):
            return existing_version
        model_uri = log_bundle(bundle, self.name)
        tags = {"bundle_hash": bundle.hash, "contender": bundle.manifest.name}
        with lock_registry(self.client, self.name) as client:
            if not call_if_exists(self.client.get_registered_model, self.name):
                client.create_registered_model(self.name)
            if not self.find_version(bundle.hash):
                run_id, model_id = mlflow.active_run().info.run_id, model_uri.removeprefix("models:/")
                client.create_model_version(self.name, model_uri, run_id, tags, model_id=model_id)
        return self.get_version(bundle.hash)

    def edit_card(self, version: ModelVersion, edit: Callable[[str], str]) -> None:
        """Replace the model card of `version` in MLflow with the result of `edit` on it."""
        with lock_registry(self.client, self.name) as client:
            update_card(client, self.name, version.number, edit)

    def set_challenger(self, version: ModelVersion) -> None:
        """Point the `challenger` alias at `version`."""
        with lock_registry(self.client, self.name) as client:
            client.set_registered_model_alias(self.name, CHALLENGER, version.number)

    def reject_version(
        self, version: ModelVersion, expected_champion: ModelVersion | None, reason: str
    ) -> bool:
        """Record why `version` was not promoted. Return False if the champion is not `expected_champion`."""
        with lock_registry(self.client, self.name) as client:
            if self.find_version(CHAMPION) != expected_champion:
                return False
            self._record_reason(client, version, reason)
        return True

    def promote_version(
        self,
        version: ModelVersion,
        expected_champion: ModelVersion | None,
        reason: str,
        method: PromotionMethod,
    ) -> bool:
        """Promote `version`. Return False without changes if the champion is not `expected_champion`.

        Manually promoting an older version also marks the champion as rolled back; otherwise the next run
        would promote it again.
        """
        bundle = self.load_bundle(version)
        with lock_registry(self.client, self.name) as client:
            if self.find_version(CHAMPION) != expected_champion:
                return False
            if expected_champion and method != "rollback":
                self._set_version_tag(client, version, "replaced", str(expected_champion.number))
            if expected_champion and (
                method == "rollback" or (method == "manual" and version.number < expected_champion.number)
            ):
                self._set_version_tag(client, expected_champion, "rolled_back", "true")
                self._record_reason(client, expected_champion, f"Rolled back manually to {version}.")
            elif expected_champion:
                self._append_to_card(client, expected_champion, f"Replaced as champion by {version}.")
            self._set_version_tag(client, version, "rolled_back", "false")
            card = self._record_reason(client, version, reason)
            client.set_registered_model_alias(self.name, CHAMPION, version.number)
            self._write_local_copy(client, bundle, card)
        return True

    def read_local_copy(self) -> Bundle | None:
        """Read the champion's local copy, or return None if it is missing or corrupt."""
        with suppress(MoodvaneError):
            return Bundle.read(self.local_directory) if self.local_directory else None
        return None

    def refresh_local_copy(self) -> None:
        """Rewrite the local copy if its bundle or its model card is not that of the `champion` alias."""
        while self.local_directory and (champion := self.find_version(CHAMPION)):
            bundle = self.load_bundle(champion)
            with lock_registry(self.client, self.name) as client:
                if self.find_version(CHAMPION) == champion:
                    card = update_card(client, self.name, champion.number, lambda card: card)
                    self._write_local_copy(client, bundle, card)
                    return

    def _write_local_copy(self, client: LockedClient, bundle: Bundle, card: str | None) -> None:
        """Replace the bundle and its card atomically. If `card` is None, a matching copy keeps its own."""
        local_bundle = self.read_local_copy()
        is_current = local_bundle == bundle and card in (None, read_local_card(self.local_directory))
        if self.local_directory and not is_current:
            client.verify_lock()
            card_files = {CARD_FILE: card.encode()} if card else {}
            Bundle({**bundle.files, **card_files}).write(self.local_directory)

    def _read_matching_local_copy(self, version: ModelVersion) -> Bundle | None:
        local_bundle = self.read_local_copy()
        return local_bundle if local_bundle and local_bundle.hash == version.bundle_hash else None

    def _record_reason(self, client: LockedClient, version: ModelVersion, reason: str) -> str | None:
        """Record `reason` in the tag, description and model card of `version`, and return the card."""
        card = self._append_to_card(client, version, reason)
        self._set_version_tag(client, version, "reason", reason)
        client.update_model_version(self.name, version.number, description=reason)
        return card

    def _append_to_card(self, client: LockedClient, version: ModelVersion, reason: str) -> str | None:
        return update_card(client, self.name, version.number, lambda card: append_decision(card, reason))

    def _set_version_tag(self, client: LockedClient, version: ModelVersion, key: str, value: str) -> None:
        client.set_model_version_tag(self.name, version.number, key, value)


def connect_to_existing_store(tracking: TrackingSettings) -> MlflowClient:
    """Connect to MLflow without creating an empty database outside a workspace."""
    uri = get_tracking_uri(tracking)
    if uri.startswith("sqlite:///") and not Path(make_url(uri).database or "").is_file():
        raise MoodvaneError(
            f"There is no MLflow store at {uri}. Change to a workspace, or create one with `moodvane run`."
        )
    return connect_to_mlflow(tracking)


def fetch_bundle(reference: str, tracking: TrackingSettings) -> Bundle:
    """Load the bundle that the `models:/` URI `reference` names."""
    match = regex.fullmatch(r"models:/([\w-]+)[@/]([\w-]+)", reference)
    if not match:
        raise SettingsError(
            f"A model URI must be models:/NAME@ALIAS or models:/NAME/VERSION, got {reference!r}."
        )
    registry = Registry(connect_to_existing_store(tracking), match[1])
    return registry.load_bundle(registry.get_version(match[2]))
