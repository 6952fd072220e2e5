"""The evaluate, register and deploy components."""

from kfp.dsl import HTML, Dataset, Input, Metrics, Model, Output

from components import component


@component
def evaluate(
    params: str,
    prepared: Input[Dataset],
    held_out: Input[Dataset],
    baselines: Input[list[Model]],
    reports: Output[Dataset],
    report: Output[HTML],
    metrics: Output[Metrics],
    networks: Input[list[Model]] | None = None,
    ensembles: Input[Model] | None = None,
    students: Input[Model] | None = None,
    tuned_baselines: Input[list[Model]] | None = None,
    tuned_networks: Input[list[Model]] | None = None,
) -> None:
    """Score and rank the contenders, and write the report."""
    import shutil
    from pathlib import Path

    from moodvane import paths
    from moodvane.kubeflow.pod import enter_workspace, merge_artifacts
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.evaluate import evaluate
    from moodvane.tracking.runs import flatten_mapping
    from moodvane.training import plan
    from moodvane.utils.atomic_io import read_json

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(prepared)) as storage:
        train_directory = merge_artifacts(
            [baselines, networks, tuned_baselines, tuned_networks, ensembles, students], paths.TRAIN_DIRECTORY
        )
        output_directory = storage.add_output(reports)
        contender_directories = {
            contender.name: train_directory / contender.name
            for contender in plan.resolve_contenders(settings)
        }
        page_without_posts = evaluate(
            storage.fetch_input(prepared),
            storage.fetch_input(held_out),
            contender_directories,
            output_directory,
            settings.evaluate,
            settings.tracking,
        )
        if storage.run_uri:
            Path(report.path).write_text(page_without_posts, encoding="utf-8")
        else:
            shutil.copy(output_directory / "index.html", report.path)
        for name, value in flatten_mapping(read_json(output_directory / "metrics.json")):
            metrics.log_metric(name, value)


@component
def register(
    params: str,
    prepared: Input[Dataset],
    held_out: Input[Dataset],
    baselines: Input[list[Model]],
    reports: Input[Dataset],
    decision: Output[Dataset],
    networks: Input[list[Model]] | None = None,
    ensembles: Input[Model] | None = None,
    students: Input[Model] | None = None,
    tuned_baselines: Input[list[Model]] | None = None,
    tuned_networks: Input[list[Model]] | None = None,
) -> bool:
    """Register the winner as the challenger, and return whether the gate promoted it."""
    from pathlib import Path

    from moodvane import paths
    from moodvane.kubeflow.pod import enter_workspace, merge_artifacts
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.register import register

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(prepared)) as storage:
        train_directory = merge_artifacts(
            [baselines, networks, tuned_baselines, tuned_networks, ensembles, students], paths.TRAIN_DIRECTORY
        )
        gate_decision = register(
            storage.fetch_input(held_out),
            storage.fetch_input(prepared),
            {path.name: path for path in train_directory.iterdir()},
            storage.fetch_input(reports) / paths.LEADERBOARD_FILE.name,
            Path(decision.path),
            None,
            settings.register_,
            settings.tracking,
        )
        storage.is_run_finished = True
        decision.metadata.update(promoted=gate_decision.promoted, reason=gate_decision.reason)
        return gate_decision.promoted


@component
def deploy(params: str, decision: Input[Dataset] | None = None) -> str:
    """Deploy the champion to KServe, and return the endpoint's URL, or "" if nothing was deployed."""
    from pathlib import Path

    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.release import deploy_champion
    from moodvane.registry.gate import Decision

    with enter_workspace(params) as settings:
        gate_decision = Decision.model_validate_json(Path(decision.path).read_bytes()) if decision else None
        return deploy_champion(gate_decision, settings) or ""
