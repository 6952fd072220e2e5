"""Drift detection: comparison of new posts with the reference profile of a model."""
