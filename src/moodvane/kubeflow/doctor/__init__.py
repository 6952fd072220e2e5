"""Checks of the settings, the services and the cluster before a Kubeflow run, with the user's own rights."""
