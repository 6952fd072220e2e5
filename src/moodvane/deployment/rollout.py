"""Rollout of a bundle to the endpoint, with rollback on failure."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from moodvane.deployment.kubernetes_client import InferenceServiceClient, Resource
from moodvane.deployment.manifest import (
    VERSION_ANNOTATION,
    build_inference_service,
    get_service_namespace,
    get_storage_uri,
)
from moodvane.deployment.readiness import is_standard_mode, wait_until_ready
from moodvane.deployment.smoke_test import SmokeTest
from moodvane.errors import InfrastructureError, MoodvaneError, SettingsError
from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from moodvane.settings.cluster import DeploySettings
from moodvane.settings.schema import Settings
from moodvane.utils import s3
from moodvane.utils.environment import is_in_cluster

logger = logging.getLogger(__name__)


def deploy_bundle(bundle: Bundle, settings: Settings, canary_percent: int | None = None) -> str:
    """Create or update the InferenceService, and return its URL once it passes the smoke test."""
    manifest, model = build_inference_service(bundle, settings, canary_percent), Model(bundle)
    client = _create_client(settings)
    previous_resource = client.get_resource()
    _check_preconditions(settings.deploy, previous_resource, canary_percent)
    smoke_test = SmokeTest(model, settings.serve.name, canary_percent)
    with TemporaryDirectory() as directory:
        bundle.write(Path(directory, "bundle"))
        s3.upload_path(Path(directory, "bundle"), get_storage_uri(bundle.hash, settings))
    applied_resource = client.apply_manifest(manifest)
    try:
        logger.info(f"Waiting for model {model.version} on {client.display_name}.")
        url = wait_until_ready(client, previous_resource, applied_resource, smoke_test, settings.deploy)
    except BaseException as error:  # Includes KeyboardInterrupt: an unverified version must not stay.
        rollback_message = _roll_back_service(client, previous_resource)
        if isinstance(error, MoodvaneError):
            raise InfrastructureError(
                f"Model {model.version} was not deployed: {error}\n{rollback_message}"
            ) from error
        logger.warning(rollback_message)
        raise
    logger.info(f"Model {model.version} serves {canary_percent or 100}% of the requests to {url}")
    return url


def redeploy_bundle(bundle: Bundle, settings: Settings) -> None:
    """Deploy `bundle` only if the InferenceService already exists."""
    if _create_client(settings).get_resource():
        deploy_bundle(bundle, settings)


def has_canary(settings: Settings) -> bool:
    """Return whether the InferenceService splits its traffic between two versions."""
    resource = _create_client(settings).get_resource()
    return bool(resource and resource["spec"]["predictor"].get("canaryTrafficPercent", 100) < 100)


def _create_client(settings: Settings) -> InferenceServiceClient:
    return InferenceServiceClient(get_service_namespace(settings), settings.serve.name)


def _check_preconditions(
    settings: DeploySettings, previous_resource: Resource | None, canary_percent: int | None
) -> None:
    if settings.visibility == "cluster-local" and not (settings.url or is_in_cluster()):
        raise SettingsError(
            "deploy.visibility is 'cluster-local', so the smoke test cannot reach the endpoint from outside "
            "the cluster. Forward a port to the cluster's local gateway, and set --url or deploy.url to it."
        )
    if canary_percent and not previous_resource:
        raise SettingsError(
            f"--canary={canary_percent} requires a deployed version. Deploy without --canary first."
        )
    status = (previous_resource or {}).get("status", {})
    if canary_percent and is_standard_mode(status):
        raise SettingsError(
            f"--canary={canary_percent} requires KServe on Knative. "
            f"In deploymentMode {status['deploymentMode']!r} the canary would receive every request."
        )


def _roll_back_service(client: InferenceServiceClient, previous_resource: Resource | None) -> str:
    """Restore `previous_resource`, or delete the service if there is none, and describe the result."""
    if not previous_resource:
        client.delete_resource()
        return f"Deleted {client.display_name}, because it has no previous version."
    metadata_keys = ("name", "namespace", "labels", "annotations")
    metadata = {key: previous_resource["metadata"].get(key) for key in metadata_keys}
    manifest = {key: previous_resource[key] for key in ("apiVersion", "kind", "spec")}
    client.apply_manifest(manifest | {"metadata": metadata})
    version = (metadata["annotations"] or {}).get(VERSION_ANNOTATION, "its previous version")
    return f"{client.display_name} was rolled back to {version}."
