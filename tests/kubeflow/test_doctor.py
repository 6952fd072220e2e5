"""`moodvane doctor`, against a real API server, MinIO and MLflow."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

from moodvane.cli import main
from moodvane.kubeflow.doctor.service_checks import check_images
from moodvane.settings.loading import merge_settings, parse_settings
from moodvane.utils import s3
from tests.support.servers import ROOT, run_cli, run_stub_server

pytestmark = pytest.mark.xdist_group("cluster")

GPU_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "gpu", "labels": {"nvidia.com/gpu.present": "true"}},
    "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]},
    "status": {"allocatable": {"nvidia.com/gpu": "8"}},
}
PROFILE_POLICY = {
    "apiVersion": "security.istio.io/v1",
    "kind": "AuthorizationPolicy",
    "metadata": {"name": "ns-owner-access-istio"},
    "spec": {
        "rules": [
            {"when": [{"key": "source.namespace", "values": ["team"]}]},
            {"to": [{"operation": {"paths": ["/healthz", "/metrics", "/wait-for-drain"]}}]},
        ]
    },
}
"""The rules of profile_controller.go in kubeflow/dashboard that name no Kubeflow service as their source."""


@pytest.fixture(scope="module")
def stock_cluster(cluster):
    """The cluster as Kubeflow's manifests configure it, with a GPU node and the empty profile `team`."""
    for namespace in ("kubeflow", "team"):
        cluster.run_kubectl("create", "namespace", namespace)
    labels = ("istio-injection=enabled", "app.kubernetes.io/part-of=kubeflow-profile")
    cluster.run_kubectl("label", "namespaces", "moodvane", "team", *labels)
    cluster.run_kubectl("-nteam", "create", "serviceaccount", "default-editor")
    cluster.run_kubectl("-nteam", "create", "-f-", stdin=json.dumps(PROFILE_POLICY))
    cluster.run_kubectl("-nkubeflow", "create", "configmap", "inferenceservice-config")
    cluster.run_kubectl("create", "-f-", stdin=json.dumps(GPU_NODE))
    # No node controller runs that would remove the taint `node.kubernetes.io/not-ready`.
    cluster.run_kubectl("patch", "node/gpu", "--type=merge", "-p", json.dumps({"spec": GPU_NODE["spec"]}))
    return cluster


@pytest.fixture
def run_doctor(stock_cluster, minio, mlflow_server, kubeflow_api, in_tmp, monkeypatch, no_other_cluster):
    """A function that runs the command with overrides of working settings, and returns its findings."""
    monkeypatch.setenv("KUBECONFIG", str(stock_cluster.directory / "admin"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
    Path("data.dvc").write_text("outs: [{md5: abc.dir, path: data}]")
    s3.upload_path(Path("data.dvc"), f"{minio.uri}/latest.dvc")
    params = {
        "study": "quick",
        "tracking": {"uri": mlflow_server},
        "storage": {"uri": minio.uri, "endpoint": "http://minio:9000"},
        "kubeflow": {
            "host": kubeflow_api.url,
            "tracking_uri": "http://mlflow:5000",
            "service_account": "moodvane-pipeline",
            "image": "team/train:1",
            "gpu": {"image": "team/train:1-cuda"},
        },
        "deploy": {"image": "team/serve:1"},
    }

    def get_problems(**overrides):
        Path("params.yaml").write_text(json.dumps(merge_settings(params, overrides)))
        result = CliRunner().invoke(main, ["doctor", "--json"], catch_exceptions=False)
        report = json.loads(result.stdout)
        has_failed = any(check["status"] == "failed" for check in report["checks"])
        assert (result.exit_code, report["ok"]) == (int(has_failed), not has_failed)
        assert os.environ["AWS_SECRET_ACCESS_KEY"] not in result.output
        problems = {}
        for check in report["checks"]:
            if check["status"] != "ok":
                assert check["remedy"] or check["status"] == "skipped"
                line = "{status}: {message} {remedy}\n".format(**check)
                problems[check["name"]] = problems.get(check["name"], "") + line
        return problems

    return get_problems


def get_statuses(problems):
    return {name: text.partition(":")[0] for name, text in problems.items()}


@pytest.mark.slow
def test_shipped_manifests_pass_every_check(run_doctor, minio):
    assert run_doctor() == {}
    lines = run_cli("doctor").stdout.splitlines()
    assert len(lines) == 13 and all(line.startswith("ok ") for line in lines)
    assert s3.list_objects(minio.uri) == ["latest.dvc"]


@pytest.mark.slow
def test_empty_profile_reports_each_missing_resource(run_doctor, stock_cluster):
    kubeflow = {"namespace": "team", "service_account": None, "pull_secret": "registry"}
    problems = run_doctor(kubeflow=kubeflow, collect={"sources": ["x"], "terms": ["btc"]})
    failed_names = ("secrets", "service-account", "server-account", "deploy-rights", "mesh-policy")
    assert get_statuses(problems) == dict.fromkeys(failed_names, "failed") | {"api-token": "warning"}
    assert all(key in problems["secrets"] for key in ("AWS_ACCESS_KEY_ID", "X_BEARER_TOKEN", "team/registry"))
    assert "kubectl -n team apply -k infra/profile" in problems["mesh-policy"]

    stock_cluster.run_kubectl("-nteam", "apply", "-k", ROOT / "infra/profile")
    stock_cluster.run_kubectl("-nteam", "apply", "-f", ROOT / "serving/account.yaml")
    problems = run_doctor(kubeflow=kubeflow)
    assert not problems.keys() & {"mesh-policy", "api-token"}
    assert "lists no Secret" in problems["server-account"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "name", "expected_text"),
    [
        ({"kubeflow": {"tracking_uri": None}}, "mlflow", "their own loopback address"),
        ({"storage": {"uri": "s3://no-such-bucket"}}, "bucket", "moodvane storage --push"),
        ({"storage": {"endpoint": None}}, "bucket", "pods use Amazon S3"),
        ({"serve": {"name": "other"}}, "deploy-rights", "may not get, create, patch, delete"),
        ({"kubeflow": {"gpu": {"node_selector": {"pool": "none"}}}}, "gpu", "No node has the labels"),
        ({"kubeflow": {"gpu": {"accelerator": "amd.com/gpu"}}}, "gpu", "device plugin"),
        ({"kubeflow": {"gpu": {"toleration": "other"}}}, "gpu", "kubeflow.gpu.toleration"),
    ],
)
def test_wrong_setting_affects_only_its_check(run_doctor, overrides, name, expected_text):
    problems = run_doctor(**overrides)
    assert problems.keys() == {name}
    assert expected_text in problems[name]


@pytest.mark.slow
def test_standard_mode_and_quota_are_checked(run_doctor, stock_cluster):
    def set_mode(mode):
        patch = json.dumps({"data": {"deploy": json.dumps({"defaultDeploymentMode": mode})}})
        stock_cluster.run_kubectl("-nkubeflow", "patch", "configmap/inferenceservice-config", "-p", patch)

    with ExitStack() as cleanup:
        set_mode("Standard")
        cleanup.callback(set_mode, "Knative")
        stock_cluster.run_kubectl("create", "quota", "none", "--hard=requests.nvidia.com/gpu=0")
        cleanup.callback(stock_cluster.run_kubectl, "delete", "quota", "none")
        assert get_statuses(run_doctor()) == {"gpu": "failed"}
        problems = run_doctor(deploy={"min_replicas": 0}, train={"device": "cpu"})
        assert get_statuses(problems) == {"gpu": "skipped", "kserve": "failed"}


@pytest.mark.slow
def test_denied_access_is_unknown_and_not_a_failure(run_doctor, stock_cluster, monkeypatch):
    token = stock_cluster.run_kubectl("create", "token", "mlflow")
    monkeypatch.setenv("KUBECONFIG", str(stock_cluster.write_kubeconfig("unprivileged", token)))
    problems = run_doctor()
    assert len(problems) == 9 and set(get_statuses(problems).values()) == {"unknown"}
    assert "is forbidden" in problems["secrets"]


@pytest.mark.slow
def test_rejected_credentials_do_not_stop_other_checks(run_doctor, stock_cluster, kubeflow_api, monkeypatch):
    kubeflow_api.token = "secret"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret-key")
    monkeypatch.setenv("KUBECONFIG", str(stock_cluster.write_kubeconfig("expired", "expired")))
    with run_stub_server(lambda *_: (401, {})) as url:
        problems = run_doctor(tracking={"uri": url})
    failed_names = {name for name, status in get_statuses(problems).items() if status == "failed"}
    assert failed_names == {"kubeflow", "mlflow", "bucket", "kubernetes"}
    assert "KUBEFLOW_TOKEN" in problems["kubeflow"] and "HTTP 401" in problems["kubernetes"]


def test_unconfigured_directory_lists_missing_settings(in_tmp, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
    output = run_cli("doctor", fails=True).stdout
    for text in (
        "kubeflow.image is not set",
        "kubeflow.host is not set",
        "storage.uri is not set",
        "KUBECONFIG",
    ):
        assert text in output
    assert not list(in_tmp.iterdir())


@pytest.mark.parametrize(
    ("image", "expected_status"),
    [
        ("ghcr.io/team/moodvane-train:1.0_a", "ok"),
        ("registry:5000/train:1", "ok"),
        (f"train@sha256:{'0' * 64}", "ok"),
        ("registry:5000/train", "warning"),
        ("team/train:latest", "warning"),
        ("registry.example.com/moodvane-train:1", "failed"),
        ("https://ghcr.io/team/train:1", "failed"),
        ("ghcr.io/Team/train:1", "failed"),
        ("team/train: 1", "failed"),
    ],
)
def test_image_references_are_validated(image, expected_status):
    settings = parse_settings({"kubeflow": {"image": image, "gpu": {"enabled": False}}})
    assert next(check_images(settings)).status == expected_status
