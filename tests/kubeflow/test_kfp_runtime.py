"""The contract test of the `_KFP_RUNTIME` adapter, against the installed kfp."""

import subprocess
import sys

from components.watch import start_training
from moodvane.kubeflow.kfp_runtime import run_python_with_full_sdk

CLIENT_CHECK = ("-c", "import kfp; print(hasattr(kfp, 'Client'))")


def test_subprocess_of_component_loads_full_sdk(monkeypatch):
    container = start_training.component_spec.implementation.container
    assert "_KFP_RUNTIME=true" in " ".join(container.command)
    monkeypatch.setenv("_KFP_RUNTIME", "true")
    assert subprocess.check_output([sys.executable, *CLIENT_CHECK], text=True) == "False\n"
    assert run_python_with_full_sdk(*CLIENT_CHECK) == "True\n"
