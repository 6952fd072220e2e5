"""The steps of the scheduled pipeline. Each reads its posts from `storage.uri`, so no artifact has any."""

import html
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import polars as pl

from moodvane.collection.collect import collect_posts
from moodvane.collection.purge import purge_posts
from moodvane.collection.store import CollectionState
from moodvane.indicator.builder import NoEligiblePostsError
from moodvane.indicator.reconciliation import InputScope
from moodvane.indicator.report import write_page
from moodvane.indicator.runner import update_index
from moodvane.inference.model import Model
from moodvane.kubeflow.remote_data import pull_data
from moodvane.kubeflow.storage_purge import (
    BATCHES_PREFIX,
    drop_deleted_posts,
    open_cluster_collection,
    purge_pod_outputs,
    upload_batch,
)
from moodvane.labelling.label_export import export_batch
from moodvane.monitoring.drift_check import check_drift, drop_biased_labels, select_new_posts
from moodvane.monitoring.report import render_report
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.posts.duplicates import compute_duplicate_keys
from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY
from moodvane.posts.splits import DUPLICATE_GROUP, EXAMPLE_KEY, compute_hash_split
from moodvane.registry.model_registry import fetch_bundle
from moodvane.settings.schema import Settings
from moodvane.tracking.drift_results import log_drift
from moodvane.utils import s3

logger = logging.getLogger(__name__)

Action = Literal["nothing", "train", "label"]

_DEFAULT_WINDOW_DAYS = 7
_TRIED_LABELS_KEY = "watch/labels-tried.parquet"


def collect_and_purge(settings: Settings) -> None:
    """Add new posts to the cluster's collection, and remove deleted ones even if a source fails."""
    with open_cluster_collection(settings.storage) as directory:
        try:
            collect_posts(directory, settings.collect)
        finally:
            if any(directory.glob("*.parquet")):
                purge_posts(
                    directory,
                    settings.collect,
                    check_platforms=settings.collect.daily_check,
                    skip_checked_today=True,
                    purge_storage=partial(purge_pod_outputs, storage=settings.storage),
                )


def fetch_data(revision: str, settings: Settings) -> Path:
    """Pull `revision` and the cluster's collection into the working directory, and return the data's path."""
    data_directory = pull_data(revision, settings.storage)
    collection_uri = settings.storage.get_uri(COLLECTED_SUBDIRECTORY)
    s3.download_path(collection_uri, data_directory / COLLECTED_SUBDIRECTORY, missing_ok=True)
    drop_deleted_posts(data_directory)
    return data_directory


def update_indicator(data_directory: Path, output_path: Path, settings: Settings, backfill: bool) -> None:
    """Add the posts to the index history in S3, publish the index, and write a report that quotes no post."""
    deleted_ids = CollectionState.read(data_directory / COLLECTED_SUBDIRECTORY).deleted_ids
    try:
        indicator = update_index(
            read_data(data_directory, settings.scrape).posts.iter_slices(20_000),
            _load_champion(settings),
            settings.indicator,
            InputScope(input_hash="scrape", deleted_ids=deleted_ids),
            history_location=settings.storage.get_uri("watch/history"),
            target=settings.indicator.publish or settings.storage.get_uri("indicator"),
            backfill=backfill,
            monitor_settings=settings.monitor,
        )
    except NoEligiblePostsError as error:  # Posts that mention no asset must still be monitored.
        logger.warning(str(error))
        output_path.write_text(f"<pre>{html.escape(str(error))}</pre>", encoding="utf-8")
        return
    indicator = replace(indicator, posts=indicator.posts.with_columns(text=pl.lit(None, pl.String)))
    write_page(output_path, indicator, indicator.resolve_interval(), "the collected posts")


def check_for_drift(data_directory: Path, output_path: Path, settings: Settings) -> Action:
    """Check the newest posts for drift, and return the action to take."""
    model, data = _load_champion(settings), read_data(data_directory, settings.scrape)
    posts, days = drop_biased_labels(data, settings), settings.monitor.days or _DEFAULT_WINDOW_DAYS
    drift = check_drift(select_new_posts(posts, model, days), model, settings.monitor)
    log_drift(drift, model, settings)
    output_path.write_text(render_report(drift, model), encoding="utf-8")
    logger.info("\n  ".join([drift.verdict.capitalize(), *drift.reasons]))
    if drift.verdict != "drift":
        # Other inconclusive signals need more posts, which collection brings. This one needs more labels.
        needs_labels = any(
            signal.name == "quality" and signal.shift > signal.limit for signal in drift.signals
        )
        return "label" if needs_labels else "nothing"
    return "label" if _select_new_labels(data_directory, model, settings).is_empty() else "train"


def mark_labels_tried(data_directory: Path, settings: Settings) -> None:
    """Record the labels that started a training run, so that they start no other if the gate rejects it."""
    labels = _read_labels(data_directory, settings)
    labels.drop("target").write_parquet(path := Path("labels.parquet"))
    s3.upload_path(path, settings.storage.get_uri(_TRIED_LABELS_KEY))


def export_for_labelling(revision: str, settings: Settings) -> str:
    """Export a labelling batch, at most once per champion and data revision, and return its URI."""
    model, batches_uri = _load_champion(settings), settings.storage.get_uri(BATCHES_PREFIX)
    file_name = f"batch-{model.version}-{revision[:8]}.xlsx"
    if file_name not in s3.list_objects(batches_uri):
        data_directory = fetch_data(revision, settings)
        export_batch(data_directory, Path(file_name), settings, model=model)
        upload_batch(Path(file_name), data_directory / COLLECTED_SUBDIRECTORY, settings.storage)
    return f"{batches_uri}/{file_name}"


def _load_champion(settings: Settings) -> Model:
    return Model(fetch_bundle(f"models:/{settings.register_.name}@champion", settings.tracking))


def _read_labels(data_directory: Path, settings: Settings) -> pl.DataFrame:
    data = read_data(data_directory, settings.scrape, exclude_x=not settings.scrape.train_on_x)
    labelled = resolve_labels(data, settings.annotate).drop_nulls("label")
    return labelled.select("label", "split", "target").with_columns(
        copy_key=compute_duplicate_keys(labelled["text"])
    )


def _select_new_labels(data_directory: Path, model: Model, settings: Settings) -> pl.DataFrame:
    """Select the trainable labels that neither the champion nor an earlier training run has used."""
    labels = _read_labels(data_directory, settings).filter(pl.col("label").n_unique().over(EXAMPLE_KEY) == 1)
    splits = labels["split"].fill_null(compute_hash_split(labels["copy_key"], settings.preprocess.split))
    trainable_labels = labels.with_columns(split=splits).filter(
        (pl.col("split") != "test").all().over(DUPLICATE_GROUP),
        (pl.col("label") != "neutral") | (not settings.annotate.drop_neutral),
    )
    new_labels = trainable_labels.join(
        pl.DataFrame({"copy_key": model.bundle.fitted_keys}), on=DUPLICATE_GROUP, how="anti"
    )
    tried_path = s3.download_path(
        settings.storage.get_uri(_TRIED_LABELS_KEY), Path("tried.parquet"), missing_ok=True
    )
    return (
        new_labels.join(pl.read_parquet(tried_path), on=["copy_key", "label"], how="anti")
        if tried_path.exists()
        else new_labels
    )
