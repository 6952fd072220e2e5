"""The `--model` option."""

import click

from moodvane.registry.model_uri import get_default_model_uri

model_option = click.option(
    "--model",
    callback=lambda _context, _parameter, uri: get_default_model_uri() if uri is None else uri,
    metavar="PATH|URI",
    help="A bundle directory, builtin:market, models:/NAME@ALIAS, models:/NAME/VERSION or "
    "s3://BUCKET/PREFIX. Defaults to models/champion, or to builtin:market if there is no champion.",
)
