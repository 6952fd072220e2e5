"""`champion.dvc`, through which `dvc push` and `dvc pull` transfer the champion's local copy.

It is no output of the register stage, because `promote` and `rollback` replace the champion too.
"""

from pathlib import Path

from moodvane import paths
from moodvane.registry.model_registry import Registry, connect_to_existing_store
from moodvane.settings.schema import Settings
from moodvane.utils.atomic_io import write_json
from moodvane.workspace.dvc_repository import is_workspace, open_repo

_POINTER_FILE = Path("champion.dvc")


def connect_to_registry(settings: Settings) -> Registry:
    """Return the registry of the workspace in the working directory, without creating a store."""
    client = connect_to_existing_store(settings.tracking)
    return Registry(client, settings.register_.name, paths.CHAMPION_DIRECTORY)


def record_champion(registry: Registry) -> None:
    """Track the local copy with DVC, and list the rolled back bundles, which a checkout could restore."""
    if not is_workspace(Path()) or not paths.CHAMPION_DIRECTORY.exists():
        return
    rolled_back_hashes = [version.bundle_hash for version in registry.list_versions() if version.rolled_back]
    write_json(paths.CHAMPION_DIRECTORY.with_name(paths.ROLLBACK_LIST_NAME), rolled_back_hashes)
    if not _POINTER_FILE.exists():  # `dvc add` would create it in models/, which git ignores.
        _POINTER_FILE.write_text(f"outs:\n- path: {paths.CHAMPION_DIRECTORY.as_posix()}\n  hash: md5\n")
    with open_repo(Path()) as repo:
        repo.add(str(paths.CHAMPION_DIRECTORY), relink=False)
