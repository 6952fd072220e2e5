"""Resolution of data sources (files, directories, globs, `s3://` URIs, `-`) to local files."""

import glob
import itertools
import re
import shutil
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from moodvane.errors import DataFormatError
from moodvane.posts.readers.benchmark_datasets import is_imdb_directory
from moodvane.posts.readers.decompression import get_format_suffix

DataSource = str | Path | Sequence[str | Path]
COLLECTED_SUBDIRECTORY, LABELS_SUBDIRECTORY = "collected", "labels"
"""The subdirectories of `data/` in which moodvane writes Parquet files in the post schema."""

_IGNORED_NAME_PATTERN = re.compile(
    r"[.].*|~\$.*|__MACOSX|(readme|licen[cs]e)([.].*)?|thumbs[.]db|desktop[.]ini|.*[.](js|md|pdf|dvc)"
    r"|(dataset_info|dataset_dict|state)[.]json",
    re.I,
)
_MEDIA_PATTERN = re.compile(r"[.](png|jpe?g|gif|mp4)$", re.I)
_COLLECTED_NAME_PATTERN = re.compile(r"[a-z]+-\d{8}T\d{6}-[0-9a-f]{6}[.]parquet")
_X_POSTS_PATTERN = re.compile(r"tweets?(-part\d+)?[.]js")


@contextmanager
def resolve_local_files(source: DataSource, *, unpack: bool = False) -> Iterator[list[tuple[str, Path]]]:
    """Yield each file's display name and local path. Temporary copies are deleted on exit."""
    with TemporaryDirectory() as temporary_directory:
        subdirectories = (Path(temporary_directory, str(index)) for index in itertools.count())
        locations = [source] if isinstance(source, str | Path) else source
        files = [
            file for location in locations for file in _resolve_location(str(location), next(subdirectories))
        ]
        yield (
            [extracted for file in files for extracted in _extract_archive(*file, next(subdirectories))]
            if unpack
            else files
        )


def is_collected_file(path: Path) -> bool:
    """Return whether `collect` wrote `path`: it is in a collection, or was moved and has kept its name."""
    is_in_collection = path.parent.name == COLLECTED_SUBDIRECTORY and path.suffix == ".parquet"
    return is_in_collection or bool(_COLLECTED_NAME_PATTERN.fullmatch(path.name))


def _resolve_location(location: str, temporary_directory: Path) -> list[tuple[str, Path]]:
    if location == "-":
        temporary_directory.mkdir()
        with (path := temporary_directory / "input.txt").open("wb") as stream:
            shutil.copyfileobj(sys.stdin.buffer, stream)
        return [("standard input", path)]
    if location.startswith("s3://"):
        from moodvane.utils import s3

        path = s3.download_path(location, temporary_directory / f"s3-{Path(location).name}")
    elif not (path := Path(location).expanduser()).exists():
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not (files := [(match, Path(match)) for match in matches if _is_data_file(Path(match))]):
            raise DataFormatError(f"There is no file or directory {location}.")
        return files
    return _list_data_files(location, path) if path.is_dir() else [(location, path)]


def _extract_archive(name: str, path: Path, temporary_directory: Path) -> list[tuple[str, Path]]:
    """Extract a zip or tar archive and list its data files. Any other path is returned unchanged."""
    if path.is_dir() or (suffix := get_format_suffix(path)) not in (".zip", ".tar", ".tgz"):
        return [(name, path)]
    temporary_directory.mkdir()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                archive.extractall(
                    temporary_directory,
                    (entry for entry in archive.namelist() if not _MEDIA_PATTERN.search(entry)),
                )
        else:
            with tarfile.open(path) as tar:
                tar.extractall(
                    temporary_directory, (member for member in tar if member.isfile()), filter="data"
                )
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, RuntimeError) as error:
        raise DataFormatError(f"{name}: the archive cannot be extracted ({error}).") from error
    return _list_data_files(name, temporary_directory, f"{name}/")


def _list_data_files(name: str, directory: Path, prefix: str = "") -> list[tuple[str, Path]]:
    if not (paths := list(_walk_directory(directory))):
        raise DataFormatError(f"There are no files of posts in {name}.")
    return [
        (name if path == directory else prefix + path.relative_to(directory).as_posix(), path)
        for path in paths
    ]


def _walk_directory(directory: Path) -> Iterator[Path]:
    if is_imdb_directory(directory):
        yield directory
        return
    is_x_archive = (directory / "data/manifest.js").exists()
    for path in sorted(directory.glob("data/*.js") if is_x_archive else directory.iterdir()):
        if path.is_dir() and _is_data_name(path.name):
            yield from _walk_directory(path)
        elif _is_data_file(path):
            yield path


def _is_data_file(path: Path) -> bool:
    is_imported_labels = path.parent.name == LABELS_SUBDIRECTORY and path.suffix == ".parquet"
    return not (path.is_dir() or is_imported_labels) and _is_data_name(path.name)


def _is_data_name(name: str) -> bool:
    """Return whether `name` may contain posts. The X archive's other scripts include private messages."""
    return bool(_X_POSTS_PATTERN.fullmatch(name)) or not (
        _IGNORED_NAME_PATTERN.fullmatch(name) or _MEDIA_PATTERN.search(name)
    )
