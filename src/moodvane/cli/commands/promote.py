"""`moodvane promote`."""

import click

from moodvane.cli.json_option import json_option, print_json


@click.command()
@click.argument("version", default="challenger")
@json_option
def command(version: str, as_json: bool) -> None:
    """Promote a registered VERSION to champion, bypassing the gate.

    VERSION is a number or an alias. The default is the challenger.
    """
    from moodvane.registry.manual_promotion import promote_manually
    from moodvane.registry.model_registry import CHAMPION
    from moodvane.settings.loading import load_settings
    from moodvane.workspace.champion_pointer import connect_to_registry, record_champion

    settings = load_settings()
    registry = connect_to_registry(settings)
    reason = promote_manually(registry, version)
    record_champion(registry)
    if as_json:
        print_json({"champion": registry.get_version(CHAMPION).number, "reason": reason})
        return
    click.echo(reason)
    if settings.deploy.image:
        click.echo("`moodvane deploy` rolls it out to the cluster.")
