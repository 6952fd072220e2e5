"""Exclusive access to the files of a history or a published index, in a directory or under an S3 prefix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from moodvane.utils.atomic_io import write_file_atomically


class Store(Protocol):
    """The files at a locked location."""

    @property
    def location(self) -> str | Path:
        """The directory or S3 URI."""

    def read_file(self, name: str) -> bytes | None:
        """Return the content of the file `name`, or None if it does not exist."""

    def write_file(self, name: str, content: bytes) -> None:
        """Replace the file `name` atomically."""


@dataclass(frozen=True)
class _DirectoryStore:
    location: Path

    def read_file(self, name: str) -> bytes | None:
        path = self.location / name
        return path.read_bytes() if path.exists() else None

    def write_file(self, name: str, content: bytes) -> None:
        with write_file_atomically(self.location / name) as temporary_path:
            temporary_path.write_bytes(content)


@contextmanager
def lock_store(location: str | Path | None, lock_name: str) -> Iterator[Store | None]:
    """Wait for the lock `lock_name` at `location`, and yield its files. Yield None without a `location`."""
    if not location:
        yield None
    elif is_uri(location):
        from moodvane.utils.s3_store import lock_s3_store

        with lock_s3_store(str(location), lock_name) as store:
            yield store
    else:
        with FileLock(Path(location, lock_name)):
            yield _DirectoryStore(Path(location))


def is_uri(location: str | Path) -> bool:
    """Check whether `location` is a URI and not a directory."""
    return "://" in str(location)
