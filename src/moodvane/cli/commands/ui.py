"""`moodvane ui`."""

import os
import socket
import sys

import click

from moodvane.errors import SettingsError
from moodvane.utils.environment import is_debug_enabled

_HOST = "127.0.0.1"
_DISABLED_FEATURE_VARIABLES = {
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


@click.command()
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
def command(port: int) -> None:
    """Start the MLflow UI on localhost, to compare runs and browse the registry."""
    from moodvane.registry.model_registry import connect_to_existing_store
    from moodvane.settings.loading import load_settings
    from moodvane.tracking.runs import get_tracking_uri
    from moodvane.tracking.ui_state import get_comparison_url

    tracking = load_settings().tracking
    store_uri = get_tracking_uri(tracking)
    url_path = get_comparison_url(
        connect_to_existing_store(tracking).get_experiment_by_name(tracking.experiment)
    )
    if store_uri.startswith(("http://", "https://")):
        click.echo(
            f"This workspace logs to a server. The contenders are at\n{store_uri.rstrip('/')}{url_path}"
        )
        return
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise SettingsError(
            f"Cannot bind port {port} ({error.strerror}). Choose another with --port."
        ) from error
    click.echo(
        f"Starting MLflow; stop it with Ctrl-C. The contenders are at\nhttp://{_HOST}:{port}{url_path}"
    )
    server_command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        _HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    # The store URI may contain a password, and command-line arguments are visible to all local users.
    environment = os.environ | _DISABLED_FEATURE_VARIABLES
    environment |= {"MLFLOW_BACKEND_STORE_URI": store_uri, "MLFLOW_REGISTRY_STORE_URI": store_uri}
    if not is_debug_enabled():
        server_command += ["--uvicorn-opts", "--log-level critical"]
        environment["PYTHONWARNINGS"] = "ignore"
    os.execve(sys.executable, server_command, environment)
