"""A Kubernetes API client for one InferenceService."""

import os
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from kubernetes import client, config
from urllib3.exceptions import HTTPError

from moodvane.errors import InfrastructureError
from moodvane.utils.environment import is_in_cluster

type Resource = dict[str, Any]

_REQUEST_TIMEOUT_SECONDS = 30


def load_configuration() -> client.Configuration:
    """Authenticate with the pod's service account inside a cluster, and otherwise with `KUBECONFIG`."""
    configuration = client.Configuration()
    try:
        if is_in_cluster():
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(os.environ.get("KUBECONFIG"), client_configuration=configuration)
    except config.ConfigException as error:
        raise InfrastructureError(
            "No Kubernetes cluster is configured. Set KUBECONFIG to a valid kubeconfig file."
        ) from error
    return configuration


class InferenceServiceClient:
    """Reads, applies and deletes the InferenceService `name`."""

    def __init__(self, namespace: str, name: str) -> None:
        self._resource_path = ("serving.kserve.io", "v1beta1", namespace, "inferenceservices", name)
        self.display_name = f"InferenceService {namespace}/{name}"
        configuration = load_configuration()
        self._api = client.CustomObjectsApi(client.ApiClient(configuration))
        # A default header is the only way to request a server-side apply with this client.
        apply_client = client.ApiClient(configuration, "Content-Type", "application/apply-patch+yaml")
        self._apply_api = client.CustomObjectsApi(apply_client)

    def get_resource(self) -> Resource | None:
        """Return the InferenceService, or None if it does not exist."""
        return self._call_api(self._api.get_namespaced_custom_object)

    def apply_manifest(self, manifest: Resource) -> Resource:
        """Create or update the resource by server-side apply, which removes fields that `manifest` drops."""
        options = {"field_manager": "moodvane", "force": True, "field_validation": "Strict"}
        if resource := self._call_api(self._apply_api.patch_namespaced_custom_object, manifest, **options):
            return resource
        raise InfrastructureError(
            f"Cannot create {self.display_name}. Check that the namespace exists and KServe is installed."
        )

    def delete_resource(self) -> None:
        """Delete the InferenceService if it exists."""
        self._call_api(self._api.delete_namespaced_custom_object)

    def _call_api(self, method: Callable[..., Resource], *body: Resource, **options: Any) -> Resource | None:
        try:
            return method(*self._resource_path, *body, **options, _request_timeout=_REQUEST_TIMEOUT_SECONDS)
        except client.ApiException as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise InfrastructureError(
                f"Kubernetes rejected a request for {self.display_name}: {error.body}"
            ) from error
        except HTTPError as error:
            raise InfrastructureError(f"Cannot connect to Kubernetes. Check KUBECONFIG. {error}") from error
