"""`moodvane studies`."""

import click

from moodvane.cli.json_option import json_option, print_json


@click.command("studies")
@json_option
def command(as_json: bool) -> None:
    """List the studies that `--study` takes."""
    from moodvane.settings.loading import list_studies

    studies = list_studies()
    if as_json:
        print_json([{"name": name, "description": description} for name, description in studies.items()])
        return
    for name, description in studies.items():
        click.echo(f"{name:<{max(map(len, studies))}}  {description}")
