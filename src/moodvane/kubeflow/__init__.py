"""Code that runs only in Kubeflow pods."""
