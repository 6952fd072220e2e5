"""The adapter for DVC's object cache, run cache and remotes, which have no public API.

It is written for DVC 3 (see pyproject.toml), and `tests/collection/test_dvc_cache.py` is its contract test.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY, LABELS_SUBDIRECTORY
from moodvane.settings.loading import read_yaml
from moodvane.utils.environment import silence_loggers

if TYPE_CHECKING:
    from dvc.repo import Repo

_DATA_POINTER_FILE, _LOCK_FILE = "data.dvc", "dvc.lock"


@dataclass(frozen=True)
class StageRun:
    """An entry of the run cache, a stage of a `dvc.lock`, or a version of `data.dvc`."""

    path: Path | None
    """The file of a run cache entry."""
    outputs: dict[Path, str]
    """The hash of each output, by its path in the workspace."""
    hashes: set[str]
    """The hashes of all dependencies and outputs."""


@dataclass(frozen=True)
class _ObjectStore:
    """The local cache, whose `remote_name` is None, or a remote."""

    remote_name: str | None
    database: Any
    hashes: set[str]


class DvcCache:
    """DVC's content-addressed stores, in which a directory is a JSON listing of its files.

    Other projects may share a remote, so it exposes only the directories that this workspace has recorded.

    Attributes:
        data_hash: The hash of the current data directory.
        stage_runs: The run cache, and the locked stages, because `dvc pull` fetches no run cache.
        errors: A message for each remote that failed. Such a remote is not used again.
    """

    def __init__(self, repo: Repo, data_hash: str, remote_names: Sequence[str]) -> None:
        self.data_hash, self.errors, self._repo = data_hash, list[str](), repo
        self.stage_runs = list(_read_stage_runs(repo))
        local_store = _ObjectStore(None, repo.cache.local, set(repo.cache.local.all()))
        self._stores = [local_store]
        for name in remote_names:
            with self._record_remote_error(name):
                database = repo.cloud.get_remote(name).odb
                self._stores.append(_ObjectStore(name, database, set(database.all())))
        recorded_hashes = local_store.hashes.union(*(run.hashes for run in self.stage_runs))
        self._listings = {
            md5: json.loads(path.read_bytes())
            for md5, path in self._fetch_objects({md5 for md5 in recorded_hashes if md5.endswith(".dir")})
        }

    def fetch_parquet_files(self) -> Iterator[tuple[str, Path]]:
        """Yield the hash of each Parquet file of a directory, and a path that is valid until the next one."""
        entries = (entry for listing in self._listings.values() for entry in listing)
        return self._fetch_objects(
            {entry["md5"] for entry in entries if entry["relpath"].endswith(".parquet")}
        )

    def get_file_hashes(self, md5: str) -> set[str]:
        """Return the hashes of a directory's files, or `md5` itself for a file."""
        return {entry["md5"] for entry in self._listings[md5]} if md5 in self._listings else {md5}

    def find_directories_containing(self, file_hashes: set[str]) -> set[str]:
        """Return the hashes of the directories that contain any of `file_hashes`."""
        return {md5 for md5 in self._listings if self.get_file_hashes(md5) & file_hashes}

    def reset_locked_outputs(self, hashes: Collection[str]) -> None:
        """Replace the outputs with `hashes` in `dvc.lock` by placeholders, and invalidate their stages.

        `dvc checkout` fails if any output has no hash, or is missing from the cache.
        """
        from dvc.utils.serialize import modify_yaml

        if hashes and Path(_LOCK_FILE).exists():
            with modify_yaml(_LOCK_FILE) as lock:
                for stage in lock.get("stages", {}).values():
                    for output in stage.get("outs", []):
                        if output.get("md5") in hashes:
                            output.update(self._add_placeholder(output["md5"].endswith(".dir")))
                            stage.pop("deps", None)

    def remove_files(self, hashes: Sequence[str]) -> int:
        """Remove the files `hashes` in order from the remotes, then the cache, and return their number.

        A remote that loses a file of the data directory first receives the current data, which has that
        file's other rows.
        """
        data_hashes = {md5 for md5, listing in self._listings.items() if any(map(_is_data_entry, listing))}
        data_file_hashes = set[str]().union(*map(self.get_file_hashes, data_hashes))
        # `dvc push` skips the files of any listing that a remote has, and so would skip a rebuilt output.
        output_listings = self.find_directories_containing(set(hashes)) - data_hashes
        removed_hashes = set[str]()
        for store in self._stores[::-1]:
            with self._record_remote_error(store.remote_name):
                stored_hashes = [md5 for md5 in hashes if md5 in store.hashes]
                if store.remote_name and data_file_hashes.intersection(stored_hashes):
                    self._repo.push(_DATA_POINTER_FILE, remote=store.remote_name)
                for md5 in [*stored_hashes, *(output_listings & store.hashes if store.remote_name else ())]:
                    store.database.delete(md5)
                removed_hashes.update(stored_hashes)
        return len(removed_hashes)

    def _add_placeholder(self, is_directory: bool) -> dict[str, str | int]:
        """Cache an empty directory or a notice, and return its fields for `dvc.lock`."""
        content = b"[]" if is_directory else b"Removed by `moodvane purge`. `moodvane run` rebuilds it.\n"
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest() + (".dir" if is_directory else "")
        if not self._repo.cache.local.exists(md5):
            self._repo.cache.local.add_bytes(md5, content)
        return {"md5": md5, "size": 0, "nfiles": 0} if is_directory else {"md5": md5, "size": len(content)}

    def _fetch_objects(self, hashes: set[str]) -> Iterator[tuple[str, Path]]:
        """Yield each of `hashes` that some store has, with its path in the cache or a temporary copy."""
        remaining_hashes = set(hashes)
        with TemporaryDirectory() as directory:
            for store in self._stores:
                with self._record_remote_error(store.remote_name):
                    for md5 in remaining_hashes & store.hashes:
                        path = store.database.oid_to_path(md5)
                        if store.remote_name:
                            content = store.database.fs.cat_file(path)
                            (path := Path(directory, "object")).write_bytes(content)
                        remaining_hashes.remove(md5)
                        yield md5, Path(path)

    @contextmanager
    def _record_remote_error(self, remote_name: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each remote type raises the errors of its own client library.
            if remote_name is None:
                raise
            self.errors.append(f"The DVC remote {remote_name!r} cannot be purged: {error}")
            self._stores = [store for store in self._stores if store.remote_name != remote_name]


@contextmanager
def open_dvc_cache(data_directory: Path, *, include_remotes: bool = True) -> Iterator[DvcCache]:
    """Run `dvc add` on `data_directory`, and yield the working directory's cache under DVC's lock."""
    from dvc.repo import Repo, lock_repo

    silence_loggers("dvc", "dvc_data", "dvc_objects")
    with Repo(".") as repo, lock_repo(repo):
        (data_stage,) = repo.add(str(data_directory))
        remote_names = list(repo.config["remote"]) if include_remotes else []
        yield DvcCache(repo, data_stage.outs[0].hash_info.value, remote_names)


def list_experiment_directories() -> list[Path]:
    """Return the temporary workspaces of `dvc exp run --temp` and of the queue, which a kill leaves."""
    return [path for pattern in ("tmp*", "standalone/tmp*") for path in Path(".dvc/tmp/exps").glob(pattern)]


def _is_data_entry(entry: dict[str, str]) -> bool:
    return entry["relpath"].startswith((f"{COLLECTED_SUBDIRECTORY}/", f"{LABELS_SUBDIRECTORY}/"))


def _read_stage_runs(repo: Repo) -> Iterator[StageRun]:
    entries = [(path, read_yaml(path)) for path in Path(repo.stage_cache.cache_dir).glob("*/*/*")]
    for path, run in [*entries, *((None, stage) for stage in _read_locked_stages(repo))]:
        outputs = {Path(output["path"]): output["md5"] for output in run.get("outs", []) if "md5" in output}
        dependency_hashes = (dependency["md5"] for dependency in run.get("deps", []) if "md5" in dependency)
        yield StageRun(path, outputs, {*dependency_hashes, *outputs.values()})


def _read_locked_stages(repo: Repo) -> Iterator[dict[str, Any]]:
    """Yield the stages of `dvc.lock` and `data.dvc` in the working directory, all commits and experiments."""
    from dvc.utils.serialize import ParseError, load_yaml

    has_git = not repo.config["core"].get("no_scm")
    for _ in repo.brancher(all_commits=has_git, all_experiments=has_git):
        for name in (_LOCK_FILE, _DATA_POINTER_FILE):
            with suppress(FileNotFoundError, ParseError):
                content = load_yaml(repo.fs.join(repo.root_dir, name), fs=repo.fs)
                yield from content.get("stages", {}).values() if name == _LOCK_FILE else [content]
