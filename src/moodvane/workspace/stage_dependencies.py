"""The source files that each stage depends on, derived from the import graph.

`dvc.yaml` must not contain an installation path, so its stages depend on directories of symbolic links.
"""

import logging
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from moodvane import paths
from moodvane.utils.atomic_io import list_files, write_directory_atomically, write_file_atomically, write_json

if TYPE_CHECKING:
    from grimp import ImportGraph

logger = logging.getLogger(__name__)

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
STAGES = ("scrape", "annotate", "validate", "preprocess", "embed", "tune", "train", "evaluate", "register")
LINK_STAGE = "link"
"""The stage of `dvc.yaml` that creates the links before the others run."""

_DIRECTORY_LINK_COUNT = 4
"""The number of paths in `.moodvane/code/link` that `dvc.yaml` lists as outputs of the link stage."""
_PLANNED_STAGES = ("preprocess", "embed", "tune", "train")
"""The stages whose arguments come from the plan of contenders."""
_LEARNERS_PACKAGE = "moodvane.training.learners"
_DYNAMIC_IMPORTS = {
    "moodvane.architectures.registry": "moodvane.architectures",
    "moodvane.training.repeats": _LEARNERS_PACKAGE,
    "moodvane.training.tuning.search": _LEARNERS_PACKAGE,
}
"""For a module that runs code which is imported by name, the package that contains that code."""


def list_stage_files(stage: str) -> list[Path]:
    """Return the modules that `stage` imports, the data files of their packages, and the studies."""
    graph = _build_import_graph()
    modules = {f"moodvane.stages.{stage}", *(["moodvane.training.plan"] if stage in _PLANNED_STAGES else [])}
    modules |= {upstream for module in modules for upstream in graph.find_upstream_modules(module)}
    if stage in _PLANNED_STAGES:
        # Planning reads the learners' class attributes, but runs none of the training code that they import.
        modules |= graph.find_children(_LEARNERS_PACKAGE)
    source_files = {_get_source_file(module) for module in modules}
    directories = {file.parent for file in source_files} - {PACKAGE_DIRECTORY}
    data_files = {file for directory in directories for file in _list_data_files(directory)}
    return sorted({*source_files, *data_files, *list_files(PACKAGE_DIRECTORY / "studies")})


def link_dependencies(stage_inputs: Mapping[str, Sequence[Path]]) -> None:
    """Link the working directory to the running installation, and each stage to its `stage_inputs`."""
    with write_directory_atomically(paths.STAGE_CODE_DIRECTORY) as directory:
        for stage in STAGES:
            (directory / stage).mkdir()
            for file in list_stage_files(stage):
                (directory / stage / ".".join(file.relative_to(PACKAGE_DIRECTORY).parts)).symlink_to(file)
            for name, file in _list_input_files(stage_inputs.get(stage, ())):
                (directory / stage / name).symlink_to(file.absolute())
        _link_input_directories(stage_inputs, directory / LINK_STAGE)
    # An output of the link stage, which therefore reruns after a checkout that names other inputs.
    write_json(
        paths.STATE_DIRECTORY / "inputs.json",
        {stage: list(map(str, inputs)) for stage, inputs in stage_inputs.items() if inputs},
    )
    with write_file_atomically(paths.STATE_DIRECTORY / "moodvane") as launcher:
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m moodvane "$@"\n')
        launcher.chmod(0o755)


def _link_input_directories(stage_inputs: Mapping[str, Sequence[Path]], link_directory: Path) -> None:
    """Link the directories among `stage_inputs`, so that the link stage reruns when their files change.

    DVC follows a link to a directory only if `dvc.yaml` lists the link itself, so their number is fixed.
    """
    directories = sorted(
        {path.resolve() for inputs in stage_inputs.values() for path in inputs if path.is_dir()}
    )
    link_directory.mkdir()
    for index in range(_DIRECTORY_LINK_COUNT):
        if index < len(directories):
            (link_directory / str(index)).symlink_to(directories[index])
        else:
            (link_directory / str(index)).write_text("unused\n")
    for directory in directories[_DIRECTORY_LINK_COUNT:]:
        logger.warning(
            f"A bare `dvc repro` detects new files in at most {_DIRECTORY_LINK_COUNT} directories outside "
            f"{paths.NETWORKS_DIRECTORY}/, and not in {directory}. Move it there, or use `moodvane run`."
        )


def _list_input_files(inputs: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Yield each file of `inputs` with a link name. DVC skips a nested link to a directory."""
    for index, path in enumerate(inputs):
        for file in list_files(path):
            parts = file.relative_to(path).parts
            if not any(part.startswith(".") or part.endswith((".md", ".pyc")) for part in parts):
                yield "+".join((f"input-{index}", path.name, *parts)), file


@cache
def _build_import_graph() -> ImportGraph:
    import grimp

    graph = grimp.build_graph("moodvane", cache_dir=None, exclude_type_checking_imports=True)
    # A stage reaches `moodvane.load` only to score with a stored bundle, whose results no release changes.
    graph.remove_import(importer="moodvane", imported="moodvane.registry.model_uri")
    for importer, package in _DYNAMIC_IMPORTS.items():
        for module in graph.find_descendants(package):
            graph.add_import(importer=importer, imported=module)
    return graph


def _get_source_file(module: str) -> Path:
    path = PACKAGE_DIRECTORY.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _list_data_files(directory: Path) -> list[Path]:
    """Return the non-Python files of the package in `directory`, excluding those of its subpackages."""
    entries = (entry for entry in directory.iterdir() if not (entry / "__init__.py").exists())
    return [file for entry in entries for file in list_files(entry) if file.suffix not in (".py", ".pyc")]
