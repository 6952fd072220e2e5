"""`python -m pipelines`: compile, submit or schedule a pipeline from the workspace's `params.yaml`."""

import contextlib
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click
from kfp.compiler import Compiler

from moodvane.errors import MoodvaneError, SettingsError
from moodvane.kubeflow.remote_data import LATEST, read_revision, resolve_revision
from moodvane.settings.loading import load_settings
from moodvane.settings.schema import Settings
from moodvane.utils.environment import silence_libraries
from moodvane.utils.logging import configure_logging
from pipelines import client

_WEEKLY_CRON = "0 3 * * 1"
_HOURLY_CRON = "5 * * * *"  # Bluesky's stream retains 36 hours, and X requires removal within 24.


@dataclass(frozen=True)
class Job:
    """A built pipeline with its run arguments and settings."""

    pipeline: Any
    arguments: dict[str, str]
    settings: Settings


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Compile, submit or schedule moodvane's Kubeflow pipelines."""
    configure_logging()
    silence_libraries()


def register_job_command(function: Callable[..., None]) -> click.Command:
    """Register `function` as a subcommand that receives the `Job` built from the shared options."""

    @main.command(function.__name__.removesuffix("_job"))
    @click.option(
        "--pipeline", type=click.Choice(["training", "watch", "score"]), default="training", show_default=True
    )
    @click.option(
        "--workspace",
        type=click.Path(exists=True, file_okay=False),
        default=".",
        help="The workspace directory.",
    )
    @click.option("--data", help="A revision, or `latest`.  [default: data.dvc's; `latest` for a schedule]")
    @click.option("--source", metavar="URI", help="For score: a table in S3, as one object or a prefix.")
    @click.option("--destination", metavar="URI", help="For score: an empty S3 prefix for the Parquet files.")
    @click.option("--model", metavar="URI", help="For score: a model URI.  [default: the champion]")
    @wraps(function)
    def run_command(pipeline: str, workspace: str, data: str | None, **options: Any) -> None:
        uris = {name: uri for name in ("source", "destination", "model") if (uri := options.pop(name))}
        if pipeline == "score" and ("cron" in options or data):
            raise click.UsageError(
                "--pipeline score scores one table once, so it takes neither `schedule` nor --data."
            )
        if pipeline != "score" and uris:
            raise click.UsageError(f"--{next(iter(uris))} requires --pipeline score, got {pipeline}.")
        module = importlib.import_module(f"pipelines.{pipeline}")
        try:
            with contextlib.chdir(workspace):
                settings = load_settings()
                definition = module.build_pipeline(settings)
                if pipeline == "score":
                    arguments = module.validate_arguments(uris)
                else:
                    arguments = {"data": data or (LATEST if "cron" in options else read_revision())}
                job = Job(definition, arguments, settings)
            function(job, **options)
        except (MoodvaneError, OSError) as error:
            raise click.ClickException(str(error)) from error

    return run_command


@register_job_command
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="A .yaml file."
)
def compile_job(job: Job, output: Path) -> None:
    """Compile the pipeline to a file for upload in the Kubeflow UI."""
    if output.suffix not in (".yaml", ".yml"):
        raise SettingsError(f"--output must have the suffix .yaml or .yml, got {output}.")
    Compiler().compile(job.pipeline, str(output), pipeline_parameters=job.arguments)


@register_job_command
@click.option("--wait", is_flag=True, help="Wait for the run to finish, and fail if it fails.")
def submit_job(job: Job, wait: bool) -> None:
    """Start a run, and print its URL."""
    run_id = client.submit_run(job.pipeline, job.arguments, job.settings.kubeflow)
    click.echo(f"{job.settings.kubeflow.host or ''}/#/runs/details/{run_id}")
    if wait:
        client.wait_for_run(run_id, job.settings.kubeflow)


@register_job_command
@click.option("--cron", help="Minute, hour, day, month and weekday.  [default: weekly; hourly for watch]")
def schedule_job(job: Job, cron: str | None) -> None:
    """Create a recurring run, and print its URL."""
    if cron is None:
        cron = _HOURLY_CRON if job.pipeline.name == "moodvane-watch" else _WEEKLY_CRON
    resolve_revision(job.arguments["data"], job.settings.storage)
    recurring_run_id = client.schedule_recurring_run(job.pipeline, job.arguments, job.settings.kubeflow, cron)
    click.echo(f"{job.settings.kubeflow.host or ''}/#/recurringrun/details/{recurring_run_id}")


if __name__ == "__main__":
    main()
