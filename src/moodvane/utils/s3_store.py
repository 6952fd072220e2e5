"""An S3 prefix that is locked by a lease, which conditional writes acquire and renew."""

import mimetypes
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from posixpath import join
from threading import Event, Lock, Thread
from time import monotonic, sleep
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from moodvane.errors import InfrastructureError
from moodvane.utils import s3
from moodvane.utils.logging import log_progress

_LEASE_SECONDS = 60.0
_POLL_SECONDS = 0.5
_CONFLICT_CODES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Store:
    """The objects under the prefix `location`. A write fails if another run has taken over the lease."""

    def __init__(self, client: Any, location: str, lock_name: str) -> None:
        self.location = location
        self._client, self._lock_name = client, lock_name
        self._bucket, self._prefix = s3.split_uri(location)
        self._lease_etag: str | None = None
        self._renewal_lock = Lock()

    def read_file(self, name: str) -> bytes | None:
        """Return the content of the object `name`, or None if it does not exist."""
        response = self._get_object(name)
        return response["Body"].read() if response else None

    def write_file(self, name: str, content: bytes) -> None:
        """Replace the object `name`."""
        self._require_lease()
        content_type = mimetypes.guess_file_type(name)[0] or "application/octet-stream"
        self._client.put_object(**self._locate_object(name), Body=content, ContentType=content_type)

    def delete_file(self, name: str) -> None:
        """Delete the object `name`."""
        self._require_lease()
        self._client.delete_object(**self._locate_object(name))

    def acquire_lease(self) -> None:
        """Wait until the lease is released, or expires. Expiry is timed locally, so clocks may differ."""
        first_seen: dict[str, float] = {}
        while not self._write_lease(IfNoneMatch="*"):
            if lease := self._get_object(self._lock_name):
                lease["Body"].close()
                age_seconds = monotonic() - first_seen.setdefault(lease["ETag"], monotonic())
                if age_seconds > _LEASE_SECONDS and self._write_lease(IfMatch=lease["ETag"]):
                    return
            log_progress(f"waiting for another run to finish changing {self.location}")
            sleep(_POLL_SECONDS)

    def renew_lease(self) -> bool:
        """Restart the lease's timeout, and return whether this run still holds it."""
        with self._renewal_lock:
            return self._write_lease(IfMatch=self._lease_etag)

    def release_lease(self) -> None:
        """Delete the lease, unless another run has taken it over."""
        if self.renew_lease():
            self._client.delete_object(**self._locate_object(self._lock_name))

    def _require_lease(self) -> None:
        if not self.renew_lease():
            raise InfrastructureError(
                f"Another run took over the lock of {self.location}, because this run did not renew it for "
                f"{_LEASE_SECONDS:.0f} seconds. Run the command again."
            )

    def _write_lease(self, **condition: str | None) -> bool:
        try:
            self._lease_etag = self._client.put_object(
                **self._locate_object(self._lock_name), Body=uuid.uuid4().bytes, **condition
            )["ETag"]
        except ClientError as error:
            if error.response["Error"]["Code"] not in _CONFLICT_CODES:
                raise
            return False
        return True

    def _get_object(self, name: str) -> dict[str, Any] | None:
        try:
            return self._client.get_object(**self._locate_object(name))
        except self._client.exceptions.NoSuchKey:
            return None

    def _locate_object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": join(self._prefix, name)}


@contextmanager
def lock_s3_store(uri: str, lock_name: str) -> Iterator[S3Store]:
    """Acquire the lease `lock_name` under `uri`, and renew it in a thread until the block exits."""
    with s3.open_client(uri) as client:
        store, is_finished = S3Store(client, uri, lock_name), Event()

        def renew_periodically() -> None:
            while not is_finished.wait(_LEASE_SECONDS / 6):
                with suppress(BotoCoreError, ClientError):  # The next write reports a lasting failure.
                    store.renew_lease()

        store.acquire_lease()
        (thread := Thread(target=renew_periodically, daemon=True)).start()
        try:
            yield store
        finally:
            is_finished.set()
            thread.join()
            store.release_lease()
