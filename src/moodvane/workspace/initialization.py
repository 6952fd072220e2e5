"""Creating a workspace, or completing a cloned one. No edited file is overwritten."""

import filecmp
import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.repo import Repo

from moodvane import paths
from moodvane.errors import MoodvaneError
from moodvane.posts.annotation.votes import read_data
from moodvane.posts.language_detection import detect_main_language
from moodvane.posts.readers.file_discovery import resolve_local_files
from moodvane.posts.readers.reader import log_file_notes
from moodvane.settings.data import ScrapeSettings
from moodvane.settings.loading import load_settings, merge_settings, parse_settings, read_yaml
from moodvane.utils.atomic_io import list_files, write_file_atomically
from moodvane.workspace import example_data, params_file
from moodvane.workspace.dvc_repository import create_repository, open_repo, upgrade_template_files
from moodvane.workspace.stage_dependencies import link_dependencies
from moodvane.workspace.stage_inputs import list_stage_inputs

logger = logging.getLogger(__name__)

_DATA_POINTER_FILE = "data.dvc"
EXAMPLE_HASH = "deba616c7a3cff7d1317009ca958d665.dir"
"""DVC's hash of the example data directory."""


def initialize_workspace(root: Path, sources: Sequence[str], changes: Mapping[str, Any]) -> None:
    """Create or update the workspace at `root`, and merge `changes` into its `params.yaml`.

    `sources` are parsed first, so that an invalid file leaves no partial workspace.
    """
    root, changes = root.resolve(), dict(changes)
    is_new = not (root / paths.PARAMS_FILE).exists()
    current = params_file.read_params(root)
    settings = parse_settings(merge_settings(current, changes))
    with TemporaryDirectory() as temporary_directory:
        if sources:
            language = _stage_files(
                sources, Path(temporary_directory), root / paths.DATA_DIRECTORY, settings.scrape
            )
            if is_new:
                changes.setdefault("language", language)
            _add_files(Path(temporary_directory), root / paths.DATA_DIRECTORY)
            _remove_example(root / paths.DATA_DIRECTORY)
    create_repository(root)
    params_file.update_params(root, changes)
    if is_new:
        params_file.add_stage_keys(root)
    upgrade_template_files(root)
    with chdir(root):
        try:
            stage_inputs = list_stage_inputs(load_settings())
        except MoodvaneError:  # A contender's file may not exist yet. The link stage reports the error.
            stage_inputs = {}
        link_dependencies(stage_inputs)
    with open_repo(root) as repo:
        if not (root / paths.DATA_DIRECTORY).exists():
            _fetch_example_data(repo, root)
        if sources or not (root / _DATA_POINTER_FILE).exists():
            repo.add(str(root / paths.DATA_DIRECTORY))


def _stage_files(
    sources: Sequence[str], staging_directory: Path, data_directory: Path, settings: ScrapeSettings
) -> str:
    """Copy the sources to `staging_directory`, parse them as scrape does, and return their language."""
    with resolve_local_files(sources) as files:
        for name, path in files:
            # A file found in a directory keeps its relative path; an explicitly named file keeps its name.
            is_explicit = name in sources or Path(name).is_absolute() or ".." in Path(name).parts
            target = staging_directory / (Path(name).name if is_explicit else name)
            if path.resolve().is_relative_to(data_directory):
                target = staging_directory / path.resolve().relative_to(data_directory)
            if target.exists():
                raise MoodvaneError(f"Two of the files are named {target.name}. Rename one.")
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, target)
    read_result = read_data(staging_directory, settings)
    posts = read_result.posts
    logger.info(f"Read {posts.height:,} posts.")
    for file in read_result.files:
        log_file_notes(file)
    return detect_main_language(posts["text"])


def _add_files(staging_directory: Path, data_directory: Path) -> None:
    files = {
        data_directory / file.relative_to(staging_directory): file for file in list_files(staging_directory)
    }
    for target, file in files.items():
        if target.exists() and not filecmp.cmp(file, target, shallow=False):
            raise MoodvaneError(f"{target} already exists with different content. Rename one of the two.")
    for target, file in files.items():
        with write_file_atomically(target) as temporary_path:
            shutil.move(file, temporary_path)


def _remove_example(data_directory: Path) -> None:
    """Delete the example, which would otherwise be mixed into the user's training and test splits."""
    if (data_directory / example_data.POSTS_FILE).exists():
        (data_directory / example_data.POSTS_FILE).unlink()
        (data_directory / "LICENSE").unlink(missing_ok=True)
        logger.info("Your posts replace the example data.")


def _fetch_example_data(repo: Repo, root: Path) -> None:
    """Fetch the example, unless `data.dvc` pins other data."""
    pointer_file = root / _DATA_POINTER_FILE
    if pointer_file.exists() and read_yaml(pointer_file)["outs"][0]["md5"] != EXAMPLE_HASH:
        raise MoodvaneError(f"{pointer_file} pins data that is missing. Fetch it with `dvc pull`.")
    logger.info("Fetching the example: 4,200 posts rated by people (Hutto and Gilbert 2014).")
    example_data.fetch_example(root / paths.DATA_DIRECTORY)
    repo.add(str(root / paths.DATA_DIRECTORY))
