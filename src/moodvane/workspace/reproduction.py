"""`dvc repro` in the working directory, with the settings validated before any stage starts."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from moodvane import paths
from moodvane.errors import BundleError
from moodvane.inference.bundle import Bundle
from moodvane.registry.gate import Decision
from moodvane.settings.loading import load_settings, merge_settings, parse_settings
from moodvane.settings.schema import Settings
from moodvane.training import plan
from moodvane.utils.atomic_io import read_json
from moodvane.workspace import params_file
from moodvane.workspace.dvc_repository import open_repo, require_workspace, upgrade_template_files
from moodvane.workspace.failed_tasks import invalidate_failed_tasks, list_retryable_contenders
from moodvane.workspace.stage_dependencies import LINK_STAGE, STAGES, link_dependencies
from moodvane.workspace.stage_inputs import list_stage_inputs


def reproduce_pipeline(changes: Mapping[str, Any]) -> list[str]:
    """Write `changes` to `params.yaml`, run what is out of date, and return the stages that were executed."""
    settings = _load_changed_settings(changes)
    link_dependencies(list_stage_inputs(settings))
    invalidate_failed_tasks(plan.resolve_contenders(settings), paths.TUNE_DIRECTORY, paths.TRAIN_DIRECTORY)
    params_file.update_params(Path(), changes)
    upgrade_template_files(Path())
    if _get_decision_invalidation_reason():
        paths.DECISION_FILE.unlink()
    shutil.rmtree(paths.STARTED_STAGES_DIRECTORY, ignore_errors=True)
    with open_repo(Path()) as repo:
        repo.reproduce("dvc.yaml")
    return [stage for stage in STAGES if (paths.STARTED_STAGES_DIRECTORY / stage).exists()]


def find_outdated_stages(changes: Mapping[str, Any]) -> dict[str, list[str]]:
    """Map each stage that `reproduce_pipeline(changes)` may run to the reasons, without running any."""
    settings, params = _load_changed_settings(changes), params_file.read_params(Path())
    link_dependencies(list_stage_inputs(load_settings()))
    changed_keys = {key for key, value in merge_settings(params, changes).items() if value != params.get(key)}
    retried_names = list_retryable_contenders(plan.resolve_contenders(settings))
    extra_reasons: dict[str, str | None] = {
        "train": f"retries {', '.join(retried_names)}" if retried_names else None,
        "register": _get_decision_invalidation_reason(),
    }
    outdated: dict[str, list[str]] = {}
    with open_repo(Path()) as repo:
        status = repo.status(["dvc.yaml"])
        for stage in repo.stage.collect("dvc.yaml"):
            if stage.name == LINK_STAGE:
                continue
            keys = sorted(changed_keys.intersection(key for entry in stage.params for key in entry.params))
            upstream_stages = [other.addressing for other in repo.index.graph.successors(stage)]
            reasons = [
                *(
                    _list_reasons(status.get(stage.addressing, []))
                    if any(entry.hash_info for entry in stage.deps + stage.outs)
                    else ["never run"]
                ),
                *(f"params.yaml: {key} modified" for key in keys),
                *filter(None, [extra_reasons.get(stage.name)]),
            ] or [f"depends on {name}" for name in outdated if name in upstream_stages][-1:]
            if reasons:
                outdated[stage.addressing] = reasons
    return outdated


def read_decision() -> Decision | None:
    """Return the last decision of the register stage, or None if there is none."""
    return Decision.model_validate(read_json(paths.DECISION_FILE)) if paths.DECISION_FILE.exists() else None


def _load_changed_settings(changes: Mapping[str, Any]) -> Settings:
    require_workspace(Path())
    return parse_settings(merge_settings(params_file.read_params(Path()), changes))


def _list_reasons(stage_status: list[str | dict[str, dict[str, Any]]]) -> list[str]:
    """Flatten one stage's entry of `dvc status`."""
    reasons = []
    for entry in stage_status:
        if isinstance(entry, str):
            reasons.append(entry)
            continue
        for path, state in (item for states in entry.values() for item in states.items()):
            if isinstance(state, dict):
                reasons += [f"{path}: {key} {key_state}" for key, key_state in state.items()]
            elif Path(path).is_relative_to(paths.STAGE_CODE_DIRECTORY):
                reasons.append("code or input file modified")
            else:
                reasons.append(f"{path} {state}")
    return reasons


def _get_decision_invalidation_reason() -> str | None:
    """Return why register must rerun although its dependencies are unchanged, or None."""
    decision = read_decision()
    if decision and decision.experiment:
        return "the last run was an experiment"
    if decision and decision.champion:
        try:
            Bundle.read(paths.CHAMPION_DIRECTORY)
        except BundleError:
            return f"{paths.CHAMPION_DIRECTORY} is missing, corrupt or rolled back"
    return None
