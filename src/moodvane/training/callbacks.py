"""Epoch callbacks."""

from moodvane.evaluation.training_result import EpochMetrics


def log_epoch(metrics: EpochMetrics) -> None:
    """Log `metrics` to the active MLflow run."""
    import mlflow  # The scikit-learn estimator trains without it.

    values = {f"epoch_{name}": value for name, value in metrics if name != "epoch"}
    mlflow.log_metrics(values, step=metrics.epoch)


def ignore_epoch(metrics: EpochMetrics) -> None:
    """Discard `metrics`."""
