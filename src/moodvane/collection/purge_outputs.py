"""Removal of deleted posts from imported labels, stage outputs and DVC's cache and remotes."""

import shutil
from collections.abc import Collection
from pathlib import Path

from moodvane import paths
from moodvane.collection.dvc_cache import list_experiment_directories, open_dvc_cache
from moodvane.collection.store import contains_posts, delete_posts
from moodvane.posts.readers.file_discovery import LABELS_SUBDIRECTORY

_PARQUET_OUTPUTS = (
    paths.TEST_SPLIT_DIRECTORY,
    paths.PREPROCESS_DIRECTORY,
    paths.VALIDATE_DIRECTORY,
    paths.ANNOTATE_DIRECTORY,
    paths.SCRAPE_DIRECTORY,
)
_OUTPUTS_WITH_POSTS = (
    paths.REPORTS_DIRECTORY / "index.html",
    paths.REPORTS_DIRECTORY / "tables",
    paths.DATA_DOCS_DIRECTORY,
    *_PARQUET_OUTPUTS,
)
"""The outputs that contain post text. All other outputs contain only models and metrics."""
_REPORT_DIRECTORIES = (paths.REPORTS_DIRECTORY / "indicator", paths.REPORTS_DIRECTORY / "monitor")


def purge_outputs(post_ids: Collection[str], *, has_new_ids: bool) -> None:
    """Remove `post_ids` from the workspace's derived files."""
    delete_posts(paths.DATA_DIRECTORY / LABELS_SUBDIRECTORY, post_ids)
    if has_new_ids:  # These reports may quote posts that no stage has read yet.
        for directory in _REPORT_DIRECTORIES:
            for report_path in directory.rglob("*.html"):
                report_path.unlink()
    _remove_stage_outputs(post_ids)
    for directory in list_experiment_directories():
        if any(contains_posts(path, post_ids) for path in directory.rglob("*.parquet")):
            shutil.rmtree(directory)


def purge_dvc(post_ids: Collection[str], *, include_remotes: bool = True) -> tuple[int, list[str]]:
    """Record the current data, and remove the files that contain `post_ids` from DVC's cache and remotes.

    `dvc gc` would remove every old version of every output. Here a Parquet file is removed if it has a row
    of such a post. A report cannot be searched by id, so it is removed if its stage run read such a file.

    Returns:
        The number of files removed, and an error message for each remote that failed.
    """
    if not (Path(".dvc").is_dir() and Path("data.dvc").exists()):
        return 0, []
    with open_dvc_cache(paths.DATA_DIRECTORY, include_remotes=include_remotes) as cache:
        parquet_hashes = {md5 for md5, path in cache.fetch_parquet_files() if contains_posts(path, post_ids)}
        tainted_hashes = cache.find_directories_containing(parquet_hashes)
        stale_hashes, retained_hashes = set(parquet_hashes), cache.get_file_hashes(cache.data_hash)
        output_hashes, stale_run_paths = set[str](), []
        for run in cache.stage_runs:
            if tainted_hashes.isdisjoint(run.hashes):
                retained_hashes.update(*map(cache.get_file_hashes, run.outputs.values()))
            elif hashes := [md5 for path, md5 in run.outputs.items() if _may_contain_posts(path)]:
                output_hashes.update(hashes)
                stale_hashes.update(*map(cache.get_file_hashes, hashes))
                stale_run_paths += [run.path] if run.path else []
        stale_hashes -= retained_hashes
        cache.reset_locked_outputs(
            {md5 for md5 in output_hashes if cache.get_file_hashes(md5) & stale_hashes}
        )
        # Parquet files are removed after the reports: a resumed purge needs them to find the reports.
        file_count = cache.remove_files(sorted(stale_hashes, key=lambda md5: md5 in parquet_hashes))
        for path in stale_run_paths:
            path.unlink()
    return file_count, cache.errors


def _remove_stage_outputs(post_ids: Collection[str]) -> None:
    """Remove the stage outputs that may contain `post_ids`. The next run rebuilds them."""
    parquet_paths = [path for directory in _PARQUET_OUTPUTS for path in directory.rglob("[!.]*.parquet")]
    if parquet_paths and not any(contains_posts(path, post_ids) for path in parquet_paths):
        return
    for path in _OUTPUTS_WITH_POSTS:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _may_contain_posts(output: Path) -> bool:
    return any(output.is_relative_to(path) or path.is_relative_to(output) for path in _OUTPUTS_WITH_POSTS)
