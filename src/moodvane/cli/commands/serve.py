"""`moodvane serve`."""

import click

from moodvane.cli.model_option import model_option
from moodvane.registry.model_uri import load_model


@click.command()
@model_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Bind address of both ports.")
@click.option("--port", type=click.IntRange(0, 65534), default=8080, show_default=True, help="HTTP port.")
@click.option("--grpc-port", type=click.IntRange(0, 65535), help="gRPC port.  [default: --port + 1]")
@click.option("--reload", is_flag=True, help="Follow --model, a directory or an alias, when it changes.")
@click.option("--name", help="Override serve.name.")
@click.option("--max-posts", type=int, help="Override serve.max_posts.")
@click.option("--max-text-length", type=int, help="Override serve.max_text_length.")
@click.option("--max-request-bytes", type=int, help="Override serve.max_request_bytes.")
@click.option("--max-waiting", type=int, help="Override serve.max_waiting.")
def command(
    model: str, host: str, port: int, grpc_port: int | None, reload: bool, **options: str | int | None
) -> None:
    """Serve a model over KServe's V1, V2 and gRPC protocols."""
    from moodvane.serving.kserve_model import SentimentModel
    from moodvane.serving.reload import ModelWatcher
    from moodvane.serving.server import run_server
    from moodvane.settings.loading import load_settings, validate_settings
    from moodvane.settings.serve import ServeSettings

    overrides = {key: value for key, value in options.items() if value is not None}
    settings = validate_settings(ServeSettings, load_settings().serve.model_dump() | overrides, "serve")
    if grpc_port is None:
        grpc_port = port and port + 1
    watcher = ModelWatcher(model) if reload else None
    run_server(SentimentModel(load_model(model), settings), host, port, grpc_port, watcher)
