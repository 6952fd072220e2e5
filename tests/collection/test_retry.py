"""The retry limits for rate limits and transient errors."""

from unittest.mock import Mock

import pytest

from moodvane.collection.retry import RateLimitError, TransientError, call_with_retries

RATE_LIMIT = RateLimitError("server", None)
TRANSIENT = TransientError("connection reset")


def test_backoff_delays_sum_to_timeout(retry_delays):
    with pytest.raises(TransientError):
        call_with_retries(Mock(side_effect=TRANSIENT), timeout_seconds=10)
    assert retry_delays == [1, 2, 4, 3]


def test_rate_limit_delays_do_not_count_towards_timeout(retry_delays, capsys):
    function = Mock(side_effect=[TRANSIENT, RATE_LIMIT, TRANSIENT, "response"])
    assert call_with_retries(function, timeout_seconds=10) == "response"
    assert retry_delays == [1, 60, 2]
    assert "Rate limit exceeded on server. Retrying in 60 s." in capsys.readouterr().err


def test_rate_limits_are_counted_across_transient_errors(retry_delays):
    with pytest.raises(RateLimitError):
        call_with_retries(Mock(side_effect=[RATE_LIMIT, TRANSIENT] * 5), timeout_seconds=1000)
    assert retry_delays == [60, 1, 60, 2, 60, 4, 60, 8]


@pytest.mark.parametrize("error_type", [ValueError, KeyboardInterrupt])
def test_other_errors_are_not_retried(error_type, retry_delays):
    with pytest.raises(error_type):
        call_with_retries(Mock(side_effect=error_type), timeout_seconds=10)
    assert retry_delays == []
