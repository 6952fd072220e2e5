"""`moodvane storage`."""

import logging

import click

from moodvane.cli.json_option import json_option, print_json

logger = logging.getLogger(__name__)


@click.command()
@click.option("--push", is_flag=True, help="Also push data/, as the revision that recurring runs use.")
@json_option
def command(push: bool, as_json: bool) -> None:
    """Set up the bucket of storage.uri, and configure it as the DVC remote."""
    from moodvane.kubeflow import remote_data
    from moodvane.settings.loading import load_settings

    settings = load_settings().storage
    is_created = remote_data.configure_remote(settings)
    logger.info(
        f"{'Created' if is_created else 'Found'} the bucket. DVC's remote is {settings.get_uri('dvc')}"
    )
    revision = remote_data.push_data(settings) if push else None
    if revision:
        logger.info(f"Pushed data revision {revision}")
    if as_json:
        print_json({"created": is_created, "remote": settings.get_uri("dvc"), "data_revision": revision})
