"""`moodvane rollback`."""

import click

from moodvane.cli.json_option import json_option, print_json


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Restore the previous champion, also on the KServe endpoint.

    Later runs do not promote the version that was rolled back.
    """
    from moodvane.inference.bundle import Bundle
    from moodvane.registry.manual_promotion import roll_back_champion
    from moodvane.registry.model_registry import CHAMPION
    from moodvane.settings.loading import load_settings
    from moodvane.workspace.champion_pointer import connect_to_registry, record_champion

    settings = load_settings()

    def redeploy_endpoint(bundle: Bundle) -> None:
        if settings.deploy.image:
            from moodvane.deployment.rollout import redeploy_bundle

            redeploy_bundle(bundle, settings)

    registry = connect_to_registry(settings)
    reason = roll_back_champion(registry, redeploy_endpoint)
    record_champion(registry)
    if as_json:
        print_json({"champion": registry.get_version(CHAMPION).number, "reason": reason})
        return
    click.echo(reason)
