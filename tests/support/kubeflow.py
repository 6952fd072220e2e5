"""Execution of a real pipeline without a cluster."""

from kfp import local


def run_pipeline_locally(pipeline, root, **arguments):
    """Run each task in a subprocess, with KFP's cache enabled, and return the run's artifact directory."""
    previous_runs = set(root.glob("*"))
    local.init(
        local.SubprocessRunner(use_venv=False), str(root), str(root / ".workspace"), enable_caching=True
    )
    try:
        pipeline(**arguments)
    finally:
        local.config.LocalExecutionConfig.instance = None
    (run_directory,) = set(root.glob(f"{pipeline.name}*")) - previous_runs
    return run_directory
