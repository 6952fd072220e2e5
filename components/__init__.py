"""Kubeflow components. Each passes its artifacts' paths to a stage function, and contains no logic.

Kubeflow sends only a component's source to its pod, so each component has function-local imports.
Component and parameter names are part of the compiled pipeline's interface.
"""

from collections.abc import Callable
from typing import Any

from kfp import dsl


def component(function: Callable[..., Any]) -> Any:
    """Declare a component. `pipelines.tasks.configure_task` replaces the placeholder image."""
    # Artifact previews would copy post text into the Kubeflow UI.
    return dsl.component(
        function, base_image="moodvane-train", install_kfp_package=False, artifact_previews=False
    )
