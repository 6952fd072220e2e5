"""`moodvane deploy`."""

import sys

import click

from moodvane.cli.json_option import json_option, print_json
from moodvane.registry.model_uri import load_bundle


@click.command()
@click.option("--model", metavar="PATH|URI", help="The model to deploy. Default: the registry's champion.")
@click.option("--canary", type=click.IntRange(1, 99), help="Percentage of requests to route to the model.")
@click.option("--url", help="Override deploy.url.")
@click.option("--dry-run", is_flag=True, help="Print the manifest and change nothing.")
@json_option
def command(model: str | None, canary: int | None, url: str | None, dry_run: bool, as_json: bool) -> None:
    """Serve the champion on KServe, and run a smoke test against it."""
    from ruamel.yaml import YAML

    from moodvane.deployment.manifest import build_inference_service
    from moodvane.settings.cluster import DeploySettings
    from moodvane.settings.loading import load_settings, validate_settings

    settings = load_settings()
    if url:
        deploy_settings = validate_settings(
            DeploySettings, settings.deploy.model_dump() | {"url": url}, "deploy"
        )
        settings = settings.model_copy(update={"deploy": deploy_settings})
    bundle = load_bundle(model or f"models:/{settings.register_.name}@champion")
    if dry_run:
        manifest = build_inference_service(bundle, settings, canary)
        if as_json:
            print_json(manifest)
        else:
            yaml = YAML()
            yaml.width = 200
            yaml.dump(manifest, sys.stdout)
        return

    from moodvane.deployment.rollout import deploy_bundle

    endpoint_url = deploy_bundle(bundle, settings, canary)
    if as_json:
        print_json({"url": endpoint_url, "bundle_hash": bundle.hash, "traffic_percent": canary or 100})
    else:
        click.echo(endpoint_url)
