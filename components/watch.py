"""The components of the scheduled pipeline. They exchange a data revision, so that no artifact has a post."""

from kfp.dsl import HTML, Output

from components import component


@component
def collect(params: str, data: str) -> str:
    """Collect new posts, purge deleted ones, and return the hash of the data revision."""
    from moodvane.kubeflow import scheduled_steps
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.remote_data import resolve_revision

    with enter_workspace(params) as settings:
        scheduled_steps.collect_and_purge(settings)
        return resolve_revision(data, settings.storage)


@component
def update_indicator(params: str, data: str, backfill: bool, page: Output[HTML]) -> None:
    """Update and publish the sentiment index."""
    from pathlib import Path

    from moodvane.kubeflow import scheduled_steps
    from moodvane.kubeflow.pod import enter_workspace

    with enter_workspace(params) as settings:
        scheduled_steps.update_indicator(
            scheduled_steps.fetch_data(data, settings), Path(page.path), settings, backfill
        )


@component
def monitor(params: str, data: str, page: Output[HTML]) -> str:
    """Check for drift, and return the action to take: `nothing`, `train` or `label`."""
    from pathlib import Path

    from moodvane.kubeflow import scheduled_steps
    from moodvane.kubeflow.pod import enter_workspace

    with enter_workspace(params) as settings:
        return scheduled_steps.check_for_drift(
            scheduled_steps.fetch_data(data, settings), Path(page.path), settings
        )


@component
def start_training(params: str, data: str) -> str:
    """Submit the training pipeline, and return the run's id."""
    from moodvane.kubeflow import scheduled_steps
    from moodvane.kubeflow.kfp_runtime import run_python_with_full_sdk
    from moodvane.kubeflow.pod import enter_workspace

    run_id = run_python_with_full_sdk("-m", "pipelines.retrain", params, data)
    with enter_workspace(params) as settings:
        scheduled_steps.mark_labels_tried(scheduled_steps.fetch_data(data, settings), settings)
    return run_id


@component
def export_batch(params: str, data: str) -> str:
    """Export a batch of posts to label, and return its URI."""
    from moodvane.kubeflow import scheduled_steps
    from moodvane.kubeflow.pod import enter_workspace

    with enter_workspace(params) as settings:
        return scheduled_steps.export_for_labelling(data, settings)
