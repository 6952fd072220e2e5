"""The state of a workspace: its champion, its registered versions and its outdated stages."""

from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import make_url

from moodvane import paths
from moodvane.errors import BundleError
from moodvane.inference.bundle import Bundle
from moodvane.registry.gate import Decision
from moodvane.registry.model_registry import Registry
from moodvane.settings.loading import load_settings
from moodvane.tracking.runs import call_if_exists, get_tracking_uri
from moodvane.workspace.champion_pointer import connect_to_registry
from moodvane.workspace.reproduction import find_outdated_stages, read_decision


class VersionStatus(BaseModel):
    """One registered version. Its scores are those of the run that trained it, on that run's splits."""

    version: int
    contender: str
    bundle_hash: str
    aliases: list[str]
    rolled_back: bool
    validation_macro_f1: float | None
    test_macro_f1: float | None
    decision: str | None


class ChampionStatus(BaseModel):
    """The bundle in `models/champion`."""

    version: int | None
    """None if this registry does not contain it, as after `dvc pull` in a clone."""
    contender: str
    bundle_hash: str


class WorkspaceStatus(BaseModel):
    """The schema of `moodvane status --json`."""

    champion: ChampionStatus | None
    versions: list[VersionStatus]
    last_decision: Decision | None
    outdated_stages: dict[str, list[str]]
    warnings: list[str]


def get_workspace_status() -> WorkspaceStatus:
    """Return the status of the working directory, without running a stage or creating a store."""
    outdated_stages, settings = find_outdated_stages({}), load_settings()
    uri = get_tracking_uri(settings.tracking)
    has_store = not uri.startswith("sqlite:///") or Path(make_url(uri).database or "").is_file()
    versions = _list_versions(connect_to_registry(settings)) if has_store else []
    champion, warnings = None, []
    try:
        bundle = Bundle.read(paths.CHAMPION_DIRECTORY)
    except BundleError as error:
        warnings += [str(error)] if paths.CHAMPION_DIRECTORY.exists() else []
    else:
        number = next((version.version for version in versions if version.bundle_hash == bundle.hash), None)
        champion = ChampionStatus(version=number, contender=bundle.manifest.name, bundle_hash=bundle.hash)
    for version in versions:
        if "champion" in version.aliases and (not champion or champion.version != version.version):
            warnings.append(
                f"{paths.CHAMPION_DIRECTORY} is not version {version.version}, the registry's champion. "
                "`moodvane promote champion` restores it."
            )
    return WorkspaceStatus(
        champion=champion,
        versions=versions,
        last_decision=read_decision(),
        outdated_stages=outdated_stages,
        warnings=warnings,
    )


def _list_versions(registry: Registry) -> list[VersionStatus]:
    model = call_if_exists(registry.client.get_registered_model, registry.name)
    aliases = model.aliases if model else {}
    statuses = []
    for version in registry.list_versions():
        record = registry.client.get_model_version(registry.name, version.number)
        run = record.run_id and call_if_exists(registry.client.get_run, record.run_id)
        # A bundle that was imported from models/champion shares its register run with the winner.
        is_winner = run and run.data.tags.get("bundle_hash") == version.bundle_hash
        metrics = run.data.metrics if is_winner else {}
        statuses.append(
            VersionStatus(
                version=version.number,
                contender=version.contender,
                bundle_hash=version.bundle_hash,
                aliases=sorted(alias for alias, number in aliases.items() if int(number) == version.number),
                rolled_back=version.rolled_back,
                validation_macro_f1=metrics.get("validation_macro_f1"),
                test_macro_f1=metrics.get("test_macro_f1"),
                decision=record.tags.get("reason"),
            )
        )
    return statuses
