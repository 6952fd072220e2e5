"""The batch scoring pipeline, with MinIO."""

import json
import os
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from moodvane.api import sharded_scoring
from moodvane.errors import SettingsError
from moodvane.settings.loading import parse_settings
from moodvane.utils import s3
from pipelines import score
from pipelines.__main__ import main
from tests.support.bundles import generate_posts
from tests.support.kubeflow import run_pipeline_locally
from tests.support.servers import run_cli
from tests.support.synthetic_models import build_keyword_bundle


@pytest.fixture
def settings(minio, bundle, in_tmp):
    """Settings for two shards, after uploading a model and a table of three files."""
    Path("posts").mkdir()
    generate_posts(50, seed=1).write_parquet("posts/1.parquet")
    generate_posts(40, seed=2).drop("created_at").write_csv("posts/2.csv")
    Path("posts/3.jsonl").write_text('{"text": "great", "likes": 1}\n{"text": "cut\n')
    s3.upload_path(Path("posts"), f"{minio.uri}/posts")
    s3.upload_path(bundle, f"{minio.uri}/model")
    return parse_settings(
        {
            "storage": {"uri": f"{minio.uri}/moodvane"},
            "kubeflow": {
                "image": "python",
                "retries": 0,
                "parallelism": 2,
                "tracking_uri": os.environ["AWS_ENDPOINT_URL"],
            },
        }
    )


def assert_output_matches_predict(destination, bundle):
    run_cli("predict", "--model", bundle, "--input", "posts", "--output", "expected.parquet")
    success_path, *part_paths = sorted(s3.download_path(destination, Path("scored")).iterdir())
    assert (success_path.name, len(part_paths)) == ("_SUCCESS", 2)
    assert_frame_equal(pl.read_parquet(part_paths), pl.read_parquet("expected.parquet"), check_exact=True)


@pytest.mark.slow
def test_pipeline_gives_exactly_the_rows_of_predict(settings, minio, bundle, in_tmp):
    uris = {
        "source": f"{minio.uri}/posts",
        "destination": f"{minio.uri}/scored",
        "model": f"{minio.uri}/model",
    }
    run_pipeline_locally(score.build_pipeline(settings), in_tmp / "runs", **uris)
    assert_output_matches_predict(uris["destination"], bundle)
    assert s3.list_objects(settings.storage.uri) == []


@pytest.mark.slow
def test_retry_scores_only_missing_shard_with_pinned_model(settings, minio, bundle, monkeypatch):
    source, destination, model_uri = (f"{minio.uri}/{name}" for name in ("posts", "scored", "model"))
    shard_uris = sharded_scoring.plan_shards(source, destination, model_uri, settings)
    sharded_scoring.score_shard(shard_uris[0], destination)
    assert sharded_scoring.plan_shards(source, destination, model_uri, settings) == shard_uris

    build_keyword_bundle(range(3)).write(Path("other"))
    s3.upload_path(Path("other"), model_uri)
    with pytest.raises(SettingsError, match="must be empty"):
        sharded_scoring.plan_shards(source, destination, model_uri, settings)

    uploaded_uris, upload_path = [], s3.upload_path
    monkeypatch.setattr(
        s3, "upload_path", lambda path, uri: uploaded_uris.append(uri) or upload_path(path, uri)
    )
    for shard_uri in shard_uris:
        sharded_scoring.score_shard(shard_uri, destination)
    assert [Path(uri).name[:10] for uri in uploaded_uris] == ["part-00001"]
    sharded_scoring.finish_scoring(shard_uris, destination)
    assert_output_matches_predict(destination, bundle)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "--pipeline score --source s3://b/in --destination s3://b/out",
            "defaultValue: models:/sentiment@champion",
        ),
        ("--pipeline score --source s3://b/in", "requires --source and --destination"),
        ("--pipeline score --source in.csv --destination s3://b/out", "not an S3 URI"),
        ("--pipeline score --source s3://b/in --destination s3://b/in/out", "outside the source"),
        (
            "--pipeline score --source s3://b/in --destination s3://b/out --model models/champion",
            "pods can read",
        ),
        ("--source s3://b/in", "requires --pipeline score"),
    ],
)
def test_compile_validates_arguments(in_tmp, arguments, expected):
    kubeflow = {"image": "train", "tracking_uri": "http://mlflow:5000"}
    Path("params.yaml").write_text(json.dumps({"storage": {"uri": "s3://b"}, "kubeflow": kubeflow}))
    result = CliRunner().invoke(main, ["compile", "--output", "score.yaml", *arguments.split()])
    assert expected in (result.output if result.exit_code else Path("score.yaml").read_text())
