"""Checks of what the endpoint needs from the cluster."""

from fnmatch import fnmatchcase

import orjson

from moodvane.deployment.kubernetes_client import Resource
from moodvane.deployment.manifest import SERVICE_LABELS, get_service_namespace
from moodvane.deployment.readiness import STANDARD_MODES
from moodvane.kubeflow.doctor.cluster import AccessDeniedError, ClusterReader
from moodvane.kubeflow.doctor.cluster_checks import ROLE_ANNOTATION, find_pipeline_account
from moodvane.kubeflow.doctor.findings import Finding, Findings
from moodvane.kubeflow.pod import STORAGE_KEYS
from moodvane.settings.schema import Settings

_KSERVE_NAMESPACES = ("kubeflow", "kserve")
_S3_ENDPOINT_ANNOTATION = "serving.kserve.io/s3-endpoint"


def check_kserve_mode(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that KServe is installed, and that its default mode supports the autoscaling settings."""
    if "serving.kserve.io" not in cluster.api_groups:
        yield Finding("failed", "KServe is not installed.", "Install it, or unset deploy.image.")
        return
    mode, deploy = _read_default_mode(cluster), settings.deploy
    if mode is None:
        yield Finding(
            "unknown",
            f"KServe is installed, but has no configuration in the namespaces {_KSERVE_NAMESPACES}.",
            "Read `defaultDeploymentMode` in its ConfigMap inferenceservice-config.",
        )
    elif mode in STANDARD_MODES:
        if deploy.scale_metric not in (None, "cpu") or not deploy.min_replicas:
            yield Finding(
                "failed",
                f"KServe's mode {mode!r} scales on CPU only, and not to zero.",
                "Unset deploy.scale_metric, and set deploy.min_replicas to at least 1.",
            )
    elif "serving.knative.dev" not in cluster.api_groups:
        yield Finding(
            "failed",
            f"KServe's mode is {mode!r}, but Knative Serving is not installed.",
            "Install it, or set KServe's `defaultDeploymentMode` to Standard.",
        )
    yield Finding(
        "ok", f"KServe's mode is {mode!r}, {'without' if mode in STANDARD_MODES else 'with'} canaries."
    )


def _read_default_mode(cluster: ClusterReader) -> str | None:
    denial = None
    for namespace in _KSERVE_NAMESPACES:
        try:
            if config_map := cluster.read_resource("config_map", "inferenceservice-config", namespace):
                deploy_config = orjson.loads(config_map.get("data", {}).get("deploy", "{}"))
                return deploy_config.get("defaultDeploymentMode", "Knative")
        except AccessDeniedError as error:
            denial = error
    if denial:
        raise denial
    return None


def check_server_account(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that KServe has credentials, and an endpoint, with which to download the model."""
    namespace, name = get_service_namespace(settings), settings.deploy.service_account
    if not (account := cluster.read_resource("service_account", name, namespace)):
        yield Finding(
            "failed",
            f"Namespace {namespace!r} has no service account {name!r} (deploy.service_account).",
            f"Run `kubectl -n {namespace} apply -f serving/account.yaml`.",
        )
        return
    secrets = (
        cluster.read_resource("secret", entry["name"], namespace) for entry in account.get("secrets", [])
    )
    s3_secret = next(
        (secret for secret in secrets if secret and secret.get("data", {}).keys() >= {*STORAGE_KEYS}), None
    )
    if not s3_secret and ROLE_ANNOTATION not in account["metadata"].get("annotations", {}):
        yield Finding(
            "failed" if settings.storage.endpoint else "warning",
            f"Service account {name!r} lists no Secret with an S3 access key, and names no IAM role.",
            f"Run `kubectl -n {namespace} create secret generic moodvane-server --from-env-file=server.env`.",
        )
    elif s3_secret and settings.storage.endpoint:
        metadata = s3_secret["metadata"]
        if _S3_ENDPOINT_ANNOTATION not in metadata.get("annotations", {}):
            yield Finding(
                "warning",  # KServe's own configuration may set a default endpoint.
                f"Secret {metadata['name']!r} names no S3 endpoint, so KServe may download from Amazon S3.",
                f"Annotate it with {_S3_ENDPOINT_ANNOTATION}=HOST:PORT.",
            )
    yield Finding("ok", f"KServe downloads the model as {name!r}.")


def check_deploy_rights(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that the pipeline's service account may manage the InferenceService."""
    if not (account := find_pipeline_account(cluster, settings.kubeflow)):
        yield Finding("skipped", "It requires the pods' service account.")
        return
    name, namespace = account["metadata"]["name"], get_service_namespace(settings)
    resource = {"group": "serving.kserve.io", "resource": "inferenceservices", "name": settings.serve.name}
    denied_verbs = [
        verb
        for verb in ("get", "create", "patch", "delete")
        if not cluster.is_allowed(
            settings.kubeflow.namespace, name, verb=verb, namespace=namespace, **resource
        )
    ]
    service = f"InferenceService {namespace}/{settings.serve.name}"
    if denied_verbs:
        yield Finding(
            "failed",
            f"Service account {name!r} may not {', '.join(denied_verbs)} {service}.",
            "Bind a Role like that of infra/base/pipeline-account.yaml, with this name in `resourceNames`.",
        )
    yield Finding("ok", f"Service account {name!r} may manage {service}.")


def check_mesh_policy(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that an Istio AuthorizationPolicy admits prediction requests to the predictor."""
    namespace = get_service_namespace(settings)
    labels = (cluster.read_namespace(namespace) or {}).get("metadata", {}).get("labels", {})
    is_ambient = labels.get("istio.io/dataplane-mode") == "ambient"
    if not (labels.get("istio-injection") == "enabled" or "istio.io/rev" in labels or is_ambient):
        yield Finding("skipped", f"Namespace {namespace!r} is not in an Istio mesh.")
        return
    remedy = f"Run `kubectl -n {namespace} apply -k infra/profile`."
    if is_ambient:
        remedy = "Attach the rules of infra/profile/mesh-policy.yaml to the waypoint with `targetRefs`."
        yield Finding("unknown", "The policies of an ambient mesh are not evaluated.", remedy)
        return
    policies = cluster.list_custom_resources("security.istio.io/v1", "authorizationpolicies", namespace)
    for policy in policies:
        if _admits_predictions(policy.get("spec", {}), settings.serve.name):
            yield Finding("ok", f"AuthorizationPolicy {policy['metadata']['name']!r} admits predictions.")
            return
    yield Finding(
        "failed" if policies else "warning",  # Without any, a policy of the mesh's root namespace decides.
        f"No AuthorizationPolicy in {namespace!r} admits predictions, so the smoke test may get HTTP 403.",
        remedy,
    )


def _admits_predictions(spec: Resource, service_name: str) -> bool:
    """Return whether an ALLOW policy selects the predictor, and has a rule for its prediction path.

    A rule's sources count only in a policy with a selector: a profile's own policy has none, and admits
    neither the local gateway nor the activator.
    """
    pod_labels = SERVICE_LABELS | {
        "component": "predictor",
        "serving.kserve.io/inferenceservice": service_name,
        "serving.knative.dev/service": f"{service_name}-predictor",
    }
    selector, path = spec.get("selector", {}).get("matchLabels", {}), f"/v1/models/{service_name}:predict"
    if spec.get("action", "ALLOW") != "ALLOW" or not selector.items() <= pod_labels.items():
        return False
    operations = (
        target.get("operation", {})
        for rule in spec.get("rules", [])
        if selector or not rule.keys() & {"from", "when"}
        for target in rule.get("to", [{}])
    )
    return any(
        "POST" in operation.get("methods", ["POST"])
        and any(fnmatchcase(path, pattern) for pattern in operation.get("paths", ["*"]))
        for operation in operations
    )
