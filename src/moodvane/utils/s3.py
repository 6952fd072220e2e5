"""S3 access through boto3. Credentials and the endpoint come from the standard `AWS_*` variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from moodvane.errors import InfrastructureError, MoodvaneError, SettingsError
from moodvane.utils.atomic_io import list_files, write_file_atomically

_CLIENT_CONFIG = Config(connect_timeout=5, retries={"mode": "standard", "total_max_attempts": 3})


def split_uri(uri: str) -> tuple[str, str]:
    """Split `s3://bucket/key` into the bucket and the key."""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    if not uri.startswith("s3://") or not bucket:
        raise SettingsError(f"{uri!r} is not an S3 URI. Write it as s3://bucket/path.")
    return bucket, key.strip("/")


@contextmanager
def open_client(uri: str, region: str | None = None) -> Iterator[Any]:
    """Yield a client, and convert its errors to an `InfrastructureError` that names `uri`."""
    try:
        yield boto3.Session().client("s3", region, config=_CLIENT_CONFIG)
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise InfrastructureError(
            f"{uri} cannot be used: {error}. Check the URI, the AWS credentials, "
            "and AWS_ENDPOINT_URL if the server is not Amazon's."
        ) from error


def list_objects(uri: str) -> list[str]:
    """Return the keys below the prefix `uri`, relative to it."""
    bucket, key = split_uri(uri)
    prefix = f"{key}/" if key else ""
    with open_client(uri) as s3:
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
    return [key.removeprefix(prefix) for key in keys if not key.endswith("/")]


def object_exists(uri: str) -> bool:
    """Return whether the object exists. Unlike HEAD, a listing distinguishes absence from denied access."""
    bucket, key = split_uri(uri)
    with open_client(uri) as s3:
        listing = s3.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1).get("Contents", [])
    return any(entry["Key"] == key for entry in listing)


def download_path(uri: str, target: Path, *, missing_ok: bool = False) -> Path:
    """Download the prefix or object `uri` to the directory or file `target`, and return `target`."""
    bucket, key = split_uri(uri)
    files = {_join_key(key, name): target / name for name in list_objects(uri)}
    if not files and object_exists(uri):
        files = {key: target}
    if not files and not missing_ok:
        raise MoodvaneError(f"There is nothing at {uri}.")
    with open_client(uri) as s3:
        for source, path in files.items():
            if not path.resolve().is_relative_to(target.resolve()):
                raise MoodvaneError(
                    f"{uri} holds the key {source!r}, which points outside the target directory."
                )
            with write_file_atomically(path) as temporary_path:
                s3.download_file(bucket, source, str(temporary_path))
    return target


def upload_path(source: Path, uri: str, *, content_type: str | None = None) -> None:
    """Upload a file to the object `uri`, or a directory to the prefix `uri`. No object is deleted."""
    bucket, key = split_uri(uri)
    files = {key: source}
    if source.is_dir():
        paths = list_files(source)
        files = {_join_key(key, path.relative_to(source).as_posix()): path for path in paths}
    extra_arguments = {"ContentType": content_type} if content_type else None
    with open_client(uri) as s3:
        for target, path in files.items():
            s3.upload_file(str(path), bucket, target, ExtraArgs=extra_arguments)


def delete_object(uri: str) -> None:
    """Delete one object. A missing object is not an error."""
    bucket, key = split_uri(uri)
    with open_client(uri) as s3:
        s3.delete_object(Bucket=bucket, Key=key)


def _join_key(prefix: str, name: str) -> str:
    return f"{prefix}/{name}" if prefix else name
