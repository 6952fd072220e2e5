"""The adapter for kfp's private `_KFP_RUNTIME` variable.

kfp sets it in a component's process, and then loads neither its compiler nor its client. The adapter is
written for kfp 2 (see pyproject.toml), and `tests/kubeflow/test_kfp_runtime.py` is its contract test.
"""

import os
import subprocess
import sys


def run_python_with_full_sdk(*arguments: str) -> str:
    """Run Python with `arguments` in a subprocess that loads the whole kfp SDK, and return its stdout."""
    environment = os.environ | {"_KFP_RUNTIME": "false"}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)
