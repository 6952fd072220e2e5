"""Settings of storage, Kubeflow and KServe. They contain URIs and names, never credentials."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints, model_validator

from moodvane.errors import SettingsError
from moodvane.settings.base import Section

_Cpu = Annotated[str, StringConstraints(pattern=r"^\d+(\.\d+|m)?$"), Field(coerce_numbers_to_str=True)]
_Memory = Annotated[str, StringConstraints(pattern=r"^\d+(\.\d+)?[MGT]i?$")]
_Url = Annotated[str, StringConstraints(pattern=r"^https?://[^@\s]+$")]


class StorageSettings(Section):
    uri: str | None = Field(None, pattern=r"^s3://[^/\s]+(/\S*)?$")
    """The S3 prefix for DVC's data, collected posts and deployed models."""
    endpoint: _Url | None = None
    """The S3 endpoint URL for pods. Unset: Amazon S3. Local commands read `AWS_ENDPOINT_URL` instead."""
    region: str | None = None
    """The bucket's region."""

    def get_uri(self, name: str) -> str:
        """Return the URI of the key or prefix `name` below `uri`."""
        if not self.uri:
            raise SettingsError("storage.uri is not set. Set it to s3://bucket/path in params.yaml.")
        return f"{self.uri.rstrip('/')}/{name}"


class GpuSettings(Section):
    enabled: bool = True
    """Whether networks are tuned and trained on GPU nodes. `false` runs everything on CPUs."""
    image: str | None = None
    """The CUDA training image."""
    accelerator: str = "nvidia.com/gpu"
    """The Kubernetes resource name. Each GPU pod requests one unit."""
    node_selector: dict[str, str] = Field({"nvidia.com/gpu.present": "true"})
    """The labels of GPU nodes."""
    toleration: str | None = "nvidia.com/gpu"
    """The key of the taint on GPU nodes."""


class KubeflowSettings(Section):
    host: _Url | None = None
    """The URL of the Kubeflow Pipelines API. Its token is read from `KUBEFLOW_TOKEN`."""
    namespace: str = "moodvane"
    """The namespace of runs. In a multi-user Kubeflow, it is your profile."""
    experiment: str = "moodvane"
    """The Kubeflow experiment."""
    service_account: str | None = None
    """The pods' service account. Unset: Kubeflow's default."""
    image: str | None = None
    """The CPU training image."""
    pull_secret: str | None = None
    """The image pull Secret of a private registry, for the training and serving images."""
    secret: str = "moodvane"
    """The Secret with credentials for S3, MLflow, the model hub and the sources. Each key is optional."""
    tracking_uri: _Url | None = None
    """The MLflow server's URL for pods. Unset: `tracking.uri`."""
    cpu: _Cpu = "2"
    """The CPU request and limit of a pod."""
    memory: _Memory = "8Gi"
    """The memory request and limit of a pod."""
    retries: NonNegativeInt = 2
    """The number of retries of a failed pod. A contender killed that many times is recorded as failed."""
    parallelism: PositiveInt = 4
    """The maximum number of concurrent pods in each fan-out. Small untuned contenders share them."""
    gpu: GpuSettings = GpuSettings()


class DeploySettings(Section):
    image: str | None = None
    """The serving image. If set, each Kubeflow run deploys the champion, and `rollback` redeploys too."""
    namespace: str | None = None
    """The namespace of the InferenceService. Unset: `kubeflow.namespace`."""
    service_account: str = "moodvane-server"
    """The service account whose S3 credentials or role KServe uses to download the model."""
    visibility: Literal["cluster-local", "exposed"] = "cluster-local"
    """`exposed` publishes the endpoint on the cluster's ingress, without authentication."""
    url: _Url | None = None
    """The endpoint URL for the smoke test, such as a forwarded port. Unset: the service's own URL."""
    cpu: _Cpu = "2"
    """The CPU request and limit of a replica."""
    memory: _Memory | None = None
    """The memory request and limit of a replica. Unset: 1 GiB plus three times the bundle's size."""
    min_replicas: NonNegativeInt = 1
    """The minimum number of replicas; 0 scales to zero."""
    max_replicas: PositiveInt = 4
    """The maximum number of replicas."""
    scale_metric: Literal["concurrency", "rps", "cpu"] | None = None
    """The autoscaling metric. Unset: `concurrency` on Knative, otherwise `cpu`, the only one supported."""
    scale_target: PositiveInt | None = None
    """The autoscaler's target value of `scale_metric` per replica. Unset: the cluster's default."""
    timeout: PositiveFloat = 600
    """The time in seconds for a new version to pass the smoke test before it is rolled back."""

    @model_validator(mode="after")
    def _check_replica_range(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(
                f"`min_replicas` ({self.min_replicas}) must not exceed `max_replicas` ({self.max_replicas})"
            )
        return self
