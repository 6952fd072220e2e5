"""Checks of the image names, Kubeflow's API, MLflow and the bucket. They need no Kubernetes access."""

import os
import re
import uuid
from urllib.parse import urlsplit

import httpx
from mlflow import MlflowClient, MlflowException

from moodvane.kubeflow.api_access import get_api_url, read_api_token
from moodvane.kubeflow.doctor.findings import Finding, Findings
from moodvane.kubeflow.pod import get_pod_tracking_uri
from moodvane.kubeflow.pod_plan import requests_gpu
from moodvane.kubeflow.remote_data import LATEST, resolve_revision
from moodvane.settings.schema import Settings
from moodvane.tracking.runs import get_tracking_uri
from moodvane.utils import s3

# The grammar of the OCI distribution specification, with an optional registry.
_IMAGE_REFERENCE = re.compile(
    r"(?:(?P<registry>[\w-]+(?:\.[\w-]+)+|localhost|[\w-]+(?=:\d+/))(?::\d+)?/)?"
    r"[a-z0-9]+(?:(?:[./_]|__|-+)[a-z0-9]+)*(?::(?P<tag>\w[\w.-]{0,127}))?(?P<digest>@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_LOOPBACK_HOST = re.compile(r"localhost|127\.[\d.]+|::1|0\.0\.0\.0")


def check_images(settings: Settings) -> Findings:
    """Check that each required image has a valid name and a fixed version. No registry is contacted."""
    images = {"kubeflow.image": settings.kubeflow.image}
    if requests_gpu(settings):
        images["kubeflow.gpu.image"] = settings.kubeflow.gpu.image
    if settings.deploy.image:
        images["deploy.image"] = settings.deploy.image
    for key, image in images.items():
        remedy = f"Build and push the image (docs/kubeflow.md), and set {key} to REGISTRY/NAME:TAG."
        if not image:
            yield Finding("failed", f"{key} is not set.", remedy)
        elif not (match := _IMAGE_REFERENCE.fullmatch(image)):
            yield Finding("failed", f"{key} {image!r} is not a valid image reference.", remedy)
        elif f".{match['registry']}".endswith(".example.com"):
            yield Finding("failed", f"{key} {image!r} names the example registry.", remedy)
        elif match["tag"] in (None, "latest") and not match["digest"]:
            yield Finding(
                "warning", f"{key} {image!r} has no fixed tag, so pods may run different code.", remedy
            )
    if images.get("kubeflow.gpu.image", "") == settings.kubeflow.image and settings.kubeflow.image:
        yield Finding(
            "warning",
            "kubeflow.gpu.image equals kubeflow.image.",
            "Check that this image was built with --build-arg CUDA=1.",
        )
    yield Finding("ok", f"{', '.join(images)}: valid names.")


def check_kubeflow_api(settings: Settings) -> Findings:
    """Check that the user may list the experiments of `kubeflow.namespace`."""
    namespace, host = settings.kubeflow.namespace, get_api_url(settings.kubeflow)
    headers = {"Cookie": os.environ.get("KUBEFLOW_COOKIES", "")}
    if token := read_api_token(settings.kubeflow):
        headers["Authorization"] = f"Bearer {token}"
    url = f"{host.rstrip('/')}/apis/v2beta1/experiments"
    try:
        response = httpx.get(
            url, params={"namespace": namespace, "page_size": 1}, headers=headers, timeout=10
        )
    except httpx.HTTPError as error:
        yield Finding(
            "failed", f"Cannot connect to {host}: {error}.", "Check kubeflow.host and SSL_CERT_FILE."
        )
        return
    if response.is_redirect or response.status_code in (401, 403):
        yield Finding(
            "failed",
            f"{host} denies access to namespace {namespace!r} (HTTP {response.status_code}).",
            "Set KUBEFLOW_TOKEN or KUBEFLOW_COOKIES, and set kubeflow.namespace to your profile.",
        )
    elif not response.is_success or "json" not in response.headers.get("Content-Type", ""):
        yield Finding(
            "failed",
            f"{host} does not respond as Kubeflow Pipelines 2 (HTTP {response.status_code}).",
            "Set kubeflow.host to the API's URL, which ends in /pipeline on a full Kubeflow.",
        )
    yield Finding("ok", f"{host} grants access to namespace {namespace!r}.")


def check_mlflow(settings: Settings) -> Findings:
    """Check the pods' tracking URI, and that the user can read the tracking server and its registry."""
    pod_uri, uri = get_pod_tracking_uri(settings), get_tracking_uri(settings.tracking)
    yield from _check_pod_url(pod_uri, "kubeflow.tracking_uri")
    if not uri.startswith(("http://", "https://")):
        yield Finding(
            "warning",
            f"Pods log to {pod_uri}, but local commands use another store, so the server was not contacted.",
            "Set tracking.uri to that server's URL as seen from this machine.",
        )
        return
    server = urlsplit(uri).netloc.rpartition("@")[2]  # Omits a password.
    try:
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
        client.search_registered_models(max_results=1)
    except MlflowException as error:
        yield Finding(
            "failed",
            f"Cannot read from MLflow at {server} ({error.error_code}).",
            "Check that it runs, tracking.uri, its --allowed-hosts, and the MLFLOW_TRACKING_* credentials.",
        )
    yield Finding("ok", f"MLflow at {server} serves experiments and registered models.")


def check_bucket(settings: Settings) -> Findings:
    """Write, read and delete one object, and check that data has been pushed."""
    storage, uri = settings.storage, settings.storage.get_uri(f"attempts/doctor-{uuid.uuid4().hex}")
    if storage.endpoint:
        yield from _check_pod_url(storage.endpoint, "storage.endpoint")
    elif os.environ.get("AWS_ENDPOINT_URL"):
        yield Finding(
            "warning",
            "AWS_ENDPOINT_URL is set here, but storage.endpoint is not, so pods use Amazon S3.",
            "Set storage.endpoint to the S3 server's URL as seen from a pod.",
        )
    bucket, key = s3.split_uri(uri)
    with s3.open_client(str(storage.uri), storage.region) as client:
        try:
            client.put_object(Bucket=bucket, Key=key, Body=b"")
        except client.exceptions.NoSuchBucket:
            yield Finding(
                "failed", f"The bucket {bucket!r} does not exist.", "Run `moodvane storage --push`."
            )
            return
        try:
            client.get_object(Bucket=bucket, Key=key)["Body"].close()
        finally:
            client.delete_object(Bucket=bucket, Key=key)
    yield Finding("ok", f"{storage.uri} is writable, and has the data {resolve_revision(LATEST, storage)}.")


def _check_pod_url(url: str, key: str) -> Findings:
    if _LOOPBACK_HOST.fullmatch(urlsplit(url).hostname or ""):
        yield Finding(
            "failed",
            f"Pods would connect to {url}, which is their own loopback address.",
            f"Set {key} to the server's URL as seen from a pod.",
        )
