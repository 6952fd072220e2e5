"""Fixtures for a real MLflow store, copied from a template because initialization takes seconds."""

import shutil

import pytest


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from mlflow import MlflowClient

    database = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{database}").search_experiments()
    return database


@pytest.fixture
def store(empty_store, in_tmp, monkeypatch):
    """Yield a client of `mlflow.db` in the working directory, and restore MLflow's global state."""
    import mlflow

    from moodvane.settings.tracking import TrackingSettings
    from moodvane.tracking.runs import connect_to_mlflow

    shutil.copy(empty_store, in_tmp)
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    yield connect_to_mlflow(TrackingSettings())
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
