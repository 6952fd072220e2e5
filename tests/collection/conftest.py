from types import SimpleNamespace

import pytest

from tests.support.platforms import TOKEN, run_platforms


@pytest.fixture
def platforms(monkeypatch):
    monkeypatch.setenv("X_BEARER_TOKEN", TOKEN)
    monkeypatch.setenv("MASTODON_ACCESS_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with run_platforms() as servers:
        yield servers


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """The delays between retries, which are recorded instead of slept."""
    delays = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=delays.append))
    return delays


@pytest.fixture(params=["x", "bluesky", "mastodon"])
def source(request):
    return request.param
