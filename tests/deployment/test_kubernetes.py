"""The manifests and `moodvane deploy`, against a real API server."""

import asyncio
import json
import uuid
from pathlib import Path

import httpx
import mlflow
import numpy as np
import pytest

from moodvane import paths
from moodvane.cli.error_messages import format_user_error
from moodvane.inference.bundle import MANIFEST_FILE, Bundle
from moodvane.inference.model import Model
from moodvane.kubeflow.release import deploy_champion
from moodvane.registry.gate import Decision
from moodvane.registry.model_registry import Registry
from moodvane.registry.promotion import register_challenger
from moodvane.settings.loading import load_settings
from moodvane.settings.tracking import TrackingSettings
from moodvane.tracking.runs import connect_to_mlflow
from tests.support.kubernetes import HOST, PATH_PREFIX, STRICT_APPLY
from tests.support.servers import ROOT, run_cli, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


@pytest.fixture
def kserve(kserve, minio, in_tmp):
    """The fake controller, with a workspace that deploys to it."""
    deploy = {"image": "moodvane-serve:1", "url": kserve.url, "timeout": 200}
    params = {"storage": {"uri": minio.uri}, "deploy": deploy, "kubeflow": {"pull_secret": "registry"}}
    (in_tmp / "params.yaml").write_text(json.dumps(params))
    return kserve


@pytest.fixture(scope="module")
def models(bundle, tmp_path_factory):
    """The bundle directories of two models with different predictions, by version."""
    first = Bundle.read(bundle)
    files = {name: content for name, content in first.files.items() if name != MANIFEST_FILE}
    second = Bundle.build(first.manifest.model_copy(update={"temperature": 7.0}), files)
    directory = tmp_path_factory.mktemp("second")
    second.write(directory)
    return {first.hash[:12]: str(bundle), second.hash[:12]: str(directory)}


def update_deploy_settings(**overrides):
    params = json.loads((path := Path("params.yaml")).read_text())
    path.write_text(json.dumps(params | {"deploy": params["deploy"] | overrides}))


@pytest.mark.parametrize("path", ["infra/trial", "infra/aws", "infra/gpu", "serving"])
def test_manifests_are_valid(cluster, path):
    assert cluster.run_kubectl(*STRICT_APPLY, "--dry-run=server", "-k", ROOT / path)
    rendered = cluster.run_kubectl("kustomize", ROOT / path)
    assert "kind: Secret\n" not in rendered


def test_example_service_is_valid_and_unknown_field_is_rejected(cluster):
    example = (ROOT / "serving/inferenceservice.yaml").read_text()
    assert cluster.run_kubectl(*STRICT_APPLY, "--dry-run=server", "-f-", stdin=example)
    with pytest.raises(AssertionError, match="unknown field"):
        cluster.run_kubectl(
            *STRICT_APPLY, "--dry-run=server", "-f-", stdin=example.replace("minReplicas", "minReplica")
        )


def test_secrets_are_random_and_not_overwritten(cluster):
    def read_secrets():
        items = json.loads(cluster.run_kubectl("get", "secrets", "--output=json"))["items"]
        return {secret["metadata"]["name"]: secret["data"] for secret in items}

    before = read_secrets()
    cluster.run_command(ROOT / "infra/make-secrets", "trial")
    assert read_secrets() == before
    assert before["moodvane"] == before["moodvane-server"] == before["mlflow-storage"]
    assert len({*before["moodvane"].values(), before["postgres"]["password"]}) == 3


@pytest.mark.parametrize(
    ("account", "action", "allowed"),
    [
        ("moodvane-pipeline", "patch inferenceservices/sentiment", "yes"),
        ("moodvane-pipeline", "patch inferenceservices/other", "no"),
        ("moodvane-pipeline", "get secrets/postgres", "no"),
        ("moodvane-pipeline", "create pods", "no"),
        ("moodvane-pipeline", "use serviceaccounts/moodvane-pipeline", "yes"),
        ("moodvane-pipeline", "use serviceaccounts/mlflow", "no"),
        ("moodvane-server", "get inferenceservices/sentiment", "no"),
        ("mlflow", "list secrets", "no"),
    ],
)
def test_service_accounts_have_least_privilege(cluster, account, action, allowed):
    impersonation = f"--as=system:serviceaccount:moodvane:{account}"
    assert cluster.run_kubectl("auth", "can-i", *action.split(), impersonation, check=False) == allowed


def test_deploy_canary_then_full_rollout(kserve, models):
    old_version, new_version = models
    assert (
        "requires a deployed version"
        in run_cli("deploy", "--model", models[old_version], "--canary=20", fails=True).output
    )
    run_cli("deploy", "--model", models[old_version])
    assert kserve.sample_versions() == [old_version] * 10

    run_cli("deploy", "--model", models[new_version], "--canary=20")
    assert sorted(kserve.sample_versions()) == sorted([old_version] * 8 + [new_version] * 2)

    run_cli("deploy", "--model", models[new_version])
    assert "canaryTrafficPercent" not in kserve.get_service()["spec"]["predictor"]
    assert kserve.sample_versions() == [new_version] * 10


@pytest.mark.parametrize("mode", ["Knative", "Standard"])
def test_ingress_routes_only_to_exposed_service(kserve, models, mode):
    def get_ingress_status_code():
        url = f"{kserve.ingress_url}{PATH_PREFIX}/v1/models/sentiment:predict"
        return httpx.post(url, json={"instances": ["a"]}).status_code

    kserve.mode, model = mode, models[min(models)]
    update_deploy_settings(visibility="exposed", url=None)
    assert run_cli("deploy", "--model", model).stdout.strip() == kserve.ingress_url + PATH_PREFIX
    result = json.loads(run_cli("deploy", "--model", model, "--url", kserve.ingress_url, "--json").stdout)
    assert result["url"].startswith(kserve.ingress_url) and result["traffic_percent"] == 100
    assert get_ingress_status_code() == 200

    update_deploy_settings(visibility="cluster-local", url=kserve.url)
    assert run_cli("deploy", "--model", model).stdout.strip() == f"http://{HOST}"
    wait_until(lambda: get_ingress_status_code() == 404)


def test_cluster_local_service_with_public_route_is_deleted(kserve, models):
    version = min(models)
    run_cli("deploy", "--model", models[version])  # Starts the model server, which may exceed the timeout.
    kserve.delete_service()
    kserve.failure_modes[version] = "exposed"
    update_deploy_settings(timeout=3)
    assert (
        "Knative publishes the predictor" in run_cli("deploy", "--model", models[version], fails=True).output
    )
    assert kserve.get_service() is None


@pytest.mark.parametrize(
    ("failure_mode", "expected_message"),
    [
        ("crash", "the container crashed"),
        ("wrong output", "probabilities differ from the local ones"),
        ("hang", "another model version"),
    ],
)
def test_failed_version_is_rolled_back(kserve, models, failure_mode, expected_message):
    old_version, new_version = models
    run_cli("deploy", "--model", models[old_version])
    before = kserve.get_service()
    kserve.failure_modes[new_version] = failure_mode
    update_deploy_settings(timeout=2 if failure_mode == "hang" else 200)
    message = run_cli("deploy", "--model", models[new_version], fails=True).output
    assert expected_message in message and f"rolled back to {old_version}" in message
    after = kserve.get_service()
    assert (after["spec"], after["metadata"]["annotations"]) == (
        before["spec"],
        before["metadata"]["annotations"],
    )
    wait_until(lambda: kserve.sample_versions() == [old_version] * 10)


def test_broken_image_is_detected_when_model_is_unchanged(kserve, models):
    old_version, _ = models
    run_cli("deploy", "--model", models[old_version])
    kserve.failure_modes["moodvane-serve:2"] = "crash"
    update_deploy_settings(image="moodvane-serve:2", scale_metric="cpu", scale_target=70)
    assert "the container crashed" in run_cli("deploy", "--model", models[old_version], fails=True).output
    assert kserve.get_service()["spec"]["predictor"]["containers"][0]["image"] == "moodvane-serve:1"


def test_kserve_clients_get_offline_predictions(kserve, models):
    from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

    version, texts = min(models), ["yükseliş 🚀", "the market is awful"]
    run_cli("deploy", "--model", models[version])
    server = kserve.servers[version]

    def build_request():
        return InferRequest("sentiment", [InferInput("text", [2], "BYTES", list(texts))])

    async def send_requests():
        async with InferenceGRPCClient(server.grpc) as rpc:
            rest = InferenceRESTClient(RESTConfig(protocol="v2"))
            return await rpc.infer(build_request()), await rest.infer(
                server.url, build_request(), "sentiment"
            )

    for response in asyncio.run(send_requests()):
        served = response.get_output_by_name("probabilities").as_numpy()
        np.testing.assert_allclose(served, Model(models[version]).probabilities(texts), atol=1e-6)


def test_missing_mesh_policy_is_reported(kserve, models, cluster):
    model = models[min(models)]
    run_cli("deploy", "--model", model)
    update_deploy_settings(timeout=1)
    cluster.run_kubectl("delete", "authorizationpolicy", "moodvane-predictor")
    try:
        message = run_cli("deploy", "--model", model, fails=True).output
    finally:
        cluster.run_kubectl("apply", "-k", ROOT / "infra/profile")
    assert "HTTP 403" in message and "moodvane doctor" in message


def test_failed_first_version_is_deleted(kserve, models):
    kserve.failure_modes = dict.fromkeys(models, "crash")
    assert "Deleted InferenceService" in run_cli("deploy", "--model", models[min(models)], fails=True).output
    assert kserve.get_service() is None


def test_failed_precondition_leaves_service_unchanged(kserve, models):
    old_version, new_version = models
    kserve.mode = "Standard"
    run_cli("deploy", "--model", models[old_version])
    assert (
        "requires KServe on Knative"
        in run_cli("deploy", "--model", models[new_version], "--canary=5", fails=True).output
    )
    update_deploy_settings(url=None)
    assert (
        "cannot reach the endpoint from outside"
        in run_cli("deploy", "--model", models[new_version], fails=True).output
    )
    update_deploy_settings(url=kserve.url, namespace="default")
    assert "forbidden" in run_cli("deploy", "--model", models[new_version], fails=True).output
    assert kserve.get_service()["metadata"]["generation"] == 1


def test_s3_outage_leaves_service_unchanged(kserve, models, minio_server):
    old_version, new_version = models
    run_cli("deploy", "--model", models[old_version])
    minio_server.kill()
    assert "AWS_ENDPOINT_URL" in run_cli("deploy", "--model", models[new_version], fails=True).output
    assert kserve.get_service()["metadata"]["generation"] == 1
    assert kserve.sample_versions() == [old_version] * 10


@pytest.fixture
def registry(kserve, mlflow_server, store):
    """The workspace's registry, on the MLflow server."""
    params = json.loads((path := Path("params.yaml")).read_text())
    name = f"model-{uuid.uuid4().hex[:8]}"
    path.write_text(json.dumps(params | {"tracking": {"uri": mlflow_server}, "register": {"name": name}}))
    return Registry(connect_to_mlflow(TrackingSettings(uri=mlflow_server)), name, paths.CHAMPION_DIRECTORY)


def test_pipeline_deploys_champion_that_endpoint_does_not_serve(kserve, models, registry):
    def register_model(version, passes_gate):
        with mlflow.start_run():
            bundle = Bundle.read(Path(models[version]))
            return register_challenger(registry, bundle, lambda champion: (passes_gate, "A reason."))

    (old_version, new_version), settings = models, load_settings()
    deploy_champion(register_model(old_version, True), settings)
    assert deploy_champion(Decision(promoted=False, reason="For comparison only."), settings) is None

    rejection = register_model(new_version, False)
    run_cli("deploy", "--model", models[new_version], "--canary=20")
    assert deploy_champion(rejection, settings) is None
    assert kserve.sample_versions().count(new_version) == 2
    run_cli("deploy", "--model", models[new_version])
    deploy_champion(rejection, settings)
    assert kserve.sample_versions() == [old_version] * 10

    assert register_model(new_version, True).promoted
    retried_decision = register_model(new_version, True)
    assert not retried_decision.promoted
    deploy_champion(retried_decision, settings)
    assert kserve.sample_versions() == [new_version] * 10
    generation = kserve.get_service()["metadata"]["generation"]
    deploy_champion(retried_decision, settings)
    assert kserve.get_service()["metadata"]["generation"] == generation


def test_promotion_survives_s3_outage_and_rollback_redeploys(
    kserve, models, registry, minio_server, monkeypatch
):
    def promote_model(version):
        with mlflow.start_run():
            register_challenger(
                registry, Bundle.read(Path(models[version])), lambda champion: (True, "It is better.")
            )

    old_version, new_version = models
    promote_model(old_version)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    minio_server.kill()
    with pytest.raises(mlflow.MlflowException) as error:
        promote_model(new_version)
    assert "run again" in format_user_error(error.value)
    assert [version.bundle_hash[:12] for version in registry.list_versions()] == [old_version]
    assert registry.get_version("champion").number == 1
    assert Model(paths.CHAMPION_DIRECTORY).version == old_version

    minio_server.start()
    promote_model(new_version)
    run_cli("deploy")
    assert kserve.sample_versions() == [new_version] * 10

    kserve.failure_modes[old_version] = "crash"
    run_cli("rollback", fails=True)
    assert registry.get_version("champion").bundle_hash.startswith(new_version)
    wait_until(lambda: kserve.get_service()["status"]["modelStatus"]["transitionStatus"] == "UpToDate")

    kserve.failure_modes = {}
    run_cli("rollback")
    assert registry.get_version("champion").bundle_hash.startswith(old_version)
    assert kserve.sample_versions() == [old_version] * 10
