"""Resolution of model URIs: a bundle directory, `builtin:market`, `models:/...` or `s3://...`.

The CLI imports this module at start-up, and the base install has neither MLflow nor boto3, so each scheme
imports its dependencies on demand.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from moodvane import paths
from moodvane.builtin import MARKET_MODEL_URI, resolve_model_path

if TYPE_CHECKING:
    from moodvane.inference.bundle import Bundle
    from moodvane.inference.model import Model


logger = logging.getLogger(__name__)


def get_default_model_uri() -> str:
    """Return the champion's directory, or else the built-in model's URI, with a warning that names it."""
    if paths.CHAMPION_DIRECTORY.exists():
        return paths.CHAMPION_DIRECTORY.as_posix()
    logger.warning(f"Using {MARKET_MODEL_URI}, the English market model, since there is no champion here.")
    return MARKET_MODEL_URI


def load_model(uri: str | Path | None = None) -> Model:
    """Load the model that `uri` names, or the default model. See `load_bundle`."""
    from moodvane.inference.model import Model

    return Model(load_bundle(get_default_model_uri() if uri is None else str(uri)))


def load_bundle(uri: str) -> Bundle:
    """Load a bundle from a directory, `builtin:market`, a `models:/` URI or `s3://BUCKET/PREFIX`.

    `models:/NAME@ALIAS` and `models:/NAME/VERSION` refer to the MLflow store of the current workspace.
    """
    from moodvane.inference.bundle import Bundle

    if uri.startswith("models:/"):
        from moodvane.registry.model_registry import fetch_bundle
        from moodvane.settings.loading import load_settings

        return fetch_bundle(uri, load_settings().tracking)
    if uri.startswith("s3://"):
        from moodvane.utils import s3

        with TemporaryDirectory() as temporary_directory:
            return Bundle.read(s3.download_path(uri, Path(temporary_directory)))
    return Bundle.read(resolve_model_path(uri))
