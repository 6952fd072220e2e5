"""Polling of a bundle directory or a registry alias, for `serve --reload`."""

import asyncio
import gc
import logging
from collections.abc import Callable
from pathlib import Path

from moodvane.errors import SettingsError
from moodvane.inference.bundle import MANIFEST_FILE
from moodvane.inference.model import Model
from moodvane.registry.model_uri import load_model

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 2


class ModelWatcher:
    """Loads the model at `uri` whenever it changes. Create it before loading the first model.

    Raises:
        SettingsError: If `uri` is neither a directory nor `models:/NAME@ALIAS`.
    """

    def __init__(self, uri: str) -> None:
        if "@" not in uri if uri.startswith("models:/") else "://" in uri or uri.startswith("builtin:"):
            raise SettingsError(
                f"--reload requires --model to be a bundle directory or models:/NAME@ALIAS, got {uri!r}."
            )
        self._uri = uri
        self._revision = self._read_revision()
        self._last_error: str | None = None

    async def watch_model(self, set_model: Callable[[Model], None]) -> None:
        """Call `check_model` periodically, in a thread, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            await asyncio.to_thread(self.check_model, set_model)

    def check_model(self, set_model: Callable[[Model], None]) -> None:
        """Pass a changed model to `set_model`. A failure is logged once, and retried by the next call."""
        try:
            revision = self._read_revision()
            if revision is not None and revision != self._revision:
                model = load_model(self._uri)
                set_model(model)
                self._revision = revision
                logger.info(f"Serving model version {model.version}.")
                # Earlier models have reference cycles, which are not collected while they are frozen.
                gc.unfreeze()
                gc.collect()
                gc.freeze()
            self._last_error = None
        except Exception as error:  # No failure of a new model or of the registry may stop the server.
            if str(error) != self._last_error:
                logger.warning(f"Cannot reload {self._uri}, so the current model stays in service: {error}")
            self._last_error = str(error)

    def _read_revision(self) -> object:
        """Return a value that changes with the model, or None if the directory has no bundle."""
        if self._uri.startswith("models:/"):
            from moodvane.registry.model_registry import Registry, connect_to_existing_store
            from moodvane.settings.loading import load_settings

            name, _, alias = self._uri.removeprefix("models:/").partition("@")
            registry = Registry(connect_to_existing_store(load_settings().tracking), name)
            return registry.get_version(alias).number
        manifest_path = Path(self._uri).expanduser() / MANIFEST_FILE
        return manifest_path.read_bytes() if manifest_path.is_file() else None
