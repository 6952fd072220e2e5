"""S3 and DVC's remote, against MinIO."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from moodvane.errors import MoodvaneError
from moodvane.kubeflow import remote_data
from moodvane.settings.cluster import StorageSettings
from moodvane.utils import s3
from tests.support.bundles import generate_posts
from tests.support.servers import run_cli

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


def run_command(*command):
    subprocess.run([str(argument) for argument in command], check=True, capture_output=True)


def test_pushed_data_can_be_pulled_in_fresh_clone(minio, in_tmp, monkeypatch):
    generate_posts(50).write_csv(posts := in_tmp / "posts.csv")
    run_command("git", "init", "first")
    run_cli("init", "first", "--data", posts)
    monkeypatch.chdir("first")
    settings = StorageSettings(uri=f"{minio.uri}-new/team")
    with Path("params.yaml").open("a") as params:
        params.write(f"\nstorage: {json.dumps({'uri': settings.uri})}\n")
    assert "Created the bucket" in run_cli("storage").output
    with pytest.raises(MoodvaneError, match="moodvane storage --push"):
        remote_data.resolve_revision(remote_data.LATEST, settings)
    result = run_cli("storage", "--push", "--json")
    assert "Found the bucket" in result.output
    expected = {
        "created": False,
        "remote": settings.get_uri("dvc"),
        "data_revision": remote_data.read_revision(),
    }
    assert json.loads(result.stdout) == expected
    assert remote_data.resolve_revision(remote_data.LATEST, settings) == remote_data.read_revision()

    run_command("git", "add", "--all")
    run_command(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Pin the data"
    )
    run_command("git", "clone", ".", "../second")
    monkeypatch.chdir("../second")
    assert not Path("data").exists()
    run_command(sys.executable, "-m", "dvc", "pull", "data.dvc")
    assert Path("data/posts.csv").read_bytes() == posts.read_bytes()


def test_unpushed_revision_is_rejected(minio, in_tmp):
    with pytest.raises(MoodvaneError, match="moodvane storage --push"):
        remote_data.pull_data(f"{'0' * 32}.dir", StorageSettings(uri=minio.uri))


def test_sync_directory_uploads_changes_after_exception(minio, tmp_path):
    for name in ("posts/kept", "posts/changed", "posts/removed", "posts-beside/other"):
        minio.client.put_object(Bucket=minio.name, Key=name, Body=b"old")
    with (
        pytest.raises(KeyboardInterrupt),
        remote_data.sync_directory(f"{minio.uri}/posts", tmp_path / "first") as directory,
    ):
        (directory / "changed").write_text("new")
        (directory / "düşüş 1+1.csv").write_text("new")
        (directory / "removed").unlink()
        raise KeyboardInterrupt
    downloaded = s3.download_path(f"{minio.uri}/posts", tmp_path / "second")
    assert {path.name: path.read_text() for path in downloaded.iterdir()} == {
        "kept": "old",
        "changed": "new",
        "düşüş 1+1.csv": "new",
    }


def test_overlapping_synchronizations_lose_no_update(minio, tmp_path):
    def increment_counter(name):
        with remote_data.sync_directory(f"{minio.uri}/posts", tmp_path / name) as directory:
            count = int((directory / ".count").read_text())
            time.sleep(0.3)
            (directory / ".count").write_text(str(count + 1))

    minio.client.put_object(Bucket=minio.name, Key="posts/.count", Body=b"0")
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(increment_counter, "abc"))
    assert s3.download_path(f"{minio.uri}/posts/.count", tmp_path / "count").read_text() == "3"


def test_synchronization_that_lost_its_lease_uploads_nothing(minio, tmp_path):
    with (
        pytest.raises(MoodvaneError, match="took over the lock"),
        remote_data.sync_directory(f"{minio.uri}/posts", tmp_path) as directory,
    ):
        (directory / ".state.json").write_text("stale")
        minio.client.put_object(Bucket=minio.name, Key=".posts.lock", Body=b"successor")
    assert s3.list_objects(minio.uri) == [".posts.lock"]


def test_s3_errors_name_uri(minio, tmp_path, monkeypatch):
    with pytest.raises(MoodvaneError, match="There is nothing at"):
        s3.download_path(f"{minio.uri}/absent", tmp_path)
    with pytest.raises(MoodvaneError, match="not an S3 URI"):
        s3.list_objects("bucket/posts")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-key")
    with pytest.raises(MoodvaneError, match=f"{minio.uri} cannot be used.*AWS credentials"):
        s3.list_objects(minio.uri)
