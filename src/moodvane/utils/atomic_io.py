"""Atomic writes of files and directories, JSON I/O and content hashing."""

import ctypes
import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

_JSON_OPTIONS = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


@contextmanager
def write_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds."""
    temporary_path = _create_temporary_path(path)
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty temporary directory that atomically replaces `path` if the block succeeds."""
    temporary_path = _create_temporary_path(path)
    temporary_path.mkdir()
    try:
        yield temporary_path
        if path.exists():
            _swap_directories(temporary_path, path)
        else:
            temporary_path.rename(path)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    return orjson.loads(path.read_bytes())


def write_json(path: Path, value: object) -> None:
    """Atomically write `value` as indented JSON."""
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(orjson.dumps(value, option=_JSON_OPTIONS))


def list_files(path: Path) -> list[Path]:
    """Return the sorted files at or below `path`, or an empty list if it does not exist."""
    return sorted(file for file in (path, *path.rglob("*")) if file.is_file())


def hash_files(*paths: Path) -> str:
    """Return one SHA-256 of the content of these files and directories, independent of their location."""
    digest = hashlib.sha256()
    for path in paths:
        for file in list_files(path):
            if "__pycache__" not in file.parts:
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _create_temporary_path(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")


def _swap_directories(temporary_path: Path, path: Path) -> None:
    """Swap two directories. Python has no such call, and `rename` rejects a non-empty target."""
    libc = ctypes.CDLL(None)
    at_fdcwd, exchange_flag = -100, 2
    if sys.platform == "darwin":
        failed = libc.renamex_np(os.fsencode(temporary_path), os.fsencode(path), exchange_flag)
    else:
        failed = libc.renameat2(
            at_fdcwd, os.fsencode(temporary_path), at_fdcwd, os.fsencode(path), exchange_flag
        )
    if failed:  # NFS and FUSE mounts cannot swap, so the directory is briefly absent there.
        backup_path = path.rename(_create_temporary_path(path))
        temporary_path.rename(path)
        backup_path.rename(temporary_path)
