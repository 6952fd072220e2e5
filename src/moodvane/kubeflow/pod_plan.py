"""The assignment of contenders to pods, so that no pod starts without work or holds an unused GPU."""

from dataclasses import dataclass
from itertools import product

from moodvane.settings.cluster import KubeflowSettings
from moodvane.settings.schema import Settings
from moodvane.settings.training import Contender
from moodvane.training import plan
from moodvane.training.learners.registry import get_model_spec


@dataclass(frozen=True)
class FanOut:
    """Parallel pods with the same resources and tasks."""

    use_gpu: bool
    is_tuned: bool
    pods: list[list[Contender]]
    """The contenders that each pod trains, one after another."""


def plan_fan_outs(contenders: list[Contender], settings: KubeflowSettings) -> list[FanOut]:
    """Group the `contenders` of one training phase by device and by whether they are tuned.

    A tuned or long-running contender has its own pod. The others share `settings.parallelism` pods, because
    more pods would not run concurrently, and each would add its start-up time.
    """
    fan_outs = []
    for use_gpu, is_tuned in product([False, True], repeat=2):
        members = [
            contender
            for contender in contenders
            if (is_gpu_contender(contender, settings), bool(contender.tune)) == (use_gpu, is_tuned)
        ]
        shared = [
            contender
            for contender in members
            if not (is_tuned or get_model_spec(contender.architecture).learner_class.is_long_running)
        ]
        pod_count = min(len(shared), settings.parallelism)
        pods = [[contender] for contender in members if contender not in shared]
        pods += [shared[index::pod_count] for index in range(pod_count)]
        if pods:
            fan_outs.append(FanOut(use_gpu, is_tuned, pods))
    return fan_outs


def is_gpu_contender(contender: Contender, settings: KubeflowSettings) -> bool:
    """Return whether the pods of `contender` request a GPU."""
    requires_gpu = get_model_spec(contender.architecture).learner_class.requires_gpu
    return settings.gpu.enabled and requires_gpu and contender.train.device != "cpu"


def requests_gpu(settings: Settings) -> bool:
    """Return whether any pod of the training pipeline requests a GPU."""
    return any(
        is_gpu_contender(contender, settings.kubeflow) for contender in plan.resolve_contenders(settings)
    )
