"""The entry points of `dvc.yaml`: each stage, called on the workspace's paths and imported on demand."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from moodvane import paths
from moodvane.architectures.registry import get_architecture, list_architectures
from moodvane.evaluation.training_result import get_bundle_directory
from moodvane.posts.stage_output import POSTS_FILE
from moodvane.posts.stage_summaries import SUMMARY_FILE
from moodvane.settings.schema import Settings
from moodvane.settings.training import Contender
from moodvane.training import plan
from moodvane.utils.atomic_io import hash_files, read_json
from moodvane.workspace import stage_dependencies
from moodvane.workspace.failed_tasks import invalidate_failed_tasks, record_installed_versions
from moodvane.workspace.process_pool import run_tasks
from moodvane.workspace.stage_inputs import list_stage_inputs
from moodvane.workspace.task_cache import Task


def run_stage(stage: str, settings: Settings) -> None:
    """Run `stage` in the working directory."""
    paths.STARTED_STAGES_DIRECTORY.mkdir(parents=True, exist_ok=True)
    (paths.STARTED_STAGES_DIRECTORY / stage).touch()
    stage_inputs = list_stage_inputs(settings)
    # DVC hashes the dependencies after the stage, so it records input files that were added since `link`.
    if stage == stage_dependencies.LINK_STAGE or stage_inputs.get(stage):
        stage_dependencies.link_dependencies(stage_inputs)
    contenders = plan.resolve_contenders(settings)
    train_directories = {contender.name: paths.TRAIN_DIRECTORY / contender.name for contender in contenders}
    call = partial(_call_stage, stage)
    if stage in ("tune", "train", "evaluate", "register"):
        from moodvane.tracking.runs import prepare_store

        prepare_store(settings.tracking)
    match stage:
        case "scrape":
            call(paths.DATA_DIRECTORY, paths.SCRAPE_DIRECTORY, settings.scrape)
        case "annotate":
            call(paths.SCRAPE_DIRECTORY, paths.ANNOTATE_DIRECTORY, settings.annotate, settings.language)
        case "validate":
            call(
                paths.ANNOTATE_DIRECTORY,
                paths.VALIDATE_DIRECTORY,
                paths.DATA_DOCS_DIRECTORY,
                settings.validate_,
                settings.language,
            )
        case "preprocess":
            call(
                paths.VALIDATE_DIRECTORY,
                paths.PREPROCESS_DIRECTORY,
                paths.TEST_SPLIT_DIRECTORY,
                settings.preprocess,
                plan.list_recipes(contenders),
            )
        case "embed":
            paths.EMBED_DIRECTORY.mkdir(parents=True, exist_ok=True)
            run_tasks(list(_create_embedding_tasks(contenders, call)), settings.jobs)
        case "tune" | "train":
            paths.TUNE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            invalidate_failed_tasks(contenders, paths.WORK_DIRECTORY / stage)
            for phase in plan.group_by_phase(contenders):
                run_tasks(list(_create_contender_tasks(stage, phase, settings, call)), settings.jobs)
            if stage == "train":
                record_installed_versions()
        case "evaluate":
            from moodvane.evaluation.report.console import print_leaderboard

            call(
                paths.PREPROCESS_DIRECTORY,
                paths.TEST_SPLIT_DIRECTORY,
                train_directories,
                paths.REPORTS_DIRECTORY,
                settings.evaluate,
                settings.tracking,
            )
            print_leaderboard(paths.LEADERBOARD_FILE)
        case "register":
            from moodvane.workspace.champion_pointer import connect_to_registry, record_champion

            results = (paths.LEADERBOARD_FILE, paths.DECISION_FILE, paths.CHAMPION_DIRECTORY)
            call(
                paths.TEST_SPLIT_DIRECTORY,
                paths.PREPROCESS_DIRECTORY,
                train_directories,
                *results,
                settings.register_,
                settings.tracking,
            )
            if not read_json(paths.DECISION_FILE)["experiment"]:
                record_champion(connect_to_registry(settings))


def _call_stage(stage: str, *arguments: Any) -> None:
    getattr(import_module(f"moodvane.stages.{stage}"), stage)(*arguments)


def _create_embedding_tasks(contenders: list[Contender], call: Callable[..., None]) -> Iterator[Task]:
    stage_hash = _hash_stage_inputs("embed")
    for job in plan.list_embedding_jobs(contenders):
        output = paths.EMBED_DIRECTORY / job.name
        function = partial(
            call, paths.PREPROCESS_DIRECTORY, output, job.embed, job.recipe, job.seed, job.fold
        )
        yield Task.from_inputs(
            output, job, stage_hash, [Path(job.embed.file)] if job.embed.file else [], function
        )


def _create_contender_tasks(
    stage: str, contenders: list[Contender], settings: Settings, call: Callable[..., None]
) -> Iterator[Task]:
    stage_hash = _hash_stage_inputs(stage)
    for contender in contenders:
        tune_directory, architecture = (
            paths.TUNE_DIRECTORY / contender.name,
            get_architecture(contender.architecture),
        )
        inputs = [architecture.source_file, *plan.list_referenced_files(contender)]
        inputs += [paths.EMBED_DIRECTORY / job.name for job in plan.list_embedding_jobs([contender])]
        inputs += [
            get_bundle_directory(paths.TRAIN_DIRECTORY / name).parent for name in contender.base_models
        ]
        function = partial(call, paths.PREPROCESS_DIRECTORY, paths.EMBED_DIRECTORY)
        if stage == "train":
            # Ignore the stale output of a search that the settings no longer request.
            tune_directory, output = (
                tune_directory if contender.tune else paths.TUNE_DIRECTORY / ".none",
                paths.TRAIN_DIRECTORY / contender.name,
            )
            function = partial(function, tune_directory, output, contender, settings.tracking)
            yield Task.from_inputs(output, contender, stage_hash, [*inputs, tune_directory], function)
        elif contender.tune:
            yield Task.from_inputs(
                tune_directory,
                contender,
                stage_hash,
                inputs,
                partial(function, tune_directory, contender, settings.tracking),
            )


def _hash_stage_inputs(stage: str) -> str:
    """Hash the posts and the stage's code, excluding the studies and the individual architectures."""
    architecture_files = {architecture.source_file for architecture in list_architectures().values()}
    files = (
        file
        for file in stage_dependencies.list_stage_files(stage)
        if file not in architecture_files and file.parent.name != "studies"
    )
    return hash_files(
        paths.PREPROCESS_DIRECTORY / POSTS_FILE, paths.PREPROCESS_DIRECTORY / SUMMARY_FILE, *files
    )
