"""`moodvane.train`: `moodvane init` and `moodvane run` for Python callers."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from pydantic_core import to_jsonable_python

from moodvane import paths
from moodvane.api.child_process import call_in_child_process
from moodvane.errors import DataFormatError, SettingsError
from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.evaluation.training_result import get_bundle_directory
from moodvane.inference.model import Model
from moodvane.utils.atomic_io import read_json

FRAME_FILE = "frame.parquet"
"""The file in a workspace's data directory that holds the frame of the last call."""


@dataclass(frozen=True)
class TrainResult:
    """The result of `moodvane.train`.

    Attributes:
        model: The winner of the leaderboard.
        leaderboard: One row per contender, by descending validation macro-F1, with its `standing` against the
            winner, its validation and test metrics, and its speed. It is a pandas frame if `data` was one,
            and a Polars frame otherwise.
        verdict: The report's summary of the comparison.
        promoted: Whether this model became the workspace's champion when it was submitted to the gate.
        workspace: The workspace directory, or None if it was temporary.
    """

    model: Model
    leaderboard: Any = field(repr=False)
    verdict: str
    promoted: bool
    workspace: Path | None


def train(
    data: Any, workspace: str | Path | None = None, *, verbose: bool = True, **settings: Any
) -> TrainResult:
    """Run the nine stages on labelled posts, as `moodvane init` and `moodvane run` do.

    The stages run in child processes, so the caller's working directory, logging and environment
    do not change.

    Args:
        data: A pandas or Polars frame, or a file, directory, glob pattern or `s3://` URI, or a list of those.
            Columns are detected as in a file. A frame replaces the frame of an earlier call in the same
            workspace; files are added to the workspace's data.
        workspace: The directory that keeps the data, the cache, the report and the registry. It is created if
            necessary, and a later call reruns only what changed. The default is a temporary directory.
        verbose: Whether to print the progress to `sys.stderr`.
        **settings: Keys of `params.yaml`, such as `study="quick"` or `train={"max_epochs": 3}`. They are
            written to the workspace, and a relative path in them is relative to it.

    Returns:
        A `TrainResult` with the winning `model` and the `leaderboard`.

    Raises:
        SettingsError: If a setting is invalid.
        DataFormatError: If `data` cannot be read.
        MoodvaneError: If a stage fails. The message ends with that stage's output.

    Example:
        >>> result = moodvane.train(frame, workspace="sentiment", study="quick")
        >>> result.model.predict_frame(frame)
    """
    is_frame, is_pandas = hasattr(data, "columns"), hasattr(data, "iloc")
    with TemporaryDirectory() as temporary_directory:
        root = Path(workspace or Path(temporary_directory, "workspace")).expanduser().resolve()
        if is_frame:
            sources = [str(Path(temporary_directory, FRAME_FILE))]
            _write_frame(data, Path(sources[0]))
        else:
            sources = _list_sources(data)
        changes = convert_settings(settings)
        call_in_child_process(f"{__name__}:run_pipeline", root, sources, changes, is_frame, verbose=verbose)
        leaderboard = Leaderboard.read(root / paths.LEADERBOARD_FILE)
        frame = _build_leaderboard_frame(leaderboard)
        return TrainResult(
            model=Model(get_bundle_directory(root / paths.TRAIN_DIRECTORY / leaderboard.winner)),
            leaderboard=frame.to_pandas() if is_pandas else frame,
            verdict=leaderboard.verdict,
            promoted=read_json(root / paths.DECISION_FILE)["promoted"],
            workspace=root if workspace else None,
        )


def convert_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Convert paths, tuples and NumPy values in `settings` to the types of a parsed `params.yaml`."""

    def convert_array(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise SettingsError(f"A setting must be a value that YAML can store, got {value!r}.")
        return value.tolist()

    return to_jsonable_python(settings, fallback=convert_array)


def run_pipeline(root: Path, sources: Sequence[str], changes: Mapping[str, Any], is_frame: bool) -> None:
    """Initialize the workspace and run its stages. It changes the working directory."""
    from moodvane.workspace.initialization import initialize_workspace
    from moodvane.workspace.reproduction import reproduce_pipeline

    with _replace_file(root / paths.DATA_DIRECTORY / FRAME_FILE) if is_frame else nullcontext():
        initialize_workspace(root, sources, changes)
    os.chdir(root)
    reproduce_pipeline({})


@contextmanager
def _replace_file(path: Path) -> Iterator[None]:
    """Remove `path` if it exists, and restore it if the block fails."""
    with TemporaryDirectory() as directory:
        backup_path = path.exists() and shutil.move(path, directory)
        try:
            yield
        except BaseException:
            if backup_path:
                shutil.move(backup_path, path)
            raise


def _list_sources(data: Any) -> list[str]:
    sources = list(data) if isinstance(data, list | tuple) else [data]
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise DataFormatError(
            "`data` must be a pandas or Polars DataFrame, a path, or a non-empty list of paths, "
            f"got {type(data).__name__}."
        )
    return list(map(os.fspath, sources))


def _write_frame(frame: Any, path: Path) -> None:
    """Write a Polars frame, or a pandas frame with its named index levels as columns, to Parquet."""
    if hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
        # An object column may mix types, which Parquet cannot store. The reader parses strings anyway.
        frame = pl.from_pandas(frame.astype(dict.fromkeys(frame.select_dtypes("object").columns, "string")))
    if not isinstance(frame, pl.DataFrame):
        raise DataFormatError(f"`data` must be a pandas or Polars DataFrame, got {type(frame).__name__}.")
    frame.write_parquet(path)


def _build_leaderboard_frame(leaderboard: Leaderboard) -> pl.DataFrame:
    rows = [
        {
            "name": entry.name,
            "architecture": entry.architecture,
            "standing": leaderboard.get_standing(entry),
            "validation_macro_f1": entry.validation.get("macro_f1"),
            "test_macro_f1": entry.test.get("macro_f1"),
            **dict(
                zip(
                    ("test_macro_f1_low", "test_macro_f1_high"),
                    entry.intervals.get("macro_f1", ()),
                    strict=False,
                )
            ),
            **{f"test_{name}": value for name, value in entry.test.items()},
            "parameters": entry.parameters,
            "megabytes": entry.megabytes,
            **(entry.timings.model_dump() if entry.timings else {}),
            "error": entry.error,
        }
        for entry in leaderboard.contenders
    ]
    return pl.DataFrame(rows, schema_overrides={"error": pl.String}, infer_schema_length=None)
