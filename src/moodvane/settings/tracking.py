"""Settings of MLflow tracking."""

from moodvane.settings.base import Section


class TrackingSettings(Section):
    """The MLflow store and experiment."""

    uri: str | None = None
    """The MLflow tracking URI. Unset: `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the workspace."""
    experiment: str = "moodvane"
    """The name of the MLflow experiment."""
