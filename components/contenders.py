"""The embed, tune and train components. `moodvane.kubeflow.pod_plan` assigns the contenders to pods."""

from kfp.dsl import Dataset, Input, Model, Output

from components import component


@component
def embed(params: str, prepared: Input[Dataset], tables: Output[Dataset]) -> None:
    """Build all embedding matrices in one pod: the compiler cannot pass artifacts between fan-outs."""
    from pathlib import Path

    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.embed import embed
    from moodvane.training import plan

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(prepared)) as storage:
        dataset_directory = storage.fetch_input(prepared)
        for job in plan.list_embedding_jobs(plan.resolve_contenders(settings)):
            embed(dataset_directory, Path(tables.path, job.name), job.embed, job.recipe, job.seed, job.fold)


@component
def tune(
    params: str,
    name: str,
    prepared: Input[Dataset],
    tuned: Output[Dataset],
    tables: Input[Dataset] | None = None,
) -> None:
    """Search the hyperparameters of the contender `name`."""
    from functools import partial
    from pathlib import Path

    from moodvane import paths
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.retries import run_with_retry_accounting
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.tune import tune
    from moodvane.training import plan

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(prepared)) as storage:
        contender = {contender.name: contender for contender in plan.resolve_contenders(settings)}[name]
        embed_directory = Path(tables.path if tables else paths.EMBED_DIRECTORY)
        run_stage = partial(tune, storage.fetch_input(prepared), embed_directory, tracking=settings.tracking)
        run_with_retry_accounting("tune", run_stage, [(Path(tuned.path), contender)], prepared.uri, settings)


@component
def train(
    params: str,
    name: str,
    prepared: Input[Dataset],
    trained: Output[Model],
    tuned: Input[Dataset] | None = None,
    tables: Input[Dataset] | None = None,
) -> None:
    """Train the contender `name`, or each of a comma-separated list of untuned contenders."""
    from functools import partial
    from pathlib import Path

    from moodvane import paths
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.retries import run_with_retry_accounting
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.train import train
    from moodvane.training import plan

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(prepared)) as storage:
        contenders = {contender.name: contender for contender in plan.resolve_contenders(settings)}
        embed_directory = Path(tables.path if tables else paths.EMBED_DIRECTORY)
        search_directory = Path(tuned.path if tuned else paths.TUNE_DIRECTORY)
        run_stage = partial(
            train,
            storage.fetch_input(prepared),
            embed_directory,
            search_directory,
            tracking=settings.tracking,
        )
        tasks = [(Path(trained.path, member), contenders[member]) for member in name.split(",")]
        run_with_retry_accounting("train", run_stage, tasks, prepared.uri, settings)


@component
def train_wave(
    params: str,
    wave: int,
    prepared: Input[Dataset],
    baselines: Input[list[Model]],
    trained: Output[Model],
    networks: Input[list[Model]] | None = None,
    ensembles: Input[Model] | None = None,
    tuned_baselines: Input[list[Model]] | None = None,
    tuned_networks: Input[list[Model]] | None = None,
    students: Input[Model] | None = None,
    tables: Input[Dataset] | None = None,
) -> None:
    """Train the contenders of the training phase `wave` in one pod.

    `ensembles` has the models of phase 1, and `students` those of the later phases, which `trained` repeats.
    """
    import shutil
    from functools import partial
    from pathlib import Path

    from moodvane import paths
    from moodvane.kubeflow.pod import enter_workspace, merge_artifacts
    from moodvane.kubeflow.retries import run_with_retry_accounting
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.train import train
    from moodvane.training import plan

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(prepared)) as storage:
        train_directory = merge_artifacts(
            [baselines, networks, tuned_baselines, tuned_networks, ensembles, students], paths.TRAIN_DIRECTORY
        )
        run_stage = partial(
            train,
            storage.fetch_input(prepared),
            Path(tables.path if tables else paths.EMBED_DIRECTORY),
            paths.TUNE_DIRECTORY,
            tracking=settings.tracking,
        )
        tasks = [
            (train_directory / contender.name, contender)
            for contender in plan.resolve_contenders(settings)
            if contender.phase == wave
        ]
        run_with_retry_accounting("train", run_stage, tasks, prepared.uri, settings)
        if students:
            shutil.copytree(students.path, trained.path, dirs_exist_ok=True)
        for output_path, contender in tasks:
            shutil.copytree(output_path, Path(trained.path, contender.name), dirs_exist_ok=True)
