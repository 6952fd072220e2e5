"""The `moodvane` command. Each module of `cli.commands` is one subcommand, named as the module."""

import importlib
import pkgutil
from typing import Any

import click

from moodvane.cli import commands
from moodvane.cli.error_messages import format_user_error
from moodvane.utils.environment import is_debug_enabled, silence_libraries
from moodvane.utils.logging import configure_logging


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if is_debug_enabled() or not (message := format_user_error(error)):
                raise
            raise click.ClickException(message) from error


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="moodvane")
@click.option("-v", "--verbose", is_flag=True, help="Also log debug messages.")
@click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
def main(verbose: bool, quiet: bool) -> None:
    """From raw social posts to a served, monitored sentiment model and an index per asset."""
    configure_logging("DEBUG" if verbose else "WARNING" if quiet else None)
    silence_libraries()
