"""The configuration that all pipeline tasks share: settings, image, resources and secrets."""

from collections.abc import Sequence

from kfp import dsl, kubernetes

from moodvane.errors import SettingsError
from moodvane.kubeflow.pod import POD_LABELS, STORAGE_KEYS, get_pod_tracking_uri, serialize_settings
from moodvane.settings.cluster import KubeflowSettings
from moodvane.settings.schema import Settings

TRACKING_KEYS = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
HUB_KEY = "HF_TOKEN"
SOURCE_KEYS = ("X_BEARER_TOKEN", "MASTODON_ACCESS_TOKEN")
# Argo counts this from the first attempt, and kills a retried pod when it expires. kfp's default is one hour.
_RETRY_DEADLINE = "30d"


def build_pod_params(settings: Settings) -> str:
    """Serialize `settings`, with in-cluster URLs, for the `params` input of every component."""
    settings.storage.get_uri("dvc")  # Raises if storage.uri is not set.
    overrides = {
        "tracking": settings.tracking.model_copy(update={"uri": get_pod_tracking_uri(settings)}),
        "kubeflow": settings.kubeflow.model_copy(update={"host": None}),
        "deploy": settings.deploy.model_copy(update={"url": None}),
    }
    return serialize_settings(settings.model_copy(update=overrides))


def configure_task(
    task: dsl.PipelineTask,
    settings: Settings,
    *,
    use_gpu: bool = False,
    secret_keys: Sequence[str] = (),
    contender_count: int = 1,
) -> dsl.PipelineTask:
    """Set a task's image, retries and resources, and its credentials: the common ones and `secret_keys`.

    Each of the `contender_count` contenders that share the pod has its own `kubeflow.retries`.
    """
    kubeflow = settings.kubeflow
    if not kubeflow.image:
        raise SettingsError(
            "kubeflow.image is not set. Build components/Dockerfile, and set it to that image."
        )
    task.set_container_image(kubeflow.image)
    # Collection and the gate read external state, and every other task depends on collection.
    task.set_caching_options(False)
    # Kubeflow's default policy retries only a lost pod, not one that ran out of memory.
    task.set_retry(
        kubeflow.retries * contender_count,
        backoff_duration="30s",
        backoff_factor=1,
        backoff_max_duration=_RETRY_DEADLINE,
        policy="Always",
    )
    task.set_cpu_request(kubeflow.cpu).set_cpu_limit(kubeflow.cpu)
    task.set_memory_request(kubeflow.memory).set_memory_limit(kubeflow.memory)
    environment = {
        "AWS_ENDPOINT_URL": settings.storage.endpoint,
        "AWS_DEFAULT_REGION": settings.storage.region,
    }
    for name, value in environment.items():
        if value:
            task.set_env_variable(name, value)
    variables_by_key = {key: key for key in (*STORAGE_KEYS, *TRACKING_KEYS, HUB_KEY, *secret_keys)}
    kubernetes.use_secret_as_env(task, kubeflow.secret, variables_by_key, optional=True)
    for label, value in POD_LABELS.items():
        kubernetes.add_pod_label(task, label, value)
    if kubeflow.pull_secret:
        kubernetes.set_image_pull_secrets(task, [kubeflow.pull_secret])
    if use_gpu:
        _request_gpu(task, kubeflow)
    return task


def _request_gpu(task: dsl.PipelineTask, kubeflow: KubeflowSettings) -> None:
    gpu = kubeflow.gpu
    if not gpu.image:
        raise SettingsError(
            "kubeflow.gpu.image is not set. Set it to the CUDA image, or set kubeflow.gpu.enabled: false."
        )
    task.set_container_image(gpu.image).set_accelerator_type(gpu.accelerator).set_accelerator_limit(1)
    for label, value in gpu.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    if gpu.toleration:
        kubernetes.add_toleration(task, gpu.toleration, "Exists", effect="NoSchedule")
