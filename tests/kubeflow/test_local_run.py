"""The real components under `kfp.local`, with MLflow on PostgreSQL and with MinIO."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from kfp import dsl

from components.data import scrape
from moodvane import paths
from moodvane.inference.bundle import Bundle
from moodvane.kubeflow import remote_data
from moodvane.registry.model_registry import fetch_bundle
from moodvane.settings.loading import STUDIES_DIRECTORY, load_settings, merge_settings, read_yaml
from moodvane.settings.tracking import TrackingSettings
from moodvane.utils import s3
from pipelines import training
from pipelines.tasks import build_pod_params, configure_task
from tests.support.bundles import generate_posts
from tests.support.kubeflow import run_pipeline_locally
from tests.support.platforms import generate_texts, run_platforms
from tests.support.servers import run_cli

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]

BROKEN_NETWORK_SOURCE = '''
from moodvane.architectures import architecture

@architecture("broken")
def build_broken(text):
    """Fail to build."""
    raise ValueError("no such layer")
'''


@pytest.fixture
def make_workspace(minio, in_tmp, monkeypatch):
    """A function that creates and enters a workspace, pushes its data, and returns its settings."""

    def create_workspace(**overrides):
        posts = generate_posts(400)
        # Add label noise, so that equal scores imply equal models.
        noisy = pl.when(pl.int_range(400) % 5 == 0).then(pl.col("label").shift(-1)).otherwise("label")
        posts.with_columns(label=noisy).write_csv("posts.csv")
        run_cli("init", "workspace", "--data", "posts.csv")
        monkeypatch.chdir("workspace")
        cluster = {
            "storage": {"uri": minio.uri},
            "kubeflow": {"image": "python", "gpu": {"enabled": False}, "retries": 0},
        }
        Path("params.yaml").write_text(
            json.dumps(merge_settings(merge_settings(read_yaml(Path("params.yaml")), cluster), overrides))
        )
        run_cli("storage", "--push")
        return load_settings()

    return create_workspace


def read_leaderboard_without_timings(path):
    leaderboard = json.loads(path.read_text())
    return leaderboard | {"contenders": [entry | {"timings": None} for entry in leaderboard["contenders"]]}


def test_pipeline_matches_dvc_and_deploys(make_workspace, mlflow_server, kserve, store, in_tmp, monkeypatch):
    contenders = {
        "cnn": {"options": {"filters": 8}},
        "ensemble": {},
        "broken": {},
    }
    settings = make_workspace(
        study="quick",
        contenders=dict.fromkeys(
            read_yaml(STUDIES_DIRECTORY / "quick.yaml")["contenders"].keys() - {"linear"}, False
        )
        | contenders,
        embed={"dimensions": 16},
        tune={"trials": 2},
        train={"max_epochs": 1},
        kubeflow={"tracking_uri": mlflow_server, "parallelism": 2},  # Two untuned contenders share a pod.
        deploy={"image": "moodvane-serve:1", "visibility": "exposed"},
    )
    Path("networks/broken.py").write_text(BROKEN_NETWORK_SOURCE)
    revision = remote_data.read_revision()

    # Pods have only the `networks/` in their image. Move the workspace, so that no path into it resolves.
    shutil.copytree("networks", in_tmp / "image/networks")
    monkeypatch.chdir(in_tmp / "image")
    local_workspace = (in_tmp / "workspace").rename(in_tmp / "laptop")
    environment = os.environ | {"MLFLOW_TRACKING_URI": ""}
    with subprocess.Popen(
        [sys.executable, "-m", "dvc", "repro"], cwd=local_workspace, env=environment
    ) as dvc:
        run_directory = run_pipeline_locally(
            training.build_pipeline(settings), in_tmp / "runs", data=revision
        )
    assert dvc.returncode == 0
    expected, champion = (
        read_leaderboard_without_timings(local_workspace / paths.LEADERBOARD_FILE),
        Bundle.read(local_workspace / paths.CHAMPION_DIRECTORY),
    )

    assert read_leaderboard_without_timings(run_directory / "evaluate/reports/leaderboard.json") == expected
    statuses = {entry["name"]: entry["status"] for entry in expected["contenders"]}
    assert statuses == dict.fromkeys([*contenders, "linear", "majority"], "ok") | {"broken": "failed"}
    assert read_artifact_metadata(run_directory / "scrape", "scraped")["dvc_revision"] == revision
    assert (
        read_artifact_metadata(run_directory / "evaluate", "metrics")["test_macro_f1"]
        == expected["contenders"][0]["test"]["macro_f1"]
    )
    assert (run_directory / "evaluate/report").read_text().lower().startswith("<!doctype html>")
    assert (
        fetch_bundle("models:/sentiment@champion", TrackingSettings(uri=mlflow_server)).hash == champion.hash
    )
    assert kserve.sample_versions() == [champion.hash[:12]] * 10
    assert list(Path().iterdir()) == [Path("networks")]


def read_artifact_metadata(task_directory, name):
    return json.loads((task_directory / "executor_output.json").read_text())["artifacts"][name]["artifacts"][
        0
    ]["metadata"]


def test_second_run_collects_new_posts(make_workspace, in_tmp):
    with run_platforms() as platforms:
        settings = make_workspace(
            collect=platforms.build_params("mastodon"), kubeflow={"tracking_uri": platforms.address}
        )

        @dsl.pipeline(name="collecting")
        def define_pipeline(data: str):
            configure_task(scrape(params=build_pod_params(settings), data=data), settings)

        def run_collection(texts):
            platforms.publish_posts(texts)
            task_directory = run_pipeline_locally(define_pipeline, in_tmp / "runs", data="latest") / "scrape"
            (pointer_file,) = (task_directory / "scraped").iterdir()
            posts_path = s3.download_path(
                f"{pointer_file.read_text()}/posts.parquet", in_tmp / "posts.parquet"
            )
            posts = pl.read_parquet(posts_path).filter(source="mastodon")
            return posts.height, read_artifact_metadata(task_directory, "scraped")["snapshot"]

        texts = generate_texts(3)
        (first_count, first_snapshot), (second_count, second_snapshot) = (
            run_collection(texts[:2]),
            run_collection(texts[2:]),
        )
    assert (first_count, second_count) == (2, 3)
    assert first_snapshot != second_snapshot
