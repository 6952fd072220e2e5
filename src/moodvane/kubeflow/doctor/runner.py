"""Execution of all checks. One that raises an error does not stop the others."""

from collections.abc import Iterator

from moodvane.errors import MoodvaneError
from moodvane.kubeflow.doctor import cluster_checks, service_checks, serving_checks
from moodvane.kubeflow.doctor.cluster import AccessDeniedError, ClusterReader
from moodvane.kubeflow.doctor.findings import Finding, Findings
from moodvane.settings.schema import Settings

_SERVICE_CHECKS = {
    "images": service_checks.check_images,
    "kubeflow": service_checks.check_kubeflow_api,
    "mlflow": service_checks.check_mlflow,
    "bucket": service_checks.check_bucket,
}
_TRAINING_CHECKS = {
    "secrets": cluster_checks.check_secrets,
    "service-account": cluster_checks.check_service_account,
    "api-token": cluster_checks.check_api_token,
    "gpu": cluster_checks.check_gpu_capacity,
}
_SERVING_CHECKS = {
    "kserve": serving_checks.check_kserve_mode,
    "server-account": serving_checks.check_server_account,
    "deploy-rights": serving_checks.check_deploy_rights,
    "mesh-policy": serving_checks.check_mesh_policy,
}


def run_checks(settings: Settings) -> Iterator[tuple[str, Finding]]:
    """Yield each check's name with its problems, or with its successes if it has no problem."""
    for name, service_check in _SERVICE_CHECKS.items():
        yield from _collect_findings(name, service_check(settings))
    try:
        cluster = ClusterReader()
    except MoodvaneError as error:
        yield "kubernetes", _convert_error(error)
        for name in _TRAINING_CHECKS | _SERVING_CHECKS:
            yield name, Finding("skipped", "It requires the Kubernetes API.")
        return
    yield from _collect_findings("kubernetes", cluster_checks.check_namespaces(cluster, settings))
    for name, check in (_TRAINING_CHECKS | _SERVING_CHECKS).items():
        if name in _SERVING_CHECKS and not settings.deploy.image:
            yield name, Finding("skipped", "deploy.image is not set, so the pipeline deploys nothing.")
        else:
            yield from _collect_findings(name, check(cluster, settings))


def _collect_findings(name: str, check: Findings) -> list[tuple[str, Finding]]:
    findings: list[Finding] = []
    try:
        findings += check  # Keeps the findings that precede an error.
    except MoodvaneError as error:
        findings.append(_convert_error(error))
    problems = [finding for finding in findings if finding.status != "ok"]
    return [(name, finding) for finding in problems or findings]


def _convert_error(error: MoodvaneError) -> Finding:
    if isinstance(error, AccessDeniedError):
        return Finding("unknown", str(error), "Ask the cluster's administrator to run `moodvane doctor`.")
    # The message of a `MoodvaneError` states the cause and then the remedy.
    cause, separator, remedy = str(error).rpartition(". ")
    return Finding("failed", f"{cause}.", remedy) if separator else Finding("failed", remedy)
