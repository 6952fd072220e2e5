"""The outputs of a training run that contain collected posts, against MinIO."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from components.data import annotate, preprocess, validate
from components.release import evaluate, register
from moodvane.collection.store import CollectionWriter, lock_collection
from moodvane.errors import MoodvaneError
from moodvane.kubeflow import run_storage
from moodvane.kubeflow.pod import serialize_settings
from moodvane.kubeflow.run_storage import create_run, get_run_uri, open_run_storage
from moodvane.kubeflow.storage_purge import purge_pod_outputs
from moodvane.settings.loading import parse_settings
from moodvane.stages.scrape import scrape
from moodvane.utils import s3
from moodvane.utils.atomic_io import list_files
from tests.support.bundles import generate_posts
from tests.support.synthetic_models import SyntheticStudy, build_keyword_bundle, generate_keyword_posts

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


@pytest.fixture
def settings(minio, in_tmp):
    Path("data").mkdir()
    generate_posts(300).write_csv("data/posts.csv")
    return parse_settings({"study": "quick", "storage": {"uri": minio.uri}})


def create_artifact(name):
    return SimpleNamespace(path=str(Path("artifacts", name).resolve()), metadata={})


def collect_post():
    with lock_collection(directory := Path("data/collected")) as state:
        writer = CollectionWriter(directory, state, "mastodon", 1)
        writer.add_posts(pl.DataFrame({"id": ["mastodon-1"], "text": ["the zorblat is rising today"]}))


def run_scrape(settings):
    with open_run_storage(create_run(Path("data"), settings.storage)) as storage:
        scrape(Path("data"), storage.add_output(scraped := create_artifact("scraped")), settings.scrape)
    return scraped


def test_run_without_collected_posts_writes_to_artifacts(settings):
    assert pl.read_parquet(Path(run_scrape(settings).path, "posts.parquet")).height == 300
    assert s3.list_objects(settings.storage.uri) == []


def test_artifacts_have_no_posts_and_purge_deletes_finished_run(settings):
    collect_post()
    scraped, params = run_scrape(settings), serialize_settings(settings)
    annotated, validated, docs, prepared, held_out = map(
        create_artifact, ("annotated", "validated", "docs", "prepared", "held_out")
    )
    annotate.python_func(params, scraped, annotated)
    validate.python_func(params, annotated, validated, docs)
    preprocess.python_func(params, validated, prepared, held_out)
    assert [path.name for path in list_files(Path("artifacts"))] == ["uri.txt"] * 6

    purge_pod_outputs(["mastodon-1"], settings.storage)  # The run is still in progress.
    with open_run_storage(get_run_uri(prepared)) as storage:
        assert "mastodon-1" in pl.read_parquet(storage.fetch_input(validated) / "posts.parquet")["id"]
        storage.is_run_finished = True
    purge_pod_outputs(["mastodon-2"], settings.storage)
    assert s3.list_objects(settings.storage.uri)
    purge_pod_outputs(["mastodon-1"], settings.storage)
    assert s3.list_objects(settings.storage.uri) == []


def test_report_artifact_quotes_no_post_and_register_finishes_run(settings, store):
    collect_post()
    test_posts = generate_keyword_posts(300).with_columns(pl.col("text") + " zorblat")
    study = SyntheticStudy(test=test_posts).add_contender("linear", build_keyword_bundle(range(5)))
    study.add_contender("majority", build_keyword_bundle([]))
    prepared, held_out, reports, report, decision = map(
        create_artifact, ("prepared", "held_out", "reports", "report", "decision")
    )
    with open_run_storage(run_uri := create_run(Path("data"), settings.storage)) as storage:
        shutil.copytree(study.preprocess_directory, storage.add_output(prepared), dirs_exist_ok=True)
        shutil.copytree(study.test_directory, storage.add_output(held_out), dirs_exist_ok=True)
    overrides = {"contenders": ["linear"], "tracking": {"uri": store.tracking_uri}}
    params = serialize_settings(parse_settings({"storage": {"uri": settings.storage.uri}} | overrides))
    inputs = (params, prepared, held_out, [SimpleNamespace(path=Path("trained").resolve())], reports)
    evaluate.python_func(*inputs, report, SimpleNamespace(log_metric=lambda *_: None))
    assert register.python_func(*inputs, decision)

    assert b"zorblat" in s3.download_path(f"{run_uri}/reports/index.html", Path("index.html")).read_bytes()
    assert "linear wins" in Path(report.path).read_text(encoding="utf-8")
    assert not any(b"zorblat" in path.read_bytes() for path in list_files(Path("artifacts")))
    purge_pod_outputs(["mastodon-1"], settings.storage)
    assert s3.list_objects(settings.storage.uri) == []


def test_purge_deletes_failed_run_after_heartbeat_timeout(settings, monkeypatch):
    collect_post()
    scraped = run_scrape(settings)
    monkeypatch.setattr(run_storage, "_HEARTBEAT_TIMEOUT_HOURS", 0)
    purge_pod_outputs(["mastodon-1"], settings.storage)
    with pytest.raises(MoodvaneError, match="Submit a new run"):
        annotate.python_func(serialize_settings(settings), scraped, create_artifact("annotated"))
    assert s3.list_objects(settings.storage.uri) == []
