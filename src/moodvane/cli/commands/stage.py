"""`moodvane stage`, which `dvc.yaml` calls."""

import logging

import click

from moodvane.workspace.stage_dependencies import LINK_STAGE, STAGES

logger = logging.getLogger(__name__)


@click.command("stage", hidden=True)
@click.argument("name", type=click.Choice((LINK_STAGE, *STAGES)))
def command(name: str) -> None:
    """Run one stage on this workspace, whether or not it is out of date."""
    from moodvane.settings.loading import load_settings
    from moodvane.workspace.run_lifetime import exit_with_dvc
    from moodvane.workspace.stage_runner import run_stage

    exit_with_dvc()
    settings = load_settings()
    if name in STAGES:
        logger.info("[%d/%d] %s", STAGES.index(name) + 1, len(STAGES), name, extra={"style": "bold"})
    run_stage(name, settings)
