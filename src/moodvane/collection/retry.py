"""Retries on rate limits and transient errors."""

import itertools
import logging
import time
from collections.abc import Callable
from typing import cast

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from moodvane.errors import InfrastructureError

logger = logging.getLogger(__name__)

_MAX_RATE_LIMIT_DELAY_SECONDS = 15 * 60
_DEFAULT_RATE_LIMIT_DELAY_SECONDS = 60
_MAX_RATE_LIMIT_RETRIES = 4


class TransientError(InfrastructureError):
    """A request failed, and may succeed when it is retried."""


class RateLimitError(InfrastructureError):
    """A request was rate-limited. `reset_time` is the limit's end in Unix seconds, if the server sent it."""

    def __init__(self, server: str, reset_time: float | None) -> None:
        super().__init__(f"Rate limit exceeded on {server}.")
        self.delay_seconds = (
            min(max(reset_time - time.time(), 0) + 1, _MAX_RATE_LIMIT_DELAY_SECONDS)
            if reset_time
            else _DEFAULT_RATE_LIMIT_DELAY_SECONDS
        )


def call_with_retries[T](function: Callable[[], T], timeout_seconds: float) -> T:
    """Call `function`, retrying rate limits a few times and transient errors with exponential backoff.

    The backoff delays sum to at most `timeout_seconds`. Rate-limit delays do not count towards it.
    """
    # Counted outside `Retrying`, whose attempt number would restart after each transient error.
    rate_limit_counter = itertools.count(1)
    retry_rate_limits = Retrying(
        retry=retry_if_exception_type(RateLimitError),
        wait=lambda state: _get_rate_limit_error(state).delay_seconds,
        stop=lambda _: next(rate_limit_counter) > _MAX_RATE_LIMIT_RETRIES,
        before_sleep=_log_rate_limit,
        reraise=True,
    )
    retry_transient_errors = Retrying(
        retry=retry_if_exception_type(TransientError),
        wait=lambda state: min(state.idle_for + 1, timeout_seconds - state.idle_for),
        stop=lambda state: state.idle_for >= timeout_seconds,
        reraise=True,
    )
    return retry_transient_errors(retry_rate_limits, function)


def _get_rate_limit_error(state: RetryCallState) -> RateLimitError:
    return cast(RateLimitError, state.outcome and state.outcome.exception())


def _log_rate_limit(state: RetryCallState) -> None:
    logger.warning(f"{_get_rate_limit_error(state)} Retrying in {state.upcoming_sleep:.0f} s.")
