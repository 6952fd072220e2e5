"""A smoke test that compares an endpoint's predictions with those computed locally."""

import os
from http import HTTPStatus
from pathlib import Path

import httpx
import numpy as np

from moodvane.errors import InfrastructureError
from moodvane.inference.model import Model
from moodvane.utils.environment import is_in_cluster

_TEXTS = ["$BTC is breaking out, what a great day 🚀", "not a good buy :(", "yükseliş 🚀", "İYİ DEĞİL", ""]
_TOLERANCE = 1e-3
SERVICE_ACCOUNT_TOKEN_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")


class SmokeTest:
    """Requests predictions for a fixed set of texts from the KServe model `name`."""

    def __init__(self, model: Model, name: str, canary_percent: int | None) -> None:
        self._model = model
        self._path = f"/v1/models/{name}:predict"
        self._expected_probabilities = model.probabilities(_TEXTS)
        # Enough requests to reach the canary with a probability of 95%.
        self._max_requests = 300 // canary_percent if canary_percent else 1

    def check_endpoint(self, url: str, host: str) -> str | None:
        """Return None on success, or the reason for a retryable failure. Raise on wrong probabilities."""
        headers = {"Host": host}
        if token := _read_token(url, host):
            headers["Authorization"] = f"Bearer {token}"
        with httpx.Client(base_url=url, headers=headers, timeout=30) as client:
            for _ in range(self._max_requests):
                try:
                    http_response = client.post(self._path, json={"instances": _TEXTS})
                    if http_response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                        return (
                            f"{url} returned HTTP {http_response.status_code}. Set KSERVE_TOKEN if the "
                            "gateway requires a token, and check the mesh policy with `moodvane doctor`"
                        )
                    response = http_response.raise_for_status().json()
                except (httpx.HTTPError, ValueError) as error:
                    cause, _, _ = str(error).partition("\n")
                    return f"the request to {url} failed: {cause or type(error).__name__}"
                if response.get("model_version") == self._model.version:
                    self._check_probabilities(
                        [list(prediction["probabilities"].values()) for prediction in response["predictions"]]
                    )
                    return None
        return f"{url} serves another model version"

    def _check_probabilities(self, probabilities: list[list[float]]) -> None:
        if (
            max_difference := np.abs(np.array(probabilities) - self._expected_probabilities).max()
        ) > _TOLERANCE:
            raise InfrastructureError(
                f"the served probabilities differ from the local ones by up to {max_difference:.3f}. "
                "Check that deploy.image was built from this version of moodvane."
            )


def _read_token(url: str, host: str) -> str | None:
    """Return `KSERVE_TOKEN`, or else the pod's own token, which Kubeflow's local gateway may require.

    The pod's token is sent only to the service's own in-cluster address, never to `deploy.url`.
    """
    if token := os.environ.get("KSERVE_TOKEN"):
        return token
    if is_in_cluster() and httpx.URL(url).netloc.decode() == host:
        return SERVICE_ACCOUNT_TOKEN_FILE.read_text(encoding="utf-8").strip()
    return None
