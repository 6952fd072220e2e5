"""Readiness polling of an InferenceService, whose status may still describe the previous revision.

`observedGeneration` does not identify a stale status, because KServe copies it from the underlying workload.
"""

import time
from urllib.parse import urlsplit

from moodvane.deployment.kubernetes_client import InferenceServiceClient, Resource
from moodvane.deployment.smoke_test import SmokeTest
from moodvane.errors import InfrastructureError
from moodvane.settings.cluster import DeploySettings
from moodvane.utils.environment import is_in_cluster

STANDARD_MODES = ("Standard", "RawDeployment")


def wait_until_ready(
    client: InferenceServiceClient,
    previous_resource: Resource | None,
    applied_resource: Resource,
    smoke_test: SmokeTest,
    settings: DeploySettings,
) -> str:
    """Poll until the service is ready and passes `smoke_test`, and return its URL."""
    initial_status = applied_resource.get("status", {})
    has_changed = _get_workload_spec(applied_resource) != _get_workload_spec(previous_resource)
    deadline = time.monotonic() + settings.timeout
    while True:
        status = (client.get_resource() or {}).get("status", {})
        # An existing failure may belong to the previous revision, which this one may fix.
        if (load_failure := _get_load_failure(status)) and not _get_load_failure(initial_status):
            raise InfrastructureError(load_failure)
        is_stale = has_changed and status == initial_status
        reason = "KServe has not reconciled it" if is_stale else load_failure or _get_unready_reason(status)
        if not reason and settings.visibility == "cluster-local":
            reason = _get_exposure_reason(status)
        if not reason:
            # With a `pathTemplate`, `status.url` is on the ingress even if the service is cluster-local.
            is_internal = is_in_cluster() or settings.visibility == "cluster-local"
            url = status["address"]["url"] if is_internal else status["url"]
            if not (reason := smoke_test.check_endpoint(*_route_through_gateway(url, settings.url))):
                return url
        if time.monotonic() > deadline:
            raise InfrastructureError(f"timed out after {settings.timeout:g} s (deploy.timeout): {reason}.")
        time.sleep(1)


def is_standard_mode(status: Resource) -> bool:
    """Return whether KServe runs the service as a plain Deployment, without Knative."""
    return status.get("deploymentMode") in STANDARD_MODES


def _route_through_gateway(service_url: str, gateway_url: str | None) -> tuple[str, str]:
    """Return the base URL and the Host header of a request to `service_url` through `gateway_url`."""
    service, gateway = urlsplit(service_url), urlsplit(gateway_url or service_url)
    return gateway._replace(path=gateway.path.rstrip("/") or service.path).geturl(), service.netloc


def _get_exposure_reason(status: Resource) -> str | None:
    """Describe a public Knative route. In Standard mode, the predictor's URL does not show its visibility."""
    predictor = status.get("components", {}).get("predictor", {})
    public_url, internal_url = predictor.get("url"), predictor.get("address", {}).get("url")
    if is_standard_mode(status) or not (public_url and internal_url):
        return None
    if urlsplit(public_url).hostname == urlsplit(internal_url).hostname:
        return None
    return f"deploy.visibility is 'cluster-local', but Knative publishes the predictor at {public_url}"


def _get_workload_spec(resource: Resource | None) -> list[object]:
    predictor = resource["spec"]["predictor"] if resource else {}
    return [predictor.get("containers"), predictor.get("canaryTrafficPercent")]


def _get_load_failure(status: Resource) -> str | None:
    """Describe a failed model load. Other states are inconclusive: scaled to zero, it stays `InProgress`."""
    model_status = status.get("modelStatus", {})
    if (state := model_status.get("transitionStatus")) in ("BlockedByFailedLoad", "InvalidSpec"):
        return f"KServe failed to load it: {model_status.get('lastFailureInfo', {}).get('message', state)}"
    return None


def _get_unready_reason(status: Resource) -> str | None:
    conditions = status.get("conditions", [])
    ready: Resource = next((condition for condition in conditions if condition["type"] == "Ready"), {})
    if ready.get("status") == "True":
        return None
    return f"the service is not ready ({ready.get('message') or ready.get('reason') or 'no reason reported'})"
