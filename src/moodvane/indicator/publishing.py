"""Publication of the index as JSON files in a directory or S3. The files contain no posts."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from moodvane import paths
from moodvane.errors import DataFormatError, SettingsError
from moodvane.indicator.aggregation import INTERVAL_DURATIONS
from moodvane.indicator.history import History, read_revisions, record_revision
from moodvane.indicator.input_drift import InputDrift
from moodvane.indicator.storage import Store, is_uri
from moodvane.posts.schema import compute_short_hash
from moodvane.posts.writers import format_timestamps
from moodvane.settings.choices import Interval

_MANIFEST_FILE = "indicator.json"


def get_history_directory(target: str) -> Path:
    """Return the default history directory of an index that is published to `target`."""
    normalized_target = target.rstrip("/") if is_uri(target) else os.path.relpath(target)
    return paths.STATE_DIRECTORY / "indicator" / compute_short_hash(normalized_target)


def check_target(target: Store, history_store: Store, history: History) -> None:
    """Raise `SettingsError` if `target` has an index that was not published from `history`."""
    if not (manifest := _read_manifest(target)):
        return
    if "revision" in manifest:
        is_own_index = manifest["revision"] in read_revisions(history_store)
    else:
        is_own_index = not history.entries.is_empty()
    if not is_own_index:
        raise SettingsError(
            f"{target.location} contains a published index, but {history_store.location} does not contain "
            "its history. Pass that history with --history (an s3:// URI if several machines publish), "
            "or replace the index with --backfill."
        )


def publish_index(
    indices: dict[Interval, pl.DataFrame],
    drift: InputDrift,
    target: Store,
    history_store: Store,
    assets: Collection[str] = (),
) -> None:
    """Write one file per interval, and the manifest last so that it never references a missing file.

    If `assets` is not empty, only those and the assets that `target` already has are published.
    """
    previous_manifest = _read_manifest(target)
    if assets:
        is_selected = pl.col("asset").is_in([*assets, *previous_manifest.get("assets", [])])
        indices = {interval: index.filter(is_selected) for interval, index in indices.items()}
    files = {f"{interval}.json": _serialize_index(index, interval) for interval, index in indices.items()}
    manifest = {
        "format": 1,
        "assets": pl.concat(indices.values())["asset"].unique().sort().to_list(),
        "frames": dict(zip(indices, files, strict=True)),
        "revision": (revision := hashlib.sha256(b"".join(files.values())).hexdigest()[:16]),
        "drift": drift.to_dict(),
    }
    for interval in previous_manifest.get("frames", {}).keys() & set(INTERVAL_DURATIONS) - set(indices):
        files[f"{interval}.json"] = _serialize_index(indices["1d"].clear(), interval)
    record_revision(history_store, revision)
    for file_name, content in (files | {_MANIFEST_FILE: orjson.dumps(manifest)}).items():
        target.write_file(file_name, content)


def _serialize_index(index: pl.DataFrame, interval: Interval) -> bytes:
    partitions = format_timestamps(index).partition_by("asset", as_dict=True, include_key=False)
    assets = {asset: orjson.Fragment(rows.write_json()) for (asset,), rows in partitions.items()}
    return orjson.dumps({"frame": interval, "assets": assets})


def _read_manifest(target: Store) -> dict[str, Any]:
    try:
        return orjson.loads(target.read_file(_MANIFEST_FILE) or b"{}")
    except orjson.JSONDecodeError as error:
        raise DataFormatError(
            f"{target.location}/{_MANIFEST_FILE} is not valid JSON. Delete it, and publish again."
        ) from error
