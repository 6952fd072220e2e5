"""The batch scoring pipeline: split a table in S3, and score its shards in parallel pods."""

from typing import Any

from kfp import dsl

from components.scoring import finish_scoring, plan_shards, score_shard
from moodvane.api.sharded_scoring import validate_uris
from moodvane.errors import SettingsError
from moodvane.settings.schema import Settings
from pipelines.tasks import build_pod_params, configure_task


def validate_arguments(arguments: dict[str, str]) -> dict[str, str]:
    """Return the run's arguments, or raise `SettingsError` if a pod could not use them."""
    if not arguments.keys() >= {"source", "destination"}:
        raise SettingsError("--pipeline score requires --source and --destination, both s3:// URIs.")
    validate_uris(arguments["source"], arguments["destination"])
    if "model" in arguments and ":" not in arguments["model"]:
        raise SettingsError(
            "--model must be a URI that pods can read, such as models:/NAME/VERSION, "
            f"got {arguments['model']!r}."
        )
    return arguments


def build_pipeline(settings: Settings) -> Any:
    """Build the pipeline for `settings`. Its parameters `source`, `destination` and `model` are URIs."""
    params, champion_uri = build_pod_params(settings), f"models:/{settings.register_.name}@champion"

    @dsl.pipeline(name="moodvane-score", description="Score a table in S3 into partitioned Parquet.")
    def define_pipeline(source: str, destination: str, model: str = champion_uri):  # type: ignore[no-untyped-def]  # noqa: ANN202
        plan_task = plan_shards(params=params, source=source, destination=destination, model=model)
        shards = configure_task(plan_task, settings).output
        with dsl.ParallelFor(shards, parallelism=settings.kubeflow.parallelism) as shard:
            score_task = configure_task(score_shard(shard=shard, destination=destination), settings)
        configure_task(finish_scoring(shards=shards, destination=destination), settings).after(score_task)

    return define_pipeline
