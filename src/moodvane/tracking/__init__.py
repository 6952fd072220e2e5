"""The MLflow connection, runs and logged results."""
