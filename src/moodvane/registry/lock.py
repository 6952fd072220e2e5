"""A distributed lock, stored in the MLflow registry so that it works across machines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from mlflow import MlflowClient, MlflowException

from moodvane.errors import InfrastructureError
from moodvane.tracking.runs import call_if_exists
from moodvane.utils.logging import log_progress

_STALE_LOCK_SECONDS = 60


@dataclass(frozen=True)
class LockedClient:
    """A proxy of `MlflowClient` that verifies before each call that the lock is still held."""

    client: MlflowClient
    lock_name: str
    token: str
    """The lock's description, which is unique to its holder."""

    def is_lock_held(self) -> bool:
        """Return whether the lock exists and has this holder's token."""
        return _read_token(self.client, self.lock_name) == self.token

    def verify_lock(self) -> None:
        """Raise `InfrastructureError` if another run broke the lock."""
        if not self.is_lock_held():
            raise InfrastructureError(
                f"This run held the registry lock {self.lock_name} for over {_STALE_LOCK_SECONDS} seconds, "
                "so another run broke it. Run the command again."
            )

    def __getattr__(self, name: str) -> Any:
        self.verify_lock()
        return getattr(self.client, name)


@contextmanager
def lock_registry(client: MlflowClient, name: str) -> Iterator[LockedClient]:
    """Hold the lock of the model `name`, and yield the client to write with. A stale lock is broken.

    MLflow has no compare-and-set for aliases, but it enforces unique names, so the lock is a registered
    model.
    """
    lock_name, token = f"{name}.lock", f"Held by moodvane while it changes the model ({uuid4().hex})."
    first_seen: dict[str, float] = {}
    while not _try_acquire_lock(client, lock_name, token):
        log_progress(f"waiting for another run to finish changing {name}")
        if (holder_token := _read_token(client, lock_name)) is not None:
            held_seconds = monotonic() - first_seen.setdefault(holder_token, monotonic())
            if held_seconds > _STALE_LOCK_SECONDS:
                call_if_exists(client.delete_registered_model, lock_name)
        sleep(0.1)
    locked_client = LockedClient(client, lock_name, token)
    try:
        yield locked_client
    finally:
        if locked_client.is_lock_held():
            call_if_exists(client.delete_registered_model, lock_name)


def _read_token(client: MlflowClient, lock_name: str) -> str | None:
    lock = call_if_exists(client.get_registered_model, lock_name)
    return (lock.description or "") if lock else None


def _try_acquire_lock(client: MlflowClient, lock_name: str, token: str) -> bool:
    try:
        client.create_registered_model(lock_name, description=token)
    except MlflowException as error:
        # On a conflict MLflow reads the existing model, which is missing if the lock was just released.
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"):
            raise
        return False
    return True
