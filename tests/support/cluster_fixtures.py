"""Fixtures for a local Kubernetes API server with a fake KServe controller."""

import pytest

from tests.support.kubernetes import STRICT_APPLY, FakeKServeController, run_api_server
from tests.support.servers import ROOT


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    """Isolate the tests from any cluster that this machine is configured for."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-cluster"))
    monkeypatch.delenv("KF_PIPELINES_ENDPOINT", raising=False)


@pytest.fixture(scope="session")
def cluster(shared, tmp_path_factory):
    """An API server with `infra/trial` applied, as in docs/kubeflow.md."""
    crd = shared / "schemas/kserve-inferenceservice-crd.yaml.gz"
    with run_api_server(tmp_path_factory.mktemp("cluster"), crd) as cluster:
        cluster.run_kubectl("create", "namespace", "moodvane")
        cluster.run_kubectl("label", "namespace", "moodvane", "pod-security.kubernetes.io/warn=restricted")
        cluster.run_command(ROOT / "infra/make-secrets", "trial")
        cluster.run_kubectl(*STRICT_APPLY, "-k", ROOT / "infra/trial")
        yield cluster


@pytest.fixture(scope="session")
def controller(cluster, tmp_path_factory):
    with FakeKServeController(cluster, tmp_path_factory.mktemp("kserve")) as controller:
        yield controller


@pytest.fixture
def kserve(controller, cluster, minio, monkeypatch, no_other_cluster):
    """KServe with nothing deployed yet, accessed as the shipped service account."""
    token = cluster.run_kubectl("create", "token", "moodvane-pipeline")
    monkeypatch.setenv("KUBECONFIG", str(cluster.write_kubeconfig("pipeline", token)))
    yield controller
    controller.delete_service()
    controller.failure_modes, controller.mode = {}, "Knative"
