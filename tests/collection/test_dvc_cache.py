"""The contract test of the adapter for DVC's cache, against the installed DVC."""

import hashlib
import json
import shutil
from pathlib import Path

import polars as pl

from moodvane.collection.dvc_cache import open_dvc_cache
from moodvane.collection.purge_outputs import purge_dvc


def test_adapter_reads_objects_and_stage_runs_that_dvc_wrote(in_tmp):
    from dvc.repo import Repo

    (data_directory := Path("data")).mkdir()
    pl.DataFrame({"id": ["1"]}).write_parquet("data/posts.parquet")
    stage = {"cmd": "mkdir report && echo text > report/index.html", "deps": ["data"], "outs": ["report"]}
    Path("dvc.yaml").write_text(json.dumps({"stages": {"report": stage}}))
    with Repo.init(".", no_scm=True) as repo:
        repo.reproduce("report")

    with open_dvc_cache(data_directory) as cache:
        ((parquet_hash, parquet_path),) = cache.fetch_parquet_files()
        assert parquet_path.read_bytes() == Path("data/posts.parquet").read_bytes()
        assert cache.get_file_hashes(cache.data_hash) == cache.get_file_hashes(parquet_hash) == {parquet_hash}
        assert cache.find_directories_containing({parquet_hash}) == {cache.data_hash}

        run, locked_run, data_pointer = cache.stage_runs
        assert (locked_run.path, locked_run.outputs, locked_run.hashes) == (None, run.outputs, run.hashes)
        assert data_pointer.outputs == {data_directory: cache.data_hash}
        assert run.path.is_file()
        assert run.hashes == {cache.data_hash, run.outputs[Path("report")]}
        assert cache.get_file_hashes(run.outputs[Path("report")]) == {hashlib.md5(b"text\n").hexdigest()}


def test_purge_removes_cached_report_of_old_commit_without_run_cache(in_tmp):
    from dvc.repo import Repo
    from dvc.scm import Git

    Path("data").mkdir()
    command = (
        "mkdir -p reports && cat data/text.txt > reports/index.html && echo quoted >> reports/index.html"
    )
    stage = {"cmd": command, "deps": ["data"], "outs": ["reports/index.html"]}
    Path("dvc.yaml").write_text(json.dumps({"stages": {"evaluate": stage}}))
    with Git.init(".", _backend="dulwich") as git, Repo.init(".") as repo:
        for post_id in ("deleted", "kept"):
            pl.DataFrame({"id": [post_id]}).write_parquet("data/posts.parquet")
            Path("data/text.txt").write_text(post_id)
            repo.add("data")
            repo.reproduce("evaluate")
            git.add(["dvc.lock"])
            git.dulwich.repo.get_worktree().commit(b"Run", committer=b"Test <test@example.com>")
    shutil.rmtree(".dvc/cache/runs")

    purge_dvc(["deleted"])
    contents = {file.read_bytes() for file in Path(".dvc/cache").rglob("*") if file.is_file()}
    assert {content for content in contents if content.endswith(b"quoted\n")} == {b"keptquoted\n"}
