"""The Kubeflow DAGs. Each pipeline module defines `build_pipeline(settings)`."""
