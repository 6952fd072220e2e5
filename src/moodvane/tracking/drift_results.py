"""Logging of drift checks to MLflow, where their signals can be tracked over time."""

import mlflow

from moodvane.inference.model import Model
from moodvane.monitoring.drift import DriftResult
from moodvane.monitoring.report import render_report
from moodvane.settings.schema import Settings
from moodvane.tracking.runs import track_run


def log_drift(drift: DriftResult, model: Model, settings: Settings) -> str:
    """Log the verdict, each signal's shift and the report without its word list, and return the run id."""
    params = {"model_version": model.version, "monitor": settings.monitor.model_dump()}
    data_hash = model.manifest.origin.data_hash
    with track_run(
        settings.tracking, "monitor", stage="monitor", params=params, data_hash=data_hash
    ) as run_id:
        mlflow.set_tags({"verdict": drift.verdict, "reasons": "; ".join(drift.reasons)})
        shifts = {f"shift.{signal.name}": signal.shift for signal in drift.signals}
        mlflow.log_metrics(shifts | {"posts": drift.post_count, "drift": float(drift.verdict == "drift")})
        mlflow.log_text(render_report(drift, model), "drift.html")
    return run_id
