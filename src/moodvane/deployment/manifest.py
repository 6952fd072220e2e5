"""The KServe InferenceService manifest for a bundle."""

from typing import Any

from moodvane.errors import SettingsError
from moodvane.inference.bundle import Bundle
from moodvane.settings.schema import Settings

VERSION_ANNOTATION = "moodvane/model-version"
SERVICE_LABELS = {"app.kubernetes.io/part-of": "moodvane"}
"""KServe copies them to the pods, where infra/profile/mesh-policy.yaml selects them."""
_PORT = 8080
# KServe reads the first label in Standard mode only, and the second in Knative mode only.
_VISIBILITY_LABELS = ("networking.kserve.io/visibility", "networking.knative.dev/visibility")
_RESTRICTED_SECURITY_CONTEXT = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def get_storage_uri(bundle_hash: str, settings: Settings) -> str:
    """Return the content-addressed S3 URI of a bundle, so that every replica loads the same model."""
    return settings.storage.get_uri(f"models/{bundle_hash}/")


def get_service_namespace(settings: Settings) -> str:
    """Return the namespace of the InferenceService."""
    return settings.deploy.namespace or settings.kubeflow.namespace


def estimate_memory_mebibytes(bundle_bytes: int) -> int:
    """Return a replica's memory: 1 GiB for the server and its requests, plus three copies of the bundle.

    The peak is during loading: 1.42 GiB for a bundle of 424 MB. The result is rounded down to a multiple of
    128 MiB, so that models of similar sizes have the same resources.
    """
    return 1024 + 3 * bundle_bytes // 2**27 * 128


def build_inference_service(
    bundle: Bundle, settings: Settings, canary_percent: int | None = None
) -> dict[str, Any]:
    """Build the manifest. The bundle gets `canary_percent` of the requests, the running version the rest."""
    deploy, labels = settings.deploy, dict(SERVICE_LABELS)
    if deploy.visibility == "cluster-local":
        labels |= dict.fromkeys(_VISIBILITY_LABELS, "cluster-local")
    annotations = {
        VERSION_ANNOTATION: bundle.hash[:12],
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(_PORT),
    }
    if deploy.scale_metric == "cpu":  # Knative's default autoscaler does not support this metric.
        annotations["autoscaling.knative.dev/class"] = "hpa.autoscaling.knative.dev"
    predictor = {
        "serviceAccountName": deploy.service_account,
        "automountServiceAccountToken": False,
        "minReplicas": deploy.min_replicas,
        "maxReplicas": deploy.max_replicas,
        "scaleMetric": deploy.scale_metric,
        "scaleTarget": deploy.scale_target,
        "canaryTrafficPercent": canary_percent,
        "containers": [_build_container(bundle, settings)],
    }
    if secret := settings.kubeflow.pull_secret:
        predictor["imagePullSecrets"] = [{"name": secret}]
    return {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {
            "name": settings.serve.name,
            "namespace": get_service_namespace(settings),
            "labels": labels,
            "annotations": annotations,
        },
        "spec": {"predictor": {key: value for key, value in predictor.items() if value is not None}},
    }


def _build_container(bundle: Bundle, settings: Settings) -> dict[str, Any]:
    deploy, storage_uri = settings.deploy, get_storage_uri(bundle.hash, settings)
    memory = deploy.memory or f"{estimate_memory_mebibytes(sum(map(len, bundle.files.values())))}Mi"
    if not deploy.image:
        raise SettingsError("deploy.image is not set. Build serving/Dockerfile, and set it to that image.")
    options = {"model": "/mnt/models", "host": "0.0.0.0", "port": _PORT} | settings.serve.model_dump()

    def build_probe(path: str, period_seconds: int, failure_threshold: int) -> dict[str, Any]:
        timing = {"periodSeconds": period_seconds, "timeoutSeconds": 5, "failureThreshold": failure_threshold}
        return {"httpGet": {"path": path, "port": _PORT}, **timing}

    return {
        "name": "kserve-container",  # KServe mounts the model only into a container of this name.
        "image": deploy.image,
        "args": ["serve", *(f"--{key.replace('_', '-')}={value}" for key, value in options.items())],
        "env": [{"name": "STORAGE_URI", "value": storage_uri}],
        "ports": [{"containerPort": _PORT, "protocol": "TCP"}],
        "resources": {kind: {"cpu": deploy.cpu, "memory": memory} for kind in ("requests", "limits")},
        "startupProbe": build_probe("/v2/health/live", 2, 60),
        "readinessProbe": build_probe(f"/v2/models/{settings.serve.name}/ready", 5, 3),
        "livenessProbe": build_probe("/v2/health/live", 10, 6),
        "securityContext": _RESTRICTED_SECURITY_CONTEXT,
    }
