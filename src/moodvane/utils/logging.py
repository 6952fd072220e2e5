"""Logging to stderr. Every module logs to its own logger; only entry points call `configure_logging`."""

import logging
import os
import time
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

LOG_LEVEL_VARIABLE = "MOODVANE_LOG_LEVEL"
"""The environment variable that passes the log level to stage and worker processes."""

_PROGRESS_INTERVAL_SECONDS = 20

_last_progress_time = time.monotonic()


@cache
def get_console() -> Console:
    """Return the stderr console. Rich is imported on first use, which a silent `predict` never reaches."""
    from rich.console import Console

    # Markup and emoji codes are disabled so that user text is printed verbatim.
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Writes through the console, so that records do not overwrite its progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        get_console().print(self.format(record), style=getattr(record, "style", None))


def configure_logging(level: str | None = None) -> None:
    """Print moodvane's log records to stderr.

    Args:
        level: The minimum level, which child processes inherit. Defaults to the inherited level, or `INFO`.
    """
    if level:
        os.environ[LOG_LEVEL_VARIABLE] = level
    logger = logging.getLogger("moodvane")
    logger.setLevel(os.environ.get(LOG_LEVEL_VARIABLE, "INFO").upper())
    logger.handlers = [_ConsoleHandler()]
    logger.propagate = False


def log_progress(message: str) -> None:
    """Log the progress of a long operation, at most once per interval in each process."""
    global _last_progress_time
    if time.monotonic() - _last_progress_time > _PROGRESS_INTERVAL_SECONDS:
        _last_progress_time = time.monotonic()
        logging.getLogger("moodvane.progress").info("  … %s", message, extra={"style": "dim"})
