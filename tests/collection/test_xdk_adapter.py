"""The contract test of the xdk adapter, against the installed xdk and requests."""

import pytest
import requests
import xdk
from pydantic import ValidationError

from moodvane.collection.platforms.xdk_adapter import create_xdk_client
from tests.support.platforms import TOKEN


def test_adapter_accepts_legacy_error_types_that_xdk_rejects(platforms):
    with pytest.raises(ValidationError):  # When xdk accepts them, the rewrite can be removed.
        xdk.Client(platforms.address, bearer_token=TOKEN).posts.get_by_ids(["1"])
    client = create_xdk_client(platforms.address, TOKEN, timeout_seconds=30)
    (error,) = client.posts.get_by_ids(["1"]).model_dump()["errors"]
    assert error["type"] == "https://api.x.com/2/problems/resource-not-found"


def test_adapter_sets_request_timeout(platforms):
    platforms.injected_errors = ["hang"]
    with pytest.raises(requests.Timeout):
        create_xdk_client(platforms.address, TOKEN, timeout_seconds=0.1).posts.get_by_ids(["1"])
