"""`moodvane architectures`: list the architectures that a contender can use."""

import json
from typing import TYPE_CHECKING, Any

import click

from moodvane.cli.json_option import json_option, print_json

if TYPE_CHECKING:
    from moodvane.training.learners.registry import ModelSpec


@click.command("architectures")
@click.argument("name", required=False, metavar="[ID]")
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the contenders by id, with their papers. With an ID, show its options too."""
    from moodvane.architectures.registry import list_architectures
    from moodvane.training.learners.registry import discover_learners, get_model_spec

    discover_learners()
    spec = get_model_spec(name) if name else None
    entries = [spec.architecture] if spec else list(list_architectures().values())
    if as_json:
        descriptions = [_describe_architecture(get_model_spec(entry.name)) for entry in entries]
        print_json(descriptions[0] if spec else descriptions)
        return
    papers = [f"{entry.paper or '–'}{' †' * entry.reconstruction}" for entry in entries]
    name_width, paper_width = max(len(entry.name) for entry in entries), max(map(len, papers))
    for entry, paper in zip(entries, papers, strict=True):
        click.echo(f"{entry.name:<{name_width}}  {paper:<{paper_width}}  {entry.description}".rstrip())
    if spec:
        entry = spec.architecture
        for section, values in (
            ("options", spec.default_options),
            ("embed", entry.embed),
            ("train", entry.train),
        ):
            for key, value in values.items():
                click.echo(
                    f"  {section}.{key}: {'required' if value is ... else json.dumps(value, default=str)}"
                )
    if any(entry.reconstruction for entry in entries):
        click.echo("\n† A reconstruction: the paper does not specify every layer.")


def _describe_architecture(spec: ModelSpec) -> dict[str, Any]:
    architecture, options = spec.architecture, spec.default_options
    keys = ("name", "description", "paper", "reconstruction", "embed", "train")
    return {key: getattr(architecture, key) for key in keys} | {
        "options": {key: value for key, value in options.items() if value is not ...},
        "required_options": [key for key, value in options.items() if value is ...],
    }
