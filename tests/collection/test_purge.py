import json
import shutil
import time
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock

import polars as pl
import pytest
from click.testing import CliRunner
from dvc.repo import Repo
from dvc.scm import Git

from moodvane.cli import main
from moodvane.collection import purge
from moodvane.collection.collect import collect_posts
from moodvane.collection.purge import COLLECTED_DIRECTORY, purge_posts
from moodvane.collection.store import lock_collection
from moodvane.errors import MoodvaneError
from tests.support.bundles import generate_posts
from tests.support.platforms import TEN_MINUTES, generate_texts, get_ids, read_stored_ids
from tests.support.servers import run_cli

pytestmark = pytest.mark.usefixtures("in_tmp")


def collect_old_posts(platforms, source, count):
    """Publish and collect posts that are old enough for every server to have indexed them."""
    posts = platforms.publish_posts(generate_texts(count), timedelta(hours=2))
    settings = platforms.build_settings(source, since=datetime.now(UTC) - timedelta(hours=3))
    collect_posts(COLLECTED_DIRECTORY, settings)
    return posts, settings


def delete_on_platform(*posts):
    for post in posts:
        post.deleted_at = datetime.now(UTC)


def find_files_containing(phrase):
    """List the files below the working directory that contain `phrase`, detecting Parquet by content."""

    def read_content(file):
        raw = file.read_bytes()
        return str(pl.read_parquet(raw).rows()).encode() if raw.startswith(b"PAR1") else raw

    return [file for file in Path().rglob("*") if file.is_file() and phrase.encode() in read_content(file)]


def test_deleted_posts_are_removed_from_collection(platforms, source):
    posts, settings = collect_old_posts(platforms, source, 105)
    delete_on_platform(posts[0], posts[-1])
    platforms.injected_errors = [429, "drop"]
    assert purge_posts(COLLECTED_DIRECTORY, settings) == 2
    assert read_stored_ids(COLLECTED_DIRECTORY) == get_ids(posts[1:-1], source)
    assert purge_posts(COLLECTED_DIRECTORY, settings) == 0


def test_purged_id_is_removed_and_not_collected_again(platforms, source):
    posts, settings = collect_old_posts(platforms, source, 3)
    platforms.requests.clear()
    Path("params.yaml").write_text(json.dumps({"collect": platforms.build_params(source)}))
    assert "Removed 1 posts" in run_cli("purge", posts[0].ids[source]).output
    assert not platforms.requests
    collect_posts(
        COLLECTED_DIRECTORY,
        settings.model_copy(update={"terms": ["#btc", "#eth"], "since": settings.since - TEN_MINUTES}),
    )
    assert read_stored_ids(COLLECTED_DIRECTORY) == get_ids(posts[1:], source)


def test_server_error_removes_no_post(platforms, source):
    posts, settings = collect_old_posts(platforms, source, 3)
    platforms.injected_errors = [403]
    with pytest.raises(MoodvaneError, match="Some posts could not be checked"):
        purge_posts(COLLECTED_DIRECTORY, settings)
    assert read_stored_ids(COLLECTED_DIRECTORY) == get_ids(posts, source)


def test_mass_deletion_requires_force(platforms):
    posts, settings = collect_old_posts(platforms, "x", 30)
    delete_on_platform(*posts[:25])
    with pytest.raises(MoodvaneError, match=r"25 of 30 posts are reported as deleted.*--force"):
        purge_posts(COLLECTED_DIRECTORY, settings)
    assert len(read_stored_ids(COLLECTED_DIRECTORY)) == 30
    assert purge_posts(COLLECTED_DIRECTORY, settings, force=True) == 25


def test_posts_from_other_mastodon_server_are_not_checked(platforms, capsys):
    posts, _ = collect_old_posts(platforms, "mastodon", 2)
    delete_on_platform(*posts)
    assert (
        purge_posts(
            COLLECTED_DIRECTORY, platforms.build_settings(mastodon={"address": f"{platforms.address}/other"})
        )
        == 0
    )
    assert "Not checked: 2 posts" in capsys.readouterr().err


def test_empty_collection_and_unknown_id_are_rejected(platforms):
    with pytest.raises(MoodvaneError, match="contains no collected posts"):
        purge_posts(COLLECTED_DIRECTORY, platforms.build_settings())
    _, settings = collect_old_posts(platforms, "x", 1)
    with pytest.raises(MoodvaneError, match="No collected post has the id 7"):
        purge_posts(COLLECTED_DIRECTORY, settings, ["7"])


def test_interrupted_purge_is_completed_by_next_purge(platforms, monkeypatch):
    posts, settings = collect_old_posts(platforms, "x", 3)
    for report_path in (Path("reports/indicator/btc.html"), Path("reports/monitor/drift.html")):
        report_path.parent.mkdir(parents=True)
        report_path.write_text(posts[0].text)
    delete_on_platform(posts[0])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(purge, "purge_outputs", lambda *_, **__: 1 / 0)
        purge_posts(COLLECTED_DIRECTORY, settings)
    assert purge_posts(COLLECTED_DIRECTORY, settings, check_platforms=False) == 1
    assert find_files_containing(posts[0].text) == []


def test_deleted_post_in_user_file_is_reported_and_kept(platforms):
    (post,), _ = collect_old_posts(platforms, "x", 1)
    (user_file := Path("data/mine.csv")).write_text(f"id,text\n{post.ids['x']},{post.text}\n")
    result = CliRunner().invoke(main, ["purge", post.ids["x"]])
    assert result.exit_code == 1
    assert "1 rows of your own files" in result.output
    assert find_files_containing(post.text) == [user_file]


def test_posts_of_inactive_bluesky_accounts_are_removed(platforms):
    statuses = ["deleted", "takendown", "deactivated", "throttled", None]
    dids = [f"did:plc:{letter * 24}" for letter in "bcdef"]

    def publish_posts(ago):
        return [
            platforms.publish_posts(["#btc"], ago + timedelta(milliseconds=index), did=did)[0]
            for index, did in enumerate(dids)
        ]

    settings, stored_posts = platforms.build_settings("bluesky"), publish_posts(TEN_MINUTES)
    collect_posts(COLLECTED_DIRECTORY, settings)
    time.sleep(0.02)
    buffered_posts = publish_posts(timedelta(milliseconds=1))
    # The timestamp is also the sequence number, and the client drops an event that repeats one.
    now = datetime.now(UTC)
    timestamps = [now - timedelta(microseconds=index) for index in range(len(dids))]
    platforms.account_events = list(zip(timestamps, dids, statuses, strict=True))
    collect_posts(COLLECTED_DIRECTORY, settings)
    assert read_stored_ids(COLLECTED_DIRECTORY) == get_ids(stored_posts[3:] + buffered_posts[3:], "bluesky")
    assert purge_posts(COLLECTED_DIRECTORY, settings, check_platforms=False) == 3


def test_daily_check_repeats_only_after_error_or_on_next_date(platforms):
    posts, settings = collect_old_posts(platforms, "x", 2)
    purge_daily = partial(purge_posts, COLLECTED_DIRECTORY, settings, skip_checked_today=True)
    platforms.injected_errors = [403]
    with pytest.raises(MoodvaneError, match="could not be checked"):
        purge_daily()
    delete_on_platform(posts[0])
    assert purge_daily() == 1
    delete_on_platform(posts[1])
    assert purge_daily() == 0
    with lock_collection(COLLECTED_DIRECTORY) as state:
        state.check_dates["x"] -= timedelta(days=1)
        state.write(COLLECTED_DIRECTORY)
    assert purge_daily() == 1


@pytest.fixture
def pushed_workspace(platforms):
    """Two posts and their settings. They and a report that quotes the first are pushed to `../remote`."""
    Path("workspace").mkdir()
    with chdir("workspace"):
        posts, settings = collect_old_posts(platforms, "x", 2)
        command = (
            "mkdir -p reports/tables && echo '#btc' post 0 | tee reports/index.html > reports/tables/errors"
        )
        stage = {"cmd": command, "deps": ["data"], "outs": ["reports/index.html", "reports/tables"]}
        Path("dvc.yaml").write_text(json.dumps({"stages": {"evaluate": stage}}))
        with Git.init(".", _backend="dulwich") as git, Repo.init(".") as repo:
            with repo.config.edit() as config:
                config["remote"]["backup"] = {"url": str(Path("../remote").resolve())}
            repo.add("data")
            repo.reproduce("evaluate")
            repo.push(remote="backup")
            git.add(["dvc.lock", "data.dvc"])
            git.dulwich.repo.get_worktree().commit(b"Run", committer=b"Test <test@example.com>")
        yield posts, settings


@pytest.mark.parametrize("has_local_cache", [True, False])
def test_purge_clears_remote_and_leaves_workspace_usable(pushed_workspace, has_local_cache):
    (deleted_post, kept_post), settings = pushed_workspace
    shutil.copytree("data", ".dvc/tmp/exps/standalone/tmpkilled/data")
    if not has_local_cache:
        shutil.rmtree(".dvc/cache")
    with chdir(".."):
        assert {file.parts[0] for file in find_files_containing(deleted_post.text)} == {"workspace", "remote"}
    purge_posts(COLLECTED_DIRECTORY, settings, [deleted_post.ids["x"]], check_platforms=False)
    with Repo(".") as repo:
        assert not repo.status("data.dvc")
        repo.checkout()
        assert "evaluate" in repo.status()
    with chdir(".."):
        assert find_files_containing(deleted_post.text) == []

    for directory in ("data", ".dvc/cache"):
        shutil.rmtree(directory)
    with Repo(".") as repo:
        repo.pull("data.dvc", remote="backup")
        assert read_stored_ids(COLLECTED_DIRECTORY) == [kept_post.ids["x"]]
        repo.reproduce("evaluate")
        assert repo.push(remote="backup") == 2  # The rebuilt file and its directory listing.


def test_failed_remote_is_reported_and_cleared_by_next_purge(pushed_workspace, monkeypatch):
    (deleted_post, _), settings = pushed_workspace
    with (
        monkeypatch.context() as patch,
        pytest.raises(MoodvaneError, match="remote 'backup' cannot be purged"),
    ):
        patch.setattr("dvc.data_cloud.DataCloud.get_remote", Mock(side_effect=ConnectionError))
        purge_posts(COLLECTED_DIRECTORY, settings, [deleted_post.ids["x"]], check_platforms=False)
    assert find_files_containing(deleted_post.text) == []
    purge_posts(COLLECTED_DIRECTORY, settings, check_platforms=False)
    with chdir(".."):
        assert find_files_containing(deleted_post.text) == []


@pytest.mark.slow
def test_purge_rewrites_pushed_revision_and_clears_cluster_collection(platforms, minio):
    from moodvane.kubeflow import remote_data
    from moodvane.settings.cluster import StorageSettings
    from moodvane.utils import s3

    (deleted_post, kept_post), settings = collect_old_posts(platforms, "x", 2)
    Repo.init(".", no_scm=True).close()
    Path("params.yaml").write_text(json.dumps({"storage": {"uri": minio.uri}}))
    remote_data.configure_remote(storage := StorageSettings(uri=minio.uri))
    revision = remote_data.push_data(storage)
    with remote_data.sync_directory(f"{minio.uri}/collected", Path("pod")) as directory:
        collect_posts(directory, settings)
    shutil.rmtree("pod")

    run_cli("purge", deleted_post.ids["x"])
    s3.download_path(minio.uri, Path("bucket"))
    assert find_files_containing(deleted_post.text) == []
    with TemporaryDirectory() as directory, chdir(directory):
        assert read_stored_ids(remote_data.pull_data(revision, storage) / "collected") == [kept_post.ids["x"]]


@pytest.mark.slow
def test_storage_option_purges_cluster_collection(platforms, minio):
    from moodvane.kubeflow.remote_data import sync_directory

    posts = platforms.publish_posts(generate_texts(3), TEN_MINUTES)
    with sync_directory(f"{minio.uri}/collected", Path("pod")) as directory:
        collect_posts(directory, platforms.build_settings("x"))
    Path("params.yaml").write_text(
        json.dumps({"collect": platforms.build_params(), "storage": {"uri": minio.uri}})
    )
    delete_on_platform(posts[0])
    assert "Removed 1 posts" in run_cli("purge", "--storage").output
    with sync_directory(f"{minio.uri}/collected", Path("next-pod")) as directory:
        assert read_stored_ids(directory) == get_ids(posts[1:], "x")


@pytest.mark.slow
def test_purge_removes_post_from_labels_outputs_and_dvc_cache(platforms, tmp_path_factory):
    from moodvane.workspace import params_file

    def reproduce_labels():
        with Repo(".") as repo:
            repo.reproduce("validate")
        return dict(pl.read_parquet("work/validate/posts.parquet").select("text", "label").rows())

    generate_posts(150).write_csv(user_file := tmp_path_factory.mktemp("input") / "posts.csv")
    run_cli("init", ".", "--data", str(user_file))
    first_pointer = Path("data.dvc").read_text()
    params_file.update_params(
        Path(), {"collect": platforms.build_params("x"), "scrape": {"train_on_x": True}}
    )
    deleted_post, kept_post = platforms.publish_posts(
        ["#btc and the quokka is sorry", "#btc and the rest is fine"], TEN_MINUTES
    )
    run_cli("collect")
    run_cli("label", "export", "batch.csv")
    pl.read_csv("batch.csv").with_columns(label=pl.lit("positive")).write_csv("batch.csv")
    run_cli("label", "import", "batch.csv")
    assert "Imported 0 labels" in run_cli("label", "import", "batch.csv").output
    Path("batch.csv").unlink()
    assert [file.parent for file in find_files_containing("quokka")] == [COLLECTED_DIRECTORY]
    assert reproduce_labels()[deleted_post.text] == "positive"
    assert {file.parts[0] for file in find_files_containing("quokka")} >= {"data", "work", ".dvc"}

    delete_on_platform(deleted_post)
    run_cli("purge")
    assert find_files_containing("quokka") == []
    with Repo(".") as repo:
        repo.checkout("validate", with_deps=True)
    labels = reproduce_labels()
    assert deleted_post.text not in labels
    assert labels[kept_post.text] == "positive"

    Path("data.dvc").write_text(first_pointer)
    with Repo(".") as repo:
        repo.checkout("data.dvc", force=True)
    assert [file.name for file in Path("data").rglob("*") if file.is_file()] == ["posts.csv"]
