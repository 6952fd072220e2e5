"""Run submission and scheduling through the Kubeflow Pipelines API."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import kfp
import kfp_server_api
from urllib3.exceptions import HTTPError

from moodvane.errors import InfrastructureError, MoodvaneError, SettingsError
from moodvane.kubeflow.api_access import get_api_url, read_api_token
from moodvane.settings.cluster import KubeflowSettings

_TERMINAL_STATES = ("SUCCEEDED", "FAILED", "SKIPPED", "CANCELED")


def submit_run(pipeline: Any, arguments: dict[str, str], settings: KubeflowSettings) -> str:
    """Start one run, and return its id."""
    with _open_client(settings) as client, _prepare_run(client, pipeline, arguments, settings) as options:
        return client.run_pipeline(**options).run_id


def schedule_recurring_run(
    pipeline: Any, arguments: dict[str, str], settings: KubeflowSettings, cron: str
) -> str:
    """Replace the pipeline's recurring run with one on `cron`, without overlap, and return its id."""
    if len(cron.split()) != 5:
        raise SettingsError(f"--cron must have five fields, such as '0 3 * * 1', got {cron!r}.")
    with _open_client(settings) as client, _prepare_run(client, pipeline, arguments, settings) as options:
        existing = client.list_recurring_runs(experiment_id=options["experiment_id"], page_size=200)
        # Kubeflow's cron expressions have a leading seconds field.
        created_run = client.create_recurring_run(**options, cron_expression=f"0 {cron}", no_catchup=True)
        for recurring_run in existing.recurring_runs or []:
            if recurring_run.display_name == pipeline.name:
                client.disable_recurring_run(recurring_run.recurring_run_id)
        return created_run.recurring_run_id


def wait_for_run(run_id: str, settings: KubeflowSettings) -> None:
    """Poll until the run finishes. kfp's own wait never returns for a cancelled run."""
    with _open_client(settings) as client:
        while (state := client.get_run(run_id).state) not in _TERMINAL_STATES:
            time.sleep(5)
    if state != "SUCCEEDED":
        raise MoodvaneError(f"Run {run_id} finished in state {state}. The Kubeflow UI has its logs.")


@contextmanager
def _open_client(settings: KubeflowSettings) -> Iterator[kfp.Client]:
    """Yield a client, and convert its errors to `InfrastructureError`."""
    try:
        with redirect_stdout(io.StringIO()):  # The client prints its own links to stdout.
            yield kfp.Client(
                get_api_url(settings),
                namespace=settings.namespace,
                existing_token=read_api_token(settings),
                cookies=os.environ.get("KUBEFLOW_COOKIES"),
                ssl_ca_cert=os.environ.get("SSL_CERT_FILE"),
            )
    except kfp_server_api.ApiException as error:
        raise InfrastructureError(
            f"Kubeflow returned HTTP {error.status}: {error.body}\n"
            "Check kubeflow.host, kubeflow.namespace and KUBEFLOW_TOKEN, or run `moodvane doctor`."
        ) from error
    except HTTPError as error:
        raise InfrastructureError(f"Cannot connect to Kubeflow. Check kubeflow.host. {error}") from error


@contextmanager
def _prepare_run(
    client: kfp.Client, pipeline: Any, arguments: dict[str, str], settings: KubeflowSettings
) -> Iterator[dict[str, Any]]:
    """Compile `pipeline`, and yield the options that runs and recurring runs share."""
    with TemporaryDirectory() as directory:
        package_path = str(Path(directory, "pipeline.yaml"))
        kfp.compiler.Compiler().compile(pipeline, package_path)
        experiment = client.create_experiment(settings.experiment, namespace=settings.namespace)
        yield {
            "experiment_id": experiment.experiment_id,
            "job_name": pipeline.name,
            "pipeline_package_path": package_path,
            "params": arguments,
            "service_account": settings.service_account,
        }
