"""A real kube-apiserver with KServe's CRD, and a fake of the KServe controller and gateway."""

import gzip
import itertools
import json
import os
import ssl
import subprocess
import threading
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.servers import (
    find_free_port,
    find_program,
    run_model_server,
    run_process,
    run_stub_server,
    wait_until,
)

HOST = "sentiment.moodvane.svc.cluster.local"
PATH_PREFIX = "/serving/moodvane/sentiment"
VISIBILITY_LABELS = {
    "Knative": "networking.knative.dev/visibility",
    "Standard": "networking.kserve.io/visibility",
}
STRICT_APPLY = ("apply", "--validate=strict", "--warnings-as-errors")


@dataclass(frozen=True)
class Cluster:
    directory: Path
    port: int

    def write_kubeconfig(self, name, token):
        """Write a kubeconfig that contains only this cluster, and return its path."""
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.directory / "certs/apiserver.crt"),
        }
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": name, "namespace": "moodvane"}}
            ],
            "current-context": "test",
        }
        (self.directory / name).write_text(json.dumps(content))
        return self.directory / name

    def run_command(self, *command, check=True, stdin=None):
        """Run a command as the cluster's administrator."""
        env = {
            "KUBECONFIG": str(self.directory / "admin"),
            "HOME": str(self.directory),
            "PATH": f"{Path(find_program('kubectl')).parent}{os.pathsep}{os.environ['PATH']}",
        }
        process = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)
        assert not (check and process.returncode), process.stderr
        return process.stdout.strip()

    def run_kubectl(self, *arguments, **options):
        return self.run_command("kubectl", *arguments, **options)

    def install_schemaless_crd(self, api_version, kind, plural):
        """Register a custom resource kind that accepts any fields."""
        group, version = api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        crd = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced",
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        self.run_kubectl("apply", "-f-", stdin=json.dumps(crd))
        wait_until(lambda: f"{plural}.{group}" in self.run_kubectl("api-resources", "-oname", check=False))


@contextmanager
def run_api_server(directory, crd):
    cluster, token = Cluster(directory, find_free_port()), uuid.uuid4().hex
    cluster.write_kubeconfig("admin", token)
    (directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    pem = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (directory / "key").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*pem))
    client_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    etcd_options = f"""--unsafe-no-fsync --listen-client-urls={client_url}
        --advertise-client-urls={client_url} --listen-peer-urls={peer_url}
        --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"""
    api_options = f"""--etcd-servers={client_url} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --secure-port={cluster.port}
        --cert-dir=certs --token-auth-file=tokens --authorization-mode=RBAC
        --service-account-key-file=key --service-account-signing-key-file=key
        --service-account-issuer=https://localhost --service-cluster-ip-range=10.96.0.0/24"""

    def is_ready():
        return cluster.run_kubectl("get", "--raw=/readyz", check=False) == "ok"

    with (
        run_process(
            [find_program("etcd"), *etcd_options.split()], lambda: True, directory / "etcd.log", cwd=directory
        ),
        run_process(
            [find_program("kube-apiserver"), *api_options.split()],
            is_ready,
            directory / "api.log",
            cwd=directory,
        ),
    ):
        cluster.run_kubectl("apply", "--server-side", "-f-", stdin=gzip.decompress(crd.read_bytes()).decode())
        wait_until(lambda: "inferenceservices" in cluster.run_kubectl("api-resources", check=False))
        cluster.install_schemaless_crd("security.istio.io/v1", "AuthorizationPolicy", "authorizationpolicies")
        cluster.install_schemaless_crd("kubeflow.org/v1alpha1", "PodDefault", "poddefaults")
        cluster.install_schemaless_crd("serving.knative.dev/v1", "Service", "services")
        yield cluster


class FakeKServeController:
    """Reconciles the InferenceService `sentiment` as KServe would.

    It downloads the model with KServe's storage code, runs the container's arguments, updates the status,
    and splits the traffic between the canary and the stable version. Its routes and status URLs follow
    pkg/controller/v1beta1/inferenceservice/reconcilers/ingress/ingress_reconciler.go in kserve/kserve, with
    a `pathTemplate` as on Kubeflow. `url` is the local gateway, and `ingress_url` the ingress gateway.
    A cluster-local service's path route is inactive, because Istio binds a VirtualService only to its
    top-level `gateways` (`getGatewayNames` in pilot/pkg/model/push_context.go).

    As in a Kubeflow profile (profile_controller.go in kubeflow/dashboard), the predictor denies every request
    from a gateway that no AuthorizationPolicy admits.
    """

    def __init__(self, cluster, directory):
        admin_token = json.loads((cluster.directory / "admin").read_text())["users"][0]["user"]["token"]
        self._api = httpx.Client(
            base_url=f"https://127.0.0.1:{cluster.port}/apis/serving.kserve.io/v1beta1/namespaces/moodvane",
            headers={
                "Authorization": f"Bearer {admin_token}",
                "Content-Type": "application/merge-patch+json",
            },
            verify=ssl.create_default_context(cafile=cluster.directory / "certs/apiserver.crt"),
            timeout=60,
        )
        self._directory, self._stack, self.servers = directory, ExitStack(), {}
        self._request_counter, self._stable_version, self._latest_version, self._latest_percent = (
            itertools.count(),
            None,
            None,
            100,
        )
        self._stopped = threading.Event()
        self.failure_modes = {}
        """The injected failure by model version or image: "crash", "hang", "wrong output" or "exposed"."""
        self.mode, self._is_exposed, self._pod_labels = "Knative", False, {}

    def __enter__(self):
        self.url = self._stack.enter_context(run_stub_server(self._route_local_request))
        self.ingress_url = self._stack.enter_context(run_stub_server(self._route_ingress_request))
        self._thread = threading.Thread(target=self._run_control_loop)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._stack.close()
        self._api.close()

    def get_service(self):
        response = self._api.get("/inferenceservices/sentiment")
        return response.json() if response.is_success else None

    def delete_service(self):
        self._api.delete("/inferenceservices/sentiment")

    def sample_versions(self, request_count=10):
        """Send `request_count` requests, and return the model version of each response."""
        request = {"url": f"{self.url}/v1/models/sentiment:predict", "json": {"instances": ["a"]}}
        return [
            httpx.post(**request, headers={"Host": HOST}).json()["model_version"]
            for _ in range(request_count)
        ]

    def _run_control_loop(self):
        last_revision = None
        while not self._stopped.wait(0.2):
            if not (service := self.get_service()):
                continue
            revision = (service["metadata"]["uid"], service["metadata"]["labels"], service["spec"])
            if revision != last_revision:
                last_revision = revision
                status = self._reconcile_service(service) | {"deploymentMode": self.mode}
                status["observedGeneration"] = service["metadata"]["generation"]
                self._api.patch("/inferenceservices/sentiment/status", json={"status": status})

    def _reconcile_service(self, service):
        from kserve_storage import Storage

        predictor = service["spec"]["predictor"]
        (container,) = predictor["containers"]
        uri = container["env"][0]["value"]
        version = uri.split("/")[-2][:12]
        if self.failure_modes.get(version) == "hang":
            return {}
        if "crash" in (self.failure_modes.get(version), self.failure_modes.get(container["image"])):
            failure = {"reason": "ModelLoadFailed", "message": "the container crashed"}
            return {"modelStatus": {"transitionStatus": "BlockedByFailedLoad", "lastFailureInfo": failure}}
        if version not in self.servers:
            model = Storage.download(uri, str(self._directory / version))
            options = [
                argument
                for argument in container["args"][1:]
                if not argument.startswith(("--model", "--host", "--port"))
            ]
            self.servers[version] = self._stack.enter_context(
                run_model_server(model, self._directory, *options)
            )
        self._latest_version, self._latest_percent = version, predictor.get("canaryTrafficPercent", 100)
        if self._latest_percent == 100:
            self._stable_version = version
        self._pod_labels = service["metadata"]["labels"] | {"component": "predictor"}
        visibility = service["metadata"]["labels"].get(VISIBILITY_LABELS[self.mode])
        self._is_exposed = visibility != "cluster-local" or self.failure_modes.get(version) == "exposed"
        has_public_url = self._is_exposed or self.mode == "Standard"
        predictor_url = (
            f"http://sentiment-predictor.moodvane.{'example.com' if has_public_url else 'svc.cluster.local'}"
        )
        predictor_address = {"url": "http://sentiment-predictor.moodvane.svc.cluster.local"}
        return {
            "url": self.ingress_url + PATH_PREFIX,
            "components": {"predictor": {"url": predictor_url, "address": predictor_address}},
            "address": {"url": f"http://{HOST}"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "modelStatus": {"transitionStatus": "UpToDate", "lastFailureInfo": None},
        }

    def _route_local_request(self, method, path, headers, body):
        return self._forward_request(path, body) if headers["Host"] == HOST else (404, {})

    def _route_ingress_request(self, method, path, headers, body):
        is_routed = path.startswith(PATH_PREFIX) and f"http://{headers['Host']}" == self.ingress_url
        if not (self._is_exposed and is_routed):
            return 404, {}
        return self._forward_request(path.removeprefix(PATH_PREFIX), body)

    def _is_authorized(self, path):
        policies_url = self._api.base_url.join(
            "/apis/security.istio.io/v1/namespaces/moodvane/authorizationpolicies"
        )
        return any(
            "POST" in target["operation"]["methods"] and fnmatchcase(path, pattern)
            for policy in self._api.get(policies_url).json()["items"]
            if policy["spec"]["selector"]["matchLabels"].items() <= self._pod_labels.items()
            for rule in policy["spec"]["rules"]
            for target in rule["to"]
            for pattern in target["operation"]["paths"]
        )

    def _forward_request(self, path, body):
        if not self._is_authorized(path):
            return 403, "RBAC: access denied"
        version = (
            self._latest_version
            if next(self._request_counter) % 10 < self._latest_percent / 10
            else self._stable_version
        )
        if self.failure_modes.get(version) == "wrong output":
            body["instances"].reverse()
        response = httpx.post(self.servers[version].url + path, json=body, timeout=60)
        return response.status_code, response.json()
