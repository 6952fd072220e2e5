"""Read-only access to the Kubernetes API."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import orjson
from kubernetes import client
from urllib3.exceptions import HTTPError

from moodvane.deployment.kubernetes_client import Resource, load_configuration
from moodvane.errors import InfrastructureError

_REQUEST_TIMEOUT_SECONDS = 10


class AccessDeniedError(InfrastructureError):
    """The user may not read a resource."""


class ClusterReader:
    """Reads resources as plain mappings. Creating it raises `InfrastructureError` if the API is unusable."""

    def __init__(self) -> None:
        configuration = load_configuration()
        configuration.retries = 0
        self.host, self._client = configuration.host, client.ApiClient(configuration)
        discovery = self._call_api(client.ApisApi(self._client).get_api_versions) or {}
        self.api_groups = {group["name"] for group in discovery.get("groups", [])}

    def read_resource(self, kind: str, name: str, namespace: str) -> Resource | None:
        """Return a resource of a core `kind` such as `service_account`, or None if it does not exist."""
        return self._call_api(
            getattr(client.CoreV1Api(self._client), f"read_namespaced_{kind}"), name, namespace
        )

    def read_namespace(self, name: str) -> Resource | None:
        """Return the namespace, or None if it does not exist."""
        return self._call_api(client.CoreV1Api(self._client).read_namespace, name)

    def list_nodes(self, labels: dict[str, str]) -> list[Resource]:
        """Return the nodes that have all `labels`."""
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return self._list_items(client.CoreV1Api(self._client).list_node, label_selector=selector)

    def list_quotas(self, namespace: str) -> list[Resource]:
        """Return the ResourceQuotas of `namespace`."""
        return self._list_items(client.CoreV1Api(self._client).list_namespaced_resource_quota, namespace)

    def list_custom_resources(self, api_version: str, plural: str, namespace: str) -> list[Resource]:
        """Return the custom resources of one kind, or an empty list if the cluster lacks that kind."""
        method = client.CustomObjectsApi(self._client).list_namespaced_custom_object
        return self._list_items(method, *api_version.split("/"), namespace, plural)

    def is_allowed(self, account_namespace: str, account: str, **attributes: str) -> bool:
        """Return whether a service account may perform the action that the resource `attributes` describe."""
        spec = {
            "user": f"system:serviceaccount:{account_namespace}:{account}",
            "groups": ["system:serviceaccounts", f"system:serviceaccounts:{account_namespace}"],
            "resourceAttributes": attributes,
        }
        method = client.AuthorizationV1Api(self._client).create_namespaced_local_subject_access_review
        review = self._call_api(method, attributes["namespace"], {"spec": spec})
        return bool(review and review["status"]["allowed"])

    def _list_items(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> list[Resource]:
        return (self._call_api(method, *arguments, **options) or {}).get("items", [])

    def _call_api(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Resource | None:
        options |= {"_preload_content": False, "_request_timeout": _REQUEST_TIMEOUT_SECONDS}
        try:
            return orjson.loads(method(*arguments, **options).data)
        except client.ApiException as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            if error.status == HTTPStatus.FORBIDDEN and "json" in error.headers.get("Content-Type", ""):
                raise AccessDeniedError(f"{orjson.loads(error.body).get('message')}.") from error
            raise InfrastructureError(
                f"Kubernetes at {self.host} returned HTTP {error.status} ({error.reason}). "
                "Check the server and the credentials in KUBECONFIG."
            ) from error
        except HTTPError as error:
            raise InfrastructureError(
                f"Cannot connect to Kubernetes at {self.host}: {error}. Check KUBECONFIG."
            ) from error
