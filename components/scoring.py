"""The components of the batch scoring pipeline."""

from components import component


@component
def plan_shards(params: str, source: str, destination: str, model: str) -> list[str]:
    """Pin the model, split the table, and return the shards' URIs."""
    from moodvane.api import sharded_scoring
    from moodvane.kubeflow.pod import enter_workspace

    with enter_workspace(params) as settings:
        return sharded_scoring.plan_shards(source, destination, model, settings)


@component
def score_shard(shard: str, destination: str) -> None:
    """Score one shard into one Parquet file."""
    from moodvane.api import sharded_scoring
    from moodvane.utils.logging import configure_logging

    configure_logging()
    sharded_scoring.score_shard(shard, destination)


@component
def finish_scoring(shards: list[str], destination: str) -> None:
    """Mark the table as complete, and delete the staged files."""
    from moodvane.api import sharded_scoring

    sharded_scoring.finish_scoring(shards, destination)
