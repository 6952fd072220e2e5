"""`table_scoring` for parallel pods, which exchange the batch files through S3.

A shard consists of whole batches, so the model receives the same calls as in `moodvane predict --output`.
"""

import hashlib
import logging
import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from moodvane.api.table_scoring import SplitTable, score_batches, split_table
from moodvane.errors import SettingsError
from moodvane.inference.model import Model
from moodvane.registry.model_uri import load_bundle
from moodvane.settings.schema import Settings
from moodvane.utils import s3
from moodvane.utils.atomic_io import hash_files

logger = logging.getLogger(__name__)

SUCCESS_FILE = "_SUCCESS"
"""The empty marker of a complete table, as Hadoop and Spark write it."""
_MAX_SHARD_ROWS, _MAX_SHARD_COUNT = 1_000_000, 500
_TEMPLATE_FILE, _MODEL_PREFIX = "template.arrow", "model"


def validate_uris(source: str, destination: str) -> None:
    """Raise `SettingsError` unless both are S3 URIs, and `destination` is outside `source`."""
    source_parts, destination_parts = (Path(*s3.split_uri(uri)) for uri in (source, destination))
    if destination_parts.is_relative_to(source_parts):
        raise SettingsError(f"The destination must be outside the source {source}, got {destination}.")


def plan_shards(source: str, destination: str, model_uri: str, settings: Settings) -> list[str]:
    """Copy the model and the shards of `source` to a staging prefix, and return the URI of each shard.

    The prefix is derived from the model, the rows and `destination`, so resubmitting a failed run resumes it.
    """
    validate_uris(source, destination)
    if model_uri.startswith("models:/"):  # `load_bundle` reads `tracking` from params.yaml, which pods lack.
        from moodvane.registry.model_registry import fetch_bundle

        bundle = fetch_bundle(model_uri, settings.tracking)
    else:
        bundle = load_bundle(model_uri)
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        table = split_table([source], settings.scrape, directory)
        shard_count = max(settings.kubeflow.parallelism, math.ceil(table.row_count / _MAX_SHARD_ROWS))
        shard_count = min(shard_count, len(table.batch_paths), _MAX_SHARD_COUNT)
        run_key = f"{bundle.hash} {hash_files(directory)} {shard_count} {s3.split_uri(destination)}"
        staging_uri = settings.storage.get_uri(f"scoring/{hashlib.sha256(run_key.encode()).hexdigest()[:16]}")
        shard_uris = [f"{staging_uri}/{shard_index}" for shard_index in range(shard_count)]
        output_names = {SUCCESS_FILE, *map(_get_part_name, shard_uris)}
        if other_names := set(s3.list_objects(destination)) - output_names:
            raise SettingsError(
                f"The destination must be empty, but {destination} contains {min(other_names)}, "
                "which is not from a run with the same model and rows. Delete it, or choose another prefix."
            )
        bundle.write(directory / _MODEL_PREFIX)
        for shard_index, indices in enumerate(np.array_split(range(len(table.batch_paths)), shard_count)):
            shard_directory = directory / str(shard_index)
            shard_directory.mkdir()
            for batch_index in indices:
                table.batch_paths[batch_index].move_into(shard_directory)
            table.template.write_ipc(shard_directory / _TEMPLATE_FILE)
        s3.upload_path(directory, staging_uri)
    logger.info(f"Split {table.row_count:,} rows into {shard_count} shards for the model {bundle.hash[:12]}.")
    return shard_uris


def score_shard(shard_uri: str, destination: str) -> None:
    """Write one shard's Parquet file to `destination`, unless an earlier attempt did."""
    staging_uri, name = shard_uri.rpartition("/")[0], _get_part_name(shard_uri)
    part_uri = f"{destination.rstrip('/')}/{name}"
    if s3.object_exists(part_uri):
        logger.info(f"{part_uri} is already complete.")
        return
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        model = Model(load_bundle(f"{staging_uri}/{_MODEL_PREFIX}"))
        s3.download_path(shard_uri, directory)
        template = pl.read_ipc((directory / _TEMPLATE_FILE).read_bytes())
        score_batches(model, SplitTable(sorted(directory.glob("batch-*")), template), directory / name)
        s3.upload_path(directory / name, part_uri)


def finish_scoring(shard_uris: list[str], destination: str) -> None:
    """Mark `destination` as complete, and delete the staged posts and model."""
    with TemporaryDirectory() as directory:
        Path(directory, SUCCESS_FILE).touch()
        s3.upload_path(Path(directory), destination)
    staging_uri = shard_uris[0].rpartition("/")[0]
    bucket, prefix = s3.split_uri(staging_uri)
    with s3.open_client(staging_uri) as client:  # Creating a client takes longer than a deletion.
        for name in s3.list_objects(staging_uri):
            client.delete_object(Bucket=bucket, Key=f"{prefix}/{name}")


def _get_part_name(shard_uri: str) -> str:
    *_, run_hash, shard_index = shard_uri.split("/")
    return f"part-{shard_index:0>5}-{run_hash}.parquet"
