"""The `--json` option of the commands that report."""

from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_json(value: Any) -> None:
    """Print `value`, which may contain Pydantic models, dataclasses and paths, as one line of JSON."""
    from pydantic_core import to_json

    click.echo(to_json(value, inf_nan_mode="null", fallback=dict))
