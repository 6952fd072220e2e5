"""The URL of the Kubeflow Pipelines API, and the token for it."""

import os
from pathlib import Path

from moodvane.errors import SettingsError
from moodvane.settings.cluster import KubeflowSettings
from moodvane.utils.environment import is_in_cluster

IN_CLUSTER_URL = "http://ml-pipeline.kubeflow.svc.cluster.local:8888"


def get_api_url(settings: KubeflowSettings) -> str:
    """Return `kubeflow.host`, or else kfp's `KF_PIPELINES_ENDPOINT`, or else, in a pod, the API's Service."""
    if url := settings.host or os.environ.get("KF_PIPELINES_ENDPOINT"):
        return url
    if not is_in_cluster():
        raise SettingsError("kubeflow.host is not set. Set it to the URL of the Kubeflow Pipelines API.")
    return IN_CLUSTER_URL


def read_api_token(settings: KubeflowSettings) -> str | None:
    """Return `KUBEFLOW_TOKEN`, or else the pod's projected token, which `kubeflow.host` never receives."""
    if token := os.environ.get("KUBEFLOW_TOKEN"):
        return token
    token_path = os.environ.get("KF_PIPELINES_SA_TOKEN_PATH")
    return Path(token_path).read_text(encoding="utf-8").strip() if token_path and not settings.host else None
