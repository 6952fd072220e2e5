"""The scheduled pipeline: collect and purge, update the indicator, monitor, and act on drift."""

from typing import Any

from kfp import dsl

from components.watch import collect, export_batch, monitor, start_training, update_indicator
from moodvane.settings.schema import Settings
from pipelines.tasks import SOURCE_KEYS, build_pod_params, configure_task


def build_pipeline(settings: Settings) -> Any:
    """Build the pipeline for `settings`. Its parameter `data` is DVC's hash of the data, or `latest`."""
    params = build_pod_params(settings)

    @dsl.pipeline(name="moodvane-watch", description="Collect posts, update the index and act on drift.")
    def define_pipeline(data: str, backfill: bool = False):  # type: ignore[no-untyped-def]  # noqa: ANN202
        revision = configure_task(collect(params=params, data=data), settings, secret_keys=SOURCE_KEYS).output
        configure_task(update_indicator(params=params, data=revision, backfill=backfill), settings)
        action = configure_task(monitor(params=params, data=revision), settings).outputs["Output"]
        with dsl.If(action == "train", "drift-and-new-labels"):
            configure_task(
                start_training(params=params, data=revision), settings, secret_keys=["KUBEFLOW_TOKEN"]
            )
        with dsl.If(action == "label", "drift-and-no-new-labels"):
            configure_task(export_batch(params=params, data=revision), settings)

    return define_pipeline
