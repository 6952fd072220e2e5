"""The credentials of the smoke test."""

import pytest

from moodvane.deployment import smoke_test
from moodvane.inference.model import Model
from tests.support.servers import run_stub_server


@pytest.mark.parametrize(
    ("is_own_address", "configured_token", "expected_header"),
    [(True, None, "Bearer pod"), (False, None, None), (True, "mine", "Bearer mine")],
)
def test_pod_token_is_sent_only_to_service_address(
    bundle, tmp_path, monkeypatch, is_own_address, configured_token, expected_header
):
    """The overlay m2m-auth of kubeflow/manifests makes the local gateway require such a token."""
    received_headers = []

    def reject_request(method, path, headers, body):
        received_headers.append(headers["Authorization"])
        return 403, {}

    (tmp_path / "token").write_text("pod\n")
    monkeypatch.setattr(smoke_test, "SERVICE_ACCOUNT_TOKEN_FILE", tmp_path / "token")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KSERVE_TOKEN", configured_token or "")
    monkeypatch.delenv("KUBECONFIG")
    with run_stub_server(reject_request) as url:
        host = url.removeprefix("http://") if is_own_address else "sentiment.moodvane.svc.cluster.local"
        reason = smoke_test.SmokeTest(Model(bundle), "sentiment", None).check_endpoint(url, host)
    assert received_headers == [expected_header]
    assert "KSERVE_TOKEN" in reason
