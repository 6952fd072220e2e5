"""`moodvane doctor`."""

import os
from dataclasses import asdict

import click

from moodvane.cli.json_option import json_option, print_json

_COLORS = {"ok": "green", "warning": "yellow", "unknown": "yellow", "failed": "red", "skipped": None}


@click.command()
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Check that the cluster and its services are ready for a Kubeflow run.

    It uses your own credentials, and changes nothing but a temporary object in the bucket. The exit code is
    1 if a check fails.
    """
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")

    from moodvane.kubeflow.doctor.runner import run_checks
    from moodvane.settings.loading import load_settings

    checks = []
    for name, finding in run_checks(load_settings()):
        checks.append({"name": name, **asdict(finding)})
        if not as_json:
            status = click.style(f"{finding.status:<8}", fg=_COLORS[finding.status])
            click.echo(f"{status} {name:<16} {finding.message}")
            if finding.remedy:
                click.echo(f"{'':<25} {finding.remedy}")
    has_failed = any(check["status"] == "failed" for check in checks)
    if as_json:
        print_json({"ok": not has_failed, "checks": checks})
    context.exit(int(has_failed))
