"""`moodvane status`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from moodvane.cli.json_option import json_option, print_json

if TYPE_CHECKING:
    from moodvane.workspace.status import VersionStatus


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show the champion, the registered versions and what is out of date."""
    from moodvane.workspace.status import get_workspace_status

    status = get_workspace_status()
    if as_json:
        print_json(status)
        return
    if champion := status.champion:
        version = f"version {champion.version}" if champion.version else "not in this registry"
        click.echo(f"Champion: {champion.contender} ({version}, bundle {champion.bundle_hash[:12]})")
    else:
        click.echo("Champion: none")
    for warning in status.warnings:
        click.echo(f"Warning: {warning}")
    if status.versions:
        _print_versions(status.versions)
    if status.last_decision:
        click.echo(f"\nLast run: {status.last_decision.reason}")
    click.echo()
    print_outdated_stages(status.outdated_stages)


def print_outdated_stages(outdated_stages: Mapping[str, Sequence[str]]) -> None:
    """Print each stage that is out of date, with the reasons."""
    click.echo("Out of date:" if outdated_stages else "Every stage is up to date.")
    for stage, reasons in outdated_stages.items():
        click.echo(f"  {stage:<10}  {'; '.join(reasons)}")


def _print_versions(versions: Sequence[VersionStatus]) -> None:
    width = max(len("Contender"), *(len(version.contender) for version in versions))
    click.echo(f"\nVersion  {'Contender':<{width}}  Validation macro-F1  Test macro-F1  State")
    for version in reversed(versions):
        validation, test = (
            "–" if score is None else f"{score:.3f}"
            for score in (version.validation_macro_f1, version.test_macro_f1)
        )
        state = ", ".join([*version.aliases, *["rolled back"] * version.rolled_back])
        row = f"{version.version:>7}  {version.contender:<{width}}  {validation:>19}  {test:>13}  {state}"
        click.echo(row.rstrip())
        if version.decision:
            click.echo(f"{'':>7}  {version.decision}")
