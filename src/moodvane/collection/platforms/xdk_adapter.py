"""The adapter for xdk's HTTP session. xdk sets no timeout, and rejects error types that X still sends.

It sets `Response._content` of requests 2 (see pyproject.toml), and `tests/collection/test_xdk_adapter.py`
is its contract test.
"""

from functools import partial
from typing import Any

import requests
import xdk


def create_xdk_client(base_url: str, token: str, *, timeout_seconds: float) -> xdk.Client:
    """Create a client with a request timeout, which accepts error types under api.twitter.com."""
    client = xdk.Client(base_url, bearer_token=token)
    client.session.request = partial(client.session.request, timeout=timeout_seconds)
    client.session.hooks["response"].append(_rewrite_error_types)
    return client


def _rewrite_error_types(response: requests.Response, **_: Any) -> None:
    response._content = response.content.replace(b"api.twitter.com/2/problems", b"api.x.com/2/problems")
