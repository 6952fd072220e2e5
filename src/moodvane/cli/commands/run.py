"""`moodvane run`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from moodvane import paths
from moodvane.cli.commands.status import print_outdated_stages
from moodvane.cli.json_option import json_option, print_json

logger = logging.getLogger(__name__)

_NEXT_STEPS = """
The report is reports/index.html. Next:
  moodvane predict 'What a great day'   score a text with the champion
  moodvane serve                        answer requests on port 8080
  moodvane ui                           compare the runs in MLflow"""


@click.command("run")
@click.option("--study", metavar="NAME", help="Set this study in params.yaml first.")
@click.option("--dry-run", is_flag=True, help="List the stages that are out of date, and change nothing.")
@json_option
def command(study: str | None, dry_run: bool, as_json: bool) -> None:
    """Run the stages that are out of date, and show the leaderboard."""
    from moodvane.evaluation.report.console import print_leaderboard
    from moodvane.utils.atomic_io import read_json
    from moodvane.workspace.reproduction import find_outdated_stages, read_decision, reproduce_pipeline

    changes = {"study": study} if study else {}
    if dry_run and as_json:
        print_json({"outdated_stages": find_outdated_stages(changes)})
    elif dry_run:
        print_outdated_stages(find_outdated_stages(changes))
    elif as_json:
        with _redirect_stdout_descriptor():
            executed_stages = reproduce_pipeline(changes)
        leaderboard = read_json(paths.LEADERBOARD_FILE)
        print_json(
            {"executed_stages": executed_stages, "leaderboard": leaderboard, "decision": read_decision()}
        )
    else:
        if "evaluate" not in reproduce_pipeline(changes):
            logger.info("The leaderboard is up to date.\n")
            print_leaderboard(paths.LEADERBOARD_FILE)
        logger.info(
            _NEXT_STEPS if paths.CHAMPION_DIRECTORY.exists() else "\nThe report is reports/index.html."
        )


@contextmanager
def _redirect_stdout_descriptor() -> Iterator[None]:
    """Redirect file descriptor 1, which the stage processes inherit, to stderr."""
    original_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original_descriptor, 1)
        os.close(original_descriptor)
