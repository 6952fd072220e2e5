"""Readiness polling, on the status sequences that KServe's controller writes."""

from types import SimpleNamespace

import pytest

from moodvane.deployment import readiness
from moodvane.errors import MoodvaneError
from moodvane.settings.cluster import DeploySettings

URL = "http://sentiment.moodvane.svc.cluster.local"


def build_status(ready, state, generation):
    return {
        "url": "http://example.com/serving/moodvane/sentiment",
        "address": {"url": URL},
        "observedGeneration": generation,
        "conditions": [{"type": "Ready", "status": ready}],
        "modelStatus": {"transitionStatus": state, "lastFailureInfo": {"message": "out of memory"}},
    }


@pytest.fixture
def poll_statuses(monkeypatch):
    """A function that polls `statuses`, the first being the old version's, and returns the unread ones."""
    monkeypatch.setattr(readiness.time, "sleep", lambda seconds: None)

    def poll_until_ready(*statuses):
        old_resource, new_resource = (
            {"spec": {"predictor": {"containers": [image]}}, "status": statuses[0]}
            for image in ("old", "new")
        )
        remaining_statuses = iter(statuses)
        client = SimpleNamespace(get_resource=lambda: {"status": next(remaining_statuses)})
        smoke_test = SimpleNamespace(check_endpoint=lambda url, host: None)
        assert (
            readiness.wait_until_ready(client, old_resource, new_resource, smoke_test, DeploySettings())
            == URL
        )
        return list(remaining_statuses)

    return poll_until_ready


def test_stale_ready_status_is_ignored(poll_statuses):
    with pytest.raises(MoodvaneError, match="failed to load it: out of memory"):
        poll_statuses(build_status("True", "UpToDate", 1), build_status("False", "BlockedByFailedLoad", 2))


def test_stale_failure_status_is_ignored(poll_statuses):
    failed = [build_status("False", "BlockedByFailedLoad", generation) for generation in (1, 2)]
    assert (
        poll_statuses(*failed, build_status("Unknown", "InProgress", 2), build_status("True", "UpToDate", 2))
        == []
    )


def test_service_scaled_to_zero_is_smoke_tested(poll_statuses):
    assert poll_statuses(build_status("True", "InProgress", 1), build_status("True", "InProgress", 2)) == []
