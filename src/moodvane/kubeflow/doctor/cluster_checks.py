"""Checks of what the pipeline's pods need from the cluster."""

from moodvane.deployment.kubernetes_client import Resource
from moodvane.kubeflow.doctor.cluster import ClusterReader
from moodvane.kubeflow.doctor.findings import Finding, Findings
from moodvane.kubeflow.pod import POD_LABELS, STORAGE_KEYS
from moodvane.kubeflow.pod_plan import requests_gpu
from moodvane.settings.cluster import GpuSettings, KubeflowSettings
from moodvane.settings.schema import Settings

ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
_DEFAULT_ACCOUNTS = ("default-editor", "pipeline-runner")  # Those of multi-user and of standalone Kubeflow.


def check_namespaces(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that the namespaces of the runs and of the endpoint exist."""
    namespaces = {
        "kubeflow.namespace": settings.kubeflow.namespace,
        "deploy.namespace": settings.deploy.namespace,
    }
    for key, name in namespaces.items():
        if name and not cluster.read_namespace(name):
            remedy = f"Create that Kubeflow profile, or correct {key} or KUBECONFIG."
            yield Finding("failed", f"{cluster.host} has no namespace {name!r}.", remedy)
    yield Finding("ok", f"{cluster.host} has the namespace {settings.kubeflow.namespace!r}.")


def check_secrets(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check the keys of the pods' Secret, and the image pull Secret. No value is reported."""
    kubeflow, namespace = settings.kubeflow, settings.kubeflow.namespace
    keys = (cluster.read_resource("secret", kubeflow.secret, namespace) or {}).get("data", {}).keys()
    account = find_pipeline_account(cluster, kubeflow)
    has_role = account and ROLE_ANNOTATION in account["metadata"].get("annotations", {})
    location = f"Secret {namespace}/{kubeflow.secret}"
    if not has_role and (missing_keys := [key for key in STORAGE_KEYS if key not in keys]):
        yield Finding(
            # On Amazon S3, the node's role or EKS Pod Identity may grant access.
            "failed" if settings.storage.endpoint else "warning",
            f"{location} lacks {' and '.join(missing_keys)}, and the service account names no IAM role.",
            f"Run `kubectl -n {namespace} create secret generic {kubeflow.secret} --from-env-file=keys.env`.",
        )
    if "x" in settings.collect.sources and "X_BEARER_TOKEN" not in keys:
        yield Finding(
            "failed", f"{location} lacks X_BEARER_TOKEN.", "Add it, or remove `x` from collect.sources."
        )
    if name := kubeflow.pull_secret:
        for pull_namespace in dict.fromkeys([namespace, settings.deploy.namespace or namespace]):
            secret = cluster.read_resource("secret", name, pull_namespace) or {}
            if not secret.get("type", "").startswith("kubernetes.io/docker"):
                yield Finding(
                    "failed",
                    f"There is no image pull Secret {pull_namespace}/{name} (kubeflow.pull_secret).",
                    f"Create it with `kubectl -n {pull_namespace} create secret docker-registry {name}`.",
                )
    yield Finding("ok", f"The pods have S3 credentials from {'an IAM role' if has_role else location}.")


def find_pipeline_account(cluster: ClusterReader, settings: KubeflowSettings) -> Resource | None:
    """Return the service account that the pipeline's pods run as, or None if it does not exist."""
    names = [settings.service_account] if settings.service_account else _DEFAULT_ACCOUNTS
    accounts = (cluster.read_resource("service_account", name, settings.namespace) for name in names)
    return next(filter(None, accounts), None)


def check_service_account(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that the pods' service account exists, and may report results to Argo."""
    namespace, remedy = settings.kubeflow.namespace, "Apply infra/base/pipeline-account.yaml"
    if not (account := find_pipeline_account(cluster, settings.kubeflow)):
        name = settings.kubeflow.service_account or " or ".join(_DEFAULT_ACCOUNTS)
        yield Finding(
            "failed",
            f"Namespace {namespace!r} has no service account {name}.",
            f"{remedy}, or correct kubeflow.service_account or kubeflow.namespace.",
        )
        return
    name = account["metadata"]["name"]
    action = {"verb": "create", "group": "argoproj.io", "resource": "workflowtaskresults"}
    if not cluster.is_allowed(namespace, name, namespace=namespace, **action):
        yield Finding(
            "failed",
            f"Service account {name!r} may not create workflowtaskresults, as every pod must.",
            f"{remedy}, and bind its Role to that account.",
        )
    yield Finding("ok", f"The pods run as {name!r}.")


def check_api_token(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that a pod can authenticate to a multi-user Kubeflow, as it must to start retraining."""
    kubeflow, namespace = settings.kubeflow, settings.kubeflow.namespace
    labels = (cluster.read_namespace(namespace) or {}).get("metadata", {}).get("labels", {})
    if labels.get("app.kubernetes.io/part-of") != "kubeflow-profile":
        yield Finding("skipped", f"Namespace {namespace!r} is not a Kubeflow profile, so pods need no token.")
        return
    has_projected_token = any(
        source.get("serviceAccountToken", {}).get("audience") == "pipelines.kubeflow.org"
        for pod_default in cluster.list_custom_resources("kubeflow.org/v1alpha1", "poddefaults", namespace)
        if pod_default["spec"]["selector"].get("matchLabels", {}).items() <= POD_LABELS.items()
        for volume in pod_default["spec"].get("volumes", [])
        for source in volume.get("projected", {}).get("sources", [])
    )
    if not has_projected_token:
        secret = cluster.read_resource("secret", kubeflow.secret, namespace) or {}
        if "KUBEFLOW_TOKEN" not in secret.get("data", {}):
            yield Finding(
                "warning",
                "Pods get no token for Kubeflow's API, so the watch pipeline cannot start retraining.",
                f"Run `kubectl -n {namespace} apply -k infra/profile`.",
            )
    yield Finding("ok", "Pods get a token for Kubeflow's API.")


def check_gpu_capacity(cluster: ClusterReader, settings: Settings) -> Findings:
    """Check that the quota and the nodes admit a GPU pod."""
    if not requests_gpu(settings):
        yield Finding("skipped", "No pod requests a GPU.")
        return
    gpu, alternative = settings.kubeflow.gpu, "or set kubeflow.gpu.enabled: false."
    for quota in cluster.list_quotas(settings.kubeflow.namespace):
        limit = quota["spec"].get("hard", {}).get(f"requests.{gpu.accelerator}", "")
        message = f"ResourceQuota {quota['metadata']['name']!r} allows {limit} {gpu.accelerator}."
        if limit == "0":
            yield Finding("failed", message, f"Raise the quota, {alternative}")
        elif limit.isdigit() and int(limit) < settings.kubeflow.parallelism:
            yield Finding("warning", message, f"Raise the quota, or set kubeflow.parallelism to {limit}.")
    nodes = cluster.list_nodes(gpu.node_selector)
    gpu_nodes = [node for node in nodes if _count_gpus(node, gpu)]
    gpu_count = sum(_count_gpus(node, gpu) for node in gpu_nodes if _is_schedulable(node, gpu))
    if not nodes:
        yield Finding(
            "warning",  # An autoscaled node pool may be empty.
            f"No node has the labels {gpu.node_selector}, so GPU pods wait unless an autoscaler adds one.",
            f"Label the GPU nodes, correct kubeflow.gpu.node_selector, {alternative}",
        )
    elif not gpu_nodes:
        yield Finding(
            "failed",
            f"No node with the labels {gpu.node_selector} offers {gpu.accelerator}.",
            f"Install NVIDIA's device plugin with `kubectl apply -k infra/gpu`, {alternative}",
        )
    elif not gpu_count:
        yield Finding(
            "failed",
            f"Every GPU node is cordoned, or has a taint other than {gpu.toleration!r} with NoSchedule.",
            f"Uncordon one, set kubeflow.gpu.toleration to the key of its taint, {alternative}",
        )
    yield Finding("ok", f"The nodes offer {gpu_count} {gpu.accelerator}.")


def _count_gpus(node: Resource, settings: GpuSettings) -> int:
    return int(node["status"].get("allocatable", {}).get(settings.accelerator, 0))


def _is_schedulable(node: Resource, settings: GpuSettings) -> bool:
    return not node["spec"].get("unschedulable") and all(
        taint["effect"] == "PreferNoSchedule"
        or (taint["key"], taint["effect"]) == (settings.toleration, "NoSchedule")
        for taint in node["spec"].get("taints", [])
    )
