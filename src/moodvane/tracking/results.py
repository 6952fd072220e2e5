"""Logging of an evaluation to MLflow: metrics on each contender's run, and one run for the report."""

import re
from collections.abc import Mapping
from pathlib import Path
from time import time

import mlflow
from mlflow.entities import Metric, RunTag

from moodvane.evaluation.leaderboard import Leaderboard, LeaderboardEntry
from moodvane.evaluation.report.decision import compute_report_id, insert_decision
from moodvane.settings.tracking import TrackingSettings
from moodvane.tracking.runs import call_if_exists, track_run
from moodvane.tracking.ui_state import save_comparison_view

_REPORT_FILE = "index.html"


def log_comparison(
    leaderboard: Leaderboard,
    run_ids: Mapping[str, str | None],
    report_directory: Path,
    report_html: str,
    data_hash: str,
    tracking: TrackingSettings,
) -> None:
    """Log the leaderboard and the report. `run_ids` maps each contender's name to its training run.

    `report_html` must contain no post text, because `moodvane purge` cannot remove it from MLflow.
    """
    params = {"winner": leaderboard.winner, "evaluate": leaderboard.model_dump()["limits"]}
    with track_run(
        tracking, "report", stage="evaluate", params=params, data_hash=data_hash
    ) as comparison_run_id:
        mlflow.set_tags(
            {"mlflow.note.content": leaderboard.verdict, "report_id": compute_report_id(leaderboard)}
        )
        mlflow.log_text(report_html, _REPORT_FILE)
        mlflow.log_artifact(report_directory / "leaderboard.json")
        for table_path in (report_directory / "tables").glob("leaderboard.*"):
            mlflow.log_artifact(table_path, "tables")
        client, timestamp_ms = mlflow.MlflowClient(), int(time() * 1000)
        for entry in leaderboard.contenders:
            if _is_writable(client, run_id := run_ids[entry.name]):
                metrics = [
                    Metric(name, value, timestamp_ms, 0) for name, value in _collect_metrics(entry).items()
                ]
                tags = [
                    RunTag("standing", leaderboard.get_standing(entry)),
                    RunTag("comparison", comparison_run_id),
                ]
                client.log_batch(run_id, metrics=metrics, tags=tags)
        save_comparison_view(client, mlflow.active_run().info.experiment_id, comparison_run_id)


def log_decision(report_id: str, headline: str, reason: str) -> None:
    """Insert the gate's decision into the report `report_id`, if the active run's experiment has it."""
    client, experiment_id = mlflow.MlflowClient(), mlflow.active_run().info.experiment_id
    for run in client.search_runs([experiment_id], f"tags.report_id = '{report_id}'"):
        if any(file.path == _REPORT_FILE for file in client.list_artifacts(run.info.run_id)):
            page = mlflow.artifacts.load_text(f"{run.info.artifact_uri}/{_REPORT_FILE}")
            client.log_text(run.info.run_id, insert_decision(page, headline, reason), _REPORT_FILE)


def _is_writable(client: mlflow.MlflowClient, run_id: str | None) -> bool:
    """Return whether the run is active. A cached training result may outlive its run or its store."""
    run = run_id and call_if_exists(client.get_run, run_id)
    return bool(run and run.info.lifecycle_stage == "active")


def _escape_metric_name(name: str) -> str:
    """Replace the characters of a class name that MLflow rejects by their code points, within its limit."""
    return re.sub(r"[^\w -]", lambda match: f"_{ord(match[0]):x}_", name)[-240:]


def _collect_metrics(entry: LeaderboardEntry) -> dict[str, float]:
    metrics = {f"test_{_escape_metric_name(name)}": value for name, value in entry.test.items()}
    metrics |= {f"validation_{name}": entry.validation.get(name) for name in ("macro_f1", "accuracy")}
    metrics |= {"megabytes": entry.megabytes} | (entry.timings.model_dump() if entry.timings else {})
    return {name: value for name, value in metrics.items() if value is not None}
