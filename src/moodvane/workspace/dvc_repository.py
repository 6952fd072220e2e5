"""The DVC repository of a workspace, and the files that define it."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.scm import SCM, Git, SCMError
from dvc.stage.exceptions import StageCmdFailedError

from moodvane import paths
from moodvane.errors import MoodvaneError
from moodvane.utils.atomic_io import write_file_atomically
from moodvane.utils.environment import silence_loggers
from moodvane.workspace import params_file

logger = logging.getLogger(__name__)

_TEMPLATE_FILES = {
    "dvc-pipeline.yaml": "dvc.yaml",
    "dvc-config": ".dvc/config",
    "dvc-gitignore": ".dvc/.gitignore",
    "dvcignore": ".dvcignore",
    "gitignore": ".gitignore",
    "networks.md": "networks/README.md",
}
_SUPERSEDED_TEMPLATE_HASHES = {
    "140e0b75f6497fcce8fe7267344e9f7e02b84789ebf103d715e7d512909d7e7a": "dvc-pipeline.yaml",
    "17fae34698a88cb0a3a20e133d76c290763b4a93682978daea36da2c0c62b901": "dvc-pipeline.yaml",
    "c8123149d2490b0dc343a6e8485a50d3be4076fbac011900e260b407cd2ba715": "dvc-pipeline.yaml",
    "eff32aa8bb9b7f66a3f931e500fa79b5d478146cb6186881621d134e6e52b126": "gitignore",
}
"""The SHA-256 of each template of an earlier release. A file with such a hash has not been edited."""
_COMMITTED_DVC_FILES = ("dvc.yaml", "dvc.lock", "data.dvc", "champion.dvc")


def create_repository(root: Path) -> None:
    """Write the missing template files, and create a git repository unless one can track the workspace.

    Outside git, DVC requires `core.no_scm`, which disables revisions even after a later `git init`.
    """
    for template, name in _TEMPLATE_FILES.items():
        if not (root / name).exists():
            _copy_template(template, root)
    if not (root / ".git").exists() and not _can_use_git(root):
        Git.init(str(root), _backend="dulwich").close()


def upgrade_template_files(root: Path) -> None:
    """Replace the unedited files of an earlier release with the current templates."""
    for template, name in _TEMPLATE_FILES.items():
        content = (root / name).read_bytes().replace(b"\r\n", b"\n") if (root / name).is_file() else b""
        if _SUPERSEDED_TEMPLATE_HASHES.get(hashlib.sha256(content).hexdigest()) == template:
            if name == "dvc.yaml":
                params_file.add_stage_keys(root)
            _copy_template(template, root)
            logger.info(f"Upgraded {name}.")


def is_workspace(root: Path) -> bool:
    """Return whether `root` has a DVC pipeline."""
    return all((root / name).exists() for name in ("dvc.yaml", ".dvc"))


def require_workspace(root: Path) -> None:
    """Raise `MoodvaneError` unless `root` is a workspace."""
    if not is_workspace(root):
        raise MoodvaneError(f"{root.resolve()} is not a workspace. Create one with `moodvane init DIR`.")


@contextmanager
def open_repo(root: Path) -> Iterator[Repo]:
    """Open the workspace's DVC repository, and convert DVC's errors to `MoodvaneError`."""
    require_workspace(root)
    silence_loggers("dvc", "dvc_data", "dvc_objects")
    (root / paths.NETWORKS_DIRECTORY).mkdir(exist_ok=True)
    no_scm = not _can_use_git(root)
    try:
        with Repo(str(root), config={"core": {"no_scm": no_scm}}) as repo:
            # `no_scm` is specific to this copy, so it goes into the local config.
            if repo.config.read("local").get("core", {}).get("no_scm", False) != no_scm:
                with repo.config.edit("local") as local_config:
                    local_config["core"]["no_scm"] = no_scm
            yield repo
    except DvcException as error:
        if isinstance(error.__cause__, StageCmdFailedError):
            raise MoodvaneError(
                "The run stopped. Run it again to resume: finished work is cached."
            ) from error
        raise MoodvaneError(f"DVC: {error} {error.__cause__ or ''}") from error


def _can_use_git(root: Path) -> bool:
    """Return whether `root` is in a git repository that ignores none of DVC's files, as DVC requires."""
    try:
        with SCM(str(root.resolve())) as git:
            return not any(git.is_ignored(str(root.resolve() / name)) for name in _COMMITTED_DVC_FILES)
    except SCMError:
        return False


def _copy_template(template: str, root: Path) -> None:
    with write_file_atomically(root / _TEMPLATE_FILES[template]) as temporary_path:
        shutil.copyfile(params_file.TEMPLATE_DIRECTORY / template, temporary_path)
