"""The scheduled pipeline under `kfp.local`, with MinIO, MLflow, and fake Mastodon and Kubeflow APIs."""

import base64
import gzip
import json
import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from moodvane.collection.store import lock_collection
from moodvane.inference.bundle import Bundle
from moodvane.kubeflow import remote_data, scheduled_steps
from moodvane.kubeflow.storage_purge import open_cluster_collection
from moodvane.labelling.label_import import import_annotations
from moodvane.posts.annotation.votes import read_imported_annotations
from moodvane.registry.model_registry import Registry
from moodvane.registry.promotion import register_challenger
from moodvane.settings.loading import validate_settings
from moodvane.settings.schema import Settings
from moodvane.tracking.runs import connect_to_mlflow, track_run
from moodvane.utils import s3
from moodvane.utils.atomic_io import list_files
from moodvane.workspace.initialization import initialize_workspace
from pipelines.watch import build_pipeline
from tests.support.bundles import generate_posts
from tests.support.kubeflow import run_pipeline_locally
from tests.support.platforms import TEN_MINUTES, run_platforms

pytestmark = pytest.mark.slow


@pytest.fixture
def platforms():
    with run_platforms() as servers:
        yield servers


@pytest.fixture
def settings(bundle, platforms, minio, mlflow_server, in_tmp, monkeypatch):
    """The settings of a workspace whose data is pushed, and whose champion was trained on it."""
    params = {
        "storage": {"uri": minio.uri},
        "tracking": {"uri": mlflow_server, "experiment": "watched"},
        "register": {"name": "watched"},
        "kubeflow": {"image": "python", "gpu": {"enabled": False}, "retries": 0},
        "collect": platforms.build_params("mastodon"),
    }
    settings = validate_settings(Settings, params)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)  # As in the image.
    generate_posts(1500).write_csv("posts.csv")
    initialize_workspace(Path("workspace"), ["posts.csv"], {})
    monkeypatch.chdir("workspace")
    remote_data.configure_remote(settings.storage)
    remote_data.push_data(settings.storage)
    with track_run(settings.tracking, "first", stage="register", params={}, data_hash=""):
        register_challenger(
            Registry(connect_to_mlflow(settings.tracking), "watched"), Bundle.read(bundle), None
        )
    return settings


def test_drift_exports_batch_then_trains_when_labels_arrive(
    settings, platforms, kubeflow_api, in_tmp, monkeypatch, tmp_path_factory
):
    def run_pipeline():
        directory = run_pipeline_locally(build_pipeline(settings), in_tmp / "runs", data="latest")
        published = s3.download_path(settings.storage.get_uri("indicator/1w.json"), Path("1w.json"))
        out_of_sample_rows = [
            row for row in json.loads(published.read_text())["assets"]["BTC"] if not row["in_sample"]
        ]
        submitted_runs = [request.body for request in kubeflow_api.requests if request.path == "runs"]
        return directory, sum(row["count"] for row in out_of_sample_rows), submitted_runs

    drifted_texts = [f"#btc {text} zorblat quuxify" for text in generate_posts(160, seed=3)["text"]]
    platforms.publish_posts(drifted_texts[:150], ago=TEN_MINUTES)
    directory, post_count, submitted_runs = run_pipeline()
    assert (post_count, submitted_runs) == (150, [])
    assert "Unknown words" in (directory / "monitor/page").read_text()
    payload = re.search(r'"payload": ?"([^"]+)"', (directory / "update-indicator/page").read_text())[1]
    assert b"BTC" in gzip.decompress(base64.b64decode(payload))
    artifacts = [path.read_bytes() for path in list_files(directory)]
    assert not any(b"zorblat" in content or content.startswith(b"PAR1") for content in artifacts)
    (batch,) = s3.download_path(settings.storage.get_uri("to-label"), in_tmp / "batches").iterdir()

    # Label and import the batch, as docs/monitoring.md describes.
    sheet = pl.read_excel(batch, drop_empty_cols=False).filter(pl.col("text").str.contains("zorblat"))
    sheet.with_columns(label=pl.lit("neutral")).write_csv("annotations.csv")
    s3.download_path(settings.storage.get_uri("collected"), Path("data/cluster/collected"))
    assert import_annotations(Path("data"), [Path("annotations.csv")], settings, settings.scrape) > 100
    shutil.rmtree("data/cluster")
    revision = remote_data.push_data(settings.storage)

    platforms.publish_posts(drifted_texts[150:])
    directory, post_count, (training,) = run_pipeline()
    assert post_count == 160
    assert training["display_name"] == "moodvane-training"
    assert training["runtime_config"]["parameters"] == {"data": revision}
    assert s3.list_objects(settings.storage.get_uri("to-label")) == [batch.name]

    assert json.loads((directory / "start-training/executor_output.json").read_text())["parameterValues"] == {
        "Output": "run-1"
    }

    monkeypatch.chdir(tmp_path_factory.mktemp("pod"))
    data_directory = scheduled_steps.fetch_data(revision, settings)
    assert (
        scheduled_steps.check_for_drift(data_directory, Path("page"), settings) == "label"
    )  # The same labels start no second run.
    lenient_monitor = settings.monitor.model_validate(
        {"limits": dict.fromkeys(dict(settings.monitor.limits), 1)}
    )
    assert (
        scheduled_steps.check_for_drift(
            data_directory, Path("page"), settings.model_copy(update={"monitor": lenient_monitor})
        )
        == "nothing"
    )

    # The next day's run finds that an exported and labelled post was deleted.
    deleted_post = next(post for post in platforms.posts if post.text == sheet["text"][0])
    deleted_post.deleted_at = datetime.now(UTC)
    monkeypatch.chdir(tmp_path_factory.mktemp("next-pod"))
    with open_cluster_collection(settings.storage) as collection, lock_collection(collection) as state:
        state.check_dates["mastodon"] -= timedelta(days=1)
        state.write(collection)
    scheduled_steps.collect_and_purge(settings)
    assert s3.list_objects(settings.storage.get_uri("to-label")) == []
    data_directory = scheduled_steps.fetch_data(revision, settings)
    assert read_imported_annotations(data_directory)["text"].count() == sheet.height - 1
    scheduled_steps.update_indicator(data_directory, Path("page"), settings, backfill=False)
    bucket_files = list_files(s3.download_path(settings.storage.uri, Path("bucket")))
    tables = [pl.read_parquet(path) for path in bucket_files if path.read_bytes().startswith(b"PAR1")]
    stored_texts = {text for table in tables for text in table.get_column("text", default=[])}
    assert deleted_post.text not in stored_texts
    assert sheet["text"][1] in stored_texts


def test_posts_without_asset_do_not_fail_run(bundle, minio, in_tmp):
    settings = validate_settings(Settings, {"storage": {"uri": minio.uri}})
    with track_run(settings.tracking, "first", stage="register", params={}, data_hash=""):
        register_challenger(
            Registry(connect_to_mlflow(settings.tracking), "sentiment"), Bundle.read(bundle), None
        )
    Path("data").mkdir()
    generate_posts(50).filter(~pl.col("text").str.contains("$", literal=True)).write_csv("data/posts.csv")
    scheduled_steps.update_indicator(Path("data"), Path("page"), settings, backfill=False)
    assert "about no asset" in Path("page").read_text()
